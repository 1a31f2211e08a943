"""The export command: its choices, its refusals, the user's files, and reading exports back."""

import errno
import importlib.util
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from PIL import Image

from core import Detector, InputError, export_model
from core.darknet.cfg import read_cfg
from core.export.options import choose_format
from core.export.write import MOST_PICTURES, spread_out
from core.graph.checkpoint import write_checkpoint
from core.models.formats import ONNX, TFLITE, ModelFile
from core.models.loading import describe_model
from core.models.locate import locate
from tests.exports import assert_same_records, export
from tests.helpers import assert_refused, cfg_text, picture, seeded_model, yolov3

FORMATS = {"m.tflite": TFLITE, "m.onnx": ONNX}


@pytest.fixture(scope="module")
def finished(small_pb, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    return {name: export(small_pb, folder / name) for name in FORMATS}


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for seed in range(3):
        Image.fromarray(picture(80, 60, seed)).save(tmp_path / "photos" / f"{seed}.jpg")
    return tmp_path / "photos"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("output", "wanted", "chosen"),
    [
        ("a.pb", None, "pb"),
        ("a.b/M.TFLITE", None, "tflite"),
        ("a.v2.onnx", None, "onnx"),
        ("a.weights", None, "darknet"),
        ("models/yolo/1/", None, "savedmodel"),
        ("v1.0", "savedmodel", "savedmodel"),
        ("model", "onnx", "onnx"),
        ("last.backup", "darknet", "darknet"),
    ],
)
def test_the_format_follows_the_name(output, wanted, chosen):
    assert choose_format(output, wanted).name == chosen


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ("m.h5", "ends in .pb, .tflite, .onnx or .weights"),
        ("m.pb --format ONNX", "needs a name that ends in .onnx"),
        ("m.pb --format saved_model", "has no ending"),
        ("m.cfg --format darknet", "ends in .weights"),
        ("m/saved_model.pb", "the folder alone"),
        ("m.onnx --precision int8", "applies to tflite, not to onnx"),
        ("m.tflite --precision bfloat16", "applies to pb and savedmodel"),
        ("m.tflite --precision int8", "add --data"),
        ("m.tflite --precision int8 --data nowhere", "nowhere"),
        ("m.weights --kind detections", "applies to pb, savedmodel, tflite and onnx"),
        ("m.pb --kind opencv", "applies to onnx, not to pb"),
        ("m.onnx --kind opencv --tuned", "one size"),
        ("m.onnx --kind opencv --iou 0.5", "only YOLOv2"),
        ("m.onnx --kind detections --max-detections 5", "applies to a .tflite"),
        ("m.tflite --max-detections 5", "of --kind detections"),
        ("m.tflite --kind detections --max-detections 0", "from 1 to 10000"),
        ("m.onnx --score 0.5", "no thresholds"),
        ("m.weights --tuned", "not to darknet"),
        ("m.pb --tuned --precision bfloat16", "drop one"),
    ],
)
def test_impossible_requests(small_pb, tmp_path, monkeypatch, words, phrase):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=phrase):
        export(small_pb, *words.split())
    assert not list(tmp_path.iterdir())


def test_a_refusal_is_one_line(finished, tmp_path):
    process = yolov3("export", "--model", finished["m.onnx"], "--output", tmp_path / "m.tflite")
    assert_refused(process, "cannot be converted", "start from")


@pytest.mark.parametrize(
    ("name", "extras"), [("m.tflite", ["litert", "litert"]), ("m.onnx", ["onnx", "onnxruntime"])]
)
def test_a_missing_extra_gives_its_command(small_pb, finished, tmp_path, monkeypatch, name, extras):
    monkeypatch.setattr(importlib.util, "find_spec", {"tensorflow": True}.get)
    attempts = (lambda: export(small_pb, tmp_path / name), lambda: Detector(finished[name]))
    for attempt, extra in zip(attempts, extras, strict=True):
        with pytest.raises(InputError, match=rf"pip install.*\[{extra}\]"):
            attempt()


def test_import_then_export_gives_the_same_floats(small_model, small_files, tmp_path):
    write_checkpoint(small_model, tmp_path / "imported")
    weights = export(tmp_path / "imported", tmp_path / "back.weights")
    assert weights.read_bytes()[20:] == small_files[0].read_bytes()[20:]
    network = read_cfg(tmp_path / "back.cfg")
    assert network == small_model.description.network
    assert network.training["letter_box"] == "1"
    assert (tmp_path / "back.names").read_text() == "class_0\nclass_1\nclass_2\n"


