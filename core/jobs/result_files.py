"""JSON lines and CSV in a file: written a frame at a time, and never parsed.

The record has the length and checksums of each frame's lines, which is enough to go on after it.
"""

import logging
import os
import zlib
from collections.abc import Iterator
from io import FileIO
from itertools import count
from pathlib import Path

from ..detection.result import Detections
from ..media.addresses import is_address
from ..support.errors import InputError
from ..support.files import MEGABYTE
from ..support.journal import journal_line, read_journal
from ..support.locks import lock
from ..support.outputs import staged_files
from .layouts import ResultFormat
from .record import END, Job, Output, Stored, stored_frames
from .sources import Frame, Kind, Source

_TITLE = Source("", Kind.PIPE, "")  # in the record, the source of a title line

log = logging.getLogger(__name__)


def _record_of(results: Path) -> Path:
    return results.with_name(f".{results.name}.resume")


def _line_checksums(text: bytes) -> list[int]:
    return [zlib.crc32(line) for line in text.split(b"\n")[:-1]]


class ResultFile(Output):
    def __init__(self, job: Job, path: Path, layout: ResultFormat) -> None:
        path = Path(os.path.realpath(path)) if path.is_symlink() else path
        super().__init__(job, path, _record_of(path), {"format": layout.name})
        self._layout, self._changed, self._last = layout, set[str](), dict[str, Stored]()
        self._file: FileIO | None = None
        self._earlier: Path | None = None
        job.guard.refuse_input(path)
        self._size = path.stat().st_size if path.exists() else 0
        if path.exists():
            self._locked().close()
        self._resumes = job.resume and self._size > 0
        if self._resumes or (self._size and not job.guard.overwrite):
            self._last = {stored.place: stored for stored, _ in self._verified()}
        if self._resumes:
            self._resume()

    def _verified(self) -> Iterator[tuple[Stored, bytes]]:
        """Each frame that the file holds. A kill may have cut its end; any other change raises."""
        is_ours = False
        with self._path.open("rb") as file:
            for stored in stored_frames(read_journal(self._record)):
                length, *written = stored.content
                lines = _line_checksums(text := file.read(length))
                if len(text) < length or lines != written:
                    is_ours = len(text) < length and lines == written[: len(lines)]
                    break
                is_ours = True
                yield stored, text
            if not is_ours or b"\n" in file.read(MEGABYTE):
                raise InputError(
                    "exists, but was edited or not written by this release's `detect`; choose "
                    "another output, or start it again with --overwrite and no --resume",
                    self._path,
                )

    def recognise(self, source: Source) -> float:
        """The first frame that is needed of a source whose stamp is known."""
        stored = self._last.get(self.place(source)) if self._resumes else None
        if stored and not self._take_up(source, stored):
            self._changed.add(stored.place)
        return self.held.get(source, 0)

    def _resume(self) -> None:
        self._require_same_settings({stored.settings for stored in self._last.values()})
        for source in self._job.sources:
            if not source.live:
                self.recognise(source)
        places = (it.place for it in self._last.values() if it.stamp and not is_address(it.place))
        files = [self._path.parent / place for place in places]
        if files and not (self.held or self._changed or os.path.exists(files[-1])):
            problem = f"is about files that have moved, such as {os.path.normpath(files[-1])}"
            raise InputError(f"{problem}; put them back, or choose another output", self._path)

    def _locked(self) -> FileIO:
        """Two jobs that went on from the same place would both write the rest."""
        file = FileIO(self._path, "a")
        lock(file, InputError("another job is writing it; let that one end", self._path))
        return file

    def start(self) -> FileIO:
        """Put a new file and record in place, with whatever still holds of the earlier ones."""
        if self._file:
            return self._file
        with staged_files(self._path) as stage, self._locked() as earlier:
            if earlier.tell() != self._size:
                raise InputError("another job has written it since this one began", self._path)
            with stage.open("wb") as texts, _record_of(stage).open("wb") as lines:
                for stored, text in self._verified() if self._resumes else ():
                    if stored.place not in self._changed:
                        lines.write(journal_line(stored))
                        texts.write(text)
                lines.write(journal_line(self._heading()))
            earlier.close()
            if self._size and not (self._resumes or self._job.guard.overwrite):
                names = (Path(f"{self._path}.old{number}") for number in count(1))
                self._earlier = self._path.rename(next(it for it in names if not it.exists()))
                self._record.replace(_record_of(self._earlier))
        self._file, self._has_heading = self._locked(), True
        return self._file

    def _append(self, source: Source, frame: int, text: str) -> None:
        """The record goes first, so the file never holds more. A full disk leaves no half line."""
        # File names that are not UTF-8 come out as escapes, which JSON reads back.
        content, file = text.encode(errors="backslashreplace"), self.start()
        size = file.tell()
        try:
            self._note(source, frame, [len(content), *_line_checksums(content)])
            while content:
                content = content[file.write(content) :]
        except OSError as error:
            file.truncate(size)
            problem = f"could not be written: {error.strerror}; put that right, then add --resume"
            raise InputError(problem, self._path) from error

    def write(self, frame: Frame, prepared: Detections) -> None:
        if self._layout.title and not self.start().tell():
            # Excel takes a file for UTF-8 only if it begins with this mark.
            names = (*prepared.names, *(source.name for source in self._job.sources))
            mark = "" if all(map(str.isascii, names)) else "\ufeff"
            self._append(_TITLE, 0, mark + self._layout.title)
        self._append(frame.source, frame.number, self._layout.format(frame, prepared))

    def end(self, source: Source, whole: bool) -> None:
        if whole:
            self._append(source, END, "")

    def close(self) -> None:
        if self._file:
            self._file.close()
        if self._earlier and _begins_with(self._path, self._earlier):
            self._earlier.unlink()
            _record_of(self._earlier).unlink()
        elif self._earlier:
            log.info("%s: the earlier file is now %s", self._path, self._earlier.name)


def _begins_with(file: Path, start: Path) -> bool:
    with file.open("rb") as whole, start.open("rb") as part:
        return all(it == whole.read(len(it)) for it in iter(lambda: part.read(MEGABYTE), b""))
