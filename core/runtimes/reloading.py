"""Sharing the cores between callers, for engines that can only load a model from its file."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from .sharing import Engine, SharingRuntime


def _version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


class ReloadingRuntime(SharingRuntime):
    """If the file is replaced or removed meanwhile, all callers keep to the model first loaded."""

    def __init__(
        self,
        path: Path,
        load_alone: Callable[[], Engine],
        load_side_by_side: Callable[[], Engine],
        threads: int | None,
    ) -> None:
        opened, alone = _version(path), cache(load_alone)
        super().__init__(
            alone, lambda: load_side_by_side() if _version(path) == opened else alone(), threads
        )
