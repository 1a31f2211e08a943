"""`yolov3 detect`"""

import argparse
import logging
import math
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from ..datasets.classes import choose_classes
from ..detection.result import Detections
from ..detector import DEFAULT_MODEL
from ..jobs.outputs import Outputs
from ..jobs.pipeline import Job
from ..jobs.result_files import CSV, JSON_LINES, Layout, ResultStream
from ..jobs.settings import fingerprint, stored_names
from ..jobs.sources import MEDIA_SUFFIXES, Kind, Source, expected_frames, find_sources
from ..jobs.writer import Frame, Writer
from ..media.images import MAX_PIXELS
from ..models.formats import ModelFile
from ..models.locate import locate
from ..support.errors import InputError
from ..support.progress import progress
from ..support.tables import format_table
from . import options

EXAMPLE = "yolov3 detect photos/ clip.mp4 --model out/tiny.pb --output drawn --json found.jsonl"
SOME_FAILED = 1

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="a picture, video, folder, .txt list of paths, or camera such as /dev/video0; "
        "with none, and no --model, a built-in sample runs",
    )
    options.add_model(parser, required=False)
    options.add_detector(parser)
    parser.add_argument(
        "--classes",
        nargs="+",
        action="extend",
        metavar="NAME",
        help='keep only these classes: dog,car or dog "traffic light"',
    )
    group = parser.add_argument_group("results")
    group.add_argument("--output", metavar="DIR", help="for annotated pictures and videos")
    group.add_argument("--json", metavar="FILE|-", help="a line of JSON per picture or frame")
    group.add_argument("--csv", metavar="FILE|-", help="a row per detection")
    group.add_argument("--labels", metavar="DIR", help="for a Darknet label file per picture")
    group.add_argument("--quiet", action="store_true", help="print no table, as for long jobs")
    group.add_argument("--font", metavar="FILE", help="a .ttf, .otf or .ttc to draw names in")
    group.add_argument(
        "--resume", action="store_true", help="go on from what the outputs already hold"
    )
    group.add_argument(
        "--overwrite",
        action="store_true",
        help="replace earlier results, label files and other pictures, which are otherwise kept",
    )


def _printable(text: object) -> str:
    return format_table((), [[text]])


class Table(Writer):
    def write(self, frame: Frame, prepared: Detections) -> None:
        title = f"{_printable(frame.source.path)} ({prepared.image_size})"
        if frame.timing:
            title += f", frame {frame.number} at {float(frame.timing.time):.3f} s"
        rows = [
            ("", name, f"{score:.2f}", *map(round, box))
            for name, score, box in zip(
                prepared.class_names, prepared.scores.tolist(), prepared.boxes.tolist(), strict=True
            )
        ]
        titles = ("", "class", "score", "x0", "y0", "x1", "y1")
        body = f"\n{format_table(titles, rows, right=range(2, 7))}" if rows else ": nothing found"
        with tqdm.external_write_mode() if sys.stdout.isatty() else nullcontext():
            print(title + body, flush=True)


class _Failures:
    """Holds errors back until the job is known to have something to do."""

    def __init__(self) -> None:
        self.waiting: list[InputError] = []
        self.count = 0

    def report(self, error: InputError) -> None:
        self.count += 1
        with tqdm.external_write_mode(sys.stderr):
            log.error("skipped %s", _printable(error))

    def report_waiting(self) -> None:
        for error in self.waiting:
            self.report(error)

    def require_readable(self, sources: Sequence[Source]) -> None:
        unreadable = []
        for source in sources:
            try:
                expected_frames(source)
                return
            except InputError as error:
                unreadable.append(error)
        *self.waiting, last = self.waiting + unreadable
        self.report_waiting()
        raise last


def _is_stream(name: str) -> bool:
    return name == "-" or Path(name).is_fifo() or Path(name).is_char_device()


def _results(arguments: argparse.Namespace) -> list[tuple[str, Layout]]:
    if arguments.json == arguments.csv == "-":
        raise InputError("--json and --csv cannot both go to standard output")
    named = ((arguments.json, JSON_LINES), (arguments.csv, CSV))
    return [("-" if name == "/dev/stdout" else name, layout) for name, layout in named if name]


