"""Every format on every runtime, against TensorFlow on the model that was exported.

Each file is loaded afresh, and sees other pictures than its export did.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from PIL import Image

from core import Detector
from core.darknet.layers import NMS_KINDS
from tests.exports import assert_same_records, export
from tests.helpers import (
    HEAD_TOLERANCE,
    cfg_text,
    freeze,
    load_graph,
    picture,
    run_detections,
    seeded_model,
    write_darknet,
)

SMALL = cfg_text()


def with_nms(kind):
    return SMALL.replace("[yolo]", f"[yolo]\nnms_kind={kind}\nbeta_nms=1.2")


CFGS = {
    "wide": SMALL,
    "every_layer": cfg_text("every_layer").replace("[yolo]", "[yolo]\nnms_kind=greedynms"),
    "one_grey_class": with_nms("diounms")
    .replace("size=2\nstride=2", "size=4\nstride=2\npadding=2")
    .replace("classes=3", "classes=1")
    .replace("filters=24", "filters=18")
    .replace("channels=3", "channels=1"),
    "new_coords": re.sub(
        r"linear\s+\[yolo\]", "logistic\n[yolo]\nnew_coords=1\nscale_x_y=2", SMALL
    ),
}
STRETCHED = "new_coords"
FILES = {
    "model.pb": ([], ["tensorflow", "openvino"]),
    "heads.pb": (["--kind", "heads"], ["tensorflow", "openvino"]),
    "saved": ([], ["tensorflow", "openvino"]),
    "model.tflite": ([], ["litert", "openvino"]),
    "model.onnx": ([], ["onnxruntime", "openvino"]),
    "model.weights": ([], ["tensorflow", "openvino"]),
}
# With these as --precision, a feature map's error stays below this share of its spread.
REDUCED = {
    "bf16.pb": ("bfloat16", 0.03, ["tensorflow", "openvino"]),
    "bf16_saved": ("bfloat16", 0.03, ["tensorflow"]),
    "int8.tflite": ("int8", 0.08, ["litert", "openvino"]),
}
# The first two leave odd margins on each network.
PICTURES = [picture(131, 50, 1), picture(47, 121, 2), picture(96, 64, 3)]


def pairs(table):
    return [(file, runtime) for file, row in table.items() for runtime in row[-1]]


@cache
def model_of(name):
    model = seeded_model(CFGS[name])
    names = ("红细胞", "a, b", "C#")[: model.description.network.classes]
    resize = "stretch" if name == STRETCHED else "letterbox"
    return replace(model, description=replace(model.description, names=names, resize=resize))


def batch_for(network):
    size = network.size
    batch = np.stack([picture(size.width, size.height, seed) for seed in (4, 5)]) / np.float32(255)
    return np.ascontiguousarray(batch[..., : network.channels])


@cache
def expected(name):
    """The feature maps of a batch, and each picture's records, from the graph alone."""
    model = model_of(name)
    network = model.description.network
    with load_graph(freeze(model)) as session:
        heads = [f"{head.name}:0" for head in network.heads]
        maps = session.run(heads, {"inputs:0": batch_for(network)})
        return maps, [run_detections(session, pixels[None])[0] for pixels in PICTURES]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    calibration = tmp_path_factory.mktemp("calibration")
    for seed in range(10, 22):
        Image.fromarray(picture(60 + 5 * seed, 120, seed)).save(calibration / f"{seed}.png")

    @cache
    def path_of(name, file):
        folder = tmp_path_factory.mktemp("导出 files")
        model = model_of(name)
        weights, cfg = write_darknet(model, folder, "source")
        (folder / "classes.txt").write_text("\n".join(model.description.names), "utf-8")
        words = ["--cfg", cfg, "--names", folder / "classes.txt"]
        words += ["--resize", model.description.resize]
        if file in REDUCED:
            words += ["--precision", REDUCED[file][0], "--data", calibration]
        else:
            words += FILES[file][0]
        export(weights, folder / file, *words)
        for source in (weights, cfg, folder / "classes.txt"):
            source.unlink()
        return folder / file

    return path_of


def test_the_models_cover_each_nms_kind_and_it_matters():
    kinds = {model_of(name).description.network.heads[-1].layer.nms_kind for name in CFGS}
    assert kinds == set(NMS_KINDS)
    counts = set()
    for kind in NMS_KINDS:
        with Detector(seeded_model(with_nms(kind))) as detector:
            counts.add(len(detector.detect(PICTURES[0])))
    assert len(counts) == len(NMS_KINDS)


@pytest.mark.parametrize(("file", "runtime"), pairs(FILES))
@pytest.mark.parametrize("name", CFGS)
def test_float32(exported, name, file, runtime):
    description = model_of(name).description
    maps, records = expected(name)
    with Detector(exported(name, file), runtime=runtime) as detector:
        assert detector.names == description.names
        assert detector.description.network == description.network
        assert detector.description.precision == "float32"
        actual = detector.runtime.run(batch_for(description.network))
        for ours, theirs in zip(actual, maps, strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, np.float32)
            assert np.abs(theirs[0] - theirs[1]).max() > 10 * HEAD_TOLERANCE
            assert np.abs(ours - theirs).max() < HEAD_TOLERANCE
        for found, rows in zip(detector.stream(PICTURES), records, strict=True):
            assert rows
            assert_same_records(found.records(), rows)
        assert detector.detect(PICTURES[0], score=1).boxes.shape == (0, 4)


@pytest.mark.parametrize(("file", "runtime"), pairs(REDUCED))
@pytest.mark.parametrize("name", CFGS)
def test_reduced_precision(exported, name, file, runtime):
    precision, share, _ = REDUCED[file]
    description = model_of(name).description
    with Detector(exported(name, file), runtime=runtime) as detector:
        assert (detector.description.precision, detector.names) == (precision, description.names)
        actual = detector.runtime.run(batch_for(description.network))
        for ours, theirs in zip(actual, expected(name)[0], strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, np.float32)
            assert np.sqrt(np.mean((ours - theirs) ** 2)) < share * theirs.std()
        assert len(detector.detect(PICTURES[0]))
        assert not len(detector.detect(PICTURES[0], score=1))


@pytest.mark.parametrize("file", ["model.tflite", "model.onnx"])
@pytest.mark.parametrize("threads", [1, 2])
def test_threads_that_share_a_detector_get_their_own_results(exported, file, threads):
    with (
        Detector(exported("wide", file), threads=threads, pictures=100) as detector,
        ThreadPoolExecutor(4) as pool,
    ):
        results = list(pool.map(detector.detect, PICTURES * 10))
    for found, rows in zip(results, expected("wide")[1] * 10, strict=True):
        assert_same_records(found.records(), rows)
