"""Checkpoints and frozen graphs, through the commands."""

import json
import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from core import Detector, convert, describe_model, yolov3
from core.cli import run_command
from core.darknet.cfg_writer import format_cfg
from core.darknet.stock import COCO_ANCHORS, stock_network
from core.graph.checkpoint import write_checkpoint
from core.models.loading import load_model
from core.models.locate import locate
from core.support.errors import InputError
from core.support.size import Size
from tests import helpers
from tests.helpers import (
    ROOT,
    assert_refused,
    freeze,
    load_graph,
    picture,
    seeded_model,
    write_darknet,
)


def command(*words):
    assert run_command([str(word) for word in words]) == 0


def read_graph(path):
    return tf.GraphDef.FromString(path.read_bytes())


@pytest.fixture(scope="module")
def converted(small_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted") / "我的 [models]"
    names = folder.parent / "m.names"
    names.write_text("猫\ndog\nhot dog\n", encoding="utf-8")
    weights, cfg = small_files
    command(
        "convert",
        "--weights",
        weights,
        "--cfg",
        cfg,
        "--names",
        names,
        "--output",
        folder / "v1.0",
        "--freeze",
    )
    return folder / "v1.0"


@pytest.mark.slow
def test_the_three_documented_commands(shared, tmp_path):
    for line in (
        f"convert_weight.py --weights {shared}/models/yolov3-tiny.weights --output out/tiny",
        "freeze_graph.py --checkpoint out/tiny --output out/tiny.pb",
        f"demo.py {shared}/images/dog.jpg --model out/tiny.pb --output out/pictures"
        " --json out/dog.jsonl",
    ):
        script, *words = line.split()
        done = subprocess.run(
            [sys.executable, ROOT / script, *words],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=True,
        )
        assert len(done.stderr.splitlines()) <= 2, done.stderr
    found = json.loads((tmp_path / "out/dog.jsonl").read_text())["detections"]
    for name in ("dog", "bicycle", "car"):
        assert name in done.stdout
        assert name in [row["class_name"] for row in found]
    assert (tmp_path / "out/pictures/dog.jpg").is_file()


def test_every_form_of_a_model_detects_the_same(converted, small_files, tmp_path):
    command(
        "freeze", "--checkpoint", converted, "--kind", "heads", "--output", tmp_path / "heads.pb"
    )
    image = picture(120, 91)
    expected = Detector(small_files[0], cfg=small_files[1]).detect(image)
    assert len(expected) > 5
    for model in (
        converted,
        f"{converted}.index",
        converted.parent,
        f"{converted}.pb",
        tmp_path / "heads.pb",
    ):
        found = Detector(model).detect(image)
        assert found.names == ("猫", "dog", "hot dog")
        np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-3)


def test_a_checkpoint_holds_every_float_unchanged(converted, small_model):
    for ours, original in zip(
        load_model(locate(converted)).weights, small_model.weights, strict=True
    ):
        assert all(map(np.array_equal, ours.arrays, original.arrays))


def test_a_graph_gives_its_weights_back(tmp_path):
    model = seeded_model(helpers.cfg_text("every_layer"))
    (tmp_path / "m.pb").write_bytes(freeze(model).SerializeToString())
    for ours, original in zip(
        load_model(locate(tmp_path / "m.pb")).weights, model.weights, strict=True
    ):
        assert all(map(np.array_equal, ours.arrays, original.folded().arrays))


def test_size_and_resize_are_stored_and_anchors_stay(converted, tmp_path):
    output = tmp_path / "m.pb"
    command(
        "freeze",
        "--checkpoint",
        converted,
        "--output",
        output,
        "--size",
        "160x32",
        "--resize",
        "stretch",
    )
    with load_graph(read_graph(output)) as session:
        stored = json.loads(session.graph.get_operation_by_name("inputs").get_attr("_yolov3_slim"))
        assert session.graph.get_tensor_by_name("inputs:0").shape.as_list() == [None, 32, 160, 3]
        assert session.run("class_names:0")[0].decode() == "猫"
    assert (stored["format_version"], stored["width"], stored["resize"]) == (2, 160, "stretch")
    assert stored["heads"][0]["anchors"] == [[28, 20], [30, 44], [60, 48]]
    assert Detector(output, size=64).description.network.size == Size(64, 64)


