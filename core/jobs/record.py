"""The record of a job, which is all that resuming goes by.

Each output keeps it in a hidden journal of its own: the settings, then a line for each frame.
"""

import json
import math
import os
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..datasets.classes import choose_classes
from ..detection.result import Detections
from ..detector import Detector
from ..media.images import Pixels
from ..models.description import Description
from ..support.errors import InputError
from ..support.files import file_checksum
from ..support.journal import Compaction, add_to_journal, read_journal
from ..support.outputs import OutputGuard
from ..support.versions import FORMAT_VERSION, check_format_version
from .sources import Frame, Kind, Source

END = -1  # in place of a frame's number: the video has been read whole
_DECIDE_NOTHING = ("runtime", "threads", "tune", "pictures", "bgr")
_IN_THE_DESCRIPTION = ("cfg", "names", "anchors")


def checksum(value: object) -> str:
    return f"{zlib.crc32(json.dumps(value, sort_keys=True).encode()):08x}"


def job_settings(
    files: Iterable[Path], description: Description, every: int, keywords: Mapping[str, Any]
) -> dict[str, str]:
    """All that decides results, by what users call it. Any keyword does, unless listed above."""
    values = {**(Detector.__init__.__kwdefaults__ or {}), "every": every, **keywords}
    if values["classes"] is not None:
        values["classes"] = choose_classes(values["classes"], description.names)
    network = json.loads(description.to_json()) | {"names": None}
    return {
        "--model": checksum(sorted(map(file_checksum, files))),
        "network (cfg, anchors, size or resizing)": checksum(network),
        "list of class names": checksum(description.names),
    } | {
        f"--{name.replace('_', '-')}": str(value).removesuffix(".0")
        for name, value in values.items()
        if value is not None and name not in _DECIDE_NOTHING + _IN_THE_DESCRIPTION
    }


class Job(NamedTuple):
    sources: Sequence[Source]
    settings: Future[dict[str, str]]  # a large model is still being read as the job starts
    guard: OutputGuard
    resume: bool


class Stored(NamedTuple):
    """What an output holds of one frame."""

    place: str  # the output's own name for the source
    origin: str  # the checksum of the source's path, which a shared folder should not give away
    stamp: str
    settings: str  # their checksum
    frame: int
    content: list[Any]  # the names of its files, or the length and checksums of its lines


def stored_frames(journal: Iterable[Any]) -> Iterator[Stored]:
    for line in journal:
        match line:
            case [str(), str(), str(), str(), int(), list()]:
                yield Stored(*line)


class Output:
    """Making one checks it and changes nothing. `write` and `end` are called from one thread."""

    _compact: Compaction | None = None

    def __init__(self, job: Job, path: Path, record: Path, style: dict[str, str]) -> None:
        """`style` holds the settings that matter to this output alone."""
        self._job, self._path, self._record, self._style = job, path, record, style
        self._has_heading = False
        self.held: dict[Source, float] = {}  # the first frame that an earlier run did not leave

    def place(self, source: Source) -> str:
        return self._origin(source)

    def prepare(self, frame: Frame, pixels: Pixels, found: Detections) -> Any:
        """The slow part, which may run for several frames at once. `write` gets what it returns."""
        return found

    def write(self, frame: Frame, prepared: Any) -> None:
        raise NotImplementedError

    def end(self, source: Source, whole: bool) -> None:
        """A video has no more frames. It is not `whole` if some could not be read."""
        if whole:
            self._note(source, END, [])

    def close(self) -> None:
        """Called however the job ends."""

    def _origin(self, source: Source) -> str:
        """Its path from here, which stays the same when sources and results move together."""
        if source.live:  # one address may serve many recordings, whose results must all stay
            return f"{source.name} {source.stamp}"
        with suppress(ValueError):  # it is on another drive
            return os.path.relpath(source.path, self._record.parent)
        return source.name

    def _settings(self) -> dict[str, str]:
        return self._job.settings.result() | self._style

    def _heading(self) -> dict[str, object]:
        return {"format_version": FORMAT_VERSION, "settings": self._settings()}

    def _require_same_settings(self, used: Collection[str]) -> None:
        """`used` are the checksums of the settings behind what this output holds."""
        earlier, now = dict[str, str](), self._settings()
        if not used or checksum(now) in used:
            return
        for line in read_journal(self._record):
            match line:
                case {"format_version": int(version), "settings": dict(settings)}:
                    check_format_version(version, self._record)
                    earlier = settings if checksum(settings) in used else earlier
        changed = " and ".join(name for name in now | earlier if earlier.get(name) != now.get(name))
        remedy = "resume with the same, or leave out --resume to start again"
        raise InputError(f"was begun with a different {changed}; {remedy}", self._path)

    def _take_up(self, source: Source, last: Stored) -> bool:
        """Go on after this frame, unless it was made from other content or other settings."""
        if (last.stamp, last.settings) == (source.stamp, checksum(self._settings())):
            is_whole = source.kind is Kind.PICTURE or last.frame == END
            self.held[source] = math.inf if is_whole else last.frame + 1
        return source in self.held

    def _note(self, source: Source, frame: int, content: list[Any]) -> None:
        settings, origin = self._settings(), checksum(self._origin(source))
        if not self._has_heading:
            self._record.parent.mkdir(parents=True, exist_ok=True)
            add_to_journal(self._record, self._heading(), self._compact)
            self._has_heading = True
        stored = (self.place(source), origin, source.stamp, checksum(settings), frame, content)
        add_to_journal(self._record, stored, self._compact)
