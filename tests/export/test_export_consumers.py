"""Exports in the programs that they are for, and against Darknet's own outputs."""

import io
import os
import shutil
import subprocess
import sys
from functools import cache

import cv2
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from core import Detector
from core.darknet.cfg import read_cfg
from core.darknet.layers import Yolo
from core.runtimes.openvino_import import openvino
from tests.exports import assert_same_records, export
from tests.helpers import (
    HEAD_TOLERANCE,
    ROOT,
    assert_matches_darknet,
    cfg_text,
    picture,
    reference_runs,
    seeded_model,
    write_darknet,
)


@pytest.fixture(scope="module", params=["small", "every_layer"])
def case(request, tmp_path_factory):
    """A function that exports the model, a batch, and the feature maps that it must give."""
    folder = tmp_path_factory.mktemp("consumers")
    model = seeded_model(cfg_text(request.param))
    weights, cfg = write_darknet(model, folder, "source")
    shape = (1, *model.description.network.input_shape)
    batch = np.random.default_rng(3).random(shape, np.float32)
    with Detector(model, tune=False) as detector:
        maps = detector.runtime.run(batch)
    return (
        cache(lambda name, *words: str(export(weights, folder / name, "--cfg", cfg, *words))),
        batch,
        maps,
    )


def head_names(maps):
    return [f"feature_map_{n + 1}" for n in range(len(maps))]


