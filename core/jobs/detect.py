"""All that `yolov3 detect` does."""

import logging
import math
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TextIO

from ..detection.result import Detections
from ..detector import DEFAULT_MODEL, Detector, DetectorKeywords, describe_for_detector
from ..media.fonts import open_font
from ..media.video import Timing
from ..models.loading import model_files
from ..models.locate import locate
from ..models.model import ModelOptions
from ..support.errors import InputError
from ..support.files import PathName
from ..support.outputs import OutputGuard, check_folder
from .copies import Copies, names_a_file
from .folders import Crops, LabelFolder
from .layouts import CSV, JSON_LINES
from .pipeline import Pipeline, first_needed
from .record import Job, Output, job_settings
from .result_files import ResultFile
from .sources import MEDIA_SUFFIXES, Frame, Kind, OnError, Source, find_sources

if TYPE_CHECKING:
    from typing_extensions import Unpack

log = logging.getLogger(__name__)


class JobSummary(NamedTuple):
    frames: int  # pictures and frames that this run looked at
    errors: list[InputError]  # one for each source that was skipped or broke off


def detect_files(
    sources: PathName | int | Iterable[PathName | int],
    model: PathName = DEFAULT_MODEL,
    *,
    output: PathName | None = None,
    json: PathName | TextIO | None = None,
    csv: PathName | TextIO | None = None,
    labels: PathName | None = None,
    crops: PathName | None = None,
    every: int = 1,
    draw_labels: bool = True,
    font: PathName | None = None,
    resume: bool = False,
    overwrite: bool = False,
    on_start: Callable[[int | None], object] = lambda frames: None,
    on_result: Callable[[str, Timing | None, Detections], object] = lambda *result: None,
    on_error: OnError = lambda error: log.error("skipped %s", error),
    **settings: "Unpack[DetectorKeywords]",
) -> JobSummary:
    """Run a model over pictures, videos, folders, lists, cameras and addresses.

    The keywords mean what the flags of `yolov3 detect` do. `on_start` gets the number of frames
    ahead, if known. `on_result` gets a source's name, a frame's timing and its detections, once
    they are written. An exception from either ends the job; a failing source never does.
    """
    if not isinstance(every, int) or every < 1:
        raise InputError(f"every is {every!r}; expected a whole number from 1 up")
    results = [(it, layout) for it, layout in ((json, JSON_LINES), (csv, CSV)) if it is not None]
    files = [(it, layout) for it, layout in results if isinstance(it, str | os.PathLike)]
    streams = [(it, layout) for it, layout in results if not isinstance(it, str | os.PathLike)]
    folders = [it for it in (output, labels, crops) if it is not None]
    _check_outputs(folders, [file for file, _ in files], output, resume)
    if font:
        open_font(font)
    names = [*map(str, [sources] if isinstance(sources, str | os.PathLike | int) else sources)]
    errors, frames = list[InputError](), 0
    found = find_sources(names, errors.append, [it for it in (output, crops) if it])
    _require_readable(found, errors, on_error)

    def written(frame: Frame, detections: Detections) -> None:
        nonlocal frames
        for stream, layout in streams:
            stream.write(("" if frames else layout.title) + layout.format(frame, detections))
            stream.flush()
        frames += 1
        on_result(frame.source.name, frame.timing, detections)

    def failed(error: InputError) -> None:
        errors.append(error)
        on_error(error)

    stored = locate(model)
    options = ModelOptions._make(map(settings.get, ModelOptions._fields))
    inputs = [*names, *(it.path for it in found), *model_files(stored, options), font]
    with ExitStack() as stack:
        outputs: list[Output] = []
        if folders or files:
            deciding = stored.files, describe_for_detector(stored, options), every, settings
            pending = stack.enter_context(ThreadPoolExecutor(1)).submit(job_settings, *deciding)
            job = Job(found, pending, OutputGuard(inputs, overwrite), resume)
            outputs += [Copies(job, Path(output), font, draw_labels)] if output else []
            outputs += [LabelFolder(job, Path(labels))] if labels else []
            outputs += [Crops(job, Path(crops))] if crops else []
            # These come last, so that a line in them means that the frame's files are there too.
            outputs += [ResultFile(job, Path(file), layout) for file, layout in files]
        for opened in outputs:
            stack.enter_context(closing(opened))
            if resume and isinstance(opened, ResultFile):
                opened.start()
        waiting = [source for source in found if first_needed(source, outputs) < math.inf]
        if done := len(found) - len(waiting):
            log.info("resuming: %d of %d files are done already", done, len(found))
        for error in errors:
            on_error(error)
        if waiting:
            total = _frames_ahead(waiting, outputs, every)
            length = None if any(source.live for source in waiting) else total
            detector = stack.enter_context(Detector(stored, pictures=length, bgr=False, **settings))
            on_start(None if total == math.inf else int(total))
            Pipeline(detector, outputs, every, written, failed).run(waiting)
    return JobSummary(frames, errors)


def _check_outputs(
    folders: list[PathName], files: list[PathName], copies: PathName | None, resume: bool
) -> None:
    """All that can be told without the sources and the model."""
    if "" in folders + files:  # as an unset shell variable leaves it
        raise InputError("the name of an output is empty; expected a path")
    if resume and not folders + files:
        raise InputError("--resume needs the job's --json, --csv, --output, --labels or --crops")
    for folder in folders[1 if copies and names_a_file(copies) else 0 :]:
        check_folder(folder)
    taken = [Path(os.path.realpath(folder)) for folder in folders]
    for file in files:
        OutputGuard(overwrite=True).check(file)
        if Path(file).suffix.lower() in MEDIA_SUFFIXES:
            raise InputError("names a picture or video; expected a file for the results", file)
        if any(other.is_relative_to(os.path.realpath(file)) for other in taken):
            raise InputError("is named for two outputs; give each its own", file)
        taken.append(Path(os.path.realpath(file)))


def _require_readable(sources: list[Source], errors: list[InputError], report: OnError) -> None:
    """Load no model for a job that has nothing to do."""
    unreadable = list(errors)
    for source in sources:
        try:
            source.stated_frames()
            return
        except Exception as error:
            unreadable.append(source.blamed(error))
    for skipped in unreadable[:-1]:
        report(skipped)
    nothing = InputError("nothing to look at; name a picture, video, folder, list or camera")
    raise unreadable[-1] if unreadable else nothing


def _frames_ahead(sources: Sequence[Source], outputs: Sequence[Output], every: int) -> float:
    total = 0
    for source in sources:
        with suppress(Exception):  # the run will name it
            if (frames := 1 if source.kind is Kind.PICTURE else source.stated_frames()) is None:
                return math.inf
            total += len(range(int(first_needed(source, outputs)), frames, every))
    return total
