"""Finding the pictures in a folder."""

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from ..support.errors import InputError
from ..support.files import PathName
from .images import IMAGE_SUFFIXES


def files_under(
    folder: PathName,
    suffixes: Collection[str] = IMAGE_SUFFIXES,
    *,
    enter: Callable[[Path], bool] = lambda folder: True,
    on_error: Callable[[InputError], None] | None = None,
) -> Iterator[Path]:
    """Yield the files at any depth that have one of these suffixes, in any letter case.

    The order is by name, a folder's own files before those of its subfolders. Hidden files and
    folders are left out, and so are subfolders that `enter` turns down. Links are followed, each
    folder once. A folder that cannot be listed raises, unless `on_error` takes the error.
    """
    return map(Path, file_names_under(folder, suffixes, enter, on_error))


def file_names_under(
    folder: PathName,
    suffixes: Collection[str],
    enter: Callable[[Path], bool],
    on_error: Callable[[InputError], None] | None,
) -> Iterator[str]:
    """As text, since making each `Path` takes longer than finding its file."""

    def report(error: OSError) -> None:
        problem = InputError(f"could not be listed: {error.strerror}", error.filename)
        if on_error is None:
            raise problem
        on_error(problem)

    visited = set()
    for parent, subfolders, names in os.walk(folder, onerror=report, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(
            name for name in subfolders if not name.startswith(".") and enter(Path(parent, name))
        )
        for name in sorted(names):
            if not name.startswith(".") and os.path.splitext(name)[1].lower() in suffixes:
                yield os.path.join(parent, name)
