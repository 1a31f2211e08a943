"""`yolov3 detect`"""

import argparse
import logging
import os
import sys
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any, TextIO

from PIL import Image

from ..detection.result import Detections
from ..detector import DEFAULT_MODEL
from ..jobs.detect import detect_files
from ..jobs.sources import MEDIA_SUFFIXES
from ..media.addresses import is_address, redact_address
from ..media.images import MAX_PIXELS
from ..media.video import Timing
from ..support.errors import InputError
from ..support.processor import prefer_onednn
from ..support.progress import progress
from ..support.tables import format_table, printable
from . import options

EXAMPLE = "yolov3 detect photos/ clip.mp4 --model out/tiny.pb --output drawn --json found.jsonl"
SOME_FAILED = 1

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="a picture, video, folder, .txt list, camera such as /dev/video0, or rtsp:// or "
        "http(s):// address; with none, and no --model, a built-in sample runs",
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
    parser.add_argument(
        "--every", type=options.count, default=1, metavar="N", help="take every Nth frame of video"
    )
    group = parser.add_argument_group("results")
    group.add_argument(
        "--output", metavar="DIR|FILE", help="for annotated copies; for one source, such as out.jpg"
    )
    group.add_argument("--json", metavar="FILE|-", help="a line of JSON per picture or frame")
    group.add_argument("--csv", metavar="FILE|-", help="a row per detection")
    group.add_argument("--labels", metavar="DIR", help="for a Darknet label file per picture")
    group.add_argument("--crops", metavar="DIR", help="for a picture of each object, by class")
    group.add_argument("--no-labels", action="store_true", help="draw boxes without their names")
    group.add_argument("--quiet", action="store_true", help="print no table, as for long jobs")
    group.add_argument("--font", metavar="FILE", help="a .ttf, .otf or .ttc to draw names in")
    group.add_argument(
        "--resume", action="store_true", help="go on from what the outputs already hold"
    )
    options.add_overwrite(parser)


class _Screen:
    """The table, the errors and the progress bar, kept out of each other's way."""

    def __init__(self, shows_table: bool, stack: ExitStack) -> None:
        self._shows_table, self._stack = shows_table, stack
        self._bar: Any = None

    def start(self, frames: int | None) -> None:
        if frames != 1 and sys.stderr.isatty():
            # With a delay, a bar that the table has drawn again would stay on the screen.
            bar = progress(None, "detecting", total=frames, unit="frame", delay=0)
            self._bar = self._stack.enter_context(bar)

    def _without_bar(self, stream: TextIO) -> Any:
        is_shared = self._bar is not None and stream.isatty()
        return self._bar.external_write_mode(stream) if is_shared else nullcontext()

    def error(self, error: InputError) -> None:
        with self._without_bar(sys.stderr):
            log.error("skipped %s", printable(error))

    def result(self, source: str, timing: Timing | None, found: Detections) -> None:
        if self._bar is not None:
            self._bar.update()
        if self._shows_table:
            with self._without_bar(sys.stdout):
                print(_table(source, timing, found), flush=True)


def _table(source: str, timing: Timing | None, found: Detections) -> str:
    title = f"{printable(source)} ({found.image_size})"
    if timing:
        title += f", frame {timing.number} at {float(timing.time):.3f} s"
    if not found:
        return f"{title}: nothing found"
    scores = [f"{score:.2f}" for score in found.scores.tolist()]
    corners = found.boxes.round().astype(int).T.tolist()
    rows = zip([""] * len(found), found.class_names, scores, *corners, strict=True)
    titles = ("", "class", "score", "x0", "y0", "x1", "y1")
    return f"{title}\n{format_table(titles, rows, range(2, 7))}"


def _file_or_stream(name: str | None, stack: ExitStack) -> str | TextIO | None:
    if name in ("-", "/dev/stdout"):
        return sys.stdout
    if name and (Path(name).is_fifo() or Path(name).is_char_device()):
        return stack.enter_context(open(name, "w", encoding="utf-8", errors="backslashreplace"))
    return name


def _detect(arguments: argparse.Namespace) -> int:
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses at twice this
    with ExitStack() as stack:
        json, csv = (_file_or_stream(name, stack) for name in (arguments.json, arguments.csv))
        if json is csv is sys.stdout:
            raise InputError("--json and --csv cannot both go to standard output")
        screen = _Screen(not arguments.quiet and sys.stdout not in (json, csv), stack)
        summary = detect_files(
            arguments.sources,
            arguments.model or DEFAULT_MODEL,
            output=arguments.output,
            json=json,
            csv=csv,
            labels=arguments.labels,
            crops=arguments.crops,
            every=arguments.every,
            draw_labels=not arguments.no_labels,
            font=arguments.font,
            resume=arguments.resume,
            overwrite=arguments.overwrite,
            on_start=screen.start,
            on_result=screen.result,
            on_error=screen.error,
            **options.detector_keywords(arguments),
        )
    if summary.errors:
        log.error("finished, but %d of the sources could not be read", len(summary.errors))
    return SOME_FAILED if summary.errors else 0


def run(arguments: argparse.Namespace) -> int:
    prefer_onednn()
    for word in (arguments.classes or [])[1:]:
        is_source = is_address(word) or Path(word).suffix.lower() in MEDIA_SUFFIXES
        if is_source or (not arguments.sources and os.path.exists(word)):
            shown = redact_address(word)
            raise InputError(f"--classes took {shown} for a class; put the sources before it")
    if arguments.model == "":  # as an unset shell variable leaves it
        raise InputError("--model is empty; expected a path")
    if arguments.sources or arguments.model:
        return _detect(arguments)
    from .sample_demo import sample_arguments

    with sample_arguments(arguments) as sample:
        return _detect(sample)
