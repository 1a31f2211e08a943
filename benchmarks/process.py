"""`yolov3 detect` against an OpenCV 4 script, as whole processes that take turns."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import files as model_files
from benchmarks.files import YOLOV3, Files
from benchmarks.report import Timings, print_report

_OURS = {
    "our-tensorflow": ("default.pb",),
    "our-tensorflow-plain": ("default.pb", "--no-tune"),
    "our-openvino": ("default.pb", "--runtime", "openvino"),
    "our-openvino-plain": ("default.pb", "--runtime", "openvino", "--no-tune"),
    "our-onnxruntime": ("float32.onnx",),
    "our-litert": ("float32.tflite",),
}
NAMES = ("opencv", *_OURS)


def _command(name: str, files: Files, photos: list[Path]) -> list[str | Path]:
    if name == "opencv":
        script = Path(__file__).with_name("opencv_detect.py")
        return [sys.executable, script, files.weights, files.cfg, str(files.size), *photos]
    kind, *flags = _OURS[name]
    return [*YOLOV3, "detect", *photos, "--model", files.get(kind), *flags]


def time_process(command: list[str | Path], timings: Timings) -> None:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(map(str, command[:6]))} ...")
    timings.seconds.append(time.perf_counter() - start)
    timings.peak_memory = max(timings.peak_memory, usage.ru_maxrss)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    model_files.add_arguments(parser)
    parser.add_argument("--count", type=int, help="photos for each process (default: all)")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, metavar="NAME")
    arguments = parser.parse_args()
    for files in Files.for_each_size(arguments):
        photos = files.photos[: arguments.count]
        commands = {name: _command(name, files, photos) for name in arguments.only}
        results = {name: Timings() for name in commands}
        for _ in range(arguments.rounds):
            for name, command in commands.items():
                time_process(command, results[name])
        print_report(f"{files.weights.stem} {files.size}, photos: {len(photos)}", results)


if __name__ == "__main__":
    main()
