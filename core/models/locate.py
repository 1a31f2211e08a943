"""Telling what kind of model a path or name stands for."""

import re
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from ..darknet.download import official_weights
from ..darknet.stock import STOCK_MODELS
from ..support.errors import InputError
from ..support.files import PathName, read_text

SIDECAR_SUFFIX = ".config.json"
_CHECKPOINT_PART = re.compile(r"\.(index|meta|config\.json|data-\d{5}-of-\d{5})$")


class Format(Enum):
    WEIGHTS = "Darknet weights"
    CFG = "Darknet cfg"
    CHECKPOINT = "TensorFlow checkpoint"
    PB = "frozen TensorFlow graph"
    SAVED_MODEL = "TensorFlow SavedModel"
    TFLITE = "LiteRT model"
    ONNX = "ONNX model"


_BY_SUFFIX = {".cfg": Format.CFG, ".pb": Format.PB, ".tflite": Format.TFLITE, ".onnx": Format.ONNX}
_MARKS = {
    Format.TFLITE: re.compile(rb"....TFL3", re.DOTALL),
    Format.ONNX: re.compile(rb"\x08.\x12\x07tf2onnx", re.DOTALL),
    Format.PB: re.compile(rb"\n.*\x12(\x05Const|\x0bPlaceholder)", re.DOTALL),
}


class ModelFile(NamedTuple):
    format: Format
    path: Path  # a checkpoint's prefix; a SavedModel's saved_model.pb

    @property
    def files(self) -> list[Path]:
        """All that the model is stored in, and so must not be written over."""
        if self.format is not Format.CHECKPOINT:
            return [self.path]
        beside = self.path.parent.iterdir()
        return [file for file in beside if _CHECKPOINT_PART.sub("", file.name) == self.path.name]


def _by_content(path: Path) -> Format:
    """Darknet's weights have no mark and many endings, so they take whatever is left."""
    with path.open("rb") as stream:
        start = stream.read(256)
    return next((format for format, mark in _MARKS.items() if mark.match(start)), Format.WEIGHTS)


def _in_folder(folder: Path) -> ModelFile:
    if (folder / "saved_model.pb").is_file():
        return ModelFile(Format.SAVED_MODEL, folder / "saved_model.pb")
    prefixes = sorted(index.with_suffix("") for index in folder.glob("*.index"))
    if (state := folder / "checkpoint").is_file():
        text = read_text(state, "TensorFlow's list of checkpoints")
        # Only the name counts: the folder may have moved since.
        named = re.search(r'^model_checkpoint_path: "(?:.*[/\\])?(.+)"', text, re.MULTILINE)
        if named and folder / named[1] in prefixes:
            prefixes = [folder / named[1]]
    if len(prefixes) == 1:
        return ModelFile(Format.CHECKPOINT, prefixes[0])
    if prefixes:
        raise InputError(f"holds {len(prefixes)} checkpoints; name one, as {prefixes[-1]}", folder)
    raise InputError("this folder holds no checkpoint or SavedModel; name a model's file", folder)


def locate(model: PathName) -> ModelFile:
    """Find the model, downloading it if it is an official one's name and nothing here has it."""
    path = Path(model)
    if path.is_file() and not _CHECKPOINT_PART.search(path.name):
        if path.name == "saved_model.pb":
            return ModelFile(Format.SAVED_MODEL, path)
        return ModelFile(_BY_SUFFIX.get(path.suffix.lower()) or _by_content(path), path)
    prefix = Path(_CHECKPOINT_PART.sub("", str(path)))
    if Path(f"{prefix}.index").is_file():
        return ModelFile(Format.CHECKPOINT, prefix)
    if isinstance(model, str) and model.lower() in STOCK_MODELS:
        return ModelFile(Format.WEIGHTS, official_weights(model.lower()))
    if path.is_dir():
        return _in_folder(path)
    if path.is_file() or Path(f"{prefix}{SIDECAR_SUFFIX}").is_file():
        raise InputError(f"{prefix}.index is missing; copy all of the checkpoint's files", model)
    raise InputError(
        f"no such file or checkpoint; expected a model, or one of {', '.join(STOCK_MODELS)}", model
    )
