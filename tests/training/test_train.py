"""`yolov3 train` from end to end, on small networks."""

import errno
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from PIL import Image

from core import Detector, resume_training, train
from core.darknet.cfg import read_cfg
from core.darknet.cfg_writer import format_cfg
from core.datasets.sample import write_sample_data
from core.detection.resize import network_input
from core.media.images import load_pixels
from core.models.loading import load_model
from core.models.locate import locate
from core.sample import CFG
from core.support.errors import InputError
from core.support.versions import FORMAT_VERSION
from core.training import session
from core.training.folder import RunFolder
from tests.helpers import ROOT, assert_refused, cfg_text, yolov3
from tests.training.runs import (
    MICRO,
    SHORT,
    arrays,
    assert_equal_weights,
    command,
    last_step,
    log_of,
    micro,
)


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


@pytest.mark.slow
def test_it_learns_from_scratch_and_scores_the_same_frozen_in_a_new_process(
    learnt, one_class, tmp_path
):
    command("freeze", "--checkpoint", learnt, "--output", tmp_path / "shapes.pb")
    process = yolov3("eval", "--model", tmp_path / "shapes.pb", "--data", one_class, "--json", "-")
    ap50 = json.loads(process.stdout)["voc_ap50"]
    assert ap50 > 0.6
    (best,) = (row for row in log_of(learnt) if (learnt / f"best-{row['step']}.index").exists())
    assert ap50 == pytest.approx(float(best["ap50"]), abs=0.01)
    assert load_model(locate(learnt)).description.names == ("形状",)
    for picture in ("curves.png", "batch.png"):
        with Image.open(learnt / picture) as opened:
            assert np.asarray(opened).std() > 10


@pytest.mark.slow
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


@pytest.mark.slow
def test_every_kind_of_layer_trains_in_grey_by_the_cfgs_recipe(shapes, tmp_path, caplog):
    (cfg := tmp_path / "every.cfg").write_text(cfg_text("every_layer"))
    settings = "channels=1\nbatch=4\nsubdivisions=2\nmax_batches=3\nangle=7"
    cfg.write_text(format_cfg(read_cfg(cfg)).replace("channels=3", settings, 1))
    command(
        "train", "--data", shapes, "--cfg", cfg, "--recipe", "cfg", "--output", tmp_path / "run"
    )
    assert [row["step"] for row in log_of(tmp_path / "run")] == ["1", "2", "3"]
    assert "unused: the cfg's angle=7" in caplog.text


@pytest.mark.slow
def test_bfloat16_follows_float32(shapes, unbroken, tmp_path):
    try:
        command(*micro(shapes, tmp_path, *SHORT, "--precision", "bfloat16"))
    except InputError as error:
        assert "use --precision float32" in str(error)
        features = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
        assert "avx512" not in features, "refused on a processor that has it"
        pytest.skip("this processor has no bfloat16")
    half, full = ([float(row["total"]) for row in log_of(run)] for run in (tmp_path, unbroken))
    assert half != full
    assert half == pytest.approx(full, rel=0.05)


@pytest.mark.slow
def test_accumulating_equals_a_larger_batch(shapes, tmp_path):
    (cfg := tmp_path / "plain.cfg").write_text(MICRO.replace("batch_normalize=1", ""))
    for name, flags in (("one", ("--batch", 6)), ("three", ("--batch", 2, "--accumulate", 3))):
        flags += ("--cfg", cfg, "--steps", 3, "--optimizer", "sgd", "--learning-rate", 0.01)
        command("train", "--data", shapes, "--output", tmp_path / name, *flags)
    for one, three in zip(arrays(tmp_path / "one"), arrays(tmp_path / "three"), strict=True):
        np.testing.assert_allclose(one, three, atol=1e-5)


