"""`yolov3 export`"""

import argparse
import logging

from ..darknet.identify import counted_classes
from ..detection.postprocess import DEFAULT_IOU, DEFAULT_SCORE
from ..export.options import DEFAULT_MAX_DETECTIONS
from ..export.write import MOST_PICTURES, Written, export_model
from ..models.formats import EXPORTS, KINDS, PRECISIONS
from . import options
from .verify import format_report

EXAMPLE = "yolov3 export --model out/tiny --output tiny.tflite --precision int8 --data photos"

log = logging.getLogger(__name__)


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
        "--format", type=_format_name, choices=EXPORTS, help="(default: by the output's ending)"
    )
    parser.add_argument(
        "--precision",
        choices=PRECISIONS,
        default="float32",
        help="bfloat16 is for pb and savedmodel, and int8 for tflite; both are verified against "
        f"float32 on up to {MOST_PICTURES} pictures of --data, where a plain folder will do, and "
        "int8 calibrates on them (default: %(default)s)",
    )
    options.add_data(parser, required=False, boxes=False)
    parser.add_argument(
        "--kind",
        choices=KINDS,
        help="detections: pictures in, final boxes out (default for pb and savedmodel; also for "
        "onnx and tflite); heads: the bare network (default for the others); opencv: an .onnx that "
        "stands in for OpenCV 4's readNetFromDarknet",
    )
    for flag, default, in_opencv in (
        ("--score", DEFAULT_SCORE, "class scores up to it are 0"),
        ("--iou", DEFAULT_IOU, "YOLOv2's rows go through NMS at it"),
    ):
        parser.add_argument(
            flag,
            type=options.fraction,
            help="the threshold of `yolov3 detect`, for a file of kind detections to apply when "
            f"other programs run it (default: the model's own, else {default}); in kind opencv, "
            f"{in_opencv} (default: as in OpenCV 4)",
        )
    parser.add_argument(
        "--max-detections",
        type=int,
        metavar="N",
        help="how many boxes a .tflite of kind detections has room for; it gives the best "
        f"(default: {DEFAULT_MAX_DETECTIONS})",
    )
    options.add_tuned(parser)
    parser.add_argument(
        "--fold-batch-norm",
        action="store_true",
        help="for darknet: merge batch norm into the kernels, as all other formats do, so that "
        "OpenCV and every fork give the same results",
    )
    options.add_overwrite(parser)


def report(written: Written) -> None:
    path, format, description, verification, resize_reason = written
    network, beside = description.network, " and ".join(format.companions)
    log.info(
        "wrote %s%s: %s, %s, %s, %s, %s",
        path,
        beside and f", with its {beside}",
        format.title,
        counted_classes(network.classes),
        *(description.precision, network.size, description.resize),
    )
    if resize_reason:
        fitted = {"letterbox": "letterboxed", "stretch": "stretched"}[description.resize]
        log.info("pictures will be %s, %s", fitted, resize_reason)
    if verification:
        print(format_report(verification))
        if not verification.passed:
            log.warning("note: the export differs much; check it with `yolov3 eval`")
        elif not verification.detections.total:
            log.warning("note: nothing was found; give --data some pictures that show the objects")


def run(arguments: argparse.Namespace) -> int:
    report(export_model(**vars(arguments)))
    return 0
