"""Anchors for a dataset beside the stock ones: all that `yolov3 anchors` does."""

from pathlib import Path
from typing import NamedTuple

from ..darknet.layers import Anchors
from ..darknet.stock import COCO_ANCHORS, TINY_ANCHORS
from ..datasets.anchors import MOST_ANCHORS, box_sizes, fit_anchors, mean_best_iou
from ..datasets.read import dataset_files, read_dataset
from ..datasets.record import Dataset
from ..detection.placement import RESIZE_MODES
from ..support.errors import InputError
from ..support.files import PathName
from ..support.outputs import OutputGuard, staged_files
from ..support.size import Size
from .plots import anchor_chart, require_plots

_PLOT_SUFFIXES = (".png", ".jpg", ".svg", ".pdf")


class AnchorReport(NamedTuple):
    anchors: Anchors  # widths and heights in network pixels, by rising area
    mean_iou: float  # of each box with its best anchor
    stock_model: str
    stock_mean_iou: float
    summary: str


def find_anchors(
    data: PathName | Dataset,
    count: int = 9,
    *,
    size: Size | int | str = 416,
    resize: str = "letterbox",
    seed: int = 0,
    split: str | None = None,
    stored_pixels: bool = False,
    plot: PathName | None = None,
    overwrite: bool = False,
) -> AnchorReport:
    """Fit anchors to the boxes as a network of this `size` sees them. `plot` names a chart."""
    size = Size.parse(size)
    if not 1 <= count <= MOST_ANCHORS:
        raise InputError(f"--count is {count}; expected at least 1 and at most {MOST_ANCHORS}")
    if resize not in RESIZE_MODES:
        raise InputError(f"resize is {resize!r}; expected {' or '.join(RESIZE_MODES)}")
    if plot is not None:
        if Path(plot).suffix.lower() not in _PLOT_SUFFIXES:
            raise InputError(f"expected a name that ends in {', '.join(_PLOT_SUFFIXES)}", plot)
        require_plots()
        source = data.source if isinstance(data, Dataset) else data
        OutputGuard(dataset_files(source), overwrite).check(plot)
    if not isinstance(data, Dataset):
        data = read_dataset(data, split, stored_pixels=stored_pixels)
    sizes = box_sizes(data, size, resize)
    anchors = fit_anchors(sizes, count, abs(seed))
    is_tiny = count <= len(TINY_ANCHORS)
    name, stock = ("yolov3-tiny", TINY_ANCHORS) if is_tiny else ("yolov3", COCO_ANCHORS)
    own_iou, stock_iou = mean_best_iou(sizes, anchors), mean_best_iou(sizes, stock)
    setting = f"{len(sizes)} boxes at {size}, {resize}"
    comparison = (
        f"mean best IoU {own_iou:.3f}; "
        f"{stock_iou:.3f} with the {len(stock)} stock anchors of {name}"
    )
    if plot is not None:
        with staged_files(plot, replaceable=True) as stage:
            anchor_chart(sizes, anchors, stock, f"{setting}\n{comparison}").savefig(stage)
    return AnchorReport(anchors, own_iou, name, stock_iou, f"{setting}: {comparison}")
