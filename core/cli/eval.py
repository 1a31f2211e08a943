"""`yolov3 eval`"""

import argparse
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..datasets.read import read_dataset
from ..datasets.record import Dataset
from ..evaluation.coco import require_scorer, write_results
from ..evaluation.folder import FILE_NAMES, write_folder
from ..evaluation.plots import require_plots
from ..evaluation.report import EVAL_SCORE, evaluate, require_boxes
from ..support.errors import InputError
from ..support.files import PathName
from ..support.outputs import OutputGuard, check_folder, staged_files, write_whole
from ..support.tables import format_table
from ..training.folder import RunFolder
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
    "COCO     AP {ap}  AP50 {ap50}  AP75 {ap75}  AR100 {ar100}\n"
    "by size  AP small {ap_small}  medium {ap_medium}  large {ap_large}\n"
    "VOC      AP50 all-point {voc_ap50}  11-point {voc11_ap50}\n"
    "best F1  {f1} at --score {threshold}  (precision {precision}, recall {recall})"
)

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_data(parser)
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


def _check_outputs(arguments: argparse.Namespace, inputs: Sequence[PathName]) -> None:
    if arguments.results == "-":
        raise InputError("--results takes a file's name; only --json can print")
    files = [Path(file) for file in (arguments.json, arguments.results) if file and file != "-"]
    places = [*files, arguments.output] if arguments.output else files
    if len({Path(place).resolve() for place in places}) < len(places):
        raise InputError("--json, --results and --output need different names")
    guard = OutputGuard(inputs, arguments.overwrite)
    guard.check(*files)
    if arguments.output:
        require_plots()
        check_folder(arguments.output)
        guard.check(*(Path(arguments.output, name) for name in FILE_NAMES))


def _note_training_pictures(model: Path, data: str, dataset: Dataset) -> None:
    """Where data has splits, a training split is scored only when the user names it."""
    run = RunFolder(model)
    is_own_data = (
        run.has_plan() and Path(run.read_plan().data.data).resolve() == Path(data).resolve()
    )
    if is_own_data and dataset.split is None:
        log.warning(
            "note: this run was trained on these pictures, which flatters it; "
            "its AP on those that it held out is in %s",
            model / "log.csv",
        )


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
    return f"{table}\n\n{_SUMMARY.format(threshold=figures['best_f1']['score'], **shown)}"


def run(arguments: argparse.Namespace) -> int:
    require_scorer()
    dataset = read_dataset(arguments.data, arguments.split, purpose="eval")
    require_boxes(dataset)
    _check_outputs(arguments, [*options.model_files(arguments), *dataset.inputs])
    with options.open_detector(arguments) as detector:
        report = evaluate(detector, dataset)
    _note_training_pictures(Path(arguments.model), arguments.data, dataset)
    description = detector.description
    figures = report.to_dict()
    figures["settings"] = {
        "model": arguments.model,
        "size": str(description.network.size),
        "resize": description.resize,
        "precision": description.precision,
        "score": arguments.score,
        "iou": arguments.iou,
    }
    as_json = json.dumps(figures, indent=2) + "\n"
    if arguments.json and arguments.json != "-":
        write_whole(arguments.json, as_json, replaceable=True)
    # Before the larger outputs, so that a full disk does not cost the figures.
    print(as_json.rstrip() if arguments.json == "-" else _as_text(figures))
    if arguments.results:
        with staged_files(arguments.results, replaceable=True) as stage:
            write_results(stage, report.dataset, report.detections)
    if arguments.output:
        write_folder(arguments.output, report, as_json)
        log.info("wrote the report to %s", arguments.output)
    return 0
