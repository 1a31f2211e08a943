"""`yolov3 verify` passes what is right, and says where the rest goes wrong."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from PIL import Image

from core import Detector, InputError, export_model, verify
from core.cli import run_command
from core.darknet.forward import feature_maps
from core.darknet.stock import COCO_NAMES
from core.evaluation.verification import HeadDifference
from core.support.processor import IS_X86
from tests.helpers import (
    HEAD_TOLERANCE,
    ROOT,
    cfg_text,
    picture,
    seeded_model,
    write_darknet,
    yolov3,
)
from tests.random_cfg import random_cfg

RESIDUAL = """
[net]\nwidth=32\nheight=32
[convolutional]\nfilters=16\nsize=3\nstride=2\npad=1\nactivation=leaky
[convolutional]\nfilters=16\nsize=3\npad=1\nactivation=linear
[shortcut]\nfrom=-2\nactivation=leaky
[convolutional]\nfilters=6\nactivation=linear
[yolo]\nanchors=10,14\nclasses=1
"""


def edit(path, change):
    graph_def = tf.GraphDef.FromString(path.read_bytes())
    change({node.name: node for node in graph_def.node})
    path.write_bytes(graph_def.SerializeToString())
    return path


@pytest.fixture
def released_residual(tmp_path):
    """The graph as format version 1 had it, with one leaky ReLU after the sum."""

    def one_leaky(nodes):
        (second,) = (
            node
            for node in nodes.values()
            if node.op == "LeakyRelu" and node.attr["alpha"].f == 0.5
        )
        second.input[:] = nodes[second.input[0]].input
        second.attr["alpha"].f = 0.1
        del nodes["inputs"].attr["_yolov3_slim_structure"]

    return edit(export_model(seeded_model(RESIDUAL), tmp_path / "old.pb").path, one_leaky)


@pytest.mark.slow
@pytest.mark.skipif(not IS_X86 or sys.platform == "darwin", reason="only oneDNN loses the slope")
def test_a_released_residual_graph_fails_and_names_the_shortcut(released_residual, tmp_path):
    weights, cfg = write_darknet(seeded_model(RESIDUAL), tmp_path)
    done = yolov3("verify", "--model", released_residual, "--against", weights, "--cfg", cfg)
    assert done.returncode == 1, done.stderr
    assert "2 ([shortcut], line" in done.stdout


@pytest.mark.parametrize("tune", [False, True])
def test_a_released_residual_graph_detects_right_and_is_mended_by_freezing(released_residual, tune):
    model = seeded_model(RESIDUAL)
    canvas = np.random.default_rng(0).random((32, 32, 3), np.float32)
    (expected,) = feature_maps(model.description.network, model.weights, canvas)
    with Detector(released_residual, runtime="tensorflow", tune=tune) as detector:
        assert np.abs(detector.runtime.run(canvas[None])[0] - expected).max() < HEAD_TOLERANCE
    again = export_model(released_residual, released_residual.with_name("saved")).path
    assert verify(again, model).faults == []


def test_the_command_prints_and_writes_its_report(small_pb, small_files, tmp_path, capsys):
    Image.fromarray(picture(80, 60)).save(tmp_path / "a.png")
    words = ["verify", tmp_path, "--model", small_pb, "--against", small_files[0]]
    words = list(map(str, [*words, "--cfg", small_files[1], "--json"]))
    assert run_command([*words, str(tmp_path / "r.json")]) == 0
    assert capsys.readouterr().out.endswith("within the tolerance for float32\n")
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["passed"] and report["pictures"] == 1 and report["detections"]["kept"] > 5
    assert 0 < report["heads"][0]["largest"] < HEAD_TOLERANCE
    assert run_command([*words, "-", "--resize", "stretch"]) == 1
    assert "add --resize letterbox" in json.loads(capsys.readouterr().out)["faults"][0]
    with pytest.raises(InputError, match="also an input"):
        run_command([*words, str(tmp_path / "a.png"), "--overwrite"])


def test_other_weights_name_their_layer(small_model, small_pb):
    weights = list(small_model.weights)
    weights[2] = weights[2]._replace(bias=weights[2].bias + np.float32(0.05))
    position = small_model.description.network.convolutions[2].position
    faults = verify(small_pb, replace(small_model, weights=weights)).faults
    assert any(f"departs is {position} ([convolutional]" in fault for fault in faults), faults


def test_other_anchors_fail_though_the_heads_agree(small_model, small_pb):
    report = verify(small_pb, small_model, anchors=list(range(20, 32)))
    assert all(head.largest < HEAD_TOLERANCE for head in report.heads)
    assert "feature_map_1 has anchors" in report.faults[0]


def test_a_fault_around_the_network_is_found(small_model, tmp_path):
    def halve_the_scores(nodes):
        nodes["scores"].op = "Square"

    path = edit(export_model(small_model, tmp_path / "m.pb").path, halve_the_scores)
    (fault,) = verify(path, small_model).faults
    assert "detections differ" in fault


@pytest.mark.slow
@pytest.mark.parametrize("name", ["m.pb", "m.onnx"])
def test_decoding_is_checked_where_nothing_is_detected(name, tmp_path):
    model = seeded_model(RESIDUAL)
    *body, last = model.weights
    last = last._replace(bias=last.bias - np.float32([0, 0, 0, 0, 9, 0]))
    model = replace(model, weights=[*body, last])
    path = export_model(model, tmp_path / name, kind="detections").path
    report = verify(path, model)
    assert report.passed and not report.detections.total
    if name == "m.pb":
        edit(path, lambda nodes: setattr(nodes["boxes"], "op", "Sqrt"))
        (fault,) = verify(path, model).faults
        assert "detections differ" in fault


def test_anchors_with_many_digits_survive_storing(tmp_path):
    model = seeded_model(RESIDUAL.replace("10,14", "10.123456789012,14.987654321098"))
    assert verify(export_model(model, tmp_path / "m.weights").path, model).faults == []


def test_a_region_without_its_softmax_fails():
    text = RESIDUAL.replace("[yolo]", "[region]")
    faults = verify(seeded_model(text), seeded_model(f"{text}softmax=1")).faults
    assert "softmax False, and not True" in faults[0]


def test_names_may_replace_cocos_by_default_but_never_reorder_them():
    coco = seeded_model(RESIDUAL.replace("=6", "=85").replace("classes=1", "classes=80"))

    def named(names):
        return replace(coco, description=replace(coco.description, names=tuple(names)))

    own = named(f"thing {n}" for n in range(80))
    assert verify(own, coco).faults == []
    assert verify(own, coco, names=COCO_NAMES).faults == ["the class names differ"]
    assert verify(named(sorted(COCO_NAMES)), coco).faults == ["the class names differ"]


def test_the_flags_do_not_complete_the_model(small_model, small_files, tmp_path):
    other, cfg = write_darknet(small_model, tmp_path)
    with pytest.raises(InputError, match="describe only --against, so convert"):
        verify(other, small_files[0], cfg=cfg)


def test_a_tie_in_nms_is_no_fault_and_a_shifted_box_is(tmp_path):
    model, pixels = seeded_model(random_cfg(206), 206), picture(70, 50, 206)
    path = export_model(model, tmp_path / "m.pb").path
    assert verify(path, model, pixels).faults == []

    def move_the_boxes(nodes):
        nodes["boxes"].op = "Square"

    assert not verify(edit(path, move_the_boxes), model, pixels).passed


def test_the_source_follows_the_files_size_and_two_networks_can_be_compared(small_model, tmp_path):
    path = export_model(small_model, tmp_path / "m.pb", size="64x32").path
    assert verify(path, small_model).passed
    report = verify(path, seeded_model(cfg_text("every_layer")))
    assert not report.heads and not report.passed and report.detections.lost


@pytest.mark.parametrize(("name", "precision"), [("m.tflite", "int8"), ("m.pb", "bfloat16")])
def test_reduced_precision_has_its_own_tolerance(small_model, tmp_path, name, precision):
    Image.fromarray(picture(80, 60)).save(tmp_path / "a.png")
    written = export_model(small_model, tmp_path / name, precision=precision, data=tmp_path)
    if written.verification is None:
        pytest.skip("this processor has no bfloat16")
    assert written.verification.faults == []
    assert not verify(written.path, seeded_model(seed=1), tmp_path).passed


def test_the_typical_difference_is_that_of_all_pictures_together():
    head, values = HeadDifference("feature_map_1"), np.float32([-1, 1])  # a spread of 1
    for error in (0.7, 0.1):
        head.add(values + error, values)
    assert (head.typical, head.largest) == pytest.approx((0.5, 0.7), rel=1e-5)


def test_an_edited_graph_is_run_as_it_is_and_never_in_numpy(small_model, tmp_path):
    def steepen(nodes):
        next(node for node in nodes.values() if node.op == "LeakyRelu").attr["alpha"].f = 0.3

    path = export_model(small_model, tmp_path / "m.pb").path
    assert Detector(path, pictures=1).runtime.name == "numpy"
    assert Detector(edit(path, steepen), pictures=1).runtime.name != "numpy"
    with pytest.raises(InputError, match="another tool has changed"):
        Detector(path, runtime="numpy")


@pytest.mark.parametrize("name", ["checkpoint", "model.pb", "saved_model", "model.onnx"])
def test_files_of_format_version_1(name):
    folder = ROOT / "tests/stored/version-1"
    assert verify(folder / name, folder / "model.weights").faults == []
