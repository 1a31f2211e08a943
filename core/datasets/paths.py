"""Finding the files that a dataset means, though it was made on another machine."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

IMAGE_FOLDERS = ("images", "JPEGImages")

log = logging.getLogger(__name__)


def _visible(names: Iterable[str]) -> list[str]:
    """In order, without hidden files and macOS's shadow copies."""
    return sorted(name for name in names if not name.startswith((".", "__MACOSX")))


def _names_in(folder: Path) -> list[str]:
    return _visible(os.listdir(folder)) if os.path.isdir(folder) else []


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    endings = tuple(suffixes)
    return [folder / name for name in _names_in(folder) if name.lower().endswith(endings)]


def subfolders(folder: Path) -> list[Path]:
    _, names, _ = next(os.walk(folder), (folder, [], []))
    return [folder / name for name in _visible(names)]


def child_named(folder: Path, *names: str) -> Path | None:
    """The first of these that the folder has, in any usual letter case."""
    for name in names:
        for spelling in dict.fromkeys([name, name.lower(), name.capitalize(), name.upper()]):
            if os.path.exists(os.path.join(folder, spelling)):
                return folder / spelling
    return None


def is_named(folder: Path, *names: str) -> bool:
    return folder.name.lower() in map(str.lower, names)


def parallel_folders(folder: Path, own: Collection[str], other: Sequence[str]) -> list[Path]:
    """The folders that mirror this one: `a/labels/val` for `a/images/val`."""
    mirrors = []
    for step in (folder, *folder.parents):
        if is_named(step, *own) and (twin := child_named(step.parent, *other)):
            mirrors.append(twin / folder.relative_to(step))
    return [mirror for mirror in mirrors if mirror.is_dir()]


def files_by_stem(folder: Path, suffixes: Collection[str]) -> dict[str, str]:
    prefix, found = os.path.join(folder, ""), {}
    for name in reversed(_names_in(folder)):
        stem, dot, suffix = name.rpartition(".")
        if dot + suffix.lower() in suffixes:
            found[stem] = prefix + name
    return found


class Companions:
    """Finds the file that goes with another by its stem: a picture's labels, or the reverse."""

    def __init__(self, places: Callable[[Path], list[Path]], suffixes: Collection[str]) -> None:
        index = cache(partial(files_by_stem, suffixes=suffixes))
        self._indexes = cache(lambda folder: [index(place) for place in places(Path(folder))])

    def find(self, file: str, stem: str | None = None) -> str | None:
        folder, name = os.path.split(file)
        wanted = name.rpartition(".")[0] if stem is None else stem
        return next((index[wanted] for index in self._indexes(folder) if wanted in index), None)


class PathFinder:
    """Resolves the paths written in one file.

    A path that leads nowhere as written is tried again without its first folder, and so on, which
    is how `C:\\darknet\\data\\obj\\1.jpg` comes to mean `obj/1.jpg` beside the list.
    """

    def __init__(self, bases: Iterable[Path]) -> None:
        self._bases = [str(base) for base in dict.fromkeys(bases) if base.is_dir()]

    @classmethod
    def around(cls, file: Path, *first: Path) -> "PathFinder":
        home = file.parent
        images = child_named(home, *IMAGE_FOLDERS) or home
        return cls([*first, home, Path.cwd(), *home.parents[:2], images])

    def find(self, written: str) -> str | None:
        return self.find_all([written]).get(written)

    def find_all(self, paths: Iterable[str]) -> dict[str, str]:
        """What each path means, for those that exist."""
        by_folder: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for written in paths:
            path = written.strip().strip("\"'").replace("\\", "/")
            folder, name = os.path.split(path.rstrip("/"))
            by_folder[folder][written] = name
        found: dict[str, str] = {}
        moves = []
        for folder, names in by_folder.items():
            # A folder has one meaning, so that no namesake elsewhere hides a missing file.
            for reading, is_cut in self._readings(folder):
                if present := _present(reading, names):
                    found |= present
                    moves += [(folder, os.path.abspath(reading))] if is_cut else []
                    break
        if moves and len(found) > 1:
            log.info("reading %s as %s", *moves[0])
        return found

    def _readings(self, folder: str) -> Iterator[tuple[str, bool]]:
        if os.path.isabs(whole := os.path.expanduser(folder)):
            yield whole, False
        steps = [step for step in folder.split("/") if step]
        for start in range(len(steps) + 1):
            for base in self._bases:
                yield os.path.join(base, *steps[start:]), start > 0


def _present(folder: str, names: dict[str, str]) -> dict[str, str]:
    if not os.path.isdir(folder):
        return {}
    prefix = os.path.join(os.path.abspath(folder), "")
    return {key: prefix + name for key, name in names.items() if os.path.exists(prefix + name)}
