"""Text files that list pictures, videos or folders, one to a line."""

import os
import re
from collections.abc import Callable, Iterator

from ..support.errors import InputError
from ..support.files import MEGABYTE, numbered_lines, read_text

LIST_SUFFIXES = frozenset({".txt", ".list", ".lst"})
MAX_LIST_BYTES = 256 * MEGABYTE

_COMMENT = re.compile(r"(?<=\s)#.*")
_EMPTY_CELLS = " \t\u00a0,;"  # as a spreadsheet leaves them


def _spellings(line: str) -> Iterator[str]:
    """The line as it stands, since a name may hold any of these signs, then as it may be meant."""
    yield line
    for text in (line, _COMMENT.sub("", line)):
        if bare := text.strip(_EMPTY_CELLS).strip("\"'"):
            yield os.path.expanduser(bare.replace("\\", "/"))


def _find(line: str, listing: str, number: int) -> str | None:
    """Darknet's lists start from the working folder, and most others from their own."""
    for path in _spellings(line):
        beside = os.path.join(os.path.dirname(listing), path)
        found = [place for place in dict.fromkeys((path, beside)) if os.path.exists(place)]
        if len(found) == 2 and not os.path.samefile(*found):
            raise InputError(
                f"{path} is both in the working folder and beside the list; run from the list's "
                "folder, or write whole paths",
                listing,
                number,
            )
        if found:
            return found[0]
    return None


def listed_paths(listing: str, on_error: Callable[[InputError], None]) -> Iterator[str]:
    """Yield the paths that exist. Each of the others goes to `on_error`."""
    what = "a list of pictures or videos, one path to a line"
    missing, any_found = [], False
    for number, line in numbered_lines(read_text(listing, what, MAX_LIST_BYTES)):
        if path := _find(line, listing, number):
            any_found = True
            yield path
        elif line.strip(_EMPTY_CELLS + '"') and not line.startswith("#"):
            missing.append((number, line[:200]))
    if not any_found:
        if not missing:
            raise InputError(f"empty; expected {what}", listing)
        number, line = missing[0]
        raise InputError(
            f"{line!r} is not in the working folder or beside the list, nor is any later line; "
            f"expected {what}",
            listing,
            number,
        )
    for number, line in missing:
        on_error(InputError(f"no such file: {line!r}", listing, number))