def assert_close(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        assert np.abs(ours - theirs).max() < HEAD_TOLERANCE


def run_opencv(network, batch, outputs):
    network.setInput(batch.transpose(0, 3, 1, 2))
    return [values.transpose(0, 2, 3, 1) for values in network.forward(outputs)]


def test_pb_in_openvinos_own_reader(case):
    write, batch, maps = case
    path = write("heads.pb", "--kind", "heads")
    results = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(batch)
    assert_close([results[f"{name}:0"] for name in head_names(maps)], maps)


def test_pb_in_opencv(case):
    write, batch, maps = case
    network = cv2.dnn.readNetFromTensorflow(write("heads.pb", "--kind", "heads"))
    assert_close(run_opencv(network, batch, head_names(maps)), maps)


def test_folded_darknet_files_in_opencv(case):
    write, batch, maps = case
    weights = write("folded.weights", "--fold-batch-norm")
    cfg = weights.replace(".weights", ".cfg")
    layers = read_cfg(cfg).layers
    outputs = [f"conv_{n - 1}" for n, layer in enumerate(layers) if isinstance(layer, Yolo)]
    assert_close(run_opencv(cv2.dnn.readNetFromDarknet(cfg, weights), batch, outputs), maps)


def test_tflite_by_its_signature_and_with_built_in_operations_only(case):
    write, batch, maps = case
    path = write("model.tflite")
    results = Interpreter(path).get_signature_runner()(inputs=batch)
    assert_close([results[name] for name in head_names(maps)], maps)
    with open(path, "rb") as file:
        codes = schema.ModelT.InitFromPackedBuf(file.read()).operatorCodes
    assert schema.BuiltinOperator.CUSTOM not in {code.builtinCode for code in codes}


def test_saved_model_of_kind_heads(case):
    write, batch, maps = case
    loaded = tf.saved_model.load(write("bare", "--kind", "heads"))
    results = loaded.signatures["serving_default"](inputs=tf.constant(batch))
    assert_close([results[name].numpy() for name in head_names(maps)], maps)


@pytest.fixture(scope="module")
def saved(small_pb, tmp_path_factory):
    return export(small_pb, tmp_path_factory.mktemp("serving") / "1", "--score", 0.4, "--iou", 0.6)


@pytest.fixture(scope="module")
def loaded(saved):
    return tf.saved_model.load(str(saved))


@pytest.fixture(scope="module")
def detector(small_model):
    with Detector(small_model, score=0.4, iou=0.6) as detector:
        yield detector


def assert_served(results, images, detector):
    results = {name: np.asarray(values) for name, values in results.items()}
    assert {len(values) for values in results.values()} == {len(images)}
    for index, image in enumerate(images):
        count = results["num_detections"][index]
        classes, scores, boxes, labels = (
            results[name][index] for name in ("classes", "scores", "boxes", "labels")
        )
        rows = [{"class_id": classes[n], "score": scores[n], "box": boxes[n]} for n in range(count)]
        assert rows
        assert_same_records(rows, detector.detect(image).records())
        names = [detector.names[class_id].encode() for class_id in classes[:count]]
        assert labels.tolist() == names + [b""] * (len(labels) - count)


def encode(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def assert_decodes_as_pillow(files, loaded, detector):
    results = loaded.signatures["encoded"](image_bytes=tf.constant(files))
    assert_served(results, [Image.open(io.BytesIO(file)) for file in files], detector)


def test_serving_a_batch_of_pixels(loaded, detector):
    images = np.stack([picture(131, 50, 1), picture(131, 50, 2)])
    results = loaded.signatures["serving_default"](images=tf.constant(images))
    assert_served(results, images, detector)


def test_serving_files_of_mixed_sizes_and_kinds(loaded, detector):
    kinds = [
        "RGB JPEG",
        "L JPEG",
        "RGB PNG",
        "L PNG",
        "P PNG",
        "RGBA PNG",
        "LA PNG",
        "RGB BMP",
        "P GIF",
    ]
    files = []
    for seed, (mode, kind) in enumerate(map(str.split, kinds)):
        image = Image.fromarray(picture(41 + 13 * seed, 120 - 9 * seed, seed)).convert(mode)
        if mode.endswith("A"):
            image.putalpha(Image.linear_gradient("L").resize(image.size))
        files.append(encode(image, kind))
    assert_decodes_as_pillow(files, loaded, detector)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("byte_order", "<>")
def test_serving_turns_photos_upright(loaded, detector, byte_order):
    image, files = Image.fromarray(picture(90, 51)), []
    for orientation in range(10):
        exif = Image.Exif()
        exif.endian = byte_order
        exif.update({0x010F: "a camera", 0x0112: orientation, 0x0128: 2})
        files.append(encode(image, "JPEG", exif=exif))
    files.append(encode(image, "JPEG", exif=b"Exif\0\0MM\0*\xff\xff\xff\xff"))
    assert_decodes_as_pillow(files, loaded, detector)


def test_serving_refuses_a_file_that_is_no_picture(loaded):
    with pytest.raises(tf.errors.InvalidArgumentError, match="image file format"):
        loaded.signatures["encoded"](image_bytes=tf.constant([b"not a picture"]))


def test_serving_in_a_session_as_tensorflow_serving_does(saved, detector):
    image = Image.fromarray(picture(47, 121))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        meta_graph = tf.compat.v1.saved_model.load(session, ["serve"], str(saved))
        signature = meta_graph.signature_def["encoded"]
        outputs = {name: tensor.name for name, tensor in signature.outputs.items()}
        feeds = {signature.inputs["image_bytes"].name: [encode(image, "PNG")]}
        assert_served(session.run(outputs, feeds), [image], detector)


@pytest.fixture(scope="module")
def trained(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")

    @cache
    def write(name, file, *words):
        cfg = [] if name == "yolov3-tiny" else ["--cfg", shared / "models" / f"{name}.cfg"]
        return export(shared / "models" / f"{name}.weights", folder / name / file, *cfg, *words)

    yield write
    shutil.rmtree(folder)


@pytest.mark.parametrize("file", ["m.pb", "saved", "m.tflite", "m.onnx", "m.weights"])
@pytest.mark.parametrize(("name", "mask"), [("yolov3-tiny", (1, 2, 3)), ("yolo-fastest-1.1", ())])
@pytest.mark.slow
def test_darknets_detections(shared, trained, name, mask, file):
    runs = reference_runs(shared)[name, mask, "letterbox" if mask else "stretch"]
    assert runs
    with Detector(trained(name, file)) as detector:
        for run in runs:
            found = detector.detect(shared / run["image"])
            assert_matches_darknet(found.records(), run, found.image_size, detector.description)


@pytest.mark.parametrize("file", ["saved", "m.tflite", "m.onnx"])
@pytest.mark.slow
def test_darknets_heads_from_a_tuned_export(shared, darknet_seeded, tmp_path, file):
    words = ["--cfg", shared / "models/yolov3-tiny.cfg", "--size", "224x160", "--tuned"]
    expected = np.load(shared / "reference/heads/yolov3-tiny-224x160.npz")
    batch = np.random.RandomState(1).rand(1, 160, 224, 3).astype(np.float32)
    with Detector(export(darknet_seeded("yolov3-tiny"), tmp_path / file, *words)) as detector:
        assert detector.description.tuned
        assert_close(detector.runtime.run(batch), [expected[key] for key in sorted(expected)])


@pytest.mark.slow
def test_in_debians_darknet(shared, trained, tmp_path):
    if not shutil.which("darknet"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("darknet is not installed")
    weights = trained("yolov3-tiny", "folded.weights", "--fold-batch-norm", "--size", 224)
    for suffix in (".weights", ".cfg", ".names"):
        (tmp_path / f"m{suffix}").symlink_to(weights.with_suffix(suffix))
    # `detector valid` needs no display, but at least four pictures. As PNGs of the network's size,
    # they leave Darknet's JPEG decoder and its resizing out of it.
    pictures = [tmp_path / f"{n}.png" for n in range(4)]
    for name, path in zip(("dog", "eagle", "horses", "person"), pictures, strict=True):
        Image.open(shared / f"images/{name}.jpg").resize((224, 224)).save(path)
    (tmp_path / "list").write_text("".join(f"./{path.name}\n" for path in pictures))
    (tmp_path / "m.data").write_text("names=m.names\nvalid=list\nresults=.\n")
    command = ["darknet", "detector", "valid", "m.data", "m.cfg", "m.weights", "-out", "found-"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True, timeout=120)
    with Detector(weights) as detector:
        theirs = {path.stem: [] for path in pictures}
        for class_id, name in enumerate(detector.names):
            for line in (tmp_path / f"found-{name}.txt").read_text().splitlines():
                stem, score, *box = line.split()
                row = {"class_id": class_id, "score": float(score), "box": np.float32(box) - 1}
                theirs[stem].append(row)
        for path in pictures:
            found = detector.detect(path)
            assert len(found)
            run = {"image": path.name, "detections": theirs[path.stem]}
            assert_matches_darknet(found.records(), run, found.image_size, detector.description)


def test_other_runtimes_import_no_tensorflow_and_report_to_nobody(small_pb, tmp_path):
    script = """
import os, sys, numpy
from core import Detector
for path in sys.argv[1:]:
    for runtime in (None, "openvino"):
        assert len(Detector(path, runtime=runtime).detect(numpy.zeros((9, 9, 3), "uint8"), score=0))
assert not {"tensorflow", "openvino_telemetry"} & set(sys.modules)
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    files = [export(small_pb, tmp_path / name) for name in ("m.tflite", "m.onnx")]
    subprocess.run([sys.executable, "-c", script, *files], cwd=ROOT, check=True)
