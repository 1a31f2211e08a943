"""Finding the files that a dataset means, though it was made on another machine."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

IMAGE_FOLDERS = ("images", "jpegimages")


def _names_in(folder: Path) -> list[str]:
    """In order, without hidden files and macOS's shadow copies."""
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return sorted(name for name in names if not name.startswith((".", "__MACOSX")))


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    endings = tuple(suffixes)
    return [folder / name for name in _names_in(folder) if name.lower().endswith(endings)]


def subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        names = {entry.name for entry in entries if entry.is_dir()}
    return [folder / name for name in _names_in(folder) if name in names] if names else []


def child_named(folder: Path, *names: str) -> Path | None:
    """The first of these lower-case names that the folder has, in any letter case."""
    present = {name.lower(): name for name in _names_in(folder)}
    return next((folder / present[name] for name in names if name in present), None)


def parallel_folders(folder: Path, own: Collection[str], other: Sequence[str]) -> list[Path]:
    """The folders that mirror this one: `a/labels/val` for `a/images/val`."""
    mirrors = []
    for step in (folder, *folder.parents):
        if step.name.lower() in own and (twin := child_named(step.parent, *other)):
            mirrors.append(twin / folder.relative_to(step))
    return [mirror for mirror in mirrors if mirror.is_dir()]


def files_by_stem(folders: Iterable[Path], suffixes: Collection[str]) -> dict[str, str]:
    """Where two folders have a stem, the earlier one wins."""
    found: dict[str, str] = {}
    for folder in dict.fromkeys(folders):
        prefix = os.path.join(folder, "")
        for name in _names_in(folder):
            stem, dot, suffix = name.rpartition(".")
            if dot + suffix.lower() in suffixes:
                found.setdefault(stem, prefix + name)
    return found


class PathFinder:
    """Resolves the paths written in one file.

    A path that leads nowhere as written is tried again without its first folder, and so on, which
    is how `C:\\darknet\\data\\obj\\1.jpg` comes to mean `obj/1.jpg` beside the list.
    """

    def __init__(self, bases: Iterable[Path]) -> None:
        self._bases = [str(base) for base in dict.fromkeys(bases) if base.is_dir()]
        self._folders: dict[str, list[str]] = {}

    @classmethod
    def around(cls, file: Path, *first: Path) -> "PathFinder":
        home = file.parent
        images = child_named(home, *IMAGE_FOLDERS) or home
        return cls([*first, home, Path.cwd(), *home.parents[:2], images])

    def find(self, written: str) -> str | None:
        path = written.strip().strip("\"'").replace("\\", "/")
        folder, name = os.path.split(path.rstrip("/"))
        if folder not in self._folders:
            self._folders[folder] = list(filter(os.path.isdir, self._readings(folder)))
        for candidate in self._folders[folder]:
            if os.path.exists(found := os.path.join(candidate, name)):
                # A folder keeps one meaning, so no namesake elsewhere hides a missing file.
                self._folders[folder] = [candidate]
                return os.path.abspath(found)
        return None

    def _readings(self, folder: str) -> Iterator[str]:
        if os.path.isabs(whole := os.path.expanduser(folder)):
            yield whole
        steps = [step for step in folder.split("/") if step]
        for start in range(len(steps) + 1):
            for base in self._bases:
                yield os.path.join(base, *steps[start:])
