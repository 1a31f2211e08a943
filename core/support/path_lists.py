"""The one way in which a line of a list, or a path in a settings file, becomes a path."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from .errors import InputError
from .files import MEGABYTE, PathName, numbered_lines, read_text

LIST_SUFFIXES = frozenset({".txt", ".list", ".lst"})
MAX_LIST_BYTES = 256 * MEGABYTE

_COMMENT = re.compile(r"(?<=\s)#.*")
_ADDRESS = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_EMPTY_CELLS = " \t\u00a0,;"  # as a spreadsheet leaves them

# The real folders that a written one may mean: groups of equally likely ones, likeliest first.
Readings = Callable[[str], Iterable[Sequence[str]]]


def _plain(text: str) -> str:
    return os.path.expanduser(text.strip(_EMPTY_CELLS).strip("\"'").replace("\\", "/"))


# The line as it stands, since a name may hold any of these signs, then as it may be meant.
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    _plain,
    lambda line: _plain(_COMMENT.sub("", line)),
)


def resolve_paths(
    lines: Mapping[str, int | None], file: PathName, readings: Readings
) -> dict[str, str]:
    """The path that each line means, for those that exist. `lines` gives each one's number.

    The first group of readings that holds any file of a folder decides for all of its files, so
    that no namesake elsewhere hides a missing one. Two different files in a group are refused.
    """
    found: dict[str, str] = {}
    tried: set[str] = set()
    for spell in _SPELLINGS:
        by_folder: defaultdict[str, dict[str, str]] = defaultdict(dict)
        paths = {line: spell(line) for line in lines if line not in found}
        for line, path in paths.items():
            if path and (path != line or line not in tried):
                folder, name = os.path.split(path.rstrip("/") or path)
                by_folder[folder][line] = name
        tried.update(paths)
        for folder, names in by_folder.items():
            for group in readings(folder):
                if present := dict(_present(group, names, lines, file)):
                    found |= present
                    break
    return found


def _present(
    folders: Sequence[str], names: dict[str, str], lines: Mapping[str, int | None], file: PathName
) -> Iterator[tuple[str, str]]:
    prefixes = [os.path.join(it, "") for it in dict.fromkeys(folders) if os.path.isdir(it or ".")]
    for line, name in names.items() if prefixes else ():
        if paths := [prefix + name for prefix in prefixes if os.path.exists(prefix + name)]:
            if others := [path for path in paths[1:] if not os.path.samefile(paths[0], path)]:
                raise InputError(
                    f"{line} may mean {os.path.abspath(paths[0])} or "
                    f"{os.path.abspath(others[0])}; write a path that fits only one, or move one",
                    file,
                    lines[line],
                )
            yield line, paths[0]


def masked(text: str) -> str:
    """Text that names no file, for a message: it may be a mistyped address with a password."""
    text = re.sub(r":.*@", ":***@", text)
    return re.sub(r"=.*", "=***", text) if re.search(r"\w\w:|\?", text) else text


def listed_paths(listing: str, on_error: Callable[[InputError], None]) -> Iterator[str]:
    """Yield a plain list's addresses and existing paths. Each other line goes to `on_error`."""

    def readings(folder: str) -> list[list[str]]:
        """Darknet's lists start from the working folder, and most others from their own."""
        return [[folder, os.path.join(os.path.dirname(listing), folder)]]

    what = "a list of pictures or videos, one path to a line"
    missing, any_found = [], False
    for number, line in numbered_lines(read_text(listing, what, MAX_LIST_BYTES)):
        bare = _COMMENT.sub("", line).strip(_EMPTY_CELLS).strip("\"'")
        paths = (
            {line: bare}
            if _ADDRESS.match(bare)
            else resolve_paths({line: number}, listing, readings)
        )
        if path := paths.get(line):
            any_found = True
            yield path
        elif line.strip(_EMPTY_CELLS + '"') and not line.startswith("#"):
            missing.append((number, masked(line[:1000])[:200]))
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
