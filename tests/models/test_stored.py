"""What users stored with a release opens in every later one. Never regenerate these files."""

import cv2
import numpy as np
import pytest

from core import Detector
from core.training.folder import RunFolder
from tests.helpers import HEAD_TOLERANCE, ROOT

STORED = ROOT / "tests" / "stored"
MODELS = [
    *("checkpoint", "run", "model.weights", "model.pb"),
    *("saved_model", "model.tflite", "model.onnx"),
]
STAND_ALONE = ["opencv.onnx", "detections.onnx", "detections.tflite"]


@pytest.mark.parametrize(
    ("version", "name"),
    [*((1, name) for name in MODELS), *((2, name) for name in MODELS + STAND_ALONE)],
)
def test_a_stored_model_gives_what_opencv_does(version, name):
    folder = STORED / f"version-{version}"
    inputs = np.random.default_rng(0).random((1, 32, 32, 3), np.float32)
    theirs = cv2.dnn.readNetFromDarknet(str(folder / "model.cfg"), str(folder / "model.weights"))
    theirs.setInput(inputs.transpose(0, 3, 1, 2))
    with Detector(folder / name) as detector:
        assert detector.names == ("circle", "square", "triangle", "star")
        assert detector.description.network.heads[0].layer.anchors == ((6, 6), (12, 12))
        (ours,) = detector.runtime.run(inputs)
    assert np.abs(ours - theirs.forward("conv_1").transpose(0, 2, 3, 1)).max() < HEAD_TOLERANCE


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_run_has_its_settings_and_optimiser_state(version):
    folder = RunFolder(STORED / f"version-{version}" / "run")
    recipe, progress = folder.read_config().recipe, folder.read_last()
    assert (recipe.steps, recipe.batch, progress.step) == (3, 2, 3)
    assert any(values.size > 1 and values.any() for values in progress.state.values())
