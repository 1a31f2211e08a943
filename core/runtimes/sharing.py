"""Sharing the cores: one caller gets them all, and callers that keep overlapping get half each."""

import threading
import time
from collections.abc import Callable

from ..support.arrays import Floats
from ..support.parallel import usable_cores
from .batches import picture_by_picture

Engine = Callable[[Floats], list[Floats]]  # takes a batch of one picture, from any thread

# Pictures side by side gain a tenth or more, but need the model loaded again. That is done once
# calls have overlapped for this many times as long as loading took.
PATIENCE = 4


def _closed(picture: Floats) -> list[Floats]:
    raise RuntimeError("this model has been closed")


class SharingRuntime:
    def __init__(
        self,
        load_alone: Callable[[], Engine],
        load_side_by_side: Callable[[], Engine],
        threads: int | None,
    ) -> None:
        start = time.perf_counter()
        self._alone = load_alone()
        self._patience = PATIENCE * (time.perf_counter() - start)
        self._load_side_by_side = load_side_by_side
        self._side_by_side: Engine | None = None
        self._can_split = (threads or usable_cores()) > 1
        self._lock = threading.Lock()
        self._running = 0
        self._crowded = False  # whether the last call left another one running

    def _run_one(self, picture: Floats) -> list[Floats]:
        with self._lock:
            engine = self._alone
            if self._can_split and self._patience <= 0 and (self._running or self._crowded):
                engine = self._side_by_side = self._side_by_side or self._load_side_by_side()
            self._running += 1
        start = time.perf_counter()
        try:
            return engine(picture)
        finally:
            with self._lock:
                self._running -= 1
                self._crowded = self._running > 0
                if self._crowded:
                    self._patience -= (time.perf_counter() - start) / 2

    def run(self, batch: Floats) -> list[Floats]:
        return picture_by_picture(self._run_one, batch)

    def close(self) -> None:
        # The engines free a model when nothing refers to it.
        self._alone = self._side_by_side = _closed
        self._load_side_by_side = lambda: _closed
