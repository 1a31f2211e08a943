"""`yolov3 convert`"""

import argparse
import logging
import os
from pathlib import Path

from core.cli import freeze, options
from core.darknet.stock import stock_name
from core.darknet.weights import counted_classes
from core.errors import InputError
from core.files import check_output
from core.models.checkpoint_files import sidecar_path
from core.models.darknet_files import read_darknet_model
from core.models.locate import SIDECAR_SUFFIX, Format, locate
from core.training.folder import RunFolder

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


def _protect_trained_checkpoint(prefix: Path) -> None:
    """An earlier conversion can be made again. A run's or another program's checkpoint cannot."""
    in_a_run = any(RunFolder(folder).has_plan() for folder in prefix.resolve().parents[:2])
    if Path(f"{prefix}.index").exists() and (in_a_run or not sidecar_path(prefix).exists()):
        raise InputError(
            "is a checkpoint that convert did not write; choose another output", prefix
        )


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
    for suffix in (*parts, ".pb") if arguments.freeze else parts:
        check_output(prefix + suffix, [file.path, *model_options.files])
    _protect_trained_checkpoint(Path(prefix))
    model = read_darknet_model(file.path, model_options)

    from core.graph.checkpoint import write_checkpoint

    write_checkpoint(model, prefix)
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
