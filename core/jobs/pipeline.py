"""Running a job: reading, the network, drawing and writing all at once."""

import threading
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import groupby
from typing import Any

import numpy as np

from ..detection.result import Detections
from ..detector import Detector
from ..media.images import Pixels, load_pixels
from ..media.video import count_frames, read_video
from ..support.errors import InputError
from ..support.parallel import ordered_map, usable_cores
from .sources import Kind, OnError, Source
from .writer import Frame, Writer

_MOST_WORKERS = 4  # each holds a whole picture, which may be hundreds of megabytes


class Job:
    """Takes sources through a detector to writers, leaving out what these already hold."""

    def __init__(
        self,
        detector: Detector,
        writers: Sequence[Writer],
        on_error: OnError,
        classes: Collection[int] | None = None,
    ) -> None:
        self._detector, self._writers, self._on_error = detector, writers, on_error
        self._classes = None if classes is None else list(classes)
        self._workers = min(usable_cores(), _MOST_WORKERS)

    def _first_needed(self, source: Source) -> int:
        counts = (writer.held(source) for writer in self._writers)
        return min((count for count in counts if count is not None), default=0)

    def is_done(self, source: Source) -> bool:
        held = self._first_needed(source)
        try:
            return held > 0 and (source.kind is Kind.PICTURE or held >= count_frames(source.path))
        except InputError:
            return False  # the run will name it

    def run(self, sources: Iterable[Source], on_frame: Callable[[], object]) -> None:
        """Close the writers at the end, however it comes."""
        with ExitStack() as stack:
            for writer in self._writers:
                stack.enter_context(writer)
            results = stack.enter_context(closing(self._detect(self._read(sources))))
            self._write(results, on_frame)

    def _read(self, sources: Iterable[Source]) -> Iterator[Frame]:
        for kind, run in groupby(sources, lambda source: source.kind):
            if kind is Kind.PICTURE:
                for outcome in ordered_map(_read_picture, run, self._workers):
                    if isinstance(outcome, InputError):
                        self._on_error(outcome)
                    else:
                        yield outcome
            else:
                for source in run:
                    yield from self._read_video(source)

    def _read_video(self, source: Source) -> Iterator[Frame]:
        if source.live:
            frames = read_video(source.path)
        else:
            frames = read_video(source.path, self._first_needed(source))
        try:
            for pixels, timing in frames:
                yield Frame(source, pixels, timing)
        except InputError as error:
            self._on_error(error)

    def _detect(self, frames: Iterable[Frame]) -> Generator[tuple[Frame, Detections], None, None]:
        in_network: deque[Frame] = deque()
        keep_pixels = any(writer.needs_pixels for writer in self._writers)

        def pictures() -> Iterator[Pixels]:
            for frame in frames:
                assert frame.pixels is not None
                in_network.append(frame if keep_pixels else frame._replace(pixels=None))
                yield frame.pixels

        for found in self._detector.stream(pictures()):
            if self._classes is not None:
                found = found[np.isin(found.class_ids, self._classes)]
            yield in_network.popleft(), found

    def _prepare(self, frame: Frame, found: Detections) -> list[tuple[Writer, Any]]:
        return [
            (writer, writer.prepare(frame, found))
            for writer in self._writers
            if frame.number >= (writer.held(frame.source) or 0)
        ]

    def _write(
        self, results: Iterable[tuple[Frame, Detections]], on_frame: Callable[[], object]
    ) -> None:
        """Ctrl-C strikes only the main thread, so on this one it never cuts a frame's results."""
        failed = threading.Event()

        def write(frame: Frame, preparing: Future[list[tuple[Writer, Any]]]) -> None:
            if failed.is_set():
                return  # results have no gaps
            try:
                for writer, prepared in preparing.result():
                    writer.write(frame, prepared)
                on_frame()
            except Exception:
                failed.set()
                raise

        pending: deque[Future[None]] = deque()
        with ThreadPoolExecutor(self._workers) as painters, ThreadPoolExecutor(1) as scribe:
            for frame, found in results:
                preparing = painters.submit(self._prepare, frame, found)
                pending.append(scribe.submit(write, frame, preparing))
                while pending and (len(pending) > self._workers or pending[0].done()):
                    pending.popleft().result()
            for writing in pending:
                writing.result()


def _read_picture(source: Source) -> Frame | InputError:
    try:
        pixels = load_pixels(source.path)
    except InputError as error:
        return error
    pixels.flags.writeable = False  # so that the stream need not copy them
    return Frame(source, pixels)
