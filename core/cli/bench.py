"""`yolov3 bench`"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from itertools import repeat

import numpy as np

from ..media.images import load_pixels
from ..support.outputs import OutputGuard, write_whole
from ..support.parallel import usable_cores
from ..support.tables import format_table
from . import options

EXAMPLE = "yolov3 bench --model yolov3.pb --runtime openvino --size 608x352"

_PHOTO_SHAPE = (480, 640, 3)
_ROWS = {
    "load_ms": "load",
    "first_ms": "first picture",
    "steady_ms": "steady, one picture at a time",
    "network_ms": "steady, the network alone",
    "stream_ms": "steady, per picture in a stream",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_detector(parser)
    parser.add_argument(
        "--image", metavar="FILE", help="the picture to time (default: 640x480 of noise)"
    )
    parser.add_argument(
        "--runs",
        type=options.count,
        default=20,
        help="pictures for each steady figure (default: %(default)s)",
    )
    parser.add_argument(
        "--json", metavar="FILE|-", help="write the times as JSON; - prints them, with no table"
    )
    options.add_overwrite(parser)


def _milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def run(arguments: argparse.Namespace) -> int:
    if arguments.json not in (None, "-"):
        inputs = [arguments.image, *options.model_files(arguments)]
        OutputGuard(inputs, arguments.overwrite).check(arguments.json)
    if arguments.image is None:
        pixels = np.random.default_rng(0).integers(0, 256, _PHOTO_SHAPE, np.uint8)
    else:
        pixels = load_pixels(arguments.image)
    runs, start = arguments.runs, time.perf_counter()
    with options.open_detector(arguments) as detector:
        times = {"load_ms": 1000 * (time.perf_counter() - start)}
        times["first_ms"] = _milliseconds(lambda: detector.detect(pixels))
        description, network = detector.description, detector.description.network
        batch = np.random.default_rng(0).random((1, *network.input_shape), np.float32)
        # In turns, so that a change in the machine's speed strikes both alike.
        whole, alone = [], []
        for _ in range(runs):
            whole.append(_milliseconds(lambda: detector.detect(pixels)))
            alone.append(_milliseconds(lambda: detector.runtime.run(batch)))
        times["steady_ms"], times["network_ms"] = map(statistics.median, (whole, alone))
        stream = detector.stream(repeat(pixels, runs))
        times["stream_ms"] = _milliseconds(lambda: list(stream)) / runs
        setting = {
            "runtime": type(detector.runtime).__module__.rpartition(".")[2],
            "size": str(network.size),
            "precision": description.precision,
            "threads": arguments.threads or usable_cores(),
        }

    as_json = json.dumps(setting | {key: round(ms, 2) for key, ms in times.items()})
    if arguments.json == "-":
        print(as_json)
        return 0
    if arguments.json:
        write_whole(arguments.json, as_json + "\n", replaceable=True)
    print("{runtime}, {size}, {precision}, threads: {threads}".format(**setting))
    rates = {key: f"{1000 / times[key]:.1f}" for key in ("steady_ms", "stream_ms")}
    rows = [(title, f"{times[key]:.1f}", rates.get(key, "")) for key, title in _ROWS.items()]
    print(format_table(("", "ms", "pictures/s"), rows, right=(1, 2)))
    return 0