def _outputs(arguments: argparse.Namespace) -> Outputs:
    for flag in ("output", "labels", "json", "csv", "model"):
        if getattr(arguments, flag) == "":  # as an unset shell variable leaves it
            raise InputError(f"--{flag} is empty; expected a path")
    return Outputs(
        [(Path(name), layout) for name, layout in _results(arguments) if not _is_stream(name)],
        arguments.output and Path(arguments.output),
        arguments.labels and Path(arguments.labels),
        arguments.font,
        arguments.resume,
        arguments.overwrite,
    )


def _streams(arguments: argparse.Namespace, stack: ExitStack) -> list[Writer]:
    """The table has standard output unless JSON or CSV does."""
    writers: list[Writer] = []
    results = _results(arguments)
    for name, layout in results:
        if name == "-":
            writers.append(ResultStream(sys.stdout, layout))
        elif _is_stream(name):
            stream = Path(name).open("w", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115
            writers.append(ResultStream(stack.enter_context(stream), layout))
    return writers if arguments.quiet or "-" in dict(results) else [*writers, Table()]


def _settings(arguments: argparse.Namespace, model: ModelFile) -> dict[str, object]:
    given = {"score": arguments.score, "iou": arguments.iou}
    given |= options.model_options(arguments)._asdict()
    settings: dict[str, object] = {flag: str(value) for flag, value in given.items()}
    return settings | {"model": fingerprint(model), "classes": sorted(arguments.classes or [])}


def _all_pictures(sources: Sequence[Source]) -> bool:
    return all(source.kind is Kind.PICTURE for source in sources)


def _total_frames(sources: Sequence[Source]) -> int | None:
    total = 0
    for source in sources:
        with suppress(InputError):  # the run will name it
            frames = 1 if source.kind is Kind.PICTURE else expected_frames(source)
            if frames is None:
                return None
            total += frames
    return total


def _run_job(job: Job, sources: Sequence[Source]) -> None:
    waiting = [source for source in sources if not job.is_done(source)]
    if done := len(sources) - len(waiting):
        log.info("resuming: %d of %d files are done already", done, len(sources))
    total = _total_frames(waiting)
    unit = "picture" if _all_pictures(waiting) else "frame"
    # With a delay, a bar that the table has drawn again would stay on the screen.
    with progress(None, "detecting", total=total, unit=unit, delay=total == 1) as bar:
        job.run(waiting, bar.update)


def run(arguments: argparse.Namespace) -> int:
    for word in (arguments.classes or [])[1:]:
        if Path(word).suffix.lower() in MEDIA_SUFFIXES or (
            not arguments.sources and os.path.exists(word)
        ):
            raise InputError(f"--classes took {word} for a class; put the sources before it")
    if not arguments.sources:
        if arguments.model is not None:
            raise InputError("nothing to look at; name a picture, video, folder, list or camera")
        from . import sample_demo

        return sample_demo.run(arguments)
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses at twice this
    outputs, failures = _outputs(arguments), _Failures()
    outputs.check()
    sources = find_sources(arguments.sources, failures.waiting.append, outputs.is_own_copy)
    failures.require_readable(sources)

    model = locate(arguments.model or DEFAULT_MODEL)
    model_options = options.model_options(arguments)
    inputs = [*arguments.sources, *model.files, *model_options.files, arguments.font or ""]
    writers = outputs.writers(sources, inputs, _settings(arguments, model))
    if arguments.classes and (names := stored_names(model, model_options)):
        choose_classes(arguments.classes, names)

    pictures = len(sources) if _all_pictures(sources) else math.inf
    with options.open_detector(arguments, pictures) as detector, ExitStack() as stack:
        classes = arguments.classes and choose_classes(arguments.classes, detector.names)
        failures.report_waiting()
        writers += _streams(arguments, stack)
        _run_job(Job(detector, writers, failures.report, classes), sources)
    if failures.count:
        log.error("finished, but %d of the sources could not be read", failures.count)
    return SOME_FAILED if failures.count else 0
