"""Wall time and peak memory of each command, on a small input and on a large one."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.files import YOLOV3
from benchmarks.process import time_process
from benchmarks.report import Timings
from core.sample import WEIGHTS
from core.support.tables import format_table

# In the order that they need each other's outputs.
_COMMANDS = {
    "--help": "convert --help",
    "convert": "convert --weights {weights} --output {out}/m",
    "freeze": "freeze --checkpoint {out}/m --output {out}/m.pb",
    "inspect": "inspect {out}/m.pb",
    "bench": "bench --model {out}/m.pb --runs 3",
    "verify": "verify --model {out}/m.pb --against {weights}",
    "export .weights": "export --model {weights} --output {out}/m.weights",
    "export .onnx, opencv": "export --model {weights} --output {out}/o.onnx --kind opencv",
    "export .onnx, detections": "export --model {weights} --output {out}/d.onnx --kind detections",
    "export .tflite, detections": "export --model {weights} --output {out}/d.tflite "
    "--kind detections",
    "sample-data": "sample-data --output {out}/shapes --count {pictures}",
    "inspect --data": "inspect --data {out}/shapes",
    "anchors": "anchors --data {out}/shapes",
    "eval": "eval --model {sample} --data {out}/shapes",
    "detect": "detect {out}/shapes --model {sample} --json {out}/found.jsonl --output {out}/drawn",
    "train": "train --data {out}/shapes --weights {sample} --output {out}/run --steps 10",
    "train --resume": "train --resume {out}/run --steps 20",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("small", type=Path, help="yolov3-tiny.weights")
    parser.add_argument("large", type=Path, help="yolov3.weights")
    arguments = parser.parse_args()
    rows = {title: [title] for title in _COMMANDS}
    for weights, pictures in ((arguments.small, 200), (arguments.large, 2000)):
        with tempfile.TemporaryDirectory() as out:
            values = {"weights": weights, "pictures": pictures, "out": out, "sample": WEIGHTS}
            for title, line in _COMMANDS.items():
                timings = Timings()
                time_process([*YOLOV3, *(word.format(**values) for word in line.split())], timings)
                rows[title] += [f"{timings.seconds[0]:.1f}", f"{timings.megabytes:.0f}"]
    titles = ("", "small, s", "MB", "large, s", "MB")
    print(format_table(titles, rows.values(), right=range(1, 5)))


if __name__ == "__main__":
    main()
