"""How far one model's detections lie from another's, with no labels needed."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..detection.boxes import iou
from ..detection.postprocess import DEFAULT_SCORE
from ..detection.result import Detections

# Run both models down to this score, so that a detection that slips just below the usual
# threshold counts as moved and not as lost.
SEARCH_SCORE = 0.1
_SAME_OBJECT = 0.5


class Drift(NamedTuple):
    """Of the detections that score above the usual threshold on either side."""

    pictures: int
    lost: int
    new: int
    score_changes: list[float]  # absolute, one for each pair
    overlaps: list[float]  # the IoU of each pair

    @property
    def paired(self) -> int:
        return len(self.overlaps)


def _pairs(before: Detections, after: Detections) -> list[tuple[int, int, float]]:
    """Rows of one class that overlap, the closest first and each row at most once."""
    pairs = []
    for class_id in np.intersect1d(before.class_ids, after.class_ids):
        olds, news = (np.flatnonzero(side.class_ids == class_id) for side in (before, after))
        overlaps = iou(before.boxes[olds, None], after.boxes[news])
        # Boxes that were clipped to nothing have no area to compare.
        overlaps[(before.boxes[olds, None] == after.boxes[news]).all(axis=-1)] = 1
        rows, columns = np.nonzero(overlaps >= _SAME_OBJECT)
        taken_rows, taken_columns = set(), set()
        for rank in np.argsort(-overlaps[rows, columns], kind="stable"):
            row, column = rows[rank], columns[rank]
            if row not in taken_rows and column not in taken_columns:
                taken_rows.add(row)
                taken_columns.add(column)
                pairs.append((olds[row], news[column], float(overlaps[row, column])))
    return pairs


def measure_drift(results: Iterable[tuple[Detections, Detections]]) -> Drift:
    """From each picture's detections before and after a change."""
    pictures = lost = new = 0
    score_changes, overlaps = [], []
    for before, after in results:
        missing, extra = before.scores > DEFAULT_SCORE, after.scores > DEFAULT_SCORE
        for old_row, new_row, overlap in _pairs(before, after):
            if missing[old_row] or extra[new_row]:
                score_changes.append(abs(float(after.scores[new_row] - before.scores[old_row])))
                overlaps.append(overlap)
            missing[old_row] = extra[new_row] = False
        pictures, lost, new = pictures + 1, lost + int(missing.sum()), new + int(extra.sum())
    return Drift(pictures, lost, new, score_changes, overlaps)
