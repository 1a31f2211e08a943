"""Reading on a thread of its own, since FFmpeg ignores Ctrl-C while it waits."""

import queue
import threading
from collections.abc import Callable, Generator
from contextlib import closing, suppress

from .decoding import Decoded


class Relay:
    """Hands over one frame at a time, of those whose number is `wanted`.

    While `live`, a frame that nobody has taken makes way for the next, so that a slow reader sees
    the present. Otherwise the source waits for the reader.
    """

    def __init__(self, wanted: Callable[[int], bool]) -> None:
        self.live = False
        self.stopped = threading.Event()
        self._wanted = wanted
        self._slot: queue.Queue[Decoded | Exception | None] = queue.Queue(maxsize=1)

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
                    if self._wanted(frame.timing.number):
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
            while (arrival := self._slot.get()) is not None:
                if isinstance(arrival, Exception):
                    raise arrival
                yield arrival
        finally:
            self.stopped.set()
            self.discard()
            thread.join(timeout=0.5)
