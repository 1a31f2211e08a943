"""Charts of accuracy and of anchors, drawn without touching matplotlib's global state."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..darknet.layers import Anchors
from ..datasets.anchors import Sizes, overlaps
from ..media.fonts import font_for
from ..support.errors import require_extra
from .report import ClassResult, Report
from .voc import Curve

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 100
_MOST_POINTS = 5000
_RECALLS = np.linspace(0, 1, 201)
_BLUE, _GREY = "#1f6fb4", "#c4c4c4"


def require_plots() -> None:
    require_extra("plot", "plotting", "matplotlib")


def _figure(width: float, height: float, fitted: bool = True) -> "Figure":
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=110, layout="constrained" if fitted else None)


def _precision_at_recalls(curve: Curve) -> NDArray[np.float64]:
    return np.append(curve.envelope, 0)[np.searchsorted(curve.recall, _RECALLS)]


def _lettering(result: ClassResult, suffix: str) -> dict[str, Any]:
    """A class's name as plain text, in a font that has its letters."""
    name, style = result.name[:24], {"parse_math": False}
    if not name.isascii():
        path = getattr(font_for(name), "path", "")
        if isinstance(path, str) and path:
            return {"s": name + suffix, "font": Path(path), **style}
        name = name if path else f"class {result.class_id}"
    return {"s": name + suffix, **style}


def overall_chart(report: Report) -> "Figure":
    figure = _figure(11, 4.8)
    by_recall, by_score = figure.subplots(1, 2)
    curves = np.array([_precision_at_recalls(result.curve) for result in report.classes])
    by_recall.plot(_RECALLS, curves[:MOST_PANELS].T, color=_GREY, linewidth=0.7)
    by_recall.plot(_RECALLS, curves.mean(axis=0), color=_BLUE, linewidth=2.5)
    by_recall.set(xlabel="recall", ylabel="precision")
    by_recall.set_title(f"Each class and their mean: AP50 {100 * (report.coco.ap50 or 0):.1f}")
    overall, best = report.overall, report.best_f1
    shown = np.unique(np.geomspace(1, max(len(overall.scores), 1), _MOST_POINTS).astype(int)) - 1
    shown = shown[: len(overall.scores)]
    for name, values in (
        ("precision", overall.precision),
        ("recall", overall.recall),
        ("F1", overall.f1),
    ):
        by_score.plot(overall.scores[shown], values[shown], label=name)
    by_score.axvline(best.score, color="black", linestyle=":")
    by_score.set(xlabel="score threshold", title=f"Best F1 {100 * best.f1:.1f} at {best.score}")
    by_score.legend()
    for axes in (by_recall, by_score):
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
        axes.grid(alpha=0.3)
    return figure


def class_chart(report: Report) -> "Figure":
    """A precision-recall panel for each class, worst first. They share one Axes, for speed."""
    results = sorted(report.classes, key=lambda result: result.coco.ap50 or 0)[:MOST_PANELS]
    columns = max(3, math.ceil(math.sqrt(len(results))))
    rows, pitch = math.ceil(len(results) / columns), 1.25
    figure = _figure(2 * columns, 2 * rows + 0.4, fitted=False)
    axes = figure.add_axes((0, 0, 1, 2 * rows / (2 * rows + 0.4)))
    figure.suptitle("Precision (up) by recall (right), each 0 to 1, with AP50", y=1 - 0.05 / rows)
    for index, result in enumerate(results):
        x, y = pitch * (index % columns), -pitch * (index // columns)
        precision = _precision_at_recalls(result.curve)
        axes.fill(x + np.r_[0, _RECALLS, 1], y + np.r_[0, precision, 0], color=_BLUE, alpha=0.6)
        axes.plot(x + np.r_[0, 1, 1, 0, 0], y + np.r_[0, 0, 1, 1, 0], color=_GREY, linewidth=1)
        title = _lettering(result, f"  {100 * (result.coco.ap50 or 0):.1f}")
        axes.text(x, y + 1.04, fontsize=9, **title)
    axes.set(xlim=(-0.12, pitch * columns - 0.12), ylim=(1.18 - pitch * rows, 1.18))
    axes.set_axis_off()
    return figure


def anchor_chart(sizes: Sizes, fitted: Anchors, stock: Anchors, title: str) -> "Figure":
    figure = _figure(7, 6.5)
    axes: Any = figure.subplots()
    shown = sizes[:: math.ceil(len(sizes) / _MOST_POINTS)]
    clusters = overlaps(shown, fitted).argmax(axis=0) % 10
    axes.scatter(*shown.T, c=clusters, cmap="tab10", vmin=0, vmax=9, s=9, alpha=0.5, linewidths=0)
    axes.scatter(*np.transpose(fitted), marker="X", c="black", s=90, ec="white", label="fitted")
    axes.scatter(*np.transpose(stock), marker="s", fc="none", ec="dimgrey", s=60, label="stock")
    axes.loglog(base=2)
    axes.set(xlabel="width in network pixels", ylabel="height in network pixels", title=title)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure
