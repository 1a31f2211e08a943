"""What decides a job's results: the model."""

import zlib
from collections.abc import Sequence

from ..models.formats import ModelFile
from ..models.loading import describe_model
from ..models.model import ModelOptions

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
    return describe_model(model, **options._asdict()).names
