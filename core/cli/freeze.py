"""`yolov3 freeze`"""

import argparse
import logging
from pathlib import Path

from core.cli import options
from core.detection.description import GRAPH_KINDS
from core.errors import InputError
from core.export.plan import Plan
from core.export.write import export_model
from core.files import check_output
from core.graph.loading import load_model
from core.models.locate import locate
from core.models.model import Model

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


def write_graph(model: Model, output: str, arguments: argparse.Namespace) -> None:
    kind = arguments.kind
    export_model(model, output, Plan("pb", kind=kind, tuned=arguments.tuned))
    description = model.description
    log.info("wrote %s: %s, %s, %s", output, kind, description.network.size, description.resize)


def run(arguments: argparse.Namespace) -> int:
    file, model_options = locate(arguments.checkpoint), options.model_options(arguments)
    check_output(arguments.output, [*file.files, *model_options.files])
    if Path(arguments.output).suffix.lower() != ".pb":
        raise InputError(
            "expected a name that ends in .pb; `yolov3 export` writes others", arguments.output
        )
    write_graph(load_model(file, model_options), arguments.output, arguments)
    return 0
