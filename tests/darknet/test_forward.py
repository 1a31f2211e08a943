"""The NumPy forward pass and the decoding of every kind of head, against Darknet's own outputs."""

import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest

from core import Detector
from core.darknet import layers
from core.darknet.cfg import parse_cfg, read_cfg
from core.darknet.cfg_writer import format_cfg
from core.darknet.forward import feature_maps, layer_outputs
from core.graph.builder import build_layers
from core.heads.decode import decode_heads
from core.models.model import Model, describe_network
from core.support.size import Size
from tests.graph.test_reference import DETECTORS, assert_close
from tests.helpers import assert_matches_darknet, freeze, load_graph, read_weights, reference_runs

LAYERS = [
    "Gaussian_yolov3_BDD-160x96",
    "rare-layers-96x64",
    "residual-leaky-64x64",
    "yolov2-224x160",
    "yolov2-tiny-voc-224x160",
]


@pytest.fixture
def reference(shared, darknet_seeded):
    def load(stem, folder):
        name, size = stem.rsplit("-", 1)
        (cfg,) = shared.glob(f"*/{name}.cfg")
        network = read_cfg(cfg).with_size(Size.parse(size))
        model = Model(describe_network(network), read_weights(darknet_seeded(name), network))
        if name == "rare-layers":
            # On a CPU, Darknet's relu6 gives 0 for every value, and the stored outputs have that
            # defect. A layer of zeros does the same here; relu6 itself is checked by hand below.
            silent = model.weights[1].folded()
            model.weights[1] = silent._replace(
                bias=0 * silent.bias,
                batch_norm=model.weights[1].batch_norm._replace(gamma=0 * silent.bias),
            )
        inputs = np.random.RandomState(1).rand(1, *network.input_shape).astype(np.float32)
        stored = np.load(shared / "reference" / folder / f"{stem}.npz")
        return model, inputs, [stored[key] for key in sorted(stored) if key != "rows"], stored

    return load


def test_every_reference_file_is_covered(shared):
    assert sorted(path.stem for path in (shared / "reference/layers").iterdir()) == LAYERS


@pytest.mark.slow
@pytest.mark.parametrize("stem", [*DETECTORS, *LAYERS])
def test_numpy_gives_darknets_heads(reference, stem):
    model, inputs, expected, _ = reference(stem, "layers" if stem in LAYERS else "heads")
    heads = feature_maps(model.description.network, model.weights, inputs[0])
    assert {values.dtype for values in heads} == {np.dtype(np.float32)}
    assert_close([values[None] for values in heads], expected)


@pytest.mark.slow
@pytest.mark.parametrize("stem", LAYERS)
def test_a_stock_session_and_the_detector_give_darknets_heads_and_rows(reference, stem):
    model, inputs, expected, stored = reference(stem, "layers")
    network, rows = model.description.network, stored["rows"]
    with load_graph(freeze(model, "heads")) as session, session.graph.as_default():
        maps = [session.graph.get_tensor_by_name(f"{head.name}:0") for head in network.heads]
        decoded = decode_heads(maps, [head.layer for head in network.heads], list(network.size))
        heads, (boxes, confidences, chances) = session.run([maps, decoded], {"inputs:0": inputs})
    assert_close(heads, expected)
    low, high = boxes[0, :, :2] / network.size, boxes[0, :, 2:] / network.size
    np.testing.assert_allclose(np.hstack([(low + high) / 2, high - low]), rows[:, :4], 1e-3, 1e-6)
    np.testing.assert_allclose((confidences * chances)[0], rows[:, 4:], 1e-3)

    best = np.sort(rows[:, 4:].ravel())[::-1][:21]
    with Detector(model, runtime="numpy", iou=1, score=float(best[19:].mean())) as detector:
        detector.runtime.run = lambda batch: expected
        scores = detector.detect(np.zeros((*network.input_shape[:2], 3), np.uint8)).scores
    np.testing.assert_allclose(scores, best[:20], 1e-3)


@pytest.mark.slow
def test_numpy_gives_darknets_detections(shared):
    for (name, second_mask, resize), runs in reference_runs(shared).items():
        cfg = None if second_mask else shared / "models" / f"{name}.cfg"
        path = shared / "models" / f"{name}.weights"
        with Detector(path, cfg=cfg, resize=resize, runtime="numpy") as detector:
            for run in runs[:2]:
                found = detector.detect(shared / run["image"])
                assert_matches_darknet(found.records(), run, found.image_size, detector.description)


@pytest.mark.parametrize(
    ("section", "expected"),
    [("reorg", [0, 4, 8, 12, 1, 5, 9, 13]), ("reorg3d", [0, 4, 1, 5, 8, 12, 9, 13])],
)
def test_reversed_reorg_by_hand(section, expected):
    """Darknet fills each 2x2 block of its output from the four quarters of its input's buffer."""
    text = f"[net]\nwidth=1\nheight=1\nchannels=16\n[{section}]\nstride=2\nreverse=1"
    (output,) = layer_outputs(parse_cfg(text), [], np.arange(16, dtype=np.float32)[None, None])
    assert output.shape == (2, 2, 4)
    assert output.transpose(2, 0, 1).ravel()[:8].tolist() == expected


def test_relu6_and_reorg3d_by_hand():
    text = "[net]\nwidth=2\nheight=2\nchannels=2\n[reorg3d]\nstride=2\n"
    text += "[shortcut]\nfrom=0\nactivation=relu6"
    picture = np.array([[[-1, 0], [0.5, 1]], [[2, 3], [3.5, 9]]], np.float32)
    stacked, capped = layer_outputs(parse_cfg(text), [], picture)
    assert stacked.ravel().tolist() == [-1, 0, 0.5, 1, 2, 3, 3.5, 9]
    assert capped.ravel().tolist() == [0, 0, 1, 2, 4, 6, 6, 6]


def test_an_unknown_layer_raises_everywhere():
    import tensorflow.compat.v1 as tf

    @dataclass(frozen=True)
    class Novel(layers.Layer):
        gain: float = 2

    network = replace(parse_cfg("[net]\nwidth=4\nheight=4\n[dropout]"), layers=(Novel(),))
    with tf.Graph().as_default():
        for attempt in (
            lambda: format_cfg(network),
            lambda: build_layers(network, tf.zeros([1, 4, 4, 3])),
            lambda: feature_maps(network, [], np.zeros((4, 4, 3), np.float32)),
        ):
            with pytest.raises(NotImplementedError, match="Novel"):
                attempt()


def test_the_forward_pass_shares_nothing_with_the_graphs():
    code = "import sys, core.darknet.forward; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "core.darknet.forward" in modules
    assert not any(name in modules for name in ("tensorflow", "core.graph", "core.slim"))