def test_only_inference_is_left_and_every_convolution_is_fused(small_pb, small_model):
    graph_def = read_graph(small_pb)
    assert not any(node.device for node in graph_def.node)
    for word in ("BatchNorm", "Variable", "VarHandle", "Assign", "PyFunc", "Mkl", "Fused"):
        assert not any(word in node.op for node in graph_def.node)
    trace = tf.RunMetadata()
    with load_graph(graph_def) as session:
        options = tf.RunOptions(output_partition_graphs=True)
        session.run("boxes:0", {"images:0": [picture(50, 40)]}, options, trace)
    ran = [node.op for graph in trace.partition_graphs for node in graph.node]
    assert sum("FusedConv2D" in op for op in ran) == len(small_model.weights)
    assert not {"BiasAdd", "LeakyRelu", "Conv2D"} & set(ran)


@pytest.mark.slow
def test_yolov3_restores_into_the_documented_class_and_old_ports_freeze(tmp_path):
    network = stock_network("yolov3").with_classes(2).with_size(Size(64, 32))
    weights, cfg = write_darknet(seeded_model(format_cfg(network)), tmp_path)
    command("convert", "--weights", weights, "--cfg", cfg, "--output", tmp_path / "ours")
    inputs = np.random.default_rng(0).random((1, 32, 64, 3), np.float32)
    with tf.Graph().as_default(), tf.Session() as session:
        with tf.variable_scope("yolov3"):
            maps = yolov3.yolov3(2, COCO_ANCHORS).forward(tf.constant(inputs))
        tf.train.Saver().restore(session, str(tmp_path / "ours"))
        expected = session.run(maps)
        renamed = {
            each.op.name.replace("yolov3/", "my/detector/"): each for each in tf.global_variables()
        }
        slot = renamed["my/detector/darknet-53/Conv/weights/Adam"] = tf.Variable(0.0)
        session.run(slot.initializer)
        tf.train.Saver(renamed).save(session, str(tmp_path / "old"), write_meta_graph=False)

    words = [
        "freeze",
        "--checkpoint",
        tmp_path / "old",
        "--output",
        tmp_path / "old.pb",
        "--kind",
        "heads",
    ]
    with pytest.raises(InputError, match=r"fits yolov3 with 2 classes.*--anchors"):
        command(*words)
    (tmp_path / "names").write_text("a\nb\n")
    command(*words, "--size", "64x32", "--names", tmp_path / "names", "--anchors", COCO_ANCHORS)
    with load_graph(read_graph(tmp_path / "old.pb")) as session:
        found = session.run([f"feature_map_{n}:0" for n in (1, 2, 3)], {"inputs:0": inputs})
    for ours, theirs in zip(found, expected, strict=True):
        assert np.abs(ours - theirs).max() < 1e-4 * np.abs(theirs).max()
    shutil.rmtree(tmp_path)  # a gigabyte


@pytest.mark.parametrize(
    ("suffix", "change", "phrase"),
    [
        (".index", lambda content: content[:-9], "cut short"),
        (".data-00000-of-00001", lambda content: content[:-9], "cut short"),
        (".data-00000-of-00001", lambda content: content[::-1], "damaged"),
        (".data-00000-of-00001", None, ".data file is missing"),
        (".index", None, "index is missing"),
        *(
            (part, lambda content: b"version https://git-lfs.github.com/spec/v1\n", "LFS pointer")
            for part in (".index", ".data-00000-of-00001", ".config.json")
        ),
        (".config.json", None, "restore that file"),
        (".config.json", lambda content: content[:-9], "damaged"),
        (
            ".config.json",
            lambda content: content.replace(b'version": 2', b'version": 3'),
            "upgrade",
        ),
        (
            ".config.json",
            lambda content: content.replace(b"filters=32", b"filters=30"),
            "different",
        ),
        (".pb", lambda content: content[:-999], "cut short"),
        (".pb", lambda content: b"", "empty"),
        (
            ".pb",
            lambda content: content.replace(b"_yolov3_slim", b"_another_one"),
            "not written by",
        ),
        (".pb", lambda content: content.replace(b'version": 2', b'version": 3'), "upgrade"),
    ],
)
def test_damaged_models(converted, tmp_path, suffix, change, phrase):
    shutil.copytree(converted.parent, tmp_path, dirs_exist_ok=True)
    part = tmp_path / f"v1.0{suffix}"
    part.write_bytes(change(part.read_bytes())) if change else part.unlink()
    with pytest.raises(InputError, match=phrase):
        Detector(part if suffix == ".pb" else tmp_path / "v1.0")


