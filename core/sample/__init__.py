"""A small model that finds the shapes of `yolov3 sample-data`. See docs/training.md."""

from pathlib import Path

WEIGHTS = Path(__file__).with_name("shapes.weights")
CFG = WEIGHTS.with_suffix(".cfg")
