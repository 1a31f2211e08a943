"""`yolov3 inspect --data`"""

import argparse
import logging
import os
from collections import defaultdict
from pathlib import Path

from ..datasets.inspection import FIGURES, SHEET, DatasetReport, inspect_dataset
from ..datasets.record import counted, list_some
from ..support.errors import InputError
from ..support.tables import format_table
from . import options

_OWN_FLAGS = {"data", "split", "stored_pixels", "output", "overwrite"}

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_data(parser, required=False, usual_split="every split")
    parser.add_argument(
        "--output",
        metavar="DIR",
        help="with --data: write a sheet of pictures with their labels, and the full lists as JSON",
    )
    options.add_overwrite(parser)


def is_asked_for(arguments: argparse.Namespace) -> bool:
    """Whether data is to be inspected. A flag for the other kind of input is refused."""
    if (arguments.file is None) == (arguments.data is None):
        raise InputError("give either a model's FILE, or --data with a dataset")
    given = {key for key, value in vars(arguments).items() if value not in (None, False)}
    if unused := sorted(given - _OWN_FLAGS if arguments.data else given & _OWN_FLAGS):
        kind = "a model" if arguments.data else "--data"
        raise InputError(f"--{unused[0].replace('_', '-')} is only for {kind}; drop it")
    return arguments.data is not None


def _numbers(titles: list[str], rows: list[list[object]], text_columns: int = 1) -> str:
    return format_table(titles, rows, right=range(text_columns, len(titles)))


def _tables(report: DatasetReport) -> list[str]:
    splits: list[list[object]] = [
        [name, data.format, len(data), sum(not len(it.boxes) for it in data.images), data.box_count]
        for name, data in report.splits.items()
    ]
    tables = [_numbers(["split", "format", "images", "empty", "boxes"], splits, 2)]
    if report.classes:
        titles = [title for name in report.splits for title in (f"{name}: images", "boxes")]
        classes: list[list[object]] = [
            [name, *(number for count in counts.values() for number in count)]
            for name, counts in report.classes.items()
        ]
        tables.append(_numbers(["class", *titles], classes))
    if sizes := report.box_sizes:
        spreads = [
            [key.replace("_", " "), *(f"{value:.0f}" for value in values)]
            for key, values in sizes["spreads"].items()
        ]
        ranges = "{small} small (under 32x32 pixels), {medium} medium, {large} large (from 96x96)"
        table = _numbers(["", "least", "5%", "median", "95%", "most"], spreads)
        tables.append(f"{table}\nboxes: {ranges.format(**sizes['ranges'])}")
    return tables


def _findings(report: DatasetReport) -> list[str]:
    by_splits = defaultdict(list)
    for group in report.duplicates:
        by_splits[group.splits].append(" = ".join(map(os.path.basename, group.paths[:3])))
    lines = [
        f"duplicates {'across' if len(splits) > 1 else 'within'} {' and '.join(splits)}: "
        f"{counted(len(groups), 'picture')} ({list_some(groups, 3)})"
        for splits, groups in by_splits.items()
    ] or ["duplicates: none"]
    if pairs := [f"{first!r} and {second!r}" for first, second in report.similar_names]:
        lines.append(f"similar class names: {list_some(pairs)}")
    for name, data in report.splits.items():
        changes = (
            ["; ".join([f"{data.box_count} boxes", *data.changes()])] if data.changes() else []
        )
        lines += [f"{name}: {note}" for note in (*changes, *data.notes())]
    if unread := report.unused.in_other_splits:
        lines.append(f"not read: {counted(unread, 'picture')} of other splits")
    return [*lines, report.unused.note(report.source) or "left out: nothing"]


def run(arguments: argparse.Namespace) -> int:
    report = inspect_dataset(
        arguments.data,
        arguments.split,
        stored_pixels=arguments.stored_pixels,
        output=arguments.output,
        overwrite=arguments.overwrite,
    )
    findings = format_table([], ([line] for line in _findings(report)))
    print("\n\n".join([*_tables(report), findings]))
    if arguments.output:
        log.info("wrote %s and %s", Path(arguments.output, SHEET), FIGURES)
    for name, reason in report.unreadable.items():
        log.error("split %s cannot be used: %s", name, reason)
    return 1 if report.unreadable else 0
