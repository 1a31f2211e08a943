"""Writing H.264 that ordinary players open, with each frame at its source's time."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from ..support.errors import InputError
from .images import Pixels
from .video import Timing

_BT709 = 1  # FFmpeg's code for the matrix, the primaries and the transfer curve alike
_LIMITED_RANGE = 1
_FINEST_TICK = Fraction(1, 90_000)
# With no B-frames, packets leave in the frames' order, and each keeps its own duration.
# The quickest preset, as slower ones take longer than a small model. CABAC keeps its files small.
_ENCODING = {"preset": "ultrafast", "crf": "22", "bf": "0", "x264-params": "cabac=1"}


class VideoWriter:
    """The file is whole once this is closed. A `live` one also plays if that never happens."""

    def __init__(self, path: Path, comment: str, live: bool = False) -> None:
        if "libx264" not in av.codecs_available:
            raise InputError("this PyAV cannot write H.264; install PyPI's: pip install av", path)
        fragments = {"movflags": "empty_moov", "frag_duration": "1000000", "flush_packets": "1"}
        self._container = av.open(str(path.absolute()), "w", options=fragments if live else {})
        self._container.metadata["comment"] = comment
        self._converter = VideoReformatter()
        self._stream: Any = None
        self._durations: dict[int, int] = {}
        self._last_stamp = -1
        self._path, self.frames = path, 0

    def _start(self, width: int, height: int, timing: Timing) -> None:
        self._stream = self._container.add_stream("libx264", timing.rate, _ENCODING)
        self._tick = max(timing.time_base, _FINEST_TICK)
        codec = self._stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
        codec.time_base = self._stream.time_base = self._tick
        codec.sample_aspect_ratio = timing.pixel_aspect
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = _LIMITED_RANGE

    def write(self, pixels: Pixels, timing: Timing) -> None:
        height, width = pixels.shape[:2]
        if height % 2 or width % 2:  # 4:2:0, which is all that many players know, has even sides
            pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
        if self._stream is None:
            self._start(pixels.shape[1], pixels.shape[0], timing)
        frame = self._converter.reformat(
            av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(pixels), "rgb24"),
            self._stream.width,
            self._stream.height,
            "yuv420p",
            dst_colorspace=_BT709,
            dst_color_range=_LIMITED_RANGE,
        )
        self._last_stamp = max(round(timing.time / self._tick), self._last_stamp + 1)
        frame.pts, frame.time_base = self._last_stamp, self._tick
        self._durations[self._last_stamp] = max(1, round(timing.duration / self._tick))
        try:
            self._encode(frame)
        except av.FFmpegError as error:
            raise InputError(f"could not be written: {error.strerror}", self._path.name) from error
        self.frames += 1

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts)
            self._container.mux(packet)

    def close(self) -> None:
        with self._container:
            if self.frames:
                self._encode(None)
