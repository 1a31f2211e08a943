"""Kind `opencv` against OpenCV 4's Darknet importer, and the two routes of docs/opencv.md."""

import importlib.util
import os
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from core import Detector, export_model, verify
from core.cli import run_command
from core.detection.boxes import iou
from tests.exports import in_opencv_5, snippets
from tests.helpers import cfg_text, picture, seeded_model, write_darknet

PAGE = snippets("opencv.md")
YOLOV2 = """
[net]\nwidth=96\nheight=64\nchannels=3
[convolutional]\nbatch_normalize=1\nfilters=8\nsize=3\nstride=2\npad=1\nactivation=leaky
[maxpool]\nsize=2\nstride=2
[convolutional]\nbatch_normalize=1\nfilters=16\nsize=3\nstride=2\npad=1\nactivation=leaky
[route]\nlayers=-2
[reorg]\nstride=2
[route]\nlayers=-1,-3
[convolutional]\nfilters=16\nsize=1\nstride=1\npad=1\nactivation=linear
[region]\nanchors=2,3, 4,3.5\nclasses=3\nnum=2\nsoftmax=1\nthresh=.3
"""
CFGS = {
    "small": cfg_text(),
    "scale_x_y": cfg_text().replace("[yolo]", "[yolo]\nscale_x_y=1.2\nthresh=0.1"),
    "new_coords": cfg_text()
    .replace("linear\n\n[yolo]", "logistic\n\n[yolo]")
    .replace("[yolo]", "[yolo]\nnew_coords=1\nscale_x_y=2"),
    "one_channel": cfg_text().replace("channels=3", "channels=1"),
    "yolov2": YOLOV2,
}
# An old script's calls, after the line that makes `net`.
CALLS = """
pictures, names = list(np.load("pictures.npy")), net.getUnconnectedOutLayersNames()
by_index = [net.getLayerNames()[i - 1] for i in net.getUnconnectedOutLayers()]
result = {"names": [list(names), by_index], "rows": []}
for size, count, wanted in [((96, 64), 1, names), ((160, 128), 1, by_index), ((64, 96), 2, names)]:
    net.setInput(cv2.dnn.blobFromImages(pictures[:count], 1 / 255, size))
    result["rows"] += [rows.copy() for rows in net.forward(wanted)]
model = cv2.dnn_DetectionModel(net)
model.setInputParams(1 / 255, (128, 96))
result["found"] = model.detect(pictures[0], 0.35, 0.45)
"""


def old_network(model, text, folder):
    def shifted(conv):
        # OpenCV's epsilon is 1e-6 where Darknet's is 1e-5.
        norm = conv.batch_norm
        return conv._replace(batch_norm=norm and norm._replace(variance=norm.variance + 9e-6))

    weights, cfg = write_darknet(replace(model, weights=[*map(shifted, model.weights)]), folder)
    cfg.write_text(text)
    return cv2.dnn.readNetFromDarknet(str(cfg), str(weights))


