"""Running `yolov3 detect` in process, with one small detector that is loaded once.

PYTEST_DONT_REWRITE: test files both import this and load it as a plugin.
"""

import json
import resource
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from PIL import Image

from core import Detector
from core.cli import options, run_command
from tests.helpers import picture


@pytest.fixture(scope="session")
def small_detector(small_pb):
    with Detector(small_pb, score=0.5) as detector:
        yield detector


@pytest.fixture
def detect(small_detector, small_pb, tmp_path, monkeypatch):
    """Runs in `tmp_path`. `detect.seen` counts the pictures of the last run, and `detect.stop_at`
    is the one at which Ctrl-C strikes."""

    class Watched:
        names = small_detector.names

        def stream(self, pictures):
            for found in small_detector.stream(pictures):
                if run.seen == run.stop_at:
                    run.stop_at = None
                    raise KeyboardInterrupt
                run.seen += 1
                yield found[found.scores > self.score]

    def open_detector(arguments, pictures):
        Watched.score, run.loaded = arguments.score, True
        return nullcontext(Watched())

    def run(*words):
        run.seen, run.loaded = 0, False
        return run_command(["detect", "--model", str(small_pb), *map(str, words)])

    run.stop_at = None
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(options, "open_detector", open_detector)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)  # the command sets it
    return run


def save_pictures(*names):
    for seed, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(80, 60, seed)).save(name)


def json_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def contents(folder="."):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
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
