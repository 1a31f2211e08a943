"""Finding the files that a dataset means, though it was moved or made on another machine."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from ..support.errors import InputError
from ..support.path_lists import resolve_paths
from .folders import IMAGE_FOLDERS, LABEL_FOLDERS, children_named, is_named, subfolders
from .splits import find_split, is_split_folder, split_kind


def _steps(path: str) -> list[str]:
    return [step for step in re.split(r"[/\\]", path.strip("\"' \t,;")) if step not in ("", ".")]


def _moved_folder(written: str, path: str) -> str | None:
    """The folder that was written, if the file was found in another."""
    if path.endswith(written):
        return None
    folder = os.sep.join([step for step in _steps(written) if step != ".."][:-1])
    return None if os.path.dirname(path).endswith(folder) else folder


class PathFinder:
    """Resolves the paths that one file holds, inside the dataset's own folders first.

    There a path may lose its first folders, which is how `C:\\darknet\\data\\obj\\1.jpg` comes to
    mean `obj/1.jpg` beside the list. Only then are the working folder and two above the file tried.
    """

    def __init__(self, file: Path, *homes: Sequence[Path]) -> None:
        """`homes` are the own folders, in groups of equally likely ones, likeliest first."""
        self._file = file
        self._homes = homes or ([file.parent],)
        self._outside = [Path.cwd(), *file.parent.parents[:2]]
        self.notes: tuple[str, ...] = ()

    @classmethod
    def for_pictures(cls, file: Path) -> "PathFinder":
        """A list or table may give bare names. A folder named as its split is the best sign."""
        roots = [file.parent]
        if is_named(file.parent, *LABEL_FOLDERS, "data"):
            roots.append(file.parent.parent)
        holders = [it for root in roots for it in (root, *children_named(root, *IMAGE_FOLDERS))]
        holders += [it for root in roots for it in children_named(root, "data")]
        own = []
        for holder in holders:
            names = [folder.name for folder in subfolders(holder)]
            alike = find_split(list(filter(is_split_folder, names)), split_kind(file.stem) or "")
            if name := find_split(names, split_name(file)) or alike:
                own += [holder / name, *children_named(holder / name, *IMAGE_FOLDERS)]
        beside = children_named(file.parent.parent, *IMAGE_FOLDERS) if len(holders) == 1 else []
        return cls(file, own, holders, beside)

    def find(self, written: str, line: int | None = None) -> Path | None:
        # Every split has an `images`, so that alone does not say which one is meant.
        is_bare = is_named(Path(*_steps(written)[-1:]), *IMAGE_FOLDERS)
        found = resolve_paths({written: line}, self._file, partial(self._readings, keep=is_bare))
        return Path(os.path.abspath(found[written])) if found else None

    def find_all(self, lines: Mapping[str, int | None]) -> dict[str, str]:
        """What each path means, for those that exist. `lines` gives each one's line."""
        found = resolve_paths(lines, self._file, self._readings)
        first_lines: dict[str, str] = {}
        for written, path in found.items():
            path = found[written] = os.path.abspath(path)
            first = first_lines.setdefault(path, written)
            if not self.notes and (folder := _moved_folder(written, path)):
                self.notes = (f"reading {folder} as {os.path.dirname(path)}",)
            if first != written and _moved_folder(first, path) != _moved_folder(written, path):
                raise InputError(
                    f"{first} and {written} would both be {path}; restore their folders",
                    self._file,
                    lines[written],
                )
        return found

    def _readings(self, folder: str, keep: bool = False) -> Iterator[list[str]]:
        """With `keep`, the folder's last step is not cut off."""
        steps = [step for step in folder.replace(os.sep, "/").split("/") if step not in ("", ".")]
        is_whole = os.path.isabs(folder) or bool(re.match(r"[A-Za-z]:", folder))

        def under(bases: Sequence[Path], cut: int = 0) -> list[str]:
            return [os.path.join(base, *steps[cut:]) for base in bases]

        cuts = list(self._cuts(steps, keep))
        if is_whole:
            # In a copy of a dataset, whole paths may mean the copy or the original.
            copies = (cut for cut in cuts if self._has_twin(Path(folder).parts[: cut + 1]))
            yield [folder, *(it for cut in copies for it in under([self._file.parent], cut))]
            for cut in cuts:
                yield from (under(homes, cut) for homes in self._homes)
            yield from (under(self._outside, cut) for cut in cuts)
            return
        if steps[:1] == [".."] and 1 in cuts:  # Roboflow's way to write a folder beside the file
            yield under([self._file.parent], 1)
        yield from (under(homes) for homes in self._homes)
        for cut in cuts:
            # Exports call their own folder `data`, and a copy's files still name the original.
            was_own = steps[:cut] == ["data"] or self._has_twin(steps[:cut])
            rivals = [] if was_own else under(self._outside)
            yield from (under(homes, cut) + rivals for homes in self._homes if homes)
        yield under(self._outside)

    def _cuts(self, steps: list[str], keep: bool) -> Iterator[int]:
        """How many first steps may go. Never so many that `valid/images` becomes `images`."""
        own_kind = split_kind(self._file.parent.name)
        for cut in range(1, len(steps) + 1 - keep):
            is_bare = cut < len(steps) and is_named(Path(steps[cut]), *IMAGE_FOLDERS)
            lost = steps[cut - 1]
            if is_bare and is_split_folder(lost) and split_kind(lost) != own_kind:
                return
            yield cut

    def _has_twin(self, folder: Sequence[str]) -> bool:
        """Whether that folder has a file of this one's name."""
        return any(
            os.path.exists(os.path.join(it, *folder, self._file.name)) for it in self._outside
        )


def split_name(file: Path) -> str:
    """`val2017` for `instances_val2017.json`, and `train` for `train_labels.csv`."""
    return re.sub(r"^instances_|(?<=.)_labels$", "", file.stem)
