"""`yolov3 convert`"""

import argparse

from ..export.write import convert
from . import export, freeze, options

EXAMPLE = "yolov3 convert --weights my.weights --cfg my.cfg --names my.names --output out/my"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weights",
        metavar="FILE|NAME",
        required=True,
        help="a Darknet .weights or Keras .h5 file, or yolov3, yolov3-tiny or yolov3-spp to "
        "download",
    )
    parser.add_argument(
        "--output", metavar="PREFIX", required=True, help="what the checkpoint's files begin with"
    )
    parser.add_argument("--freeze", action="store_true", help="go on to write PREFIX.pb")
    freeze.add_graph_options(parser)
    options.add_model_options(parser)
    options.add_overwrite(parser)


def run(arguments: argparse.Namespace) -> int:
    flags = {name: getattr(arguments, name) for name in ("freeze", "kind", "tuned", "overwrite")}
    given = options.model_keywords(arguments)
    for written in convert(arguments.weights, arguments.output, **flags, **given):
        export.report(written)
    return 0
