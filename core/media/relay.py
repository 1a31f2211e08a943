"""Reading on a thread of its own, since FFmpeg ignores Ctrl-C while it waits."""

import queue
import threading
from collections.abc import Generator
from concurrent.futures import CancelledError
from contextlib import closing, suppress

from .decoding import Decoded


class Relay:
    """Hands over one frame at a time, of those from `start` on that are multiples of `every`.

    While `live`, a frame that nobody has taken makes way for the next, so that a slow reader sees
    the present. Otherwise the source waits for the reader. Another thread may set `cancelled`,
    which raises CancelledError in the reader.
    """

    def __init__(self, start: int, every: int, cancelled: threading.Event | None = None) -> None:
        self.live = False
        self.length = ""  # a recording's size and duration, if its server states either
        self.stopped = threading.Event()
        self._start, self._every, self._cancelled = start, every, cancelled or threading.Event()
        self._slot: queue.Queue[Decoded | Exception | None] = queue.Queue(maxsize=1)

    def wants(self, frame: Decoded) -> bool:
        return frame.timing.number >= self._start and frame.timing.number % self._every == 0

    def _take(self) -> Decoded | Exception | None:
        while not self._cancelled.is_set():
            with suppress(queue.Empty):
                return self._slot.get(timeout=0.1)
        raise CancelledError

    def discard(self) -> None:
        with suppress(queue.Empty):
            self._slot.get_nowait()

    def _fill(self, frames: Generator[Decoded, None, None]) -> None:
        ending = None
        try:
            with closing(frames):
                for frame in frames:
                    if self.stopped.is_set():
                        return
                    if self.wants(frame):
                        if self.live:
                            self.discard()
                        self._slot.put(frame)
        except Exception as error:
            ending = error
        if not self.stopped.is_set():
            self._slot.put(ending)

    def run(self, frames: Generator[Decoded, None, None]) -> Generator[Decoded, None, None]:
        thread = threading.Thread(target=self._fill, args=[frames], daemon=True)
        thread.start()
        try:
            while (arrival := self._take()) is not None:
                if isinstance(arrival, Exception):
                    raise arrival
                yield arrival
        finally:
            self.stopped.set()
            self.discard()
            thread.join(timeout=0.5)
