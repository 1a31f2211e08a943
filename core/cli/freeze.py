"""`yolov3 freeze`"""

import argparse
import logging
from pathlib import Path

from ..export.plan import Plan
from ..export.write import export_model
from ..models.description import GRAPH_KINDS
from ..models.loading import load_model
from ..models.locate import locate
from ..models.model import Model
from ..support.errors import InputError
from ..support.outputs import OutputGuard
from . import options

EXAMPLE = "yolov3 freeze --checkpoint out/tiny --output out/tiny.pb --size 608x352"

log = logging.getLogger(__name__)


def add_graph_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--kind",
        choices=GRAPH_KINDS,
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


def write_graph(model: Model, output: str, arguments: argparse.Namespace) -> None:
    kind = arguments.kind
    export_model(model, output, Plan("pb", kind=kind, tuned=arguments.tuned))
    description = model.description
    log.info("wrote %s: %s, %s, %s", output, kind, description.network.size, description.resize)


def run(arguments: argparse.Namespace) -> int:
    file, model_options = locate(arguments.checkpoint), options.model_options(arguments)
    OutputGuard([*file.files, *model_options.files], arguments.overwrite).check(arguments.output)
    if Path(arguments.output).suffix.lower() != ".pb":
        raise InputError(
            "expected a name that ends in .pb; `yolov3 export` writes others", arguments.output
        )
    write_graph(load_model(file, model_options), arguments.output, arguments)
    return 0
