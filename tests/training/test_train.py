"""`yolov3 train` from end to end, on small networks."""

import csv
import json
import logging
import os
import resource
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import cv2
import numpy as np
import pytest
from PIL import Image

from core import Detector
from core.cli import run_command
from core.darknet.cfg import read_cfg
from core.darknet.cfg_writer import format_cfg
from core.datasets.sample import write_sample_data
from core.detection.resize import network_input
from core.media.images import load_pixels
from core.models.loading import load_model
from core.models.locate import locate
from core.sample import CFG, WEIGHTS
from core.support.errors import InputError
from core.training import learner
from core.training.folder import RunFolder
from tests.helpers import ROOT, assert_refused, cfg_text, yolov3

MICRO = """
[net]
width=64
height=64
[convolutional]
batch_normalize=1
filters=8
size=3
stride=4
pad=1
activation=leaky
[convolutional]
batch_normalize=1
filters=8
size=3
stride=4
pad=1
activation=leaky
[convolutional]
filters=18
activation=linear
[yolo]
anchors=8,8, 20,20
classes=4
"""


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    write_sample_data(folder, 160, 20)
    (folder / "micro.cfg").write_text(MICRO)
    return folder


@pytest.fixture(autouse=True)
def _no_plots(monkeypatch, request):
    """Plots take longer than these runs do."""
    if "learnt" not in request.fixturenames:
        monkeypatch.setattr("core.training.history.can_plot", lambda: False)


def command(*words):
    return run_command([str(word) for word in words])


def micro(shapes, output, *flags):
    return ["train", "--data", shapes, "--cfg", shapes / "micro.cfg", "--output", output, *flags]


def arrays(run):
    return [array for conv in load_model(locate(run)).weights for array in conv.arrays]


def assert_equal_weights(first, second):
    for one, other in zip(arrays(first), arrays(second), strict=True):
        np.testing.assert_array_equal(one, other)


def log_of(run):
    with (run / "log.csv").open() as rows:
        return list(csv.DictReader(rows))


def last_step(run):
    return RunFolder(run).read_last().step


@pytest.fixture(scope="module")
def one_class(shapes, tmp_path_factory):
    """Finding shapes is learnt in seconds, and telling them apart only in minutes."""
    folder = shutil.copytree(shapes, tmp_path_factory.mktemp("one") / "data")
    (folder / "classes.txt").write_text("形状\n", encoding="utf-8")
    for labels in folder.glob("labels/*/*.txt"):
        labels.write_text("".join(f"0{line[1:]}\n" for line in labels.read_text().splitlines()))
    return folder


@pytest.fixture(scope="module")
def learnt(one_class, tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "形状 [1]"
    flags = ["--size", "128x96", "--steps", 400, "--save-every", 200, "--learning-rate", 0.004]
    flags += ["--zoom", 1.1, "--jitter", 0.05, "--flip", "both"]
    command("train", "--data", one_class, "--cfg", CFG, "--output", run, *flags)
    return run


SHORT = ("--steps", 12, "--save-every", 4, "--accumulate", 2, "--batch", 4, "--multi-scale")


@pytest.fixture(scope="module")
def unbroken(shapes, tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    command(*micro(shapes, run, *SHORT))
    return run


def test_it_learns_from_scratch_and_scores_the_same_frozen_in_a_new_process(
    learnt, one_class, tmp_path
):
    command("freeze", "--checkpoint", learnt, "--output", tmp_path / "shapes.pb")
    process = yolov3("eval", "--model", tmp_path / "shapes.pb", "--data", one_class, "--json", "-")
    ap50 = json.loads(process.stdout)["voc_ap50"]
    assert ap50 > 0.6
    assert ap50 == pytest.approx(float(log_of(learnt)[-1]["ap50"]), abs=0.01)
    assert load_model(locate(learnt)).description.names == ("形状",)
    for picture in ("curves.png", "batch.png"):
        with Image.open(learnt / picture) as opened:
            assert np.asarray(opened).std() > 10


def test_opencv_finds_the_same_in_the_exported_weights(learnt, shapes, tmp_path):
    command("export", "--model", learnt, "--output", tmp_path / "m.weights")
    theirs = cv2.dnn.readNetFromDarknet(str(tmp_path / "m.cfg"), str(tmp_path / "m.weights"))
    compared = 0
    with Detector(learnt) as detector:
        for path in sorted((shapes / "images" / "val").iterdir()):
            canvas, _ = network_input(
                load_pixels(path), detector.description.network.size, "stretch"
            )
            theirs.setInput(canvas.transpose(2, 0, 1)[None])
            rows = np.concatenate(theirs.forward(theirs.getUnconnectedOutLayersNames()))
            corners = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])
            corners = corners.clip(0, 1) * (384, 288, 384, 288)
            found = detector.detect(path)
            for box, score, class_id in zip(
                found.boxes, found.scores, found.class_ids, strict=True
            ):
                near = np.abs(corners - box).max(axis=1) < 0.5
                assert (np.abs(rows[near, 5 + class_id] - score) < 0.01).any()
                compared += 1
    assert compared > 10


