"""The table of the formats that a model is stored in."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

SIDECAR_SUFFIX = ".config.json"
SAVED_MODEL_FILE = "saved_model.pb"
CHECKPOINT_PART = re.compile(r"\.(index|meta|config\.json|data-\d{5}-of-\d{5})$")


@dataclass(frozen=True)
class Format:
    """`reader` and `writer` name modules, so that none is imported before it is needed.

    A reader, in `models`, has `describe(file, options)` and, if `holds_weights`, `load` alike.
    A writer, in `export`, has `write(source, options, path)`.
    """

    name: str  # as `--format` takes it
    title: str
    reader: str
    suffix: str | None = None
    mark: bytes | None = None  # a pattern for the first bytes of a file with another ending
    holds_weights: bool = True  # in a form that can be converted again
    writer: str | None = None
    companions: tuple[str, ...] = ()  # the endings of further files that the writer makes
    precisions: tuple[str, ...] = ("float32",)
    kinds: tuple[str, ...] = ("heads",)  # the default first
    can_be_tuned: bool = False
    needs: tuple[str, ...] = ()  # for writing: an extra, then the modules that it brings


WEIGHTS = Format(
    "darknet",
    "Darknet .weights file",
    "darknet_files",
    ".weights",
    writer="darknet",
    companions=(".cfg", ".names"),
)
CFG = Format("cfg", "Darknet cfg", "cfg_file", ".cfg")
CHECKPOINT = Format("checkpoint", "TensorFlow checkpoint", "checkpoint_files")
KERAS = Format(
    "keras",
    "Keras .h5 file",
    "keras_file",
    ".h5",
    # A .keras archive is marked too, so that it is refused by name.
    mark=rb"\x89HDF\r\n\x1a\n|PK\x03\x04.{26}(metadata|config)\.json",
)
PB = Format(
    "pb",
    "frozen TensorFlow graph",
    "pb_file",
    ".pb",
    mark=rb"\n.*\x12(\x05Const|\x0bPlaceholder)",
    writer="pb",
    precisions=("float32", "bfloat16"),
    kinds=("detections", "heads"),
    can_be_tuned=True,
)
SAVED_MODEL = Format(
    "savedmodel",
    "TensorFlow SavedModel",
    "pb_file",
    "",
    writer="saved_model",
    precisions=PB.precisions,
    kinds=PB.kinds,
    can_be_tuned=True,
)
TFLITE = Format(
    "tflite",
    "LiteRT model",
    "tflite_file",
    ".tflite",
    mark=rb"....TFL3",
    holds_weights=False,
    writer="tflite",
    precisions=("float32", "int8"),
    kinds=("heads", "detections"),
    can_be_tuned=True,
    needs=("litert", "ai_edge_litert"),
)
ONNX = Format(
    "onnx",
    "ONNX model",
    "onnx_file",
    ".onnx",
    mark=rb"\x08.\x12\x07tf2onnx",
    holds_weights=False,
    writer="onnx",
    kinds=("heads", "detections", "opencv"),
    can_be_tuned=True,
    needs=("onnx", "tf2onnx"),
)

FORMATS = (PB, SAVED_MODEL, TFLITE, ONNX, WEIGHTS, CFG, CHECKPOINT, KERAS)
EXPORTS = {format.name: format for format in FORMATS if format.writer}
FROZEN = (PB, SAVED_MODEL)
KINDS = tuple(dict.fromkeys(kind for format in FORMATS for kind in format.kinds))
PRECISIONS = tuple(dict.fromkeys(name for format in FORMATS for name in format.precisions))


class ModelFile(NamedTuple):
    format: Format
    path: Path  # a checkpoint's prefix; a SavedModel's saved_model.pb

    @property
    def files(self) -> list[Path]:
        """All that the model is stored in, and so must not be written over."""
        if self.format is not CHECKPOINT:
            return [self.path]
        beside = self.path.parent.iterdir()
        return [file for file in beside if CHECKPOINT_PART.sub("", file.name) == self.path.name]


def format_by_suffix(path: Path) -> Format | None:
    """A SavedModel is a folder, and has none."""
    return next((format for format in FORMATS if format.suffix == path.suffix.lower()), None)
