"""Pascal VOC's average precision, which is also `darknet detector map`'s. It needs only NumPy."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..datasets.record import LabelledImage
from ..detection.boxes import iou
from ..detection.result import Detections

MATCH_IOU = 0.5


class Matches(NamedTuple):
    """One picture's detections: hits, false alarms and, on boxes that do not count, neither."""

    image: LabelledImage
    found: Detections
    hit: NDArray[np.bool_]
    false: NDArray[np.bool_]
    found_at: NDArray[np.float32]  # for each true box, the score of its hit, or -1


def match_detections(
    image: LabelledImage, found: Detections, least_iou: float = MATCH_IOU
) -> Matches:
    """A detection claims the box of its class that it overlaps most. The best score wins."""
    hit, excused = np.zeros((2, len(found)), bool)
    found_at = np.full(len(image.boxes), -1, np.float32)
    if len(found) and len(image.boxes):
        same_class = found.class_ids[:, None] == image.class_ids
        overlap = iou(found.boxes[:, None], image.boxes) * (same_class & ~image.crowd)
        nearest, close = overlap.argmax(axis=1), overlap.max(axis=1) >= least_iou
        claims = np.flatnonzero(close & image.counted[nearest])
        claims = claims[np.argsort(-found.scores[claims], kind="stable")]
        taken, first = np.unique(nearest[claims], return_index=True)
        hit[claims[first]] = True
        found_at[taken] = found.scores[claims[first]]
        excused = close & image.difficult[nearest]
        if image.crowd.any():
            inside = _share_inside(found.boxes, image.boxes[image.crowd]) >= least_iou
            excused |= (inside & same_class[:, image.crowd]).any(axis=1)
    return Matches(image, found, hit, ~(hit | excused), found_at)


def _share_inside(boxes: NDArray[np.float32], regions: NDArray[np.float32]) -> NDArray[np.float32]:
    cut = np.clip(boxes[:, None], np.tile(regions[:, :2], 2), np.tile(regions[:, 2:], 2))
    return iou(boxes[:, None], cut)


@dataclass(frozen=True, eq=False)
class Curve:
    """Precision and recall as the score threshold falls past each detection."""

    truths: int
    scores: NDArray[np.float32]  # falling
    hits: NDArray[np.int64]  # running count

    @classmethod
    def of(cls, truths: int, scores: NDArray[np.float32], hit: NDArray[np.bool_]) -> "Curve":
        order = np.argsort(-scores, kind="stable")
        return cls(truths, scores[order], np.cumsum(hit[order], dtype=np.int64))

    @classmethod
    def pooled(cls, curves: Collection["Curve"]) -> "Curve":
        """Of all these classes' boxes together."""
        return cls.of(
            sum(curve.truths for curve in curves),
            np.concatenate([curve.scores for curve in curves]),
            np.concatenate([np.diff(curve.hits, prepend=0) > 0 for curve in curves]),
        )

    @property
    def recall(self) -> NDArray[np.float64]:
        return self.hits / self.truths

    @property
    def precision(self) -> NDArray[np.float64]:
        return self.hits / np.arange(1, len(self.hits) + 1)

    @property
    def envelope(self) -> NDArray[np.float64]:
        """The best precision at each recall or beyond it."""
        return np.maximum.accumulate(self.precision[::-1])[::-1]

    @property
    def f1(self) -> NDArray[np.float64]:
        return 2 * self.hits / (self.truths + np.arange(1, len(self.hits) + 1))

    @property
    def all_point_ap(self) -> float:
        return float(np.sum(np.diff(self.recall, prepend=0) * self.envelope))

    @property
    def eleven_point_ap(self) -> float:
        # In whole numbers, because 0.1 * 3 is more than a recall of 3 / 10.
        reached = np.searchsorted(self.hits * 10, np.arange(11) * self.truths)
        return float(np.append(self.envelope, 0)[reached].mean())


def class_curves(matches: Sequence[Matches]) -> dict[int, Curve]:
    """A curve for each class that has a box to find."""
    truths = np.bincount(
        np.concatenate([one.image.class_ids[one.image.counted] for one in matches])
    )
    scored = np.concatenate([one.hit | one.false for one in matches])
    hit = np.concatenate([one.hit for one in matches])[scored]
    scores = np.concatenate([one.found.scores for one in matches])[scored]
    class_ids = np.concatenate([one.found.class_ids for one in matches])[scored]
    by_class = np.argsort(class_ids, kind="stable")
    rows = np.split(by_class, np.searchsorted(class_ids[by_class], np.arange(len(truths)) + 1))
    return {
        class_id: Curve.of(count, scores[rows[class_id]], hit[rows[class_id]])
        for class_id, count in enumerate(truths.tolist())
        if count
    }


def mean_ap(
    images: Iterable[LabelledImage], detections: Iterable[Detections], least_iou: float = MATCH_IOU
) -> float:
    """All-point AP, over the classes that have boxes. It is 0 where none has."""
    pairs = zip(images, detections, strict=True)
    curves = class_curves([match_detections(image, found, least_iou) for image, found in pairs])
    return sum(curve.all_point_ap for curve in curves.values()) / max(len(curves), 1)
