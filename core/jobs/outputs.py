"""Checking a job's outputs against its inputs and each other, before anything is written."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..media.fonts import open_font
from ..support.errors import InputError
from ..support.files import PathName
from ..support.outputs import OutputGuard, check_folder
from .copies import Copies, read_mark
from .labels import Labels
from .result_files import Layout, ResultFile
from .sources import MEDIA_SUFFIXES, Source
from .writer import Writer


@dataclass(frozen=True)
class Outputs:
    """What a job stores on disk."""

    results: Sequence[tuple[Path, Layout]] = ()
    copies: Path | None = None
    labels: Path | None = None
    font: PathName | None = None
    resume: bool = False
    overwrite: bool = False

    def check(self) -> None:
        """All that can be told without the sources and the model."""
        folders = [folder for folder in (self.copies, self.labels) if folder]
        if self.resume and not (self.results or folders):
            raise InputError(
                "--resume needs the job's --json or --csv file, or its --output or --labels folder"
            )
        for folder in folders:
            check_folder(folder)
        taken = [folder.resolve() for folder in folders]
        for path, _ in self.results:
            OutputGuard(overwrite=True).check(path)
            if path.suffix.lower() in MEDIA_SUFFIXES:
                raise InputError("names a picture or video; expected a file for the results", path)
            if any(other.is_relative_to(path.resolve()) for other in taken):
                raise InputError("is named for two outputs; give each its own", path)
            taken.append(path.resolve())
        if self.font:
            open_font(self.font)

    def is_own_copy(self, file: Path) -> bool:
        """Whether an earlier run drew this file into the output folder."""
        if self.copies is None or not self.copies.exists():
            return False
        return file.resolve().is_relative_to(self.copies.resolve()) and bool(read_mark(file))

    def writers(
        self,
        sources: Sequence[Source],
        other_inputs: Iterable[PathName],
        settings: dict[str, object],
    ) -> list[Writer]:
        """`settings` are the options that decide the results, which a resumed job must share."""
        inputs = _Inputs([*(source.path for source in sources), *other_inputs])
        writers: list[Writer] = []
        if self.copies:
            copies = Copies(self.copies, settings, self.font)
            inputs.protect(map(copies.path, sources))
            copies.check(sources, self.overwrite, self.resume)
            writers.append(copies)
        if self.labels:
            labels = Labels(self.labels, sources, self.overwrite)
            if self.overwrite:
                inputs.protect(map(labels.path, sources))
            if self.resume:
                labels.resume(sources)
            writers.append(labels)
        # These come last, so that a line in them means that the frame's files are there too.
        for path, layout in self.results:
            inputs.protect([path])
            results = ResultFile(path, layout, settings, self.overwrite)
            results.check_idle()
            if self.resume:
                results.resume(sources)
            results.ascii_only = all(source.path.isascii() for source in sources)
            writers.append(results)
        return writers


class _Inputs:
    """Files by their identity, which sees through links and letter case."""

    def __init__(self, paths: Iterable[PathName]) -> None:
        self._identities = set(map(_identity, paths)) - {None}

    def protect(self, outputs: Iterable[Path]) -> None:
        for output in outputs:
            if _identity(output) in self._identities:
                raise InputError("this is also an input; choose another output", output)


def _identity(path: PathName) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