@pytest.mark.parametrize("name", CFGS)
def test_an_old_script_gets_the_same_in_opencv_5(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = seeded_model(CFGS[name])
    channels = model.description.network.channels
    np.save("pictures.npy", [picture(131, 90, seed)[..., :channels] for seed in (0, 1)])
    export_model(model, "m.onnx", kind="opencv")
    scope = {"cv2": cv2, "np": np, "net": old_network(model, CFGS[name], tmp_path)}
    exec(CALLS, scope)
    old = scope["result"]
    script = f"net = cv2.dnn.readNetFromONNX('m.onnx'){CALLS}"
    new = in_opencv_5(script, tmp_path)

    assert new["names"] == old["names"]
    assert any(rows[..., 5:].any() for rows in old["rows"])
    for ours, theirs in zip(new["rows"], old["rows"], strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)
    if name == "yolov2":
        export_model(model, "m.onnx", kind="opencv", iou=1, overwrite=True)
        new = in_opencv_5(script, tmp_path)
    assert len(old["found"][0]) > 0
    for ours, theirs, slack in zip(new["found"], old["found"], (0, 1e-4, 1), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=slack)


@pytest.fixture(scope="module")
def exported(small_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("opencv") / "m.onnx"
    return export_model(small_model, path, kind="opencv", score=0.05).path


def test_score_sets_where_class_scores_become_0(exported):
    net = cv2.dnn.readNetFromONNX(str(exported))
    net.setInput(cv2.dnn.blobFromImage(picture(96, 64), 1 / 255))
    scores = net.forward("yolo_17")[:, 5:]
    assert 0.05 < scores[scores > 0].min() < 0.1


def test_verify_says_what_ran(exported, small_model, monkeypatch):
    report = verify(exported, small_model)
    assert (report.passed, report.ran_in[0]) == (True, f"OpenCV {cv2.__version__}")
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda m: None if m == "cv2" else find_spec(m))
    report = verify(exported, small_model)
    assert report.passed
    assert report.ran_in[0] == "onnxruntime (the network alone, since OpenCV is not installed)"


def test_verify_is_quiet_where_opencv_4_cannot_read_the_file(tmp_path, capfd):
    model = seeded_model(YOLOV2)
    path = export_model(model, tmp_path / "m.onnx", kind="opencv").path
    capfd.readouterr()
    report = verify(path, model)
    assert report.passed
    assert "it takes OpenCV 5" in report.ran_in[0]
    assert "ERROR" not in "".join(capfd.readouterr())


def test_inspect_names_the_old_outputs(exported, capsys):
    assert run_command(["inspect", str(exported)]) == 0
    assert {"data", "yolo_10", "yolo_17"} <= {*capsys.readouterr().out.split()}


@pytest.mark.slow
def test_the_first_route_gives_detects_results(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = {
        "model": shared / "models/yolov3-tiny.weights",
        "cfg": shared / "models/yolov3-tiny.cfg",
    }
    export_model(output="my.onnx", kind="opencv", **source)
    # At the network's size, so that nobody resizes.
    Image.open(shared / "images/dog.jpg").resize((416, 416)).save("photo.jpg")
    (script,) = PAGE["Keep your script"]
    classes, scores, boxes = in_opencv_5(f"{script}result = class_ids, scores, boxes", tmp_path)
    with Detector(**source, one_class_per_box=True) as detector:
        expected = detector.detect("photo.jpg")
    order = np.argsort(-scores)
    assert classes[order].tolist() == expected.class_ids.tolist() != []
    np.testing.assert_allclose(scores[order], expected.scores, atol=1e-4)
    np.testing.assert_allclose(boxes[order, :2], expected.boxes[:, :2], atol=2)


def survivors(old, class_ids, boxes):
    """How many of the old detections have one of their class nearby, and in their very place."""
    if len(old[0]) == 0 or len(boxes) == 0:
        return np.zeros(2, int)
    corners = np.hstack([old[2][:, :2], old[2][:, :2] + old[2][:, 2:]])[:, None]
    # OpenCV cuts to whole pixels, and slides a box that juts out left or up, where we clip it.
    has_slid = np.concatenate([np.zeros_like(corners[..., :2], bool), corners[..., :2] == 0], 2)
    in_place = ((abs(corners - boxes) < 3) | has_slid).all(axis=2)
    matches = np.stack([in_place | (iou(corners, boxes) > 0.5), in_place])
    return (matches & (old[0][:, None] == class_ids)).any(axis=2).sum(axis=1)


@pytest.mark.slow
def test_the_second_route_gives_detection_models_results(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for suffix in ("cfg", "weights"):
        shutil.copy(shared / f"models/yolov3-tiny.{suffix}", f"my.{suffix}")
    photos = sorted((shared / "datasets/coco-val128").rglob("*.jpg"))
    photos = photos[: int(os.environ.get("YOLOV3_PICTURES", 12))]
    shutil.copy(photos[0], "photo.jpg")
    model = cv2.dnn_DetectionModel("my.cfg", "my.weights")
    model.setInputParams(1 / 255, (416, 416), swapRB=True)
    scope = {}
    exec(PAGE["The same detections"][0], scope)
    total, new, survived = 0, 0, np.zeros((3, 2), int)
    with Detector("my.weights", cfg="my.cfg", bgr=True) as plain, scope["detector"] as set_alike:
        for photo in photos:
            frame = cv2.imread(str(photo))
            old = model.detect(frame, 0.25, 0.45)
            for row, found in enumerate((plain.detect(frame), set_alike.detect(frame))):
                survived[row] += survivors(old, found.class_ids, found.boxes)
            class_ids, _, boxes = scope["detect"](frame)
            survived[2] += survivors(old, class_ids, boxes)
            total, new = total + len(old[0]), new + len(boxes)
    print(f"of {total}: by default, with the settings, and resized ({new}): {survived.tolist()}")
    assert total > 25
    assert survived[0, 1] < survived[1, 1] < survived[2, 1]
    assert survived[2].min() >= 0.98 * max(total, new)
