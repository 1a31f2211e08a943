"""What a run has measured so far, as a table and as a plot."""

import importlib.util
import io
from collections.abc import Sequence
from typing import NamedTuple

TERMS = ("confidence", "classification", "localisation")


class Entry(NamedTuple):
    """The losses are means over the steps since the entry before."""

    step: int
    learning_rate: float
    total: float
    confidence: float
    classification: float
    localisation: float
    ap50: float | None = None
    ap75: float | None = None


def best_entry(history: Sequence[Entry]) -> Entry | None:
    """AP50 alone saturates long before boxes fit well, so AP75 counts too. Ties go to the later."""
    judged = [entry for entry in reversed(history) if entry.ap50 is not None]
    return max(judged, key=lambda entry: (entry.ap50 or 0) + (entry.ap75 or 0), default=None)


def as_csv(history: Sequence[Entry]) -> str:
    rows = [("" if value is None else f"{value:.7g}" for value in entry) for entry in history]
    return "".join(f"{','.join(row)}\n" for row in (Entry._fields, *rows))


def can_plot() -> bool:
    return importlib.util.find_spec("matplotlib") is not None


def as_png(history: Sequence[Entry]) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    losses, accuracy = figure.subplots(1, 2)
    for term in TERMS:
        values = [getattr(entry, term) for entry in history]
        losses.plot([entry.step for entry in history], values, label=term)
    losses.set(title="Training loss per picture", xlabel="step", yscale="log")
    judged = [entry for entry in history if entry.ap50 is not None]
    for name in ("ap50", "ap75"):
        values = [getattr(entry, name) for entry in judged]
        accuracy.plot([entry.step for entry in judged], values, marker="o", label=name.upper())
    title = "Validation" if judged else "No validation data"
    accuracy.set(title=title, xlabel="step", xlim=losses.get_xlim(), ylim=(0, 1.02))
    for axes in (losses, accuracy):
        axes.grid(alpha=0.3)
        axes.legend()
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()
