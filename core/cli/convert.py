"""`yolov3 convert`"""

import argparse
import logging
import os

from ..darknet.stock import stock_name
from ..darknet.weights import counted_classes
from ..models.darknet_files import read_darknet_model
from ..models.locate import SIDECAR_SUFFIX, Format, locate
from ..support.errors import InputError
from ..support.outputs import OutputGuard
from . import freeze, options

EXAMPLE = "yolov3 convert --weights my.weights --cfg my.cfg --names my.names --output out/my"

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weights",
        metavar="FILE|NAME",
        required=True,
        help="a Darknet .weights file, or yolov3, yolov3-tiny or yolov3-spp to download",
    )
    parser.add_argument(
        "--output", metavar="PREFIX", required=True, help="what the checkpoint's files begin with"
    )
    parser.add_argument("--freeze", action="store_true", help="go on to write PREFIX.pb")
    freeze.add_graph_options(parser)
    options.add_model_options(parser)
    options.add_overwrite(parser)


def run(arguments: argparse.Namespace) -> int:
    prefix = arguments.output.removesuffix(".pb") if arguments.freeze else arguments.output
    if not arguments.freeze and (arguments.tuned or arguments.kind != "detections"):
        raise InputError("--kind and --tuned are for the .pb; add --freeze")
    if os.path.basename(prefix) in ("", ".", "..") or os.path.isdir(prefix):
        raise InputError(
            f"is a folder; expected a prefix, as {os.path.join(prefix, 'model')}", prefix
        )
    if prefix.lower().endswith(".pb"):
        raise InputError("expected a checkpoint's prefix; add --freeze to get a .pb", prefix)
    file, model_options = locate(arguments.weights), options.model_options(arguments)
    if file.format is not Format.WEIGHTS:
        raise InputError(f"this is a {file.format.value}; expected a .weights file", file.path)
    parts = (".index", ".meta", ".data-00000-of-00001", SIDECAR_SUFFIX)
    guard = OutputGuard([file.path, *model_options.files], arguments.overwrite)
    guard.check(*(prefix + suffix for suffix in ((*parts, ".pb") if arguments.freeze else parts)))
    model = read_darknet_model(file.path, model_options)

    from ..graph.checkpoint import write_checkpoint

    write_checkpoint(model, prefix, replaceable=True)
    network = model.description.network
    log.info(
        "wrote checkpoint %s: %s, %s, %s weights",
        prefix,
        stock_name(network) or network.source,
        counted_classes(network.classes),
        f"{network.floats:,}",
    )
    if arguments.freeze:
        freeze.write_graph(model, f"{prefix}.pb", arguments)
    elif os.path.exists(f"{prefix}.pb"):
        log.warning("note: %s.pb is from before; add --freeze to make it again", prefix)
    return 0