def test_frozen_layers_stay_and_the_rest_learn(shapes, tmp_path):
    flags = ("--frozen", "backbone", "--steps", 2, "--size", 64, "--hold-out", 0)
    command("train", "--data", shapes, "--weights", WEIGHTS, "--output", tmp_path, *flags)
    before, after = (load_model(locate(path)) for path in (WEIGHTS, tmp_path))
    same = [
        {np.array_equal(*pair) for pair in zip(old.arrays, new.arrays, strict=True)}
        for old, new in zip(before.weights, after.weights, strict=True)
    ]
    assert same == [{True}] * 11 + [{False}] * 7
    assert after.description.network.layers == before.description.network.layers


def test_every_kind_of_layer_trains_in_grey_by_the_cfgs_recipe(shapes, tmp_path, caplog):
    caplog.set_level(logging.INFO, "core")
    (cfg := tmp_path / "every.cfg").write_text(cfg_text("every_layer"))
    settings = "channels=1\nbatch=4\nsubdivisions=2\nmax_batches=3\nangle=7"
    cfg.write_text(format_cfg(read_cfg(cfg)).replace("channels=3", settings, 1))
    command(
        "train", "--data", shapes, "--cfg", cfg, "--recipe", "cfg", "--output", tmp_path / "run"
    )
    assert [row["step"] for row in log_of(tmp_path / "run")] == ["1", "2", "3"]
    assert "unused: the cfg's angle=7" in caplog.text


def test_bfloat16_follows_float32_or_says_that_it_cannot(shapes, unbroken, tmp_path):
    try:
        command(*micro(shapes, tmp_path, *SHORT, "--precision", "bfloat16"))
    except InputError as error:
        assert "use --precision float32" in str(error)
        return
    half, full = ([float(row["total"]) for row in log_of(run)] for run in (tmp_path, unbroken))
    assert half != full
    assert half == pytest.approx(full, rel=0.05)


def test_accumulating_equals_a_larger_batch(shapes, tmp_path):
    (cfg := tmp_path / "plain.cfg").write_text(MICRO.replace("batch_normalize=1", ""))
    for name, flags in (("one", ("--batch", 6)), ("three", ("--batch", 2, "--accumulate", 3))):
        flags += ("--cfg", cfg, "--steps", 3, "--optimizer", "sgd", "--learning-rate", 0.01)
        command(*micro(shapes, tmp_path / name, *flags))
    for one, three in zip(arrays(tmp_path / "one"), arrays(tmp_path / "three"), strict=True):
        np.testing.assert_allclose(one, three, atol=1e-5)


def after_step(monkeypatch, when, action):
    take_step = learner.Learner.take_step

    def watched(self, step):
        losses = take_step(self, step)
        if step == when:
            action(self)
        return losses

    monkeypatch.setattr(learner.Learner, "take_step", watched)


def test_ctrl_c_loses_no_step_and_the_run_ends_as_an_unbroken_one(shapes, unbroken, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        after_step(patch, 6, interrupt)
        command(*micro(shapes, tmp_path / "run", *SHORT))
    assert last_step(tmp_path / "run") == 6
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    command("train", "--resume", moved)
    assert_equal_weights(moved / "last", unbroken / "last")
    assert_equal_weights(moved, unbroken)


def test_a_full_disk_leaves_the_last_whole_checkpoint(shapes, unbroken, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        after_step(patch, 7, lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1])))
        with pytest.raises(InputError, match=r"could not be written.*goes on from step 4"):
            command(*micro(shapes, tmp_path, *SHORT))
    command(*micro(shapes, tmp_path, *SHORT, "--resume"))
    assert_equal_weights(tmp_path / "last", unbroken / "last")


@pytest.mark.parametrize("when", [6, 8], ids=["in the loss", "in the weights alone"])
def test_divergence_never_reaches_a_checkpoint(shapes, tmp_path, monkeypatch, when):
    def poison(self):
        kernel = self._weights[0][0]
        nans = np.full(kernel.shape, np.nan)
        self._session.run(kernel.initializer, {kernel.initializer.inputs[1]: nans})

    after_step(monkeypatch, when, poison)
    with pytest.raises(InputError, match="diverged"):
        command(*micro(shapes, tmp_path, *SHORT))
    assert last_step(tmp_path) == 4
    assert all(np.isfinite(array).all() for array in arrays(tmp_path))


