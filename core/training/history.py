"""What a run has measured so far, as a table and as a plot."""

import importlib.util
import io
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

TERMS = ("confidence", "classification", "localisation")


class Metrics(NamedTuple):
    """One row of the log. The losses are means over the steps since the row before.

    Step 0 is the starting model, which has no losses. AP and F1 are in 0..1.
    """

    step: int
    learning_rate: float | None = None
    total: float | None = None
    confidence: float | None = None
    classification: float | None = None
    localisation: float | None = None
    ap50: float | None = None
    ap75: float | None = None
    f1: float | None = None  # the best, which keeping the detections above `score` gives
    score: float | None = None

    def unscored(self) -> "Metrics":
        return self._replace(ap50=None, ap75=None, f1=None, score=None)


def best_of(history: Sequence[Metrics], margin: float = 0) -> Metrics | None:
    """The last that came within `margin` of the highest score up to then.

    AP50 alone saturates long before boxes fit well, so AP75 counts too.
    A starting model that finds anything has to be beaten, and never at the cost of AP50.
    """

    def merit(row: Metrics) -> float:
        return (row.ap50 or 0) + (row.ap75 or 0)

    scored = [row for row in history if row.ap50 is not None]
    if scored and (start := scored[0]).step == 0 and start.ap50:
        better = [it for it in scored if merit(it) > merit(start) and (it.ap50 or 0) >= start.ap50]
        scored = [start, *better]
    highest = accumulate(map(merit, scored), max)
    close = [row for row, top in zip(scored, highest, strict=True) if merit(row) >= top - margin]
    return close[-1] if close else None


def as_csv(history: Sequence[Metrics]) -> str:
    rows = [("" if value is None else f"{value:.7g}" for value in row) for row in history]
    return "".join(f"{','.join(row)}\n" for row in (Metrics._fields, *rows))


def can_plot() -> bool:
    return importlib.util.find_spec("matplotlib") is not None


def as_png(history: Sequence[Metrics]) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    losses, accuracy = figure.subplots(1, 2, sharex=True)
    trained = [row for row in history if row.total is not None]
    for term in TERMS:
        values = [getattr(row, term) for row in trained]
        losses.plot([row.step for row in trained], values, label=term)
    losses.set(title="Training loss per picture", xlabel="step", yscale="log")
    scored = [row for row in history if row.ap50 is not None]
    for name in ("ap50", "ap75"):
        values = [100 * getattr(row, name) for row in scored]
        accuracy.plot([row.step for row in scored], values, marker="o", label=name.upper())
    accuracy.set(title="Validation" if scored else "No validation data", xlabel="step")
    accuracy.set(ylim=(0, 102))
    for axes in (losses, accuracy):
        axes.grid(alpha=0.3)
        axes.legend()
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()
