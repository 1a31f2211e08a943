"""What an export is to be, checked before any work starts."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..models.description import GRAPH_KINDS
from ..models.locate import Format
from ..support.errors import InputError, require_extra
from ..support.files import PathName


class Target(NamedTuple):
    format: Format
    suffix: str
    precisions: tuple[str, ...] = ("float32",)
    kinds: tuple[str, ...] = ("heads",)  # the default first


TARGETS = {
    "pb": Target(Format.PB, ".pb", ("float32", "bfloat16"), GRAPH_KINDS),
    "savedmodel": Target(Format.SAVED_MODEL, "", ("float32", "bfloat16"), GRAPH_KINDS),
    "tflite": Target(Format.TFLITE, ".tflite", ("float32", "int8")),
    "onnx": Target(Format.ONNX, ".onnx"),
    "darknet": Target(Format.WEIGHTS, ".weights"),
}
SAVED_MODEL_FILE = "saved_model.pb"
_TUNABLE = ("pb", "savedmodel", "tflite", "onnx")


def choose_format(output: PathName, wanted: str | None) -> str:
    path = Path(output)
    if path.name == SAVED_MODEL_FILE:
        raise InputError("a SavedModel is a folder; give the folder alone as the output", output)
    suffix = path.suffix.lower()
    implied = next((name for name, target in TARGETS.items() if target.suffix == suffix), None)
    if (name := wanted or implied) is None:
        raise InputError(
            "expected a name that ends in .pb, .tflite, .onnx or .weights; for a SavedModel's "
            "folder, leave out the ending or add --format savedmodel",
            output,
        )
    if name != implied and suffix and (implied or suffix in (".cfg", ".names")):
        ending = f"ends in {TARGETS[name].suffix}" if TARGETS[name].suffix else "has no ending"
        raise InputError(f"--format {name} needs a name that {ending}", output)
    return name


@dataclass(frozen=True)
class Plan:
    format: str
    precision: str = "float32"
    kind: str = "heads"
    tuned: bool = False
    fold_batch_norm: bool = False
    score: float | None = None  # None keeps the model's own
    iou: float | None = None

    def __post_init__(self) -> None:
        precision, kind = self.precision, self.kind
        self._only_in(
            f"--precision {precision}",
            *(name for name, target in TARGETS.items() if precision in target.precisions),
        )
        self._only_in(
            f"--kind {kind}", *(name for name, target in TARGETS.items() if kind in target.kinds)
        )
        if self.tuned:
            self._only_in("--tuned", *_TUNABLE)
            if precision != "float32":
                raise InputError(f"--tuned would magnify the rounding of {precision}; drop one")
        if kind == "heads" and (self.score, self.iou) != (None, None):
            raise InputError(
                "this file will hold the bare network, and so no thresholds; "
                "give --score and --iou where you run it"
            )
        if self.format == "tflite":
            require_extra("litert", "writing a .tflite file", "ai_edge_litert")
        if self.format == "onnx":
            require_extra("onnx", "writing an .onnx file", "tf2onnx")

    def _only_in(self, flag: str, *formats: str) -> None:
        if self.format not in formats:
            raise InputError(f"{flag} applies to {' and '.join(formats)}, not to {self.format}")
