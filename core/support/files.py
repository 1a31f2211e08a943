"""Reading people's text files."""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from .errors import InputError

PathName = str | os.PathLike[str]
MEGABYTE = 1 << 20


def existing_file(path: PathName, what: str) -> Path:
    """Return `path`, if it is a file. `what` reads like "a Darknet .cfg file"."""
    file = Path(path)
    if not file.is_file():
        found = "this is a folder" if file.is_dir() else "no such file"
        raise InputError(f"{found}; expected {what}", path)
    return file


def read_text(path: PathName, what: str, limit: int = MEGABYTE, errors: str = "strict") -> str:
    """Return a UTF-8 file's text, without its BOM and with every line ending as a newline."""
    file = existing_file(path, what)
    if file.stat().st_size > limit:
        raise InputError(f"larger than {limit // MEGABYTE} MB; expected {what}", path)
    not_text = InputError(f"not UTF-8 text; expected {what}, saved as UTF-8", path)
    try:
        text = file.read_text(encoding="utf-8-sig", errors=errors)
    except UnicodeDecodeError:
        raise not_text from None
    if "\0" in text:
        raise not_text
    return text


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
