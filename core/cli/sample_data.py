"""`yolov3 sample-data`"""

import argparse
import logging
import shlex
from pathlib import Path

from ..datasets.sample import NAMES, write_sample_data
from ..sample import CFG
from ..support.errors import InputError
from ..support.outputs import check_folder, staged_files
from . import options

EXAMPLE = "yolov3 sample-data --output shapes"

log = logging.getLogger(__name__)

_MOST_IMAGES = 1_000_000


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
    folder, count = Path(arguments.output), arguments.count
    if not 2 <= count <= _MOST_IMAGES or arguments.seed < 0:
        raise InputError(f"expected a --count from 2 to {_MOST_IMAGES:,} and a --seed from 0 up")
    check_folder(folder)
    if folder.exists() and any(folder.iterdir()):
        raise InputError("is not empty; choose a new folder", folder)
    val = max(count // 5, 1)
    # An empty folder that is there already may be somebody's working folder, so it is filled.
    fills = folder.exists()
    with staged_files(folder / "images" if fills else folder) as stage:
        write_sample_data(stage.parent if fills else stage, count - val, val, arguments.seed)
    log.info(
        "wrote %s: %d train and %d val pictures of %s", folder, count - val, val, ", ".join(NAMES)
    )
    command = [
        "yolov3",
        "train",
        "--data",
        str(folder),
        "--cfg",
        str(CFG),
        "--output",
        "runs/shapes",
    ]
    log.info("train on it: %s --steps 1500", shlex.join(command))
    return 0
