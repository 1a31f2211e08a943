"""Running `yolov3 detect` in process, with one small detector that is loaded once.

PYTEST_DONT_REWRITE: test files both import this and load it as a plugin.
"""

import json
import resource
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from core import Detector
from core.cli import run_command
from core.datasets.classes import choose_classes
from core.jobs.pipeline import Pipeline
from tests.helpers import picture

PHOTOS = [f"photos/{number}.jpg" for number in range(6)]
ALL_OUTPUTS = ("--output", "o/drawn", "--labels", "o/labels", "--crops", "o/crops")
ALL_OUTPUTS += ("--json", "o/r.jsonl", "--csv", "o/r.csv")


@pytest.fixture(scope="session")
def small_detector(small_pb):
    with Detector(small_pb, score=0.5) as detector:
        yield detector


@pytest.fixture
def detect(small_detector, small_pb, tmp_path, monkeypatch):
    """Runs in `tmp_path`. `detect.seen` counts the pictures of the last run, and `detect.stop_at`
    is the one at which Ctrl-C strikes. `detect.before` is called as the network starts on each."""

    class Watched(nullcontext):
        workers = 2

        def __init__(self, model, score=0.25, classes=None, **settings):
            super().__init__(self)
            self.score, run.loaded = score, True
            names = small_detector.names
            self.kept = range(len(names)) if classes is None else choose_classes(classes, names)

        def detect(self, pixels):
            run.before(pixels)
            found = small_detector.detect(pixels)
            return found[(found.scores > self.score) & np.isin(found.class_ids, self.kept)]

    def counted(pipeline, done):
        if run.seen == run.stop_at:
            run.stop_at = None
            raise KeyboardInterrupt
        written = write(pipeline, done)
        run.seen += written
        return written

    def run(*words):
        run.seen, run.loaded = 0, False
        model = [] if "--model" in words else ["--model", small_pb]
        return run_command(["detect", *map(str, [*model, *words])])

    run.seen, run.stop_at, run.before, write = 0, None, lambda pixels: None, Pipeline._write
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("core.jobs.detect.Detector", Watched)
    monkeypatch.setattr(Pipeline, "_write", counted)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)  # the command sets it
    return run


def save_pictures(*names):
    for seed, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(80, 60, seed)).save(name)


def json_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def contents(folder="."):
    """Without the hidden records."""
    files = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@contextmanager
def disk_full_at(size):
    """This holds for pytest's own files too, so use `capsys` with it."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
