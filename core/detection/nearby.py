"""Finding the boxes that may overlap a box, without trying every pair."""

import math

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.intp]

_ROUNDING = 0.99  # an IoU worked in float32 may come out a little above the true one


def _ranges(starts: Rows, counts: Rows) -> Rows:
    """Each start and the numbers after it, `count` in all, end to end."""
    return np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts)


class NearbyBoxes:
    """Sorts centres into horizontal bands, and each band from left to right."""

    def __init__(self, boxes: NDArray[np.float32], threshold: float) -> None:
        # A box with an infinite side overlaps nothing, so it can stand anywhere.
        corners = np.where(np.isfinite(boxes).all(axis=1, keepdims=True), boxes, 0).astype(float)
        centres = (corners[:, :2] + corners[:, 2:]) / 2
        sides = np.abs(corners[:, 2:] - corners[:, :2])
        # For an IoU above t, two boxes share at least t of the longer one's side, on each axis.
        # That bounds the other's side by ours, and with it the distance between the centres.
        t = min(max(threshold * _ROUNDING, 1e-30), _ROUNDING)
        reach = np.minimum(sides * (1 - t) / min(2 * t, 1), sides + sides.max(axis=0))

        count = len(boxes)
        order = np.argsort(centres, axis=0)
        ranks = np.argsort(order, axis=0)
        lines = np.take_along_axis(centres, order, axis=0)
        (self._left, self._right), (top, bottom) = (
            (
                np.searchsorted(lines[:, axis], centres[:, axis] - reach[:, axis], "left"),
                np.searchsorted(lines[:, axis], centres[:, axis] + reach[:, axis], "right"),
            )
            for axis in (0, 1)
        )
        band_size = 2 * math.isqrt(count)
        self._first_band = top // band_size
        self._bands = (bottom - 1) // band_size + 1 - self._first_band
        keys = ranks[:, 1] // band_size * count + ranks[:, 0]
        self._rows = np.argsort(keys)
        self._keys = keys[self._rows]

    def pairs(self, rows: Rows, most: int) -> tuple[Rows, Rows]:
        """The boxes near each row, end to end, and how many each has (itself among them).

        It stops after the row that brings the total to `most`.
        """
        bands = self._bands[rows]
        owners, band_ends = np.repeat(rows, bands), np.cumsum(bands)
        band_keys = _ranges(self._first_band[rows], bands) * len(self._keys)
        starts = np.searchsorted(self._keys, band_keys + self._left[owners])
        counts = np.searchsorted(self._keys, band_keys + self._right[owners]) - starts
        totals = np.cumsum(counts)[band_ends - 1]
        totals = totals[: np.searchsorted(totals, most) + 1]
        end = band_ends[len(totals) - 1]
        return self._rows[_ranges(starts[:end], counts[:end])], np.diff(totals, prepend=0)