@pytest.mark.slow
def test_a_lone_picture_trains_the_same_beside_its_copy(shapes, tmp_path, monkeypatch):
    settings = {"cfg": shapes / "micro.cfg", "steps": 2, "batch": 1, "optimizer": "sgd"}
    for copies in (1, 2):
        monkeypatch.setattr("core.training.session.least_batch", lambda copies=copies: copies)
        train(shapes, tmp_path / str(copies), freeze_batch_norm=False, **settings)
    for alone, doubled in zip(*(load_model(tmp_path / it).weights for it in "12"), strict=True):
        np.testing.assert_allclose(alone.kernel, doubled.kernel, atol=1e-6)
        np.testing.assert_allclose(alone.bias, doubled.bias, atol=1e-6)


def after_step(monkeypatch, when, action):
    take_step = session.TrainingSession.take_step

    def watched(self, step):
        losses = take_step(self, step)
        if step == when:
            action(self)
        return losses

    monkeypatch.setattr(session.TrainingSession, "take_step", watched)


@pytest.mark.slow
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


KILLED = """
import os, signal, sys
from core import train
from core.training import history
from core.training.session import TrainingSession

def run(name):
    train(sys.argv[1], name, cfg="m.cfg", steps=4, save_every=2, batch=2, multi_scale=True)

def take_or_die(self, step, take_step=TrainingSession.take_step):
    return take_step(self, step) if step < 4 else os.kill(os.getpid(), signal.SIGKILL)

history.can_plot = lambda: False
run("unbroken")
TrainingSession.take_step = take_or_die
run("killed")
"""


@pytest.mark.slow
def test_a_killed_run_ends_as_an_unbroken_one_with_tensorflows_own_kernels(
    shapes, tmp_path, monkeypatch
):
    """On older processors these are not oneDNN's, and have no gradient for a dilation."""
    dilated = "[convolutional]\nfilters=8\nsize=3\npad=1\ndilation=2\ngroups=2\nactivation=mish\n"
    last = "[convolutional]\nfilters=18"
    (tmp_path / "m.cfg").write_text(MICRO.replace(last, f"{dilated}[reorg]\nstride=2\n{last}"))
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    words = [sys.executable, "-c", KILLED, shapes]
    killed = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert last_step(tmp_path / "killed") == 2
    resumed = yolov3("train", "--resume", tmp_path / "killed")
    assert resumed.returncode == 0, resumed.stderr
    ends = (arrays(tmp_path / name / "last") for name in ("killed", "unbroken"))
    for one, other in zip(*ends, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-6, atol=1e-6)  # the last bit can differ


@pytest.mark.slow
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


@pytest.mark.slow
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
    config = run / "run.json"
    config.write_text(json.dumps({**json.loads(config.read_text()), "format_version": 99}))
    assert_refused(yolov3("train", "--resume", run), "upgrade")


