"""`yolov3 anchors`"""

import argparse
from pathlib import Path

from ..darknet.stock import COCO_ANCHORS, TINY_ANCHORS
from ..darknet.text import format_anchors
from ..datasets.anchors import MOST_ANCHORS, box_sizes, fit_anchors, mean_best_iou
from ..datasets.read import read_dataset
from ..detection.placement import RESIZE_MODES
from ..evaluation.plots import anchor_chart, require_plots
from ..support.errors import InputError
from ..support.outputs import OutputGuard, staged_files
from ..support.size import Size
from . import options

EXAMPLE = "yolov3 anchors --data my_dataset --count 6 --size 416 --plot anchors.png"

_PLOT_SUFFIXES = (".png", ".jpg", ".svg", ".pdf")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_data(parser)
    parser.add_argument(
        "--count",
        type=options.count,
        default=9,
        help="how many: 9 for yolov3 (default), 6 for yolov3-tiny",
    )
    parser.add_argument(
        "--size",
        type=Size.parse,
        default="416",
        metavar="416|WxH",
        help="the network's input size (default: %(default)s)",
    )
    parser.add_argument(
        "--resize",
        choices=RESIZE_MODES,
        default="letterbox",
        help="how pictures are fitted to that size (default: %(default)s)",
    )
    parser.add_argument("--seed", type=int, default=0, help="for k-means (default: %(default)s)")
    parser.add_argument("--plot", metavar="FILE.png", help="draw the boxes and their clusters")
    options.add_overwrite(parser)


def run(arguments: argparse.Namespace) -> int:
    count, plot = arguments.count, arguments.plot
    if count > MOST_ANCHORS:
        raise InputError(f"--count is {count}; expected at most {MOST_ANCHORS}")
    if plot:
        if Path(plot).suffix.lower() not in _PLOT_SUFFIXES:
            raise InputError(f"expected a name that ends in {', '.join(_PLOT_SUFFIXES)}", plot)
        require_plots()
    dataset = read_dataset(arguments.data, arguments.split)
    if plot:
        OutputGuard(dataset.inputs, arguments.overwrite).check(plot)
    sizes = box_sizes(dataset, arguments.size, arguments.resize)
    anchors = fit_anchors(sizes, count, abs(arguments.seed))
    is_tiny = count <= len(TINY_ANCHORS)
    name, stock = ("yolov3-tiny", TINY_ANCHORS) if is_tiny else ("yolov3", COCO_ANCHORS)
    comparison = (
        f"mean best IoU {mean_best_iou(sizes, anchors):.3f}; "
        f"{mean_best_iou(sizes, stock):.3f} with the {len(stock)} stock anchors of {name}"
    )
    setting = f"{len(sizes)} boxes at {arguments.size}, {arguments.resize}"
    if plot:
        with staged_files(plot, replaceable=True) as stage:
            anchor_chart(sizes, anchors, stock, f"{setting}\n{comparison}").savefig(stage)
    # All of this can go into a cfg, or into a file for --anchors.
    print(f"anchors = {format_anchors(anchors)}\n# {setting}: {comparison}")
    return 0
