"""Milliseconds for the public functions that no command stands for, as their input grows tenfold.

`benchmarks.commands` times the others.
"""

import argparse
import statistics
import tempfile
import timeit
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image

import core
from core.media.video import Timing
from core.media.video_writer import VideoWriter
from core.sample import WEIGHTS
from core.support.size import Size
from core.support.tables import format_table


def _write_video(path: Path, photo: Image.Image, frames: int) -> None:
    writer, tick = VideoWriter(path, ""), Fraction(1, 25)
    for number in range(frames):
        timing = Timing(number, number * tick, tick, tick, 1 / tick, Fraction(1))
        writer.write(np.roll(np.asarray(photo), number, axis=1), timing)
    writer.close()


def _calls(model: Path, photo: Path, work: Path, scale: int) -> dict[str, Callable[[], object]]:
    """Titles give the smaller input."""
    usual = Image.open(photo).convert("RGB").resize((640, 480))
    size = Size(*(round(side * scale**0.5) for side in (1280, 960)))
    usual.resize(size).save(picture := work / "photo.jpg")
    _write_video(video := work / "clip.mp4", usual, 100 * scale)
    core.make_sample_data(data := work / "shapes", count=100 * scale)
    corners = np.random.default_rng(0).uniform(0, size.height - 100, (100 * scale, 2))
    rows = (np.hstack([corners, corners + 100]), np.ones(len(corners)), [0] * len(corners))
    found = core.Detections(*rows, size, ["person"])
    detector, sample = core.Detector(model), core.Detector(WEIGHTS, score=core.EVAL_SCORE)
    dataset, pixels = core.read_dataset(data, "all"), np.asarray(usual)
    return {
        "Detector.detect, a JPEG of 1.2 megapixels": lambda: detector.detect(picture),
        "Detector.detect, 4 arrays in turn": lambda: [*map(detector.detect, [pixels] * 4 * scale)],
        "Detector.stream, 4 arrays": lambda: list(detector.stream([pixels] * 4 * scale)),
        "draw, 100 boxes on that JPEG": lambda: core.draw(picture, found),
        "Detections.records, 100 boxes": found.records,
        "read_video, 100 frames of 640x480": lambda: sum(1 for _ in core.read_video(video)),
        "read_dataset, 100 pictures": lambda: core.read_dataset(data, "all"),
        "evaluate, the sample model on those": lambda: core.evaluate(sample, dataset),
        "redact_address, 100 letters": lambda: core.redact_address("rtsp://a/" + "b/" * 45 * scale),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="yolov3-tiny.weights")
    parser.add_argument("photo", type=Path)
    arguments = parser.parse_args()
    rows: dict[str, list[str]] = {}
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as work:
            for title, call in _calls(arguments.model, arguments.photo, Path(work), scale).items():
                seconds = statistics.median(timeit.repeat(call, number=1, repeat=3))
                rows.setdefault(title, [title]).append(f"{1000 * seconds:.1f}")
    print(format_table(("", "ms", "ten times that, ms"), rows.values(), right=(1, 2)))


if __name__ == "__main__":
    main()