def test_bad_labels_and_settings_are_refused_before_anything_is_written(shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    with pytest.raises(InputError, match="zoom is 0"):
        command(*micro(data, tmp_path / "run", "--zoom", 0))
    (data / "labels" / "train" / "00007.txt").write_text("9 0.5 0.5 0.2 0.2\n")
    with pytest.raises(InputError, match=r"00007\.txt, line 1"):
        command(*micro(data, tmp_path / "run"))
    assert not (tmp_path / "run").exists()


def test_a_file_system_without_locks_will_do(shapes, tmp_path, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", no_locks)
    result = train(shapes, tmp_path, cfg=shapes / "micro.cfg", steps=1)
    assert result.best.step == 1


def test_the_function_refuses_what_the_command_would(shapes, tmp_path):
    for wrong in (
        {"epochs": 3},
        {"flip": "up"},
        {"recipe": "mine"},
        {"hold_out": 1},
        {"threads": 0},
        {"frozen": "all"},
        {"frozen": -1},
        {"steps": 2.5},
        {"zoom": "1.5"},
    ):
        with pytest.raises(InputError, match=next(iter(wrong)).replace("_", "-")):
            train(shapes, tmp_path / "run", cfg=shapes / "micro.cfg", **wrong)
    with pytest.raises(InputError, match="balance_anchors is 'no'; expected True or False"):
        train(shapes, tmp_path / "run", cfg=shapes / "micro.cfg", balance_anchors="no")
    assert not (tmp_path / "run").exists()


def test_tensorboard_gets_what_the_log_has(unbroken):
    (file,) = unbroken.glob("events.out.tfevents.*")
    events = list(tf.train.summary_iterator(str(file)))
    scalars = {(it.step, one.tag): one.simple_value for it in events for one in it.summary.value}
    assert events[0].file_version == "brain.Event:2"
    for row in (rows := log_of(unbroken)):
        assert scalars[int(row["step"]), "loss/total"] == pytest.approx(float(row["total"]))
    assert scalars[12, "validation/AP50"] == pytest.approx(100 * float(rows[-1]["ap50"]))


def test_the_published_weights_are_the_average_of_the_trained_ones(shapes, tmp_path, monkeypatch):
    kernels = {}
    for step in (8, 10):
        after_step(monkeypatch, step, lambda it, n=step: kernels.update({n: it.model().weights[0]}))
    take_step = session.TrainingSession.take_step

    def first_noting_the_start(self, step):
        kernels.setdefault(0, self.model().weights[0])
        return take_step(self, step)

    monkeypatch.setattr(session.TrainingSession, "take_step", first_noting_the_start)
    command(*micro(shapes, tmp_path, "--steps", 10, "--ema", 0.46))
    kept_at_8, kept_at_10 = (8 / 18) ** 8, 0.46**2
    averaged = load_model(locate(tmp_path)).weights[0].arrays
    for ours, *steps in zip(averaged, *(kernels[n].arrays for n in (0, 8, 10)), strict=True):
        at_8 = kept_at_8 * steps[0] + (1 - kept_at_8) * steps[1]
        np.testing.assert_allclose(ours, kept_at_10 * at_8 + (1 - kept_at_10) * steps[2], atol=1e-6)


# Left to itself, TensorFlow's pool has a thread for each core.
COUNT_THREADS = """
import os, sys
from core import train
from core.training.session import TrainingSession

def count(self):
    print(len(os.listdir("/proc/self/task")))

TrainingSession.close = count
train(sys.argv[1], sys.argv[2], cfg=sys.argv[1] + "/micro.cfg", steps=1, threads=int(sys.argv[3]))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_threads_size_the_pool_before_any_other_session_can(shapes, tmp_path):
    asked = 10 * os.cpu_count() + 100
    words = [sys.executable, "-c", COUNT_THREADS, shapes, tmp_path, str(asked)]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert int(done.stdout or 0) > asked, done.stderr


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_run_keeps_its_loss(version, tmp_path):
    run = shutil.copytree(ROOT / "tests" / "stored" / f"version-{version}" / "run", tmp_path / "r")
    loss = RunFolder(run).read_config().recipe.loss
    assert (loss.ignore_threshold, loss.anchor_weights) == (0.7, ())
    with pytest.raises(InputError, match="with --balance-anchors off, which cannot change"):
        command("train", "--resume", run, "--balance-anchors")


@pytest.mark.slow
def test_a_run_of_format_version_1_resumes(tmp_path):
    run = shutil.copytree(ROOT / "tests" / "stored" / "version-1" / "run", tmp_path / "run")
    write_sample_data(tmp_path / "shapes", 8, 2)
    before = log_of(run)
    result = resume_training(run, data=tmp_path / "shapes", steps=5)
    assert [row.step for row in result.history] == [1, 2, 3, 4, 5]
    assert [row["total"] for row in log_of(run)[:3]] == [row["total"] for row in before]
    assert json.loads((run / "run.json").read_text())["format_version"] == FORMAT_VERSION
    assert resume_training(run, steps=6).history[-1].step == 6
