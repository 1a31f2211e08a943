"""A file of JSON lines that several processes may add to, and that does not grow for ever."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from .locks import try_lock

Compaction = Callable[[Iterator[Any]], Iterable[Any]]


def journal_line(value: object) -> bytes:
    """The line break comes first, so that a line that was cut off costs no later one."""
    return b"\n" + json.dumps(value).encode()


def _values(lines: Iterable[bytes]) -> Iterator[Any]:
    for line in lines:
        with suppress(ValueError, RecursionError):
            yield json.loads(line)


def read_journal(path: Path) -> Iterator[Any]:
    """Nothing, if there is no such file. Writers wait until the reading ends."""
    with suppress(OSError), path.open("rb") as file:
        try_lock(file, wait=True)
        yield from _values(file)


def add_to_journal(path: Path, value: object, compact: Compaction | None = None) -> None:
    """`compact` picks the values that still matter.

    It is asked only as the size passes a power of two, and heeded only if it halves the file. So
    the time for each value stays constant, and the file within four times of what it needs.
    """
    line = journal_line(value)
    with path.open("a+b") as file:
        try_lock(file, wait=True)
        size = file.seek(0, os.SEEK_END)
        if compact and size.bit_length() < (size + len(line)).bit_length():
            file.seek(0)
            kept = b"".join(map(journal_line, compact(_values(file))))
            if len(kept) <= size // 2:
                file.truncate(0)
                line = kept + line
        file.write(line)
