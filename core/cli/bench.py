"""`yolov3 bench`"""

import argparse

from ..support.processor import prefer_onednn
from ..support.tables import format_table
from ..timing import benchmark
from . import options

EXAMPLE = "yolov3 bench --model yolov3.pb --runtime openvino --size 608x352"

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
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    prefer_onednn()
    options.check_json(arguments, [arguments.image, *options.model_files(arguments)])
    keywords = options.detector_keywords(arguments)
    times = benchmark(arguments.model, arguments.image, arguments.runs, **keywords)._asdict()
    title = "{runtime}, {device}, {size}, {precision}, threads: {threads}".format(**times)
    rates = {key: f"{1000 / times[key]:.1f}" for key in ("steady_ms", "stream_ms")}
    rows = [(label, f"{times[key]:.1f}", rates.get(key, "")) for key, label in _ROWS.items()]
    table = format_table(("", "ms", "pictures/s"), rows, right=(1, 2))
    options.print_results(arguments, times, f"{title}\n{table}")
    return 0