@pytest.mark.parametrize(
    ("flag", "name"),
    [
        ("--tuned", "m.pb"),
        ("--tuned", "m.onnx"),
        ("--tuned", "m.tflite"),
        ("--precision=bfloat16", "m"),
    ],
)
def test_a_rewritten_graph_is_passed_on_as_it_is(small_pb, tmp_path, flag, name):
    source = export(small_pb, tmp_path / "source.pb", flag, "--kind=heads")
    with Detector(source) as first, Detector(export(source, tmp_path / name, flag)) as second:
        assert replace(second.description, kind="heads") == first.description
        assert_same_records(*(each.detect(picture(80, 60)).records() for each in (first, second)))
    for words in (["m.weights"], ["other.pb", flag, "--size=32"]):
        with pytest.raises(InputError, match="no longer holds the original weights"):
            export(source, tmp_path / words[0], *words[1:])


@pytest.mark.parametrize("own", ["m.cfg", "m.names"])
def test_a_users_file_beside_the_weights_is_kept(small_pb, tmp_path, own):
    (tmp_path / own).write_text("mine")
    with pytest.raises(InputError, match=rf"{own}: exists.*--overwrite"):
        export(small_pb, tmp_path / "m.weights")
    assert contents(tmp_path) == {tmp_path / own: b"mine"}


@pytest.mark.parametrize("name", ["m.weights", "saved"])
def test_an_earlier_export_is_replaced_but_never_by_itself(small_pb, tmp_path, name):
    export(small_pb, tmp_path / name)
    export(small_pb, tmp_path / name, "--size", 32)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="also an input"):
        export(tmp_path / name, tmp_path / name)
    assert contents(tmp_path) == before
    with Detector(tmp_path / name) as detector:
        assert detector.description.network.size == (32, 32)


def test_the_cfg_that_a_model_finds_by_itself_is_an_input(small_pb, tmp_path):
    weights = export(small_pb, tmp_path / "m.weights")
    with pytest.raises(InputError, match=r"m\.cfg: this is also an input"):
        export(weights, tmp_path / "m.backup", "--format", "darknet", "--fold-batch-norm")


@pytest.mark.parametrize("own", ["notes.txt", "saved_model.pb"])
def test_a_saved_model_stays_out_of_other_folders(small_pb, tmp_path, own):
    (tmp_path / own).write_text("mine")
    with pytest.raises(InputError, match=r"a folder of its own|--overwrite"):
        export(small_pb, tmp_path, "--format", "savedmodel")
    assert contents(tmp_path) == {tmp_path / own: b"mine"}


@pytest.mark.parametrize("name", ["m.pb", "saved", "m.weights"])
def test_a_full_disk_leaves_nothing(small_pb, tmp_path, monkeypatch, name):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(InputError, match="No space left"):
        export(small_pb, tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "precision"), [("m.tflite", "int8"), ("m.pb", "bfloat16")])
def test_a_cut_picture_is_named_and_leaves_nothing(small_pb, photos, tmp_path, name, precision):
    (photos / "1.jpg").write_bytes((photos / "1.jpg").read_bytes()[:-200])
    with pytest.raises(InputError, match=r"1\.jpg"):
        export(small_pb, tmp_path / name, "--precision", precision, "--data", photos)
    assert list(tmp_path.iterdir()) == [photos]


def test_names_that_a_names_file_would_change(small_model, tmp_path):
    description = replace(small_model.description, names=("a", "b\nc", "d"))
    with pytest.raises(InputError, match="--names"):
        export_model(replace(small_model, description=description), tmp_path / "m.weights")
    assert not list(tmp_path.iterdir())


def test_notes_on_what_other_darknets_would_get_wrong(tmp_path, caplog):
    export_model(seeded_model(cfg_text("every_layer")), tmp_path / "a.weights")
    for phrase in ("mish", "groups in [route]", "scale_channels", "scale_x_y", "--fold-batch-norm"):
        assert phrase in caplog.text
    caplog.clear()
    export_model(seeded_model(), tmp_path / "b.weights", fold_batch_norm=True)
    assert not caplog.text


def test_a_reduced_export_reports_its_drift(small_pb, photos, tmp_path, capsys):
    export(small_pb, tmp_path / "m.bin", "--format=tflite", "--precision=int8", "--data", photos)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[:2] == ["ran in litert against NumPy", "pictures 3"]
    (overlaps,) = (line for line in lines if line.startswith("IoU of the boxes median "))
    assert 0.9 < float(overlaps.split()[5].rstrip(",")) < 1
    assert lines[-1] == "within the tolerance for int8"
    assert describe_model(locate(tmp_path / "m.bin")).precision == "int8"


