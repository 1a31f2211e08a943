"""What a job hands to each of its outputs."""

from typing import Any, NamedTuple

from ..detection.result import Detections
from ..media.images import Pixels
from ..media.video import Timing
from .sources import Source


class Frame(NamedTuple):
    """A picture, or one frame of a video."""

    source: Source
    pixels: Pixels | None  # kept past the network only for a writer that needs them
    timing: Timing | None = None

    @property
    def number(self) -> int:
        return self.timing.number if self.timing else 0


class Writer:
    """One output. `write` is called in the frames' order, from one thread."""

    needs_pixels = False

    def held(self, source: Source) -> int | None:
        """How many of its first frames an earlier run left here; None if nothing is stored."""
        return None

    def prepare(self, frame: Frame, found: Detections) -> Any:
        """The slow part, which may run for several frames at once. `write` gets what it returns."""
        return found

    def write(self, frame: Frame, prepared: Any) -> None:
        raise NotImplementedError

    def close(self, finished: bool) -> None:
        """`finished` is false if the job was stopped."""

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        self.close(finished=error is None)