def test_another_models_description_is_refused(small_model, tmp_path):
    write_checkpoint(small_model, tmp_path / "a")
    write_checkpoint(seeded_model(seed=1), tmp_path / "b")
    own = json.loads((tmp_path / "a.config.json").read_text())
    (tmp_path / "a.config.json").write_text(json.dumps(own | {"names": ["x", "y", "z"]}))
    assert describe_model(tmp_path / "a").names == ("x", "y", "z")
    del own["checkpoint_checksum"]
    for other in (
        (tmp_path / "b.config.json").read_text(),
        json.dumps(own | {"format_version": 1}),
    ):
        (tmp_path / "a.config.json").write_text(other)
        with pytest.raises(InputError, match="describes another checkpoint"):
            Detector(tmp_path / "a")


def test_a_folder_with_an_official_name_wins(converted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(converted.parent, "yolov3-tiny")
    assert describe_model("yolov3-tiny").names[0] == "猫"
    (tmp_path / "yolov3").mkdir()
    with pytest.raises(InputError, match="could not download"):
        describe_model("yolov3")
    (tmp_path / "yolov3" / "mine.weights").touch()
    with pytest.raises(InputError, match=r"name a model's file, as yolov3.mine"):
        describe_model("yolov3")


def test_convert_replaces_only_its_own_unchanged_output(small_model, small_files, tmp_path, caplog):
    weights, cfg = small_files
    with caplog.at_level("INFO"):
        for _ in range(2):
            command("convert", "--weights", weights, "--cfg", cfg, "--output", tmp_path / "m")
    assert "letterboxed, as in pjreddie's Darknet, whose header (0.2.0)" in caplog.text
    write_checkpoint(seeded_model(seed=1), tmp_path / "m")  # as if copied out of a run
    with pytest.raises(InputError, match="--overwrite"):
        convert(weights, tmp_path / "m", cfg=cfg)
    convert(weights, tmp_path / "m", cfg=cfg, overwrite=True)
    assert np.array_equal(load_model(tmp_path / "m").weights[0].bias, small_model.weights[0].bias)


def test_outputs_never_replace_inputs(converted):
    graph = f"{converted}.pb"
    assert_refused(
        helpers.yolov3("freeze", "--checkpoint", graph, "--output", graph), "also an input"
    )


def test_convert_never_replaces_a_trained_checkpoint(small_files, tmp_path):
    stored = ROOT / "tests" / "stored" / "version-1"
    shutil.copytree(stored, tmp_path, dirs_exist_ok=True)
    (tmp_path / "checkpoint.config.json").unlink()  # now it looks like an old port's
    for prefix in ("checkpoint", "run/best-3", "run/last/step-3"):
        words = [
            "--weights",
            small_files[0],
            "--cfg",
            small_files[1],
            "--output",
            tmp_path / prefix,
        ]
        assert_refused(helpers.yolov3("convert", *words), "--overwrite")


def test_stored_thresholds_are_shown_and_kept(small_pb, tmp_path, capsys):
    command("export", "--model", small_pb, "--output", tmp_path / "a.pb", "--score", 0.75)
    command("freeze", "--checkpoint", tmp_path / "a.pb", "--output", tmp_path / "b.pb")
    command("inspect", tmp_path / "b.pb")
    assert "optional (0.75)" in capsys.readouterr().out
    with load_graph(read_graph(tmp_path / "b.pb")) as session:
        assert session.run("score_threshold:0") == 0.75


def test_a_cfg_can_ask_for_stretching():
    text = helpers.cfg_text().replace("[net]", "[net]\nletter_box=0")
    assert seeded_model(text).description.resize == "stretch"


@pytest.mark.slow
def test_a_full_disk_leaves_the_old_checkpoint(converted, small_files, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    shutil.copytree(converted.parent, tmp_path, dirs_exist_ok=True)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    words = ["--weights", small_files[0], "--cfg", small_files[1], "--output", tmp_path / "v1.0"]
    assert_refused(
        helpers.yolov3("convert", *words, preexec_fn=limit_file_size), "could not be written"
    )
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
