"""Flags that mean the same in every command."""

import argparse
import math
import os
from typing import TYPE_CHECKING, Any

from ..detection.placement import RESIZE_MODES
from ..detection.postprocess import DEFAULT_IOU, DEFAULT_SCORE
from ..models.locate import locate
from ..models.model import ModelOptions
from ..runtimes import IS_X86, RUNTIMES
from ..support.files import PathName
from ..support.size import Size

if TYPE_CHECKING:
    from ..detector import Detector

_LONG_JOB = 16  # pictures


def fraction(text: str) -> float:
    if not 0 <= (value := float(text)) <= 1:
        raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, not {text}")
    return value


def count(text: str) -> int:
    if (value := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text}")
    return value


def add_model(parser: argparse.ArgumentParser, required: bool = True) -> None:
    """`--model` with the flags that complete it. Where it is optional, it defaults to None."""
    parser.add_argument(
        "--model",
        metavar="FILE|NAME",
        required=required,
        help="a .pb, checkpoint, training run, .weights or exported model, or the name yolov3, "
        "yolov3-tiny or yolov3-spp" + ("" if required else " (default: yolov3)"),
    )
    add_model_options(parser)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("completing or changing the model's own settings")
    group.add_argument("--cfg", metavar="FILE", help="the Darknet .cfg of a .weights file")
    group.add_argument("--names", metavar="FILE", help="class names, one per line")
    group.add_argument(
        "--anchors", metavar="LIST|FILE", help="widths and heights in network pixels: 10,13,16,30,…"
    )
    group.add_argument(
        "--size",
        type=Size.parse,
        metavar="416|WxH",
        help="the network's input size (default: the model's own, else 416)",
    )
    group.add_argument(
        "--resize",
        choices=RESIZE_MODES,
        help="how pictures are fitted to that size (default: the model's own, else letterbox)",
    )


def model_options(arguments: argparse.Namespace) -> ModelOptions:
    return ModelOptions(
        arguments.cfg, arguments.names, arguments.anchors, arguments.size, arguments.resize
    )


def model_files(arguments: argparse.Namespace) -> list[PathName]:
    return [*locate(arguments.model).files, *model_options(arguments).files]


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace files other than our own unchanged outputs; never an input",
    )


def add_detector(parser: argparse.ArgumentParser, score: float = DEFAULT_SCORE) -> None:
    """The flags that `open_detector` reads, beside those of `add_model`."""
    parser.add_argument(
        "--score",
        type=fraction,
        default=score,
        help="keep scores above this (default: %(default)s)",
    )
    parser.add_argument(
        "--iou",
        type=fraction,
        default=DEFAULT_IOU,
        help="suppress boxes of a class that overlap by more than this (default: %(default)s)",
    )
    parser.add_argument(
        "--runtime", choices=RUNTIMES, help="what runs the model (default: chosen by the file)"
    )
    parser.add_argument("--threads", type=count, help="processor threads (default: all)")
    parser.add_argument(
        "--no-tune",
        dest="tune",
        action="store_false",
        help="run the plain graph, which is slower on a processor but can need less memory",
    )


def open_detector(arguments: argparse.Namespace, pictures: float = math.inf) -> "Detector":
    from ..detector import DEFAULT_MODEL, Detector

    return Detector(arguments.model or DEFAULT_MODEL, **detector_options(arguments, pictures))


def detector_options(arguments: argparse.Namespace, pictures: float = math.inf) -> dict[str, Any]:
    """`pictures` is the length of the job, where that is known."""
    # TensorFlow loads the tuned graph faster than the plain one; OpenVINO has to earn it back.
    tune = arguments.tune and (arguments.runtime != "openvino" or pictures >= _LONG_JOB)
    if IS_X86 and tune:
        # The tuned graph needs oneDNN, which TensorFlow leaves off on older processors.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    return dict(
        score=arguments.score,
        iou=arguments.iou,
        runtime=arguments.runtime,
        threads=arguments.threads,
        tune=tune,
        **model_options(arguments)._asdict(),
    )


def add_tuned(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tuned",
        action="store_true",
        help="store the network as rewritten for speed on a CPU, to serve it elsewhere",
    )


def add_data(
    parser: argparse.ArgumentParser, required: bool = True, usual_split: str = "train"
) -> None:
    parser.add_argument(
        "--data",
        metavar="PATH",
        required=required,
        help="a folder of Darknet, Pascal VOC, COCO, LabelMe or CSV labels, or a .data, .yaml, "
        ".json or .csv file, or a list of images",
    )
    parser.add_argument(
        "--split",
        metavar="NAME",
        help=f"the part of the data to use, or all (default: {usual_split})",
    )
    parser.add_argument(
        "--stored-pixels",
        action="store_true",
        help="the boxes were drawn on photos as they are stored, not as EXIF turns them upright",
    )
