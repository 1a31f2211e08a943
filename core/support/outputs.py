"""Outputs that appear whole or not at all, and the one rule for replacing a file.

A file may be replaced if we wrote it, nobody has changed it since, and it can be made again.
Anything else needs `overwrite`, and an input is never replaced. Each folder has a hidden ledger
with the checksums of the files in it that were written as replaceable.
"""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from .errors import InputError
from .files import PathName, file_checksum

LEDGER = ".yolov3-outputs"


def _read_ledger(folder: Path) -> dict[str, str]:
    checksums = {}
    with suppress(OSError), (folder / LEDGER).open("rb") as ledger:
        for line in ledger:
            with suppress(ValueError, TypeError):  # a line that was cut only costs its file
                name, checksums[name] = json.loads(line)
    return checksums


def record_replaceable(file: Path) -> None:
    """Enter a finished file in its folder's ledger."""
    with suppress(OSError), (file.parent / LEDGER).open("a") as ledger:
        ledger.write(json.dumps([file.name, file_checksum(file)]) + "\n")


def _identity(path: PathName | None) -> tuple[int, int] | None:
    """The same for all names of one file, through links and letter case."""
    try:
        status = os.stat(path or "")
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


class OutputGuard:
    """Checks a command's outputs before any work starts."""

    def __init__(self, inputs: Iterable[PathName | None] = (), overwrite: bool = False) -> None:
        self._inputs, self._overwrite = inputs, overwrite
        self._ledgers: dict[Path, dict[str, str]] = {}

    @cached_property
    def _input_identities(self) -> set[tuple[int, int] | None]:
        return set(map(_identity, self._inputs)) - {None}

    def is_ours(self, output: PathName) -> bool:
        """Whether this existing file is as we wrote it, and can be made again."""
        file = Path(os.path.realpath(output))
        if file.parent not in self._ledgers:
            self._ledgers[file.parent] = _read_ledger(file.parent)
        recorded = self._ledgers[file.parent].get(file.name)
        return recorded is not None and recorded == file_checksum(file)

    def refuse_input(self, output: PathName) -> None:
        if (identity := _identity(output)) and identity in self._input_identities:
            raise InputError("this is also an input; choose another output", output)

    def check(self, *outputs: PathName) -> None:
        for output in outputs:
            if os.path.exists(output):
                if not os.path.isfile(output):
                    raise InputError("exists and is not a file; choose another output", output)
                self.refuse_input(output)
                if not (self._overwrite or self.is_ours(output)):
                    raise InputError(
                        "exists, and is not an unchanged output of ours that can be made again; "
                        "choose another output, or add --overwrite",
                        output,
                    )
            _require_writable(Path(os.path.realpath(output)).parent, output)


def check_folder(output: PathName) -> None:
    """Refuse a folder for outputs that cannot be made or written in."""
    if os.path.exists(output) and not os.path.isdir(output):
        raise InputError("exists and is not a folder; choose another output", output)
    _require_writable(Path(os.path.realpath(output)), output)


def _require_writable(folder: Path, output: PathName) -> None:
    nearest = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    if not os.path.isdir(nearest) or not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write in {nearest}; choose another output", output)


@contextmanager
def staged_files(output: PathName, *, replaceable: bool = False) -> Iterator[Path]:
    """Yield a stand-in for `output` in a hidden folder beside it.

    Once the block ends well, all that was written in that folder moves out of it, so a prefix
    that stands for several files works as well as one file or one new folder does.
    `replaceable` says that they can be made again, so that a later command may replace them.
    """
    target = Path(os.path.realpath(output))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as stage:
            yield Path(stage, target.name)
            for written in sorted(Path(stage).iterdir()):
                placed = written.replace(target.with_name(written.name))
                if replaceable:
                    for file in list(placed.iterdir()) if placed.is_dir() else [placed]:
                        record_replaceable(file)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"could not be written: {error.strerror or error}", output) from error


def write_whole(output: PathName, content: str | bytes, *, replaceable: bool = False) -> None:
    with staged_files(output, replaceable=replaceable) as stage:
        stage.write_bytes(content.encode() if isinstance(content, str) else content)
