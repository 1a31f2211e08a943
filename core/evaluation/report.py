"""A model's accuracy on a dataset: every figure that `yolov3 eval` gives."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..datasets.classes import match_classes
from ..datasets.record import Dataset
from ..detection.result import Detections
from ..detector import AUTO_SIZE, Detector
from ..support.errors import InputError
from ..support.progress import progress
from .coco import COCO_CAP, CocoScores, class_scores, most_of_one_class, require_scorer
from .voc import Curve, Matches, class_curves, match_detections

FORMAT_VERSION = 1
EVAL_SCORE = 0.005  # as in `darknet detector map`

log = logging.getLogger(__name__)


class OperatingPoint(NamedTuple):
    """What keeping the detections above `score` gives, at IoU 0.5."""

    score: float
    f1: float
    precision: float
    recall: float

    @classmethod
    def at(cls, curve: Curve, score: float) -> "OperatingPoint":
        last = np.count_nonzero(curve.scores > score) - 1
        if last < 0:
            return cls(score, 0.0, 0.0, 0.0)
        return cls(
            score, *(float(part[last]) for part in (curve.f1, curve.precision, curve.recall))
        )

    @classmethod
    def best(cls, curve: Curve, floor: float) -> "OperatingPoint":
        """`floor` is the threshold that the detections have already passed."""
        if not len(curve.scores):
            return cls.at(curve, floor)
        following = np.append(curve.scores[1:], np.float32(floor))
        # No threshold parts equal scores.
        last = np.argmax(np.where(curve.scores > following, curve.f1, -1))
        return cls.at(curve, _short_number(following[last], curve.scores[last]))


def _short_number(low: np.float32, high: np.float32) -> float:
    """The briefest number that, typed as --score, drops `low` and keeps `high`."""
    middle = (float(low) + float(high)) / 2
    numbers = (round(middle, digits) for digits in range(2, 9))
    return next((number for number in numbers if low <= np.float32(number) < high), float(low))


class ClassResult(NamedTuple):
    class_id: int
    name: str
    coco: CocoScores
    curve: Curve


@dataclass(frozen=True, eq=False)
class Report:
    dataset: Dataset  # with the model's class ids
    matches: Sequence[Matches] = field(repr=False)  # one per picture
    classes: Sequence[ClassResult] = field(repr=False)  # those that have a box to find
    overall: Curve = field(repr=False)  # of those classes together
    best_f1: OperatingPoint
    max_detections: int = COCO_CAP  # of one class in one picture, in COCO's figures
    settings: dict[str, Any] = field(default_factory=dict)  # of the detector

    @property
    def detections(self) -> list[Detections]:
        return [one.found for one in self.matches]

    @cached_property
    def class_ids(self) -> NDArray[np.int64]:
        return np.array([result.class_id for result in self.classes], np.int64)

    @property
    def coco(self) -> CocoScores:
        return CocoScores.mean([result.coco for result in self.classes])

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON. Scores are in 0..1."""
        dataset, threshold = self.dataset, self.best_f1.score
        classes: list[dict[str, Any]] = [
            {
                "class_id": class_id,
                "name": name,
                "boxes": curve.truths,
                **coco._asdict(),
                "voc_ap50": curve.all_point_ap,
                "voc11_ap50": curve.eleven_point_ap,
                "precision": (point := OperatingPoint.at(curve, threshold)).precision,
                "recall": point.recall,
            }
            for class_id, name, coco, curve in self.classes
        ]
        return {
            "format_version": FORMAT_VERSION,
            **self.coco._asdict(),
            **{
                key: sum(row[key] for row in classes) / len(classes)
                for key in ("voc_ap50", "voc11_ap50")
            },
            "best_f1": self.best_f1._asdict(),
            "data": str(dataset.source),
            "split": dataset.split,
            "images": len(dataset),
            "boxes": dataset.box_count,
            "dropped_boxes": dataset.dropped,
            "clipped_boxes": dataset.clipped,
            "detections": sum(map(len, self.detections)),
            "max_detections": self.max_detections,
            "classes": classes,
            "settings": self.settings,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2) + "\n"


def require_boxes(dataset: Dataset) -> None:
    if not any(image.counted.any() for image in dataset.images):
        raise InputError("has no box to find, so there is nothing to score", dataset.source)


def evaluate(detector: Detector, dataset: Dataset) -> Report:
    """Run the detector over the data. Open it with `score=EVAL_SCORE` for the usual figures."""
    require_scorer()
    require_boxes(dataset)
    return evaluate_matched(detector, match_classes(dataset, detector.names))


def evaluate_matched(detector: Detector, dataset: Dataset) -> Report:
    """For data that has been through `match_classes`."""
    stream = detector.stream(image.path for image in dataset.images)
    detections = list(progress(stream, "detecting", total=len(dataset), unit=" images"))
    report = score_detections(dataset, detections, detector.score)
    description = detector.description
    report.settings.update(
        size=AUTO_SIZE if detector.trims else str(description.network.size),
        resize=description.resize,
        precision=description.precision,
        score=detector.score,
        iou=detector.iou,
    )
    if (report.coco.ap50 or 0) < 0.01:
        log.warning(
            "note: next to nothing was found; check that the labels number classes as the model "
            "does, and that its cfg and anchors are the ones it was trained with"
        )
    return report


def score_detections(
    dataset: Dataset, detections: Sequence[Detections], floor: float = 0.0
) -> Report:
    """Score one `Detections` per picture, of data that has been through `match_classes`."""
    require_boxes(dataset)
    matches = [match_detections(*pair) for pair in zip(dataset.images, detections, strict=True)]
    curves = class_curves(matches)
    cap = most_of_one_class(image.class_ids[image.counted] for image in dataset.images)
    if cap > COCO_CAP:
        log.warning(
            "note: a picture has %d objects of one class, so AP counts every detection, where "
            "COCO counts the best %d",
            cap,
            COCO_CAP,
        )
        cap = max(cap, most_of_one_class(found.class_ids for found in detections))
    coco = class_scores(dataset.images, detections, list(curves), cap)
    names = dataset.names or detections[0].names
    classes = [
        ClassResult(class_id, names[class_id], coco[class_id], curve)
        for class_id, curve in curves.items()
    ]
    overall = Curve.pooled(curves.values())
    return Report(dataset, matches, classes, overall, OperatingPoint.best(overall, floor), cap)
