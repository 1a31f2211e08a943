"""The commands and snippets of docs/deploy.md, on a small model."""

import re

import numpy as np
import pytest
from PIL import Image

from core import Detector
from core.cli import run_command
from tests.exports import assert_same_records
from tests.helpers import ROOT, picture

PAGE = (ROOT / "docs" / "deploy.md").read_text("utf-8")


def test_each_snippet_finds_what_the_detector_does(small_pb, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    for path in ("photo.jpg", "photos/a.jpg"):
        Image.fromarray(picture(131, 50)).save(path)
    for line in re.findall(r"^yolov3 (export .*)", PAGE, re.MULTILINE):
        assert run_command([str(small_pb) if w == "yolov3-tiny" else w for w in line.split()]) == 0
    with Detector(small_pb) as detector:
        expected = detector.detect("photo.jpg")

    scope, consumers = {}, 0
    for snippet in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(snippet, scope)
        if maps := scope.pop("maps", None):
            assert_same_records(scope["detections"](maps).records(), expected.records())
            consumers += 1
    assert consumers == 5
    assert scope["count"] == len(expected)
    best = pytest.approx(expected.scores[0], abs=1e-4)
    assert np.concatenate(scope["rows"])[:, 5:].max() == best
    assert scope["mul_6"].max() == best
    assert scope["output_boxes"].shape == (1, 3 * (4 * 6 + 8 * 12), 5 + 3)
