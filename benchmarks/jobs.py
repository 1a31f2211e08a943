"""Whole jobs with default settings, against an OpenCV 4 script. The processes take turns."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.contenders import FLOAT32
from benchmarks.files import Files
from benchmarks.network import race
from benchmarks.process import time_process
from benchmarks.report import Timings
from core.support.size import Size
from core.support.tables import format_table

_HERE = Path(__file__).parent
_TITLES = ("job", "peer, s", "MB", "ours, s", "MB", "ratio", "lowest")


class Job(NamedTuple):
    title: str
    files: Files
    sources: Sequence[Path]
    drawn: str = "-"  # the annotated copy's name
    flags: Sequence[str] = ()
    model: str = "default.pb"


def _files(weights: Path, photos: Path, work: Path) -> Files:
    """Exporting gives a stock model the cfg that OpenCV needs."""
    exported = work / weights.name
    if not exported.exists():
        command = ["export", "--model", str(weights), "--output", str(exported)]
        subprocess.run([sys.executable, "-m", "core", *command], check=True)
    return Files(exported, exported.with_suffix(".cfg"), photos, work, Size(416, 416))


def _jobs(tiny: Files, full: Files) -> list[Job]:
    photos, clip = tiny.photos, tiny.work / "clip.mp4"
    if not clip.exists():
        subprocess.run([sys.executable, _HERE / "clip.py", clip, *photos], check=True)
    many, video = f"{len(photos)} photos", "300 frames of 1080p, tiny"
    return [
        Job("one photo, drawn, tiny", tiny, photos[:1], "drawn.jpg"),
        Job("one photo, drawn, yolov3", full, photos[:1], "drawn.jpg"),
        Job("16 photos, tiny", tiny, photos[:16]),
        Job("16 photos, yolov3", full, photos[:16]),
        Job(f"{many}, tiny", tiny, photos),
        Job(f"{many}, tiny, from .weights", tiny, photos, model="weights"),
        Job(f"{many}, yolov3", full, photos),
        Job(f"{video}, to JSON", tiny, [clip]),
        Job(f"{video}, to JSON, --size auto", tiny, [clip], flags=("--size", "auto")),
        Job(f"{video}, drawn", tiny, [clip], "drawn.mp4"),
    ]


def _row(title: str, peer: Timings, ours: Timings) -> list[str]:
    lowest = min(theirs / own for theirs, own in zip(peer.seconds, ours.seconds, strict=True))
    cells = (f"{it.milliseconds / 1000:.3g} {it.megabytes:.0f}".split() for it in (peer, ours))
    ratios = (f"{ratio:.2f}x" for ratio in (peer.milliseconds / ours.milliseconds, lowest))
    return [title, *(cell for pair in cells for cell in pair), *ratios]


def _time_job(job: Job, python: str, rounds: int) -> list[str]:
    files, is_drawn = job.files, job.drawn != "-"
    timings = Timings(), Timings()
    for _ in range(rounds):
        with tempfile.TemporaryDirectory(dir=files.work) as folder:
            out = Path(folder)
            peer: list[str | Path] = [sys.executable, _HERE / "opencv_detect.py"]
            peer += [files.weights, files.cfg, out / "peer.jsonl"]
            peer += [out / f"peer-{job.drawn}" if is_drawn else "-", *job.sources]
            ours: list[str | Path] = [python, "-m", "core", "detect", *job.sources, *job.flags]
            ours += ["--model", files.get(job.model), "--json", out / "ours.jsonl"]
            ours += ["--output", out / job.drawn] * is_drawn
            for command, results in zip((peer, ours), timings, strict=True):
                time_process(command, results)
    return _row(job.title, *timings)


def _time_detector(files: Files, rounds: int) -> list[str]:
    """One picture at a time, against the fastest runtime's bare network."""
    peers = [name for name in FLOAT32 if not name.startswith("our")]
    results = race([*peers, "our-default-detector"], files, False, rounds)
    fastest = min(peers, key=lambda name: results[name].milliseconds)
    title = f"Detector, yolov3, against the network in {fastest}"
    return _row(title, results[fastest], results["our-default-detector"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", type=Path, required=True, help="yolov3-tiny.weights")
    parser.add_argument("--full", type=Path, required=True, help="yolov3.weights")
    parser.add_argument("--photos", type=Path, required=True, help="a folder of .jpg files")
    parser.add_argument("--work", type=Path, required=True, help="keeps the exported files")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes")
    parser.add_argument("--python", default=sys.executable, help="runs ours, as with no extras")
    parser.add_argument("--only", nargs="+", default=[""], help="words of the jobs' titles")
    arguments = parser.parse_args()
    given = (arguments.tiny, arguments.full)
    tiny, full = (_files(weights, arguments.photos, arguments.work) for weights in given)
    rows = [
        _time_job(job, arguments.python, arguments.rounds)
        for job in _jobs(tiny, full)
        if any(word in job.title for word in arguments.only)
    ]
    if any(word in "Detector" for word in arguments.only):
        rows.append(_time_detector(full, 3 * arguments.rounds))
    print(format_table(_TITLES, rows, right=range(1, len(_TITLES))))


if __name__ == "__main__":
    main()
