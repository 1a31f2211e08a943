"""An ordered parallel map that never reads far ahead, so memory stays flat on endless input."""

import os
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_FOR_READER_TO_STOP = 2  # a stalled source must not hold up Ctrl-C


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """At most `workers` items are read but not yet answered.

    A thread of its own reads `items`, so no result waits for a later item, such as a camera's
    next frame. An error in `items` is raised in its place, after the results before it.
    """
    outcomes: SimpleQueue[Future[Result] | BaseException | None] = SimpleQueue()
    room, stopped = threading.Semaphore(workers - 1), threading.Event()
    pool = ThreadPoolExecutor(workers)

    def read() -> None:
        try:
            for item in items:
                outcomes.put(pool.submit(function, item))
                room.acquire()
                if stopped.is_set():
                    break
            outcomes.put(None)
        except BaseException as error:
            outcomes.put(error)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        while (outcome := outcomes.get()) is not None:
            if isinstance(outcome, BaseException):
                raise outcome
            result = outcome.result()
            room.release()
            yield result
    finally:
        stopped.set()
        room.release()
        pool.shutdown(cancel_futures=True)
        reader.join(_SECONDS_FOR_READER_TO_STOP)
