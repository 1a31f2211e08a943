"""Reading people's text files."""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .errors import InputError

PathName = str | os.PathLike[str]
MEGABYTE = 1 << 20


def require_file(path: PathName, what: str) -> None:
    """`what` reads like "a Darknet .cfg file"."""
    if not os.path.isfile(path) and not Path(path).is_file():  # which says why it cannot look
        found = "this is a folder" if Path(path).is_dir() else "no such file"
        raise InputError(f"{found}; expected {what}", path)


def existing_file(path: PathName, what: str) -> Path:
    require_file(path, what)
    return Path(path)


def read_text(path: PathName, what: str, limit: int = MEGABYTE, errors: str = "strict") -> str:
    """Return a UTF-8 file's text, without its BOM and with every line ending as a newline."""
    require_file(path, what)
    if os.path.getsize(path) > limit:
        raise InputError(f"larger than {limit // MEGABYTE} MB; expected {what}", path)
    with suppress(UnicodeDecodeError), open(path, encoding="utf-8-sig", errors=errors) as file:
        if "\0" not in (text := file.read()):
            return text
    raise InputError(f"not UTF-8 text; expected {what}, saved as UTF-8", path)


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, stripped, after its number in an editor."""
    for number, line in enumerate(text.split("\n"), start=1):
        if stripped := line.strip():
            yield number, stripped


def file_checksum(path: PathName) -> str:
    """Tells changed content from unchanged, at gigabytes a second. It is no proof against fraud."""
    checksum = 0
    with open(path, "rb") as stream:
        while chunk := stream.read(MEGABYTE):
            checksum = zlib.crc32(chunk, checksum)
        return f"{stream.tell()}-{checksum:08x}"
