"""What decides a job's results: the model and the classes kept."""

import difflib
import zlib
from collections.abc import Iterable, Sequence

from ..datasets.classes import list_some, name_key
from ..models.checkpoint_files import read_sidecar
from ..models.loading import describe_model, load_model
from ..models.locate import Format, ModelFile
from ..models.model import ModelOptions
from ..support.errors import InputError

_SAMPLE_BYTES = 1 << 20


def fingerprint(model: ModelFile) -> str:
    """Tells retrained weights apart, wherever the file is kept, without reading all of it."""
    largest = max(model.files, key=lambda file: file.stat().st_size)
    size = largest.stat().st_size
    with largest.open("rb") as file:
        file.seek(max(0, size - _SAMPLE_BYTES))
        end = zlib.crc32(file.read())
        file.seek(size // 2)
        return f"{size}-{zlib.crc32(file.read(_SAMPLE_BYTES), end):08x}"


def stored_names(model: ModelFile, options: ModelOptions) -> Sequence[str] | None:
    """The class names, where they can be had without starting a runtime."""
    if model.format in (Format.WEIGHTS, Format.CFG):
        return load_model(model, options).description.names
    stored = (
        read_sidecar(model.path) if model.format is Format.CHECKPOINT else describe_model(model)
    )
    return options.apply(stored).names if stored else None


def choose_classes(words: Iterable[str], names: Sequence[str]) -> list[int]:
    """Each word is a name, a class number, or several of these with commas between."""
    chosen: set[int] = set()
    for word in words:
        parts = [word] if word in names else word.replace("，", ",").split(",")
        for part in filter(None, map(str.strip, parts)):
            chosen.update(_class_ids(part, names))
    if not chosen:
        raise InputError(f"--classes names no class; the model has {list_some(names)}")
    return sorted(chosen)


def _class_ids(word: str, names: Sequence[str]) -> list[int]:
    for key in (str, name_key):  # exactly first, as "a" and "A" may both be classes
        if matches := [index for index, name in enumerate(names) if key(name) == key(word)]:
            return matches
    if word.isdecimal() and int(word) < len(names):
        return [int(word)]
    close = difflib.get_close_matches(word, names, n=1)
    remedy = f"did you mean {close[0]!r}?" if close else f"it has {list_some(names)}"
    raise InputError(f"--classes: the model has no class {word!r}; {remedy}")
