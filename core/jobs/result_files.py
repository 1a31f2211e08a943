"""JSON lines and CSV: written a frame at a time, never written over, and open to resuming."""

import filecmp
import json
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from io import FileIO
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

from ..detection.result import Detections
from ..support.errors import InputError
from ..support.locks import lock
from ..support.outputs import write_whole
from ..support.versions import check_format_version
from . import records
from .records import ForeignLine, Stored
from .sources import Kind, Source
from .writer import Frame, Writer

NOTES_VERSION = 1

log = logging.getLogger(__name__)


class Layout(NamedTuple):
    name: str
    title: str
    format: Callable[[Frame, Detections], str]
    read: Callable[[BinaryIO], Iterator[Stored]]
    row_per_detection: bool


JSON_LINES = Layout("JSON lines", "", records.json_line, records.stored_json, False)
CSV = Layout("CSV", records.CSV_TITLE, records.csv_rows, records.stored_csv, True)


def _encoded(text: str) -> bytes:
    """File names that are not UTF-8 come out as escapes, which JSON reads back."""
    return text.encode(errors="backslashreplace")


def _key(image: str) -> bytes:
    return _encoded(os.path.abspath(image))


class ResultStream(Writer):
    """Results on a stream that is already open, such as standard output."""

    def __init__(self, stream: TextIO, layout: Layout) -> None:
        self._stream, self._layout, self._title = stream, layout, layout.title

    def write(self, frame: Frame, prepared: Detections) -> None:
        self._stream.write(self._title + self._layout.format(frame, prepared))
        self._stream.flush()
        self._title = ""


class ResultFile(Writer):
    """Nothing on disk changes before the first result is ready.

    A hidden file of notes beside it holds the job's settings, then a line for each picture that
    is done but has no row to show for it.
    """

    def __init__(
        self, path: Path, layout: Layout, settings: dict[str, object], overwrite: bool = False
    ) -> None:
        self._path, self._layout = path.resolve() if path.is_symlink() else path, layout
        self._settings, self._overwrite = settings, overwrite
        self._notes = self._path.with_name(f".{self._path.name}.resume")
        self._held: dict[bytes, int] = {}
        self._kept_bytes = 0
        self._earlier: Path | None = None
        self._file: BinaryIO | None = None
        self.ascii_only = True  # of the paths that will be written

    def held(self, source: Source) -> int:
        return self._held.get(_key(source.path), 0) if self._held and not source.live else 0

    def check_idle(self) -> None:
        if self._path.exists():
            self._locked("a").close()

    def resume(self, sources: Sequence[Source]) -> None:
        """Learn what the file holds, so as to go on after it."""
        if not self._path.exists() or not self._path.stat().st_size:
            return
        last, start_of_last = Stored("", 0, 0), 0
        try:
            with self._path.open("rb") as file:
                for stored in self._layout.read(file):
                    if stored[:2] != last[:2]:
                        start_of_last = last.end
                    self._held[_key(stored.image)] = stored.frame + 1
                    last = stored
        except ForeignLine as foreign:
            raise InputError(
                f"not {self._layout.name} as `yolov3 detect` writes them, so there is nothing to "
                "resume; choose another output",
                self._path,
                foreign.number,
            ) from None
        self._kept_bytes = last.end
        ours = {_key(source.path) for source in sources if not source.live}
        if last.image and ours.isdisjoint(self._held) and not os.path.exists(last.image):
            raise InputError(
                f"names files that are not found from here, such as {last.image}; resume in the "
                "folder where the job began",
                self._path,
            )
        if self._layout.row_per_detection and last.image and _key(last.image) in ours:
            # Nothing shows whether the last frame has all its rows, so it is done again.
            self._held[_key(last.image)], self._kept_bytes = last.frame, start_of_last
        self._read_notes()

    def _read_notes(self) -> None:
        try:
            first, *empty_pictures = self._notes.read_bytes().splitlines()
            notes = json.loads(first)
            check_format_version(notes["format_version"], self._notes, NOTES_VERSION)
            changed = [name for name, value in self._settings.items() if notes[name] != value]
        except (OSError, ValueError, LookupError, TypeError):
            return  # the results have been moved, and can be continued without
        if changed:
            raise InputError(
                f"was begun with a different --{' and --'.join(changed)}; resume with the same, "
                "or choose another output",
                self._path,
            )
        for line in empty_pictures:
            with suppress(ValueError):
                self._held.setdefault(_key(json.loads(line)), 1)

    def _locked(self, mode: str) -> BinaryIO:
        """Two jobs that went on from the same place would both write the rest."""
        file = FileIO(self._path, mode)
        lock(file, InputError("another job is writing it; let that one end", self._path))
        return file

    def _continue(self) -> BinaryIO:
        file = self._locked("a+")
        file.truncate(self._kept_bytes)
        file.seek(-1, os.SEEK_END)
        if file.read(1) != b"\n":
            file.write(b"\n")
        if not self._notes.exists():
            self._start_notes()
        return file

    def _begin(self, class_names: Sequence[str]) -> BinaryIO:
        if self._path.exists() and self._path.stat().st_size and not self._overwrite:
            names = (Path(f"{self._path}.old{number}") for number in count(1))
            self._earlier = self._path.rename(next(name for name in names if not name.exists()))
            log.info("%s: the earlier file is now %s", self._path, self._earlier.name)
        self._start_notes()
        file = self._locked("w")
        if self._layout.title:
            # Excel takes a file for UTF-8 only if it begins with this mark.
            plain = self.ascii_only and "".join(class_names).isascii()
            file.write(_encoded(("" if plain else "\ufeff") + self._layout.title))
        return file

    def _start_notes(self) -> None:
        notes = {"format_version": NOTES_VERSION, **self._settings}
        write_whole(self._notes, json.dumps(notes) + "\n")

    def write(self, frame: Frame, prepared: Detections) -> None:
        try:
            if self._file is None:
                self._file = self._continue() if self._kept_bytes else self._begin(prepared.names)
            if text := self._layout.format(frame, prepared):
                _append_whole(self._file, _encoded(text))
            elif frame.source.kind is Kind.PICTURE:
                with self._notes.open("a") as notes:
                    notes.write(json.dumps(frame.source.path) + "\n")
        except OSError as error:
            raise InputError(
                f"could not be written: {error.strerror}; put that right, then add --resume",
                self._path,
            ) from error

    def close(self, finished: bool) -> None:
        if finished and self._kept_bytes and not self._file:
            self._file = self._continue()  # which mends a last line that was cut
        if self._file:
            self._file.close()
            if self._earlier and filecmp.cmp(self._earlier, self._path, shallow=False):
                self._earlier.unlink()
                log.info("%s: the results are the same, so one copy is kept", self._path)


def _append_whole(file: BinaryIO, content: bytes) -> None:
    """A disk that fills up leaves no half line."""
    start = file.tell()
    try:
        while content:
            content = content[file.write(content) :]
    except OSError:
        file.truncate(start)
        raise
