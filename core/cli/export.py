"""`yolov3 export`"""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..datasets.read import image_paths
from ..detection.postprocess import DEFAULT_IOU, DEFAULT_SCORE
from ..export.plan import TARGETS, Plan, choose_format
from ..export.write import MOST_PICTURES, check_target, export_model, load_source, spread_out
from ..media.images import image_size
from ..models.darknet_files import complete_options
from ..models.description import GRAPH_KINDS, PRECISIONS
from ..models.locate import Format, locate
from ..support.errors import InputError
from ..support.outputs import OutputGuard
from ..support.tables import format_table
from . import options

if TYPE_CHECKING:
    from ..evaluation.drift import Drift
    from ..export.comparison import Comparison

EXAMPLE = "yolov3 export --model out/tiny --output tiny.tflite --precision int8 --data photos"

log = logging.getLogger(__name__)

_FEW_PICTURES = 10
_LARGE_DRIFT = 0.2  # the share of detections lost or new


def _format_name(text: str) -> str:
    name = "".join(filter(str.isalnum, text.lower()))
    return {"weights": "darknet", "litert": "tflite"}.get(name, name)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "--output",
        metavar="PATH",
        required=True,
        help="FILE.pb, FILE.tflite, FILE.onnx, FILE.weights, or a folder for a SavedModel",
    )
    parser.add_argument(
        "--format", type=_format_name, choices=TARGETS, help="(default: by the output's ending)"
    )
    parser.add_argument(
        "--precision",
        choices=PRECISIONS,
        default="float32",
        help="bfloat16 is for pb and savedmodel, and int8 for tflite; both compare themselves with "
        f"float32 on up to {MOST_PICTURES} pictures of --data, where a plain folder will do, and "
        "int8 calibrates on them (default: %(default)s)",
    )
    options.add_data(parser, required=False)
    parser.add_argument(
        "--kind",
        choices=GRAPH_KINDS,
        help="detections: pictures in, final boxes out (default for pb and savedmodel); "
        "heads: the bare network (all other formats)",
    )
    for flag, default in (("--score", DEFAULT_SCORE), ("--iou", DEFAULT_IOU)):
        parser.add_argument(
            flag,
            type=options.fraction,
            help="the threshold of `yolov3 detect`, for a graph of kind detections to apply when "
            f"other programs run it (default: the model's own, else {default})",
        )
    options.add_tuned(parser)
    parser.add_argument(
        "--fold-batch-norm",
        action="store_true",
        help="for darknet: merge batch norm into the kernels, as all other formats do, so that "
        "OpenCV and every fork give the same results",
    )
    options.add_overwrite(parser)


def _pictures(arguments: argparse.Namespace) -> list[str]:
    if arguments.data is None:
        if arguments.precision == "int8":
            raise InputError(
                "int8 needs pictures to calibrate on; add --data with a folder of them"
            )
        return []
    if arguments.precision == "float32":
        log.warning("note: --data is not used in float32; did you mean to add --precision?")
        return []
    pictures = spread_out(image_paths(arguments.data, arguments.split))
    for picture in pictures:
        image_size(picture)  # finds most bad files before the slow work
    if arguments.precision == "int8" and len(pictures) < _FEW_PICTURES:
        log.warning("note: calibrating on only %d; 20 or more pictures are safer", len(pictures))
    return pictures


def _drift_rows(drift: "Drift") -> list[tuple[str, str]]:
    counts = f"{drift.paired} in both, {drift.lost} lost, {drift.new} new"
    rows = [("pictures", str(drift.pictures)), (f"detections above {DEFAULT_SCORE}", counts)]
    if drift.paired:
        changes, overlaps = drift.score_changes, drift.overlaps
        rows += [
            ("change in score", f"median {np.median(changes):.3f}, largest {max(changes):.3f}"),
            ("IoU of the boxes", f"median {np.median(overlaps):.3f}, least {min(overlaps):.3f}"),
        ]
    return rows


def _report(comparison: "Comparison", precision: str) -> None:
    drift, float32_seconds, seconds = comparison
    rows = _drift_rows(drift) if drift.pictures else []
    times = f"{1000 * seconds:.1f} ms against {1000 * float32_seconds:.1f} ms"
    print(f"{precision} against float32")
    print(format_table([], [*rows, ("the network on this processor", times)]))
    changed = drift.lost + drift.new
    if not drift.pictures:
        log.warning("note: add --data with a folder of pictures to see how far detections move")
    elif changed > _LARGE_DRIFT * (changed + drift.paired):
        log.warning("note: many detections changed; check the file with `yolov3 eval`")
    elif not drift.paired:
        log.warning("note: nothing was found in these pictures; use some that show the objects")
    if seconds > float32_seconds:
        log.warning("note: %s is slower than float32 for this model on this processor", precision)


def run(arguments: argparse.Namespace) -> int:
    output = arguments.output
    name = choose_format(output, arguments.format)
    plan = Plan(
        name,
        arguments.precision,
        arguments.kind or TARGETS[name].kinds[0],
        arguments.tuned,
        arguments.fold_batch_norm,
        arguments.score,
        arguments.iou,
    )
    pictures = _pictures(arguments)
    file, model_options = locate(arguments.model), options.model_options(arguments)
    if file.format is Format.WEIGHTS:
        model_options = complete_options(file.path, model_options)
    inputs = [*file.files, *model_options.files, arguments.data, *pictures]
    check_target(output, plan, OutputGuard(inputs, arguments.overwrite))
    model = load_source(file, model_options, plan)
    comparison = export_model(model, output, plan, pictures)
    description = model.description
    beside = f", with {Path(output).stem}.cfg and .names" if name == "darknet" else ""
    log.info(
        "wrote %s%s: %s, %s, %s, %s",
        output,
        beside,
        TARGETS[name].format.value,
        plan.precision,
        description.network.size,
        description.resize,
    )
    if comparison:
        _report(comparison, plan.precision)
    return 0
