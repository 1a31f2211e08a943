"""`yolov3 eval`"""

import argparse
from typing import Any

from ..evaluation.job import evaluate_model
from ..evaluation.report import EVAL_SCORE, Report
from ..support.errors import InputError
from ..support.processor import prefer_onednn
from ..support.tables import format_table
from . import options

EXAMPLE = "yolov3 eval --model out/tiny.pb --data my_dataset --split val --output report"

_CLASS_COLUMNS = {
    "AP": "ap",
    "AP50": "ap50",
    "AP75": "ap75",
    "VOC": "voc_ap50",
    "precision": "precision",
    "recall": "recall",
}
_SUMMARY = (
    "COCO     AP {ap}  AP50 {ap50}  AP75 {ap75}  AR{cap} {ar}\n"
    "by size  AP small {ap_small}  medium {ap_medium}  large {ap_large}\n"
    "VOC      AP50 all-point {voc_ap50}  11-point {voc11_ap50}\n"
    "best F1  {f1} at --score {threshold}  (precision {precision}, recall {recall})"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_data(parser, required=False, usual_split="val, else test; what a run held out")
    options.add_detector(parser, score=EVAL_SCORE)
    parser.add_argument(
        "--json", metavar="FILE|-", help="write every figure as JSON; - prints it, with no table"
    )
    parser.add_argument("--results", metavar="FILE", help="write the detections as COCO results")
    parser.add_argument(
        "--output",
        metavar="DIR",
        help="write both of those, precision-recall plots and pictures of the worst misses",
    )
    options.add_overwrite(parser)


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.2f}"


def _as_text(figures: dict[str, Any]) -> str:
    rows = [
        [row["name"], row["boxes"], *(_percent(row[key]) for key in _CLASS_COLUMNS.values())]
        for row in figures["classes"]
    ]
    table = format_table(["class", "boxes", *_CLASS_COLUMNS], rows, right=range(1, len(rows[0])))
    shares = {**figures, **figures["best_f1"]}
    shown = {key: _percent(share) for key, share in shares.items() if f"{{{key}}}" in _SUMMARY}
    summary = _SUMMARY.format(threshold=shares["score"], cap=shares["max_detections"], **shown)
    return f"{table}\n\n{summary}"


def run(arguments: argparse.Namespace) -> int:
    prefer_onednn()
    if arguments.results == "-":
        raise InputError("--results takes a file's name; only --json can print")
    prints_json = arguments.json == "-"

    def show(report: Report) -> None:
        print(report.to_json().rstrip() if prints_json else _as_text(report.to_dict()))

    evaluate_model(
        arguments.model,
        arguments.data,
        split=arguments.split,
        stored_pixels=arguments.stored_pixels,
        json=None if prints_json else arguments.json,
        results=arguments.results,
        output=arguments.output,
        overwrite=arguments.overwrite,
        on_report=show,
        **options.detector_keywords(arguments),
    )
    return 0
