"""The tuned graph computes what the plain one does, and is used only where it pays."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from core import Detector
from core.darknet.stock import stock_network
from core.detection.resize import network_input
from core.export.frozen import frozen_graph
from core.export.options import ExportOptions
from core.graph.freeze import add_detections
from core.graph.frozen import frozen_nodes
from core.media.images import load_pixels
from core.models.formats import PB
from core.models.loading import load_model
from core.models.locate import locate
from core.runtimes.rewrites import tune as rewrites
from core.runtimes.rewrites.winograd import best_tile, transforms
from core.support.processor import IS_X86
from core.support.size import Size
from tests.graph.test_reference import DETECTORS
from tests.helpers import (
    HEAD_TOLERANCE,
    ROOT,
    assert_matches_darknet,
    cfg_text,
    freeze,
    load_graph,
    reference_runs,
    seeded_model,
)

RUNTIMES = ("tensorflow", "openvino")


@pytest.fixture
def rewritten(monkeypatch):
    """Tunes on any processor, and counts the operations of each tuned graph."""
    counts, tune = [], rewrites.tune

    def counting(*arguments):
        graph = tune(*arguments)
        counts.append(Counter(node.op for node in graph.values()))
        return graph

    monkeypatch.setattr(rewrites, "tune", counting)
    monkeypatch.setattr("core.runtimes.table.IS_X86", True)
    monkeypatch.setattr("core.runtimes.tensorflow.has_onednn", lambda: True)
    return counts


def force_tiles(monkeypatch, *tiles):
    """Rewrite every layer that can be, however small, with these tile sides in turn."""

    def forced(conv, overhead):
        return best_tile(conv, -np.inf) and tiles[conv.position % len(tiles)]

    monkeypatch.setattr(rewrites, "best_tile", forced)
    if tiles[0] == 2:  # and then the other layers become products
        monkeypatch.setattr(rewrites, "TENSORFLOW", rewrites.Costs(0, largest_kernel=0))


def plain_heads(model, batch):
    with load_graph(freeze(model, "heads")) as session:
        outputs = [f"{head.name}:0" for head in model.description.network.heads]
        return session.run(outputs, {"inputs:0": batch})


def two_pictures(model):
    return np.random.default_rng(0).random((2, *model.description.network.input_shape), np.float32)


def assert_heads_close(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=HEAD_TOLERANCE, strict=True)


@pytest.mark.parametrize("tile", [2, 3, 4])
def test_the_transforms_compute_a_correlation(tile):
    rng = np.random.default_rng(tile)
    patch, kernel = rng.normal(size=(tile + 2, tile + 2)), rng.normal(size=(3, 3))
    inputs, kernels, outputs = transforms(tile)
    result = outputs @ ((kernels @ kernel.ravel()) * (inputs @ patch.ravel()))
    expected = (sliding_window_view(patch, (3, 3)) * kernel).sum(axis=(2, 3))
    np.testing.assert_allclose(result, expected.ravel(), atol=1e-5)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize(
    ("size", "tiles"),
    [
        ("52x44", [4]),
        ("64x32", [4]),
        ("48x72", [3]),
        ("50x37", [2]),
        ("96x48", [2, 3, 4, 4, 2]),
        ("3x5", [4, 2]),
    ],
)
def test_any_tile_on_any_size(monkeypatch, rewritten, runtime, size, tiles):
    force_tiles(monkeypatch, *tiles)
    width, height = Size.parse(size)
    text = cfg_text("tiled").replace("=52\nheight=44", f"={width}\nheight={height}")
    model = seeded_model(text)
    batch = two_pictures(model)
    with Detector(model, runtime=runtime) as detector:
        assert_heads_close(detector.runtime.run(batch), plain_heads(model, batch))
    assert rewritten[0]["BatchMatMulV2"] == 8


@pytest.mark.parametrize(
    ("side", "size", "stride", "padding"), [(9, 3, 2, 1), (10, 3, 2, 1), (8, 1, 2, 0), (7, 5, 1, 0)]
)
def test_a_large_kernel_becomes_a_product(monkeypatch, rewritten, side, size, stride, padding):
    monkeypatch.setattr(rewrites, "TENSORFLOW", rewrites.Costs(np.inf, largest_kernel=0))
    model = seeded_model(
        f"[net]\nwidth={side}\nheight={side + 2}\n[convolutional]\nfilters=32\nsize={size}\n"
        f"stride={stride}\npadding={padding}\nactivation=leaky\n"
        "[convolutional]\nfilters=6\nactivation=linear\n[yolo]\nanchors=5,5\nclasses=1"
    )
    batch = two_pictures(model)
    with Detector(model, runtime="tensorflow") as detector:
        assert_heads_close(detector.runtime.run(batch), plain_heads(model, batch))
    assert (rewritten[0]["MatMul"], rewritten[0]["Conv2D"]) == (2, 0)


@pytest.mark.parametrize("tune", [False, True])
def test_every_layer_in_openvino(rewritten, tune):
    model = seeded_model(cfg_text("every_layer"))
    batch = two_pictures(model)
    with Detector(model, runtime="openvino", tune=tune) as detector:
        assert_heads_close(detector.runtime.run(batch), plain_heads(model, batch))
    assert len(rewritten) == tune


@pytest.mark.parametrize("tile", [2, 3, 4])
def test_a_stored_tuned_graph_takes_a_batch(monkeypatch, rewritten, tmp_path, tile):
    force_tiles(monkeypatch, tile)
    model = seeded_model(cfg_text("tiled"))
    batch = two_pictures(model)
    expected = plain_heads(model, batch)
    graph_def, description = frozen_graph(model, ExportOptions(PB, "heads", tuned=True))
    assert Counter(node.op for node in graph_def.node)["BatchMatMulV2"] == 8
    with load_graph(graph_def) as session:
        assert_heads_close(session.run(["feature_map_1:0"], {"inputs:0": batch}), expected)

    add_detections(graph_def, description)
    for runtime in RUNTIMES:
        (path := tmp_path / "tuned.pb").write_bytes(graph_def.SerializeToString())
        with Detector(path, runtime=runtime) as detector:
            path.write_bytes(b"")  # once loaded, a model needs its file no more
            assert detector.description.tuned
            assert_heads_close(detector.runtime.run(batch), expected)
    assert not rewritten


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("stem", DETECTORS)
def test_darknets_heads(shared, darknet_seeded, monkeypatch, rewritten, stem, runtime):
    name, size = stem.rsplit("-", 1)
    if "tiny" in name:  # at these sizes, the rule would leave them direct
        force_tiles(monkeypatch, 4)
    cfg = shared / "models" / f"{name}.cfg"
    with Detector(darknet_seeded(name), cfg=cfg, size=size, runtime=runtime) as detector:
        shape = detector.description.network.input_shape
        heads = detector.runtime.run(np.random.RandomState(1).rand(1, *shape).astype(np.float32))
    expected = np.load(shared / "reference" / "heads" / f"{stem}.npz")
    assert_heads_close(heads, [expected[key] for key in sorted(expected)])
    assert rewritten[0]["BatchMatMulV2"] >= 3


def test_darknets_detections_in_openvino(shared, rewritten):
    for (name, second_mask, resize), runs in reference_runs(shared).items():
        cfg = None if second_mask else shared / "models" / f"{name}.cfg"
        path = shared / "models" / f"{name}.weights"
        with Detector(path, cfg=cfg, resize=resize, runtime="openvino") as detector:
            results = detector.stream(shared / run["image"] for run in runs)
            for run, found in zip(runs, results, strict=True):
                assert_matches_darknet(found.records(), run, found.image_size, detector.description)
    assert any(counts["BatchMatMulV2"] for counts in rewritten)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_trained_weights_keep_the_head_tolerance(shared, monkeypatch, rewritten, runtime):
    force_tiles(monkeypatch, 4)  # the tile that rounds the most
    model = load_model(locate(shared / "models" / "yolov3-tiny.weights"))
    pixels = load_pixels(shared / "images" / "dog.jpg")
    batch = network_input(pixels, Size(416, 416), "letterbox")[0][None]
    with Detector(model, runtime=runtime) as detector:
        assert_heads_close(detector.runtime.run(batch), plain_heads(model, batch))
    assert rewritten[0]["BatchMatMulV2"] == 9


def test_the_rule_on_yolov3():
    tiles = {
        conv.output.height: best_tile(conv, rewrites.TENSORFLOW.overhead)
        for conv in stock_network("yolov3").with_size(Size(416, 416)).convolutions
        if (conv.layer.size, conv.layer.stride) == (3, 1)
    }
    assert tiles == {416: None, 208: None, 104: 4, 52: 4, 26: 4, 13: 3}


def test_a_depthwise_model_is_left_alone(shared):
    model = seeded_model((shared / "models" / "yolo-fastest-1.1.cfg").read_text())
    plain = frozen_nodes(model)
    assert rewrites.tune(plain, model.description.network, rewrites.OPENVINO) == plain


def test_a_gpu_gets_the_plain_graph(monkeypatch, rewritten, small_pb):
    monkeypatch.setattr("core.runtimes.tensorflow.has_gpu", lambda: True)
    Detector(small_pb, runtime="tensorflow").close()
    assert not rewritten


@pytest.mark.skipif(not IS_X86 or sys.platform == "darwin", reason="built without oneDNN")
@pytest.mark.parametrize("switch", ["0", "1"])
def test_onednn_is_noticed(monkeypatch, switch):
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", switch)
    code = "from core.graph.devices import has_onednn; print(+has_onednn())"
    process = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert process.stdout.strip() == switch, process.stderr
