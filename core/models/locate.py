"""Telling what kind of model a path or name stands for."""

import re
from pathlib import Path

from ..darknet.download import official_weights
from ..darknet.stock import STOCK_MODELS
from ..support.errors import InputError
from ..support.files import PathName, read_text
from .formats import (
    CFG,
    CHECKPOINT,
    CHECKPOINT_PART,
    FORMATS,
    SAVED_MODEL,
    SAVED_MODEL_FILE,
    SIDECAR_SUFFIX,
    WEIGHTS,
    Format,
    ModelFile,
    format_by_suffix,
)


def _file_format(path: Path) -> Format:
    """Darknet's weights have no mark and many endings, so they take whatever is left."""
    if path.name == SAVED_MODEL_FILE:
        return SAVED_MODEL
    if (format := format_by_suffix(path)) and format not in (WEIGHTS, SAVED_MODEL):
        return format
    with path.open("rb") as stream:
        start = stream.read(256)
    marked = (each for each in FORMATS if each.mark and re.match(each.mark, start, re.DOTALL))
    return next(marked, WEIGHTS)


def _in_folder(folder: Path) -> ModelFile | None:
    """None if the folder has nothing to do with a model."""
    if (folder / SAVED_MODEL_FILE).is_file():
        return ModelFile(SAVED_MODEL, folder / SAVED_MODEL_FILE)
    prefixes = sorted(index.with_suffix("") for index in folder.glob("*.index"))
    if (state := folder / "checkpoint").is_file():
        text = read_text(state, "TensorFlow's list of checkpoints")
        # Only the name counts: the folder may have moved since.
        named = re.search(r'^model_checkpoint_path: "(?:.*[/\\])?(.+)"', text, re.MULTILINE)
        if named and folder / named[1] in prefixes:
            prefixes = [folder / named[1]]
    if len(prefixes) == 1:
        return ModelFile(CHECKPOINT, prefixes[0])
    if prefixes:
        raise InputError(f"holds {len(prefixes)} checkpoints; name one, as {prefixes[-1]}", folder)
    for file in sorted(folder.iterdir()):
        is_part = file.name == "run.json" or CHECKPOINT_PART.search(file.name)
        if is_part or format_by_suffix(file) not in (None, CFG, SAVED_MODEL):
            example = "" if is_part else f", as {file}"
            raise InputError(
                f"holds no whole checkpoint or SavedModel; name a model's file{example}", folder
            )
    return None


def locate(model: PathName | ModelFile) -> ModelFile:
    """Find the model, downloading it if it is an official one's name and nothing here has it."""
    if isinstance(model, ModelFile):
        return model
    path = Path(model)
    if path.is_file() and not CHECKPOINT_PART.search(path.name):
        return ModelFile(_file_format(path), path)
    prefix = Path(CHECKPOINT_PART.sub("", str(path)))
    if Path(f"{prefix}.index").is_file():
        return ModelFile(CHECKPOINT, prefix)
    if path.is_dir() and (found := _in_folder(path)):
        return found
    if path.is_file() or Path(f"{prefix}{SIDECAR_SUFFIX}").is_file():
        raise InputError(f"{prefix}.index is missing; copy all of the checkpoint's files", model)
    if isinstance(model, str) and model.lower() in STOCK_MODELS:
        return ModelFile(WEIGHTS, official_weights(model.lower()))
    problem = "this folder holds no model" if path.is_dir() else "no such file or checkpoint"
    raise InputError(f"{problem}; expected a model, or one of {', '.join(STOCK_MODELS)}", model)
