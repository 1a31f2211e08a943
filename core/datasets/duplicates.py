"""Telling copies of a picture by their content, whatever they are called."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

from ..support.errors import InputError
from ..support.files import MEGABYTE, PathName
from ..support.progress import progress

_JPEG_START = b"\xff\xd8"
_FIRST_NOTE, _LAST_NOTE, _COMMENT = 0xE0, 0xEF, 0xFE  # JPEG's markers for EXIF and the like


def fingerprint(path: PathName) -> str:
    """32 hex digits, evenly spread, that all copies of a picture file share on any machine.

    A JPEG's EXIF data and comments do not count, as copying tools rewrite them. Nothing is decoded,
    so this is as quick as the disk, and a picture that was resized or compressed again is another.
    Runs choose their held-out pictures by this value, so it must never change.
    """
    digest, start = hashlib.sha256(), 0
    try:
        with open(path, "rb") as file:
            if file.read(2) == _JPEG_START:
                start = 2
                while len(head := file.read(4)) == 4 and _is_note(head):
                    start = file.seek(start + 2 + int.from_bytes(head[2:], "big"))
            file.seek(start)
            while chunk := file.read(MEGABYTE):
                digest.update(chunk)
    except OSError as error:
        raise InputError(f"could not be read: {error.strerror}", path) from None
    return digest.hexdigest()[:32]


def _is_note(head: bytes) -> bool:
    return head[0] == 0xFF and (_FIRST_NOTE <= head[1] <= _LAST_NOTE or head[1] == _COMMENT)


def fingerprints(paths: Iterable[str]) -> list[str]:
    return [fingerprint(path) for path in progress(paths, "comparing pictures", unit=" images")]


def find_duplicates(paths: Iterable[str]) -> list[list[str]]:
    """The groups of two or more paths that hold the same picture."""
    distinct = list(dict.fromkeys(paths))
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for path, content in zip(distinct, fingerprints(distinct), strict=True):
        groups[content].append(path)
    return [group for group in groups.values() if len(group) > 1]
