"""Random networks give the same results in NumPy, every export and every runtime.

YOLOV3_SEEDS=100:400 runs those seeds in place of the quick set.
"""

import os

import numpy as np
import pytest
from PIL import Image

from core import Detector, export_model, verify
from core.darknet import layers
from core.darknet.cfg import parse_cfg
from core.darknet.cfg_writer import format_cfg
from core.darknet.forward import feature_maps
from core.graph.checkpoint import write_checkpoint
from core.runtimes.rewrites import tune as rewrites
from core.runtimes.rewrites.winograd import best_tile
from tests.helpers import HEAD_TOLERANCE, picture, seeded_model
from tests.random_cfg import random_cfg

QUICK = range(12)
SEEDS = range(*map(int, os.environ.get("YOLOV3_SEEDS", f"0:{len(QUICK)}").split(":")))
# Each file with its options, and the runtimes that load it. The seeds take the last ones in turn.
EVERY_TIME = [("m.pb", {}, ["tensorflow", "openvino", "numpy"])]
IN_TURN = [
    [("m.onnx", {}, ["openvino"]), ("saved", {"kind": "heads"}, [])],
    [("m.tflite", {}, ["openvino"]), ("int8.tflite", {"precision": "int8"}, [])],
    [("tuned.pb", {"tuned": True, "kind": "heads"}, ["openvino"]), ("m.weights", {}, [])],
]
STAND_ALONE = [
    ("opencv.onnx", {"kind": "opencv"}, ["onnxruntime", "openvino"]),
    ("whole.onnx", {"kind": "detections"}, ["onnxruntime"]),
    ("opencv.onnx", {"kind": "opencv", "score": 0}, []),
    ("whole.tflite", {"kind": "detections"}, ["litert", "openvino"]),
]


def test_the_quick_set_has_every_layer_and_activation():
    found = [layer for seed in QUICK for layer in parse_cfg(random_cfg(seed)).layers]
    kinds = {kind for kind in vars(layers).values() if hasattr(kind, "section")}
    assert {type(layer) for layer in found} == kinds - {layers.Softmax}
    assert {getattr(layer, "activation", "linear") for layer in found} == {*layers.ACTIVATIONS}
    assert any(getattr(layer, "dilation", 1) > 1 for layer in found)


def test_a_written_cfg_reads_back():
    for seed in range(150):
        network = parse_cfg(random_cfg(seed, 6))
        assert parse_cfg(format_cfg(network)) == network


@pytest.mark.parametrize("seed", SEEDS)
def test_all_agree(seed, tmp_path, monkeypatch):
    # Such small layers would never be rewritten.
    monkeypatch.setattr(rewrites, "best_tile", lambda conv, _: best_tile(conv, -np.inf))
    monkeypatch.setattr(rewrites, "TENSORFLOW", rewrites.Costs(0, largest_kernel=64))
    model, photos = seeded_model(random_cfg(seed), seed), tmp_path / "photos"
    photos.mkdir()
    Image.fromarray(picture(70, 50, seed)).save(photos / "a.png")
    network = model.description.network
    canvas = np.random.default_rng(seed).random(network.input_shape, np.float32)
    expected = feature_maps(network, model.weights, canvas)
    allowed = HEAD_TOLERANCE * max(1, *(np.abs(values).max() / 100 for values in expected))

    write_checkpoint(model, tmp_path / "checkpoint")
    assert verify(tmp_path / "checkpoint", model, photos).faults == []
    files = [*EVERY_TIME, *IN_TURN[seed % len(IN_TURN)], STAND_ALONE[seed % len(STAND_ALONE)]]
    for name, options, runtimes in files:
        data = photos if "precision" in options else None
        written = export_model(model, tmp_path / name, data=data, **options)
        if written.verification:  # the detections of an untrained model are too close to call
            assert all(head.typical < 0.3 for head in written.verification.heads), name
        else:
            assert verify(written.path, model, photos).faults == [], name
        for runtime in runtimes:
            with Detector(written.path, runtime=runtime) as detector:
                for ours, theirs in zip(detector.runtime.run(canvas[None]), expected, strict=True):
                    assert np.abs(ours[0] - theirs).max() < allowed, (name, runtime)


@pytest.mark.parametrize("batch_norm", [0, 1])
@pytest.mark.parametrize("after_a_sum", [False, True])
def test_no_activation_is_fused_wrongly(tmp_path, monkeypatch, batch_norm, after_a_sum):
    """TensorFlow fuses each with what comes before it, and has lost slopes and lacked kernels."""
    text = "[net]\nwidth=8\nheight=8\n[convolutional]\nfilters=4\nactivation=linear\n"
    for activation in layers.ACTIVATIONS:
        text += f"[convolutional]\nfilters=4\nbatch_normalize={batch_norm}\nactivation="
        text += "linear\n[shortcut]\nfrom=-2\nactivation=" * after_a_sum + f"{activation}\n"
    text += "[convolutional]\nfilters=6\nactivation=linear\n[yolo]\nanchors=5,5\nclasses=1"
    model = seeded_model(text)
    write_checkpoint(model, tmp_path / "m")
    for path in (tmp_path / "m", export_model(model, tmp_path / "m.pb").path):
        assert verify(path, model).faults == []
    monkeypatch.setattr(rewrites, "TENSORFLOW", rewrites.Costs(0, largest_kernel=0))
    canvas = np.random.default_rng(0).random((8, 8, 3), np.float32)
    (expected,) = feature_maps(model.description.network, model.weights, canvas)
    with Detector(model, runtime="tensorflow") as detector:
        (tuned,) = detector.runtime.run(canvas[None])
    np.testing.assert_allclose(tuned[0], expected, rtol=1e-5, atol=HEAD_TOLERANCE)
