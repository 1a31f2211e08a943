"""Outputs that appear whole or not at all, and the one rule for replacing a file.

A file may be replaced if we wrote it, nobody has changed it since, and it can be made again.
Anything else needs `overwrite`, and an input is never replaced. Each folder has a hidden ledger
with the checksums of the files in it that were written as replaceable.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import IO, Any

from .errors import InputError
from .files import PathName, file_checksum
from .journal import add_to_journal, read_journal
from .locks import try_lock

LEDGER = ".yolov3-outputs"
_STAGE_PREFIX = ".partial-"
_STAGE_NAME = re.compile(rf"\{_STAGE_PREFIX}[a-z0-9_]{{8}}")  # as tempfile makes them
_STAGE_LOCK = ".in-use"
_MOST_STAGE_TRIES = 10  # on a file system with no steady inode numbers, no lock ever looks in place


def _checksums(ledger: Iterable[Any]) -> dict[str, str]:
    checksums = {}
    for entry in ledger:
        match entry:
            case [str(name), str(checksum)]:
                checksums[name] = checksum
    return checksums


def record_replaceable(file: Path, folder: Path | None = None) -> None:
    """Enter a finished file in the ledger of its folder, or of the one that it is to move to."""
    home = folder or file.parent

    def present(ledger: Iterable[Any]) -> list[tuple[str, str]]:
        return [entry for entry in _checksums(ledger).items() if os.path.exists(home / entry[0])]

    with suppress(OSError):  # the file then only needs `overwrite`
        add_to_journal(home / LEDGER, [file.name, file_checksum(file)], present)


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
        self._inputs, self.overwrite = inputs, overwrite
        self._ledgers: dict[Path, dict[str, str]] = {}

    @cached_property
    def _input_identities(self) -> set[tuple[int, int] | None]:
        return set(map(_identity, self._inputs)) - {None}

    def is_ours(self, output: PathName) -> bool:
        """Whether this file is as we wrote it, and can be made again."""
        file = Path(os.path.realpath(output))
        if file.parent not in self._ledgers:
            self._ledgers[file.parent] = _checksums(read_journal(file.parent / LEDGER))
        recorded = self._ledgers[file.parent].get(file.name)
        try:
            return recorded is not None and file.is_file() and recorded == file_checksum(file)
        except OSError:
            return False

    def refuse_input(self, output: PathName) -> None:
        if (identity := _identity(output)) and identity in self._input_identities:
            raise InputError("this is also an input; choose another output", output)

    def check(self, *outputs: PathName) -> None:
        for output in outputs:
            if os.path.exists(output):
                if not os.path.isfile(output):
                    raise InputError("exists and is not a file; choose another output", output)
                self.refuse_input(output)
                if not (self.overwrite or self.is_ours(output)):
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


def _is_in_place(held: IO[str]) -> bool:
    """A lock file that was removed guards nothing, even if another has taken its name."""
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(held.fileno()), os.stat(held.name))
    return False


def clear_leftovers(folder: Path) -> None:
    """Remove the stages that killed processes left here. Without locks, none is known for one."""
    with suppress(OSError):
        for name in filter(_STAGE_NAME.fullmatch, os.listdir(folder)):
            stage = folder / name
            if not stage.is_symlink():
                with suppress(OSError), (stage / _STAGE_LOCK).open("a") as held:
                    if try_lock(held) and _is_in_place(held):
                        shutil.rmtree(stage)


@contextmanager
def _stage_in(folder: Path) -> Iterator[Path]:
    """A hidden folder that is locked while it is in use."""
    for tries in count(1):  # again only if another process cleared it away before it was locked
        with ExitStack() as stack:
            stage = Path(tempfile.mkdtemp(prefix=_STAGE_PREFIX, dir=folder))
            stack.callback(shutil.rmtree, stage, ignore_errors=True)
            try:
                held = stack.enter_context((stage / _STAGE_LOCK).open("a"))
            except FileNotFoundError:
                continue
            try_lock(held, wait=True)
            if _is_in_place(held) or tries >= _MOST_STAGE_TRIES:
                yield stage
                return


@contextmanager
def staged_files(
    output: PathName, *, replaceable: bool = False, clear: bool = True
) -> Iterator[Path]:
    """Yield a stand-in for `output` in a hidden folder beside it.

    Once the block ends well, all that was written in that folder moves out of it, so a prefix
    that stands for several files works as well as one file or one new folder does.
    `replaceable` says that they can be made again, so that a later command may replace them.
    Clearing leftovers lists the folder, so whoever fills a large one should `clear` only once.
    """
    target = Path(os.path.realpath(output))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if clear:
            clear_leftovers(target.parent)
        with _stage_in(target.parent) as stage:
            yield stage / target.name
            for written in sorted(set(stage.iterdir()) - {stage / _STAGE_LOCK}):
                # Entered before it moves, so that a kill leaves no file of ours that looks foreign.
                if replaceable and written.is_dir():
                    for file in list(written.rglob("*")):
                        record_replaceable(file)
                elif replaceable:
                    record_replaceable(written, target.parent)
                written.replace(target.with_name(written.name))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"could not be written: {error.strerror or error}", output) from error


def write_whole(output: PathName, content: str | bytes, *, replaceable: bool = False) -> None:
    with staged_files(output, replaceable=replaceable) as stage:
        stage.write_bytes(content.encode() if isinstance(content, str) else content)
