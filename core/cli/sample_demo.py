"""`yolov3 detect` with no source and no model: the whole path, on the sample model."""

import argparse
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..datasets.sample import draw_shapes
from ..export.write import convert, freeze
from ..jobs.copies import names_a_file
from ..sample import WEIGHTS
from ..support.errors import InputError
from ..support.outputs import check_folder, staged_files
from ..support.size import Size

log = logging.getLogger(__name__)

_OUTPUT = "out"
_SIZE = Size(768, 576)
_SHAPES = 8


def _convert_and_freeze(folder: Path) -> Path:
    checkpoint, frozen = folder / WEIGHTS.stem, folder / f"{WEIGHTS.stem}.pb"
    convert(WEIGHTS, checkpoint)
    log.info("converted %s to a TensorFlow checkpoint", WEIGHTS.name)
    freeze(checkpoint, frozen)
    log.info("froze the checkpoint to %s", frozen.name)
    return frozen


@contextmanager
def sample_arguments(arguments: argparse.Namespace) -> Iterator[argparse.Namespace]:
    """The command's arguments, completed with a fresh picture and the sample model."""
    for flag in ("cfg", "names", "anchors"):
        if getattr(arguments, flag) is not None:
            raise InputError(f"--{flag} describes a model of yours; add its --model and a picture")
    output, rng = Path(arguments.output or _OUTPUT), np.random.default_rng()
    home = output.parent if names_a_file(output) else output
    picture = home / "sample" / f"shapes-{rng.integers(16**6):06x}.jpg"
    check_folder(home)
    log.info(
        "This is a sample: a very small model that knows only four drawn shapes, "
        "on a picture drawn just now."
    )
    with tempfile.TemporaryDirectory() as folder:
        model = _convert_and_freeze(Path(folder))
        with staged_files(picture) as stage:
            draw_shapes(rng, _SIZE, _SHAPES).picture.save(stage, quality=90)
        sample = {"sources": [str(picture)], "model": str(model), "output": str(output)}
        yield argparse.Namespace(**{**vars(arguments), **sample})
    log.info("The boxes are drawn in %s", output / picture.name if home == output else output)
    log.info("For real photos, with a model that is downloaded once:")
    log.info("  yolov3 detect photo.jpg --model yolov3-tiny --output %s", _OUTPUT)
