"""How far one model's detections lie from another's, with no labels needed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..detection.boxes import iou
from ..detection.result import Detections

# Darknet's own builds differ by less than this in score, and than one network pixel in place.
SCORE_TOLERANCE = 0.01
_SAME_OBJECT = 0.5
_MOST_DETECTIONS = 1000  # of a picture. Only an untrained model has more, and the best then count


def _pairs(
    before: Detections, after: Detections, pixel: float, tolerance: float
) -> list[tuple[int, int, float]]:
    """Rows of one class that overlap, the closest first and each row at most once."""
    pairs = []
    for class_id in np.intersect1d(before.class_ids, after.class_ids):
        olds, news = (np.flatnonzero(side.class_ids == class_id) for side in (before, after))
        overlaps = iou(before.boxes[olds, None], after.boxes[news])
        # A sliver, or a box that was clipped to nothing, has no area to compare.
        is_close = abs(before.boxes[olds, None] - after.boxes[news]).max(axis=-1) <= pixel
        rows, columns = np.nonzero((overlaps >= _SAME_OBJECT) | is_close)
        changes = abs(before.scores[olds[rows]] - after.scores[news[columns]])
        is_kept = is_close[rows, columns] & (changes <= tolerance)
        taken_rows, taken_columns = set(), set()
        for rank in np.lexsort((changes, -overlaps[rows, columns], ~is_kept)):
            row, column = rows[rank], columns[rank]
            if row not in taken_rows and column not in taken_columns:
                taken_rows.add(row)
                taken_columns.add(column)
                pairs.append((olds[row], news[column], float(overlaps[row, column])))
    return pairs


@dataclass
class Drift:
    """Of the detections that score above a threshold on either side."""

    kept: int = 0  # within the tolerance in score, and one network pixel in each coordinate
    moved: int = 0  # the same object, by its class and an IoU of a half, but not kept
    lost: int = 0
    new: int = 0
    tolerance: float = field(default=SCORE_TOLERANCE, repr=False)  # in score
    score_changes: list[float] = field(default_factory=list, repr=False)  # of the kept and moved
    overlaps: list[float] = field(default_factory=list, repr=False)

    @property
    def total(self) -> int:
        return self.kept + self.moved + self.lost + self.new

    def add(
        self,
        before: Detections,
        after: Detections,
        threshold: float,
        pixel: float,
        no_room: Sequence[float] = (0, 0),
    ) -> None:
        """Count one picture, in which a network pixel is `pixel` wide.

        Both sides should reach below the threshold, so that a detection that slips under it counts
        as moved and not as lost. A side's rows up to its score in `no_room` need no partner, since
        the other's list was full.
        """
        before, after = before[: 2 * _MOST_DETECTIONS], after[: 2 * _MOST_DETECTIONS]
        for side in (before, after):
            threshold = max([threshold, *side.scores[_MOST_DETECTIONS:][:1].tolist()])
        missing, extra = (
            side.scores > max(threshold, score) + self.tolerance
            for side, score in zip((before, after), no_room, strict=True)
        )
        for old, new, overlap in _pairs(before, after, pixel, self.tolerance):
            if max(before.scores[old], after.scores[new]) > threshold:
                change = abs(float(after.scores[new] - before.scores[old]))
                shift = np.abs(after.boxes[new] - before.boxes[old]).max()
                is_kept = bool(change <= self.tolerance and shift <= pixel)
                self.kept, self.moved = self.kept + is_kept, self.moved + (not is_kept)
                self.score_changes.append(change)
                self.overlaps.append(overlap)
            missing[old] = extra[new] = False
        self.lost, self.new = self.lost + int(missing.sum()), self.new + int(extra.sum())
