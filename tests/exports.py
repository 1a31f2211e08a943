"""What the tests of exports share."""

import os
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

from core.cli import run_command
from tests.helpers import ROOT


def export(model, output, *words):
    assert run_command(["export", *map(str, ["--model", model, "--output", output, *words])]) == 0
    return output


def assert_same_records(actual, expected):
    """The same rows but for float32's rounding, which may also swap two of almost one score."""
    assert len(actual) == len(expected)
    ours, theirs = (
        np.array([[row["class_id"], 100 * row["score"], *row["box"]] for row in rows]).reshape(
            -1, 6
        )
        for rows in (actual, expected)
    )
    close = np.abs(ours[:, None] - theirs).max(axis=2) < 0.02
    assert close.any(axis=0).all()
    assert close.any(axis=1).all()


def snippets(page):
    """A page's Python, by the title of its section."""
    sections = re.split(r"^#+ (.+)\n", (ROOT / "docs" / page).read_text("utf-8"), flags=re.M)
    return {
        title: re.findall(r"```python\n(.*?)```", text, re.DOTALL)
        for title, text in zip(sections[1::2], sections[2::2], strict=True)
    }


def in_opencv_5(script, folder):
    """Run a script in this folder, where our package cannot be imported. Return its `result`."""
    if not (side := os.environ.get("YOLOV3_OPENCV5")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "set YOLOV3_OPENCV5 to a folder with OpenCV 5, as .ci/run does"
        )
    lines = [
        "import pickle, sys; sys.modules.update(core=None, yolov3_slim=None)",
        "import cv2, numpy as np; assert int(cv2.__version__.split('.')[0]) >= 5",
        script,
        "pickle.dump(result, open('result.pickle', 'wb'))",
    ]
    environment = {**os.environ, "PYTHONPATH": side}
    subprocess.run(
        [sys.executable, "-c", "\n".join(lines)], cwd=folder, env=environment, check=True
    )
    return pickle.loads((folder / "result.pickle").read_bytes())
