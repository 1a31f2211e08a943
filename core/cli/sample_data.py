"""`yolov3 sample-data`"""

import argparse
import logging
import shlex

from ..datasets.sample import make_sample_data
from ..sample import CFG
from . import options

EXAMPLE = "yolov3 sample-data --output shapes"

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output", metavar="DIR", default="shapes", help="a new folder (default: %(default)s)"
    )
    parser.add_argument(
        "--count",
        type=options.count,
        default=500,
        help="pictures in all, a fifth of them for validation (default: %(default)s)",
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="the same seed draws the same pictures (default: 0)"
    )


def run(arguments: argparse.Namespace) -> int:
    folder = make_sample_data(arguments.output, arguments.count, seed=arguments.seed)
    command = shlex.join(["yolov3", "train", "--data", str(folder), "--cfg", str(CFG)])
    log.info("train on it: %s --output runs/shapes --steps 1500", command)
    return 0