def test_an_edited_cfg_or_trained_weights_are_kept(small_pb, tmp_path):
    export(small_pb, tmp_path / "m.weights")
    for name in ("m.cfg", "m.names", "m.weights"):
        edited = (tmp_path / name).read_bytes()[:-1] + b"\r"
        (tmp_path / name).write_bytes(edited)
        with pytest.raises(InputError, match=f"{name}: exists.*--overwrite"):
            export(small_pb, tmp_path / "m.weights")
        assert (tmp_path / name).read_bytes() == edited
        export(small_pb, tmp_path / "m.weights", "--overwrite")


@pytest.mark.parametrize(("resize", "mosaic"), [("letterbox", "0"), ("stretch", "1")])
def test_darknet_can_train_on_the_exported_cfg(small_files, tmp_path, resize, mosaic):
    model = seeded_model(cfg_text().replace("[net]", "[net]\nmosaic=1"))
    export_model(model, tmp_path / "m.weights", resize=resize)
    assert read_cfg(tmp_path / "m.cfg").training["mosaic"] == mosaic
    for cfg in (None, small_files[1]):
        assert describe_model(tmp_path / "m.weights", cfg=cfg).resize == resize


def test_bfloat16_is_written_where_it_cannot_run(small_pb, tmp_path, monkeypatch, caplog):
    def refuse(*arguments):
        raise tf.errors.AbortedError(None, None, "no such instructions")

    monkeypatch.setattr(tf.Session, "run", refuse)
    path = export(small_pb, tmp_path / "m.pb", "--precision", "bfloat16")
    assert "this processor cannot run the export" in caplog.text
    assert describe_model(locate(path)).precision == "bfloat16"


def test_many_pictures_are_thinned_evenly():
    assert spread_out(["a", "b"]) == ["a", "b"]
    assert spread_out(range(10 * MOST_PICTURES)) == list(range(0, 10 * MOST_PICTURES, 10))


@pytest.mark.parametrize("name", FORMATS)
def test_what_a_finished_file_cannot_change(finished, name):
    with pytest.raises(InputError, match="export it again with --size 64x64"):
        Detector(finished[name], size=64)
    with pytest.raises(InputError, match="tensorflow cannot run this file"):
        Detector(finished[name], runtime="tensorflow")
    with Detector(finished[name], size="96x64", resize="stretch") as detector:
        assert detector.description.resize == "stretch"


@pytest.mark.parametrize("name", FORMATS)
def test_files_that_are_not_ours(finished, tmp_path, name):
    content, path = finished[name].read_bytes(), tmp_path / name
    other = next(file for key, file in finished.items() if key != name).read_bytes()
    for changed, phrase in [
        (b"", "is empty"),
        (b"<!DOCTYPE html><html>", "HTML page"),
        (other, "cut short, or no"),
        (content.replace(b"yolov3_slim", b"another_key"), "holds no yolov3-slim description"),
        (content.replace(b'"format_version": 2', b'"format_version": 9'), "upgrade"),
        (content.replace(b"feature_map_1", b"feature_map_9"), "cannot run this file"),
    ]:
        path.write_bytes(changed)
        with pytest.raises(InputError, match=phrase):
            Detector(path)


@pytest.mark.parametrize("name", FORMATS)
def test_cut_files_are_refused_and_damaged_ones_raise_nothing_else(finished, tmp_path, name):
    rng, file = np.random.default_rng(0), ModelFile(FORMATS[name], tmp_path / name)
    whole = np.frombuffer(finished[name].read_bytes(), np.uint8)
    for length in rng.integers(1, len(whole) - 16, 100):
        file.path.write_bytes(whole[:length].tobytes())
        with pytest.raises(InputError):
            describe_model(file)
    refused = 0
    for _ in range(200):
        damaged = whole.copy()
        damaged[rng.integers(-100, 200, 3)] = rng.integers(0, 256, 3)
        file.path.write_bytes(damaged.tobytes())
        try:
            describe_model(file)
        except InputError:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize("name", FORMATS)
def test_a_running_model_outlives_a_new_export(finished, small_pb, tmp_path, monkeypatch, name):
    path = shutil.copy(finished[name], tmp_path / name)
    with Detector(path) as detector:
        before = detector.detect(picture(80, 60)).records()
        export(small_pb, path, "--size", 32, "--overwrite")
        for found in detector.stream([picture(80, 60)] * 50):
            assert_same_records(found.records(), before)
