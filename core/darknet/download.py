"""Fetching the official weights into the user's cache."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path

from ..support.errors import InputError
from ..support.files import MEGABYTE
from ..support.outputs import staged_files
from ..support.progress import progress
from .stock import STOCK_MODELS, StockModel

MIRRORS = (
    "https://github.com/hank-ai/darknet/releases/download/v2.0/",
    "https://data.pjreddie.com/files/",
    "https://pjreddie.com/media/files/",
)
TIMEOUT_SECONDS = 10


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "yolov3-slim")


def is_official(path: Path, name: str) -> bool:
    expected, status = STOCK_MODELS[name], path.stat()
    version = (status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
    return status.st_size == expected.bytes and _sha256(path, version) == expected.sha256


@lru_cache(maxsize=4)
def _sha256(path: Path, version: object) -> str:
    """One command may ask several times, and it takes longer than a small model's first photo."""
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while chunk := stream.read(MEGABYTE):
            digest.update(chunk)
    return digest.hexdigest()


def _fetch(url: str, target: Path, expected: StockModel) -> str | None:
    """Return why the mirror failed, if it did. A fault of the disk is raised."""
    from http.client import HTTPException
    from urllib.request import Request, urlopen

    bar = progress(None, target.name, total=expected.bytes, unit="B", unit_scale=True)
    with target.open("wb") as file, bar:
        response = None
        # A mirror that never stops sending is cut off just past the right size.
        while file.tell() <= expected.bytes:
            try:
                response = response or urlopen(
                    Request(url, headers={"User-Agent": "yolov3-slim"}), timeout=TIMEOUT_SECONDS
                )
                chunk = response.read1(MEGABYTE)
            except (OSError, HTTPException, ValueError) as error:
                return str(getattr(error, "reason", error))
            if not chunk:
                break
            bar.update(file.write(chunk))
    return None


def official_weights(name: str) -> Path:
    """The checked file of a stock model, downloaded if the cache lacks it."""
    target = cache_folder() / f"{name}.weights"
    if target.exists():
        if is_official(target, name):
            return target
        raise InputError(
            "is not the official file (its sha256 differs); delete it to download it again, "
            "or give its path to use it as it is",
            target,
        )
    failures = []
    with staged_files(target) as stage:
        for mirror in os.environ.get("YOLOV3_MIRRORS", "").split() or MIRRORS:
            url = f"{mirror.rstrip('/')}/{target.name}"
            failure = _fetch(url, stage, STOCK_MODELS[name])
            _sha256.cache_clear()  # two mirrors may answer within one tick of the file's clock
            if not failure and is_official(stage, name):
                return target
            failures.append(f"{url} ({failure or 'wrong sha256'})")
        raise InputError(
            f"could not download {name}; get it from {' or '.join(failures)}, "
            f"and save it as {target}"
        )
