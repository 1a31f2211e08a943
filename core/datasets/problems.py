"""Gathering all that is wrong with a dataset, so that one run shows it."""

from ..support.errors import InputError
from ..support.files import PathName

MOST_LISTED = 20
# Past this many, the data is wrong throughout and reading on only keeps its owner waiting.
MOST_COUNTED = 1000


class Problems:
    def __init__(self, source: PathName, most: int | None = MOST_COUNTED) -> None:
        """With no `most`, reading goes on whatever it finds."""
        self.source, self._most = source, most
        self._found: list[InputError] = []

    def add(self, problem: str, file: PathName, line: int | None = None) -> None:
        self.keep(InputError(problem, file, line))

    def keep(self, error: InputError) -> None:
        if len(self._found) < MOST_COUNTED:
            self._found.append(error)
        if self._most and len(self._found) >= self._most:
            self.raise_any()

    def raise_any(self) -> None:
        count = len(self._found)
        if count == 1:
            raise self._found[0]
        if count:
            total = f"{count} or more" if count >= MOST_COUNTED else count
            shown = f"; the first {MOST_LISTED}" if count > MOST_LISTED else ""
            listing = "".join(f"\n  {error}" for error in self._found[:MOST_LISTED])
            raise InputError(f"{total} problems{shown}:{listing}", self.source)
