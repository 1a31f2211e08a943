"""`yolov3 anchors`"""

import argparse

from ..darknet.text import format_anchors
from ..detection.placement import RESIZE_MODES
from ..evaluation.anchor_report import find_anchors
from ..support.size import Size
from . import options

EXAMPLE = "yolov3 anchors --data my_dataset --count 6 --size 416 --plot anchors.png"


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
    report = find_anchors(
        arguments.data,
        arguments.count,
        size=arguments.size,
        resize=arguments.resize,
        seed=arguments.seed,
        split=arguments.split,
        stored_pixels=arguments.stored_pixels,
        plot=arguments.plot,
        overwrite=arguments.overwrite,
    )
    # All of this can go into a cfg, or into a file for --anchors.
    print(f"anchors = {format_anchors(report.anchors)}\n# {report.summary}")
    return 0