def test_a_picture_that_breaks_during_the_run_is_named(shapes, tmp_path, monkeypatch):
    data = shutil.copytree(shapes, tmp_path / "data")

    def cut(_):
        for path in (data / "images" / "train").iterdir():
            path.write_bytes(path.read_bytes()[:2000])

    after_step(monkeypatch, 2, cut)
    with pytest.raises(InputError, match=r"\d\.jpg: could not be read"):
        command(*micro(data, tmp_path / "run", "--steps", 100))
    assert last_step(tmp_path / "run") >= 2


def test_a_run_is_never_overwritten_or_changed(shapes, unbroken, tmp_path):
    run = shutil.copytree(unbroken, tmp_path / "run")
    assert_refused(yolov3(*micro(shapes, run)), "--resume")
    assert_refused(yolov3(*micro(shapes, shapes)), "not empty")
    assert_refused(yolov3("train", "--resume", run, "--seed", 3), "--seed 0")
    assert_refused(yolov3("train", "--resume", tmp_path), "no run")
    with RunFolder(run).claimed():
        assert_refused(yolov3("train", "--resume", run), "another process")
    with pytest.raises(InputError, match="labels have changed"):
        write_sample_data(tmp_path / "other", 10, 2, seed=1)
        command("train", "--resume", run, "--data", tmp_path / "other")
    assert_equal_weights(run / "last", unbroken / "last")

    state = next((run / "last").glob("*.npz"))
    state.write_bytes(state.read_bytes()[:500])
    assert_refused(yolov3("train", "--resume", run), state.name, "damaged")
    plan = run / "run.json"
    plan.write_text(plan.read_text().replace('"format_version": 1', '"format_version": 2'))
    assert_refused(yolov3("train", "--resume", run), "upgrade")


def test_bad_labels_and_settings_are_refused_before_anything_is_written(shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    with pytest.raises(InputError, match="zoom is 0"):
        command(*micro(data, tmp_path / "run", "--zoom", 0))
    (data / "labels" / "train" / "00007.txt").write_text("9 0.5 0.5 0.2 0.2\n")
    with pytest.raises(InputError, match=r"00007\.txt, line 1"):
        command(*micro(data, tmp_path / "run"))
    assert not (tmp_path / "run").exists()


# A worker as `yolov3 train` runs it, which also keeps its own final weights and can be held up.
WORKER = """
import os, sys, time
import numpy as np
from core.cli import main
from core.training.learner import Learner

take_step = Learner.take_step

def watched(self, step):
    losses = take_step(self, step)
    if step == int(os.environ["HOLD_AT"]):
        time.sleep(600)
    np.savez(os.environ["WEIGHTS"], *(a for conv in self.model().weights for a in conv.arrays))
    return losses

Learner.take_step = watched
sys.exit(main())
"""


def start_workers(stack, folder, words, hold_at=0):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b)]}
    for rank in (0, 1):
        environment = {
            **os.environ,
            "PYTHONPATH": str(ROOT),
            "TF_CONFIG": json.dumps(
                {"cluster": cluster, "task": {"type": "worker", "index": rank}}
            ),
            "WEIGHTS": str(folder / f"{rank}.npz"),
            "HOLD_AT": str(hold_at * rank),
        }
        words_here = [sys.executable, "-c", WORKER, *map(str, words), "--threads", "1"]
        worker = subprocess.Popen(words_here, env=environment, stderr=subprocess.PIPE, text=True)
        stack.enter_context(worker)
        stack.callback(worker.kill)
        yield worker


def test_two_workers_learn_as_one_and_resume_after_a_kill(shapes, unbroken, tmp_path):
    run = tmp_path / "run"
    words = micro(shapes, run, "--steps", 12, "--save-every", 4, "--batch", 8, "--multi-scale")
    with ExitStack() as stack:
        chief, other = start_workers(stack, tmp_path, words, hold_at=6)
        while not (run / "log.csv").exists():
            assert chief.poll() is None, chief.stderr.read()
            time.sleep(0.05)
        time.sleep(1)
        other.kill()
        assert "start all of them again with --resume" in chief.communicate(timeout=120)[1]
        assert chief.returncode == 2 and last_step(run) == 4

        for worker in list(start_workers(stack, tmp_path, [*words, "--resume"])):
            messages = worker.communicate(timeout=180)[1]
            assert worker.returncode == 0, messages
    first, second = (list(np.load(tmp_path / f"{rank}.npz").values()) for rank in (0, 1))
    for one, other, saved in zip(first, second, arrays(run / "last"), strict=True):
        np.testing.assert_array_equal(one, other)
        np.testing.assert_array_equal(one, saved)
    # Two batches of 4 in turn are what two workers take at once, but for the moving statistics.
    together, alone = (load_model(locate(each / "last")).weights for each in (run, unbroken))
    for one, other in zip(together, alone, strict=True):
        np.testing.assert_allclose(one.kernel, other.kernel, atol=1e-4)
        np.testing.assert_allclose(one.bias, other.bias, atol=1e-4)
