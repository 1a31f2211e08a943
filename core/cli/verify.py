"""`yolov3 verify`"""

import argparse

import numpy as np

from ..evaluation.pictures import picture_files
from ..evaluation.verification import Verification, verify
from ..models.formats import FROZEN
from ..models.loading import find_model, model_files
from ..models.model import ModelOptions
from ..support.processor import prefer_onednn
from ..support.tables import format_table
from . import options

EXAMPLE = "yolov3 verify photos --model out/my.pb --against my.weights --cfg my.cfg"
DIFFERS = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pictures",
        nargs="*",
        metavar="PICTURE",
        help="files or folders (default: a seeded picture)",
    )
    parser.add_argument(
        "--model",
        metavar="FILE",
        required=True,
        help="the file to prove, which runs as the program that it is for would run it",
    )
    parser.add_argument(
        "--against",
        metavar="FILE|NAME",
        required=True,
        help="what it was made from, or any other model; the flags below describe this one",
    )
    options.add_model_options(parser)
    options.add_json(parser)


def format_report(report: Verification) -> str:
    drift = report.detections
    rows = [("ran in", "{} against {}".format(*report.ran_in)), ("pictures", str(report.pictures))]
    for head in report.heads:
        typical = f"; typically {head.typical:.1%} of the spread" * (report.precision != "float32")
        rows.append((head.name, f"largest difference {head.largest:.2g}{typical}"))
    counts = f"{drift.kept} kept, {drift.moved} moved, {drift.lost} lost, {drift.new} new"
    rows.append((f"detections above {report.threshold:g}", counts))
    if drift.moved:
        changes, overlaps = drift.score_changes, drift.overlaps
        rows += [
            ("change in score", f"median {np.median(changes):.3f}, largest {max(changes):.3f}"),
            ("IoU of the boxes", f"median {np.median(overlaps):.3f}, least {min(overlaps):.3f}"),
        ]
    verdict = f"{'within' if report.passed else 'NOT within'} the tolerance for {report.precision}"
    faults = (format_table((), [("", fault)]) for fault in report.faults)
    return "\n".join([format_table((), rows), verdict, *faults])


def run(arguments: argparse.Namespace) -> int:
    model, against = find_model(arguments.model), find_model(arguments.against)
    given, pictures = options.model_keywords(arguments), picture_files(arguments.pictures)
    inputs = [*model_files(model), *model_files(against, ModelOptions(**given))]
    options.check_json(arguments, [*inputs, *arguments.pictures, *map(str, pictures)])
    if getattr(model, "format", None) in FROZEN:
        prefer_onednn()  # as on most servers. Its fusions are the likeliest to go wrong
    report = verify(model, against, pictures, **given)
    options.print_results(arguments, report.to_dict(), format_report(report))
    return 0 if report.passed else DIFFERS
