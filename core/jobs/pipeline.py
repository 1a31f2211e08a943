"""Running a job: reading, the network, drawing and writing all at once."""

import errno
import math
import threading
import zlib
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from itertools import groupby
from typing import Any

from ..detection.result import Detections
from ..detector import Detector
from ..media.images import Pixels, load_pixels
from ..media.relay import Relay
from ..media.video import relayed_frames
from ..support.errors import InputError
from ..support.parallel import ordered_map
from .folders import Folder
from .record import Output
from .result_files import ResultFile
from .sources import MAX_CAMERAS, Frame, Kind, OnError, Source

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)  # no source's own
_BESIDE_THE_NETWORK = 2  # pictures that are being decoded or drawn; each may be very large

_Read = tuple[Frame, Pixels | None] | InputError
_Done = tuple[Frame, Detections, list[tuple[Output, Any]]] | InputError


def first_needed(source: Source, outputs: Iterable[Output]) -> float:
    """Infinite if every output has all of it."""
    return min((output.held.get(source, 0) for output in outputs), default=0)


class Pipeline:
    """Takes sources through a detector to the outputs, leaving out what these already hold.

    All writing is on one thread. Ctrl-C strikes only the main one, so it never cuts a result.
    """

    def __init__(
        self,
        detector: Detector,
        outputs: Sequence[Output],
        every: int,
        on_result: Callable[[Frame, Detections], object],
        on_error: OnError,
    ) -> None:
        self._detector, self._outputs, self._every = detector, outputs, every
        self._on_result, self._on_error = on_result, on_error
        self._network, self._scribe = threading.Semaphore(detector.workers), ThreadPoolExecutor(1)
        self._ended = threading.Event()

    def run(self, sources: Sequence[Source]) -> None:
        """Cameras never end, so they come last, and all at once."""
        workers = self._detector.workers + _BESIDE_THE_NETWORK
        others = (source for source in sources if source.kind is not Kind.CAMERA)
        cameras = (source for source in sources if source.kind is Kind.CAMERA)
        with self._scribe, ThreadPoolExecutor(MAX_CAMERAS) as pool, ExitStack() as stack:
            stack.callback(self._ended.set)
            for video, run in groupby(others, lambda it: None if it.kind is Kind.PICTURE else it):
                frames = self._read(video) if video else [(Frame(it), None) for it in run]
                self._store(ordered_map(self._work, frames, workers), video)
            self._network = threading.Semaphore(MAX_CAMERAS)
            for followed in as_completed(pool.submit(self._follow, it) for it in cameras):
                followed.result()

    def _follow(self, camera: Source) -> None:
        """It takes a frame only when its last is written, so no frame grows old in a queue."""
        with closing(self._read(camera)) as frames:
            self._store((self._work(it) for it in frames), camera)

    def _read(self, source: Source) -> Generator[_Read, None, None]:
        start = first_needed(source, self._outputs)
        relay = Relay(int(start), self._every, self._ended)
        try:
            with closing(relayed_frames(source.path, relay)) as frames:
                for pixels, timing in frames:
                    if relay.length and not source.stamp:  # an address turns out to be a recording
                        source.stamp = f"{relay.length} {zlib.crc32(pixels.tobytes())}"
                        results = [it for it in self._outputs if isinstance(it, ResultFile)]
                        start = min((it.recognise(source) for it in results), default=0)
                    if start == math.inf:
                        return
                    if timing.number >= start:
                        yield Frame(source, timing), pixels
        except CancelledError:
            raise
        except Exception as error:
            yield source.blamed(error)

    def _work(self, read: _Read) -> _Done:
        if isinstance(read, InputError):
            return read
        frame, pixels = read
        try:
            pixels = load_pixels(frame.source.path) if pixels is None else pixels
            with self._network:
                found = self._detector.detect(pixels)
            lacking = (it for it in self._outputs if frame.number >= it.held.get(frame.source, 0))
            return frame, found, [(it, it.prepare(frame, pixels, found)) for it in lacking]
        except Exception as error:
            return frame.source.blamed(error)

    def _store(self, results: Generator[_Done, None, None], video: Source | None) -> None:
        """A video stops at its first failure, so that its results have no gaps."""
        whole = True
        with closing(results):
            for done in results:
                whole = self._scribe.submit(self._write, done).result()
                if video and not whole:
                    break
        for output in self._outputs:
            if video and output.held.get(video) != math.inf:
                self._scribe.submit(self._attempt, video, output, output.end, video, whole).result()

    def _write(self, done: _Done) -> bool:
        if isinstance(done, InputError):
            self._on_error(done)
            return False
        frame, found, parts = done
        if not all(self._attempt(frame.source, it, it.write, frame, part) for it, part in parts):
            return False
        self._on_result(frame, found)
        return True

    def _attempt(
        self, source: Source, output: Output, step: Callable[..., None], *given: Any
    ) -> bool:
        """A source's own files may fail it, as by too long a name. Other failures end the job."""
        try:
            step(*given)
            return True
        except Exception as error:
            numbers = (getattr(it, "errno", None) for it in (error, error.__cause__))
            if not isinstance(output, Folder) or any(it in _DISK_FAULTS for it in numbers):
                raise
            self._on_error(source.blamed(error))
            return False
