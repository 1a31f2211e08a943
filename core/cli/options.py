"""Flags that mean the same in every command."""

import argparse
import json
from collections.abc import Iterable
from typing import cast

from ..darknet.layers import NMS_KINDS
from ..detection.placement import RESIZE_MODES
from ..detection.postprocess import DEFAULT_IOU, DEFAULT_SCORE
from ..detector import AUTO_SIZE, DetectorKeywords
from ..models import loading
from ..models.model import ModelKeywords, ModelOptions
from ..runtimes.table import RUNTIMES
from ..support.files import PathName
from ..support.outputs import OutputGuard, write_whole
from ..support.size import Size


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
        type=lambda text: AUTO_SIZE if text.lower() == AUTO_SIZE else Size.parse(text),
        metavar="416|WxH|auto",
        help="the network's input size; to detect in video, auto trims the letterbox's grey, which "
        "is faster (default: the model's own, else 416)",
    )
    group.add_argument(
        "--resize",
        choices=RESIZE_MODES,
        help="how pictures are fitted to that size (default: as the model was trained)",
    )
    group.add_argument(
        "--nms",
        choices=NMS_KINDS,
        help="how overlap is measured: default is the plain IoU; greedynms and diounms subtract "
        "the distance between the boxes from it, and so keep more (default: the cfg's nms_kind)",
    )


def model_keywords(arguments: argparse.Namespace) -> ModelKeywords:
    return cast(
        ModelKeywords, {name: getattr(arguments, name, None) for name in ModelOptions._fields}
    )


def model_options(arguments: argparse.Namespace) -> ModelOptions:
    return ModelOptions(**model_keywords(arguments))


def model_files(arguments: argparse.Namespace) -> list[PathName]:
    return loading.model_files(arguments.model, model_options(arguments))


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json", metavar="FILE|-", help="write the results as JSON; - prints them, with no table"
    )
    add_overwrite(parser)


def check_json(arguments: argparse.Namespace, inputs: Iterable[PathName | None]) -> None:
    if arguments.json not in (None, "-"):
        OutputGuard(inputs, arguments.overwrite).check(arguments.json)


def print_results(arguments: argparse.Namespace, results: object, table: str) -> None:
    as_json = json.dumps(results)
    if arguments.json not in (None, "-"):
        write_whole(arguments.json, f"{as_json}\n", replaceable=True)
    print(as_json if arguments.json == "-" else table)


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace files other than our own unchanged outputs; never an input",
    )


def add_detector(parser: argparse.ArgumentParser, score: float = DEFAULT_SCORE) -> None:
    """The flags that `detector_keywords` reads, beside those of `add_model`."""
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
        help="suppress boxes of a class that overlap by more than this, as --nms measures it "
        "(default: %(default)s)",
    )
    parser.add_argument(
        "--one-class-per-box",
        action="store_true",
        help="give each box only its best class, as OpenCV does, and not all that pass --score",
    )
    parser.add_argument(
        "--runtime",
        choices=RUNTIMES,
        help="what runs the model (default: the installed one that would finish the job first)",
    )
    parser.add_argument("--threads", type=count, help="processor threads (default: all)")
    parser.add_argument(
        "--no-tune",
        dest="tune",
        action="store_false",
        help="run the plain graph, which is slower on a processor; it takes less memory in "
        "OpenVINO, and more in TensorFlow",
    )


def detector_keywords(arguments: argparse.Namespace) -> DetectorKeywords:
    """`Detector`'s keywords, from the flags of `add_model` and `add_detector`."""
    given = vars(arguments).keys() & DetectorKeywords.__annotations__
    return cast(DetectorKeywords, {name: getattr(arguments, name) for name in given})


def add_tuned(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tuned",
        action="store_true",
        help="store the network as rewritten for speed on a CPU, to serve it elsewhere",
    )


def add_data(
    parser: argparse.ArgumentParser,
    required: bool = True,
    usual_split: str = "train",
    boxes: bool = True,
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
    if boxes:
        parser.add_argument(
            "--stored-pixels",
            action="store_true",
            help="the boxes were drawn on photos as stored, not as EXIF turns them upright",
        )
