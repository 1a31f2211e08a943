"""What an export is to be, checked before any work starts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..detector import require_fraction
from ..models.formats import EXPORTS, SAVED_MODEL_FILE, TFLITE, WEIGHTS, Format, format_by_suffix
from ..support.errors import InputError, require_extra, require_tensorflow
from ..support.files import PathName

DEFAULT_MAX_DETECTIONS = 100
_MOST_DETECTIONS = 10_000


def _listed(words: Sequence[object], last: str) -> str:
    *others, final = map(str, words)
    return f"{', '.join(others)} {last} {final}" if others else final


def choose_format(output: PathName, wanted: str | None) -> Format:
    path = Path(output)
    if path.name == SAVED_MODEL_FILE:
        raise InputError("a SavedModel is a folder; give the folder alone as the output", output)
    implied = format_by_suffix(path)
    if wanted is None:
        if implied is None or implied.writer is None:
            suffixes = [format.suffix for format in EXPORTS.values() if format.suffix]
            raise InputError(
                f"expected a name that ends in {_listed(suffixes, 'or')}; for a SavedModel's "
                "folder, leave out the ending or add --format savedmodel",
                output,
            )
        return implied
    if wanted not in EXPORTS:
        raise InputError(f"format is {wanted!r}; expected {_listed(list(EXPORTS), 'or')}")
    format = EXPORTS[wanted]
    if (
        implied is not format
        and path.suffix
        and (implied or path.suffix.lower() in WEIGHTS.companions)
    ):
        ending = f"ends in {format.suffix}" if format.suffix else "has no ending"
        raise InputError(f"--format {wanted} needs a name that {ending}", output)
    return format


@dataclass(frozen=True)
class ExportOptions:
    format: Format
    kind: str
    precision: str = "float32"
    tuned: bool = False
    fold_batch_norm: bool = False
    score: float | None = None  # None keeps the model's own
    iou: float | None = None
    max_detections: int | None = None
    pictures: Sequence[str] = ()  # to calibrate on

    def __post_init__(self) -> None:
        precision, kind = self.precision, self.kind
        self._only_in(f"--precision {precision}", lambda format: precision in format.precisions)
        self._only_in(f"--kind {kind}", lambda format: kind in format.kinds)
        if self.tuned:
            self._only_in("--tuned", lambda format: format.can_be_tuned)
            if precision != "float32":
                raise InputError(f"--tuned would magnify the rounding of {precision}; drop one")
            if kind == "opencv":
                raise InputError("--tuned would tie a file of kind opencv to one size; drop one")
        if self.max_detections is not None:
            if self.detection_limit is None:
                raise InputError(
                    "--max-detections applies to a .tflite of --kind detections; "
                    "other files have no limit"
                )
            if self.max_detections not in range(1, _MOST_DETECTIONS + 1):
                raise InputError(
                    f"--max-detections is {self.max_detections}; "
                    f"expected a whole number from 1 to {_MOST_DETECTIONS}"
                )
        for name, threshold in (("score", self.score), ("iou", self.iou)):
            if threshold is not None and kind == "heads":
                raise InputError(
                    f"a file of kind {kind} holds no thresholds; give --{name} where you run it"
                )
            require_fraction(name, threshold or 0)
        purpose = f"exporting to {self.format.name}"
        if self.format is not WEIGHTS:
            require_tensorflow(purpose)
        if self.format.needs:
            require_extra(self.format.needs[0], purpose, *self.format.needs[1:])

    @property
    def detection_limit(self) -> int | None:
        """The length of the outputs, where that is fixed."""
        if (self.format, self.kind) != (TFLITE, "detections"):
            return None
        return int(self.max_detections or DEFAULT_MAX_DETECTIONS)

    def _only_in(self, flag: str, applies: Callable[[Format], bool]) -> None:
        if not applies(self.format):
            names = [name for name, format in EXPORTS.items() if applies(format)] or ["no format"]
            raise InputError(
                f"{flag} applies to {_listed(names, 'and')}, not to {self.format.name}"
            )
