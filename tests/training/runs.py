"""What the tests of training share."""

import csv

import numpy as np

from core.cli import run_command
from core.models.loading import load_model
from core.models.locate import locate
from core.training.folder import RunFolder

MICRO = """
[net]
width=64
height=64
[convolutional]
batch_normalize=1
filters=8
size=3
stride=4
pad=1
activation=leaky
[convolutional]
batch_normalize=1
filters=8
size=3
stride=4
pad=1
activation=leaky
[convolutional]
filters=18
activation=linear
[yolo]
anchors=8,8, 20,20
classes=4
"""


SHORT = ("--steps", 12, "--save-every", 4, "--accumulate", 2, "--batch", 4, "--multi-scale")


def command(*words):
    return run_command([str(word) for word in words])


def micro(shapes, output, *flags):
    return ["train", "--data", shapes, "--cfg", shapes / "micro.cfg", "--output", output, *flags]


def arrays(run):
    return [array for conv in load_model(locate(run)).weights for array in conv.arrays]


def assert_equal_weights(first, second):
    for one, other in zip(arrays(first), arrays(second), strict=True):
        np.testing.assert_array_equal(one, other)


def log_of(run):
    with (run / "log.csv").open() as rows:
        return list(csv.DictReader(rows))


def last_step(run):
    return RunFolder(run).read_last().step
