"""`yolov3 freeze`"""

import argparse

from ..export.write import freeze
from ..models.formats import PB
from . import export, options

EXAMPLE = "yolov3 freeze --checkpoint out/tiny --output out/tiny.pb --size 608x352"


def add_graph_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--kind",
        choices=PB.kinds,
        default="detections",
        help="detections: pictures in, final boxes out (default); heads: the bare network",
    )
    options.add_tuned(parser)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--checkpoint",
        metavar="PREFIX",
        required=True,
        help="from `yolov3 convert`, `yolov3 train` or an old slim port",
    )
    parser.add_argument("--output", metavar="FILE.pb", required=True, help="the graph to write")
    add_graph_options(parser)
    options.add_model_options(parser)
    options.add_overwrite(parser)


def run(arguments: argparse.Namespace) -> int:
    written = freeze(
        arguments.checkpoint,
        arguments.output,
        kind=arguments.kind,
        tuned=arguments.tuned,
        overwrite=arguments.overwrite,
        **options.model_keywords(arguments),
    )
    export.report(written)
    return 0
