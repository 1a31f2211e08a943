"""Several workers. They listen on every interface, so they only start in a network namespace."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from core.models.loading import load_model
from core.models.locate import locate
from core.support.errors import InputError
from core.training.cluster import Cluster
from core.training.recipe import Recipe
from core.training.session import TrainingSession
from core.training.strategy import Strategy
from tests.helpers import ROOT, yolov3
from tests.training.runs import SHORT, arrays, command, last_step, micro

ADDRESSES = ("127.0.0.1:23456", "127.0.0.1:23457")

# A worker as `yolov3 train` runs it, which also keeps its own final weights and can be held up.
WORKER = """
import os, sys, time
import numpy as np
from core.cli import main
from core.training.session import TrainingSession

take_step = TrainingSession.take_step

def watched(self, step):
    losses = take_step(self, step)
    if step == int(os.environ["HOLD_AT"]):
        time.sleep(600)
    np.savez(os.environ["WEIGHTS"], *(a for conv in self.model().weights for a in conv.arrays))
    return losses

TrainingSession.take_step = watched
sys.exit(main())
"""


def tf_config(rank):
    return json.dumps({"cluster": {"worker": ADDRESSES}, "task": {"type": "worker", "index": rank}})


@pytest.fixture
def isolated():
    """The words that run a command in a new network namespace, which has only a loopback."""
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        pytest.skip("needs unshare, nsenter and ip")
    hold = ["unshare", "-rn", "sh", "-c", "ip link set lo up && echo ready && exec cat"]
    with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"ready\n":
            pytest.skip("this system allows no network namespace")
        yield ["nsenter", "--target", str(holder.pid), "--user", "--net", "--preserve-credentials"]


def test_workers_start_only_on_a_network_that_is_said_to_be_trusted(shapes, tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", tf_config(0))
    monkeypatch.setattr(Strategy, "_join", lambda _: pytest.fail("a server would have started"))
    for words in (micro(shapes, tmp_path / "run"), ["train", "--resume", tmp_path / "run"]):
        with pytest.raises(InputError, match="--trusted-network"):
            command(*words)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("raised", "reported", "words"),
    [
        (tf.errors.UnavailableError, InputError, "lost touch"),
        (tf.errors.InvalidArgumentError, tf.errors.InvalidArgumentError, "its own fault"),
    ],
)
def test_a_workers_own_error_is_not_blamed_on_the_others(raised, reported, words):
    worker = object.__new__(TrainingSession)
    worker._loading_error, worker._recipe = None, Recipe()
    worker._strategy = SimpleNamespace(cluster=Cluster(ADDRESSES))
    with pytest.raises(reported, match=words), worker._explained():
        raise raised(None, None, "its own fault")


def start_workers(stack, isolated, folder, words, hold_at=0):
    for rank in (0, 1):
        environment = {
            **os.environ,
            "PYTHONPATH": str(ROOT),
            "TF_CONFIG": tf_config(rank),
            "WEIGHTS": str(folder / f"{rank}.npz"),
            "HOLD_AT": str(hold_at * rank),
        }
        words_here = [*isolated, sys.executable, "-c", WORKER, *map(str, words)]
        words_here += ["--threads", "1", "--trusted-network"]
        worker = subprocess.Popen(words_here, env=environment, stderr=subprocess.PIPE, text=True)
        stack.enter_context(worker)
        stack.callback(worker.kill)
        yield worker


@pytest.mark.slow
def test_two_workers_learn_as_one_and_resume_after_a_kill(isolated, shapes, tmp_path):
    run = tmp_path / "run"
    words = micro(shapes, run, "--steps", 12, "--save-every", 4, "--batch", 8, "--multi-scale")
    with ExitStack() as stack:
        chief, other = start_workers(stack, isolated, tmp_path, words, hold_at=6)
        while not (run / "log.csv").exists():
            assert chief.poll() is None, chief.stderr.read()
            time.sleep(0.05)
        time.sleep(1)
        other.kill()
        assert "start all of them again with --resume" in chief.communicate(timeout=120)[1]
        assert chief.returncode == 2 and last_step(run) == 4

        for worker in list(start_workers(stack, isolated, tmp_path, [*words, "--resume"])):
            messages = worker.communicate(timeout=180)[1]
            assert worker.returncode == 0, messages
    first, second = (list(np.load(tmp_path / f"{rank}.npz").values()) for rank in (0, 1))
    for one, other, saved in zip(first, second, arrays(run / "last"), strict=True):
        np.testing.assert_array_equal(one, other)
        np.testing.assert_array_equal(one, saved)
    # Two batches of 4 in turn are what two workers take at once, but for the moving statistics.
    # More threads would sum in another order, and Adam makes much of that rounding.
    single = tmp_path / "single"
    assert yolov3(*micro(shapes, single, *SHORT, "--threads", 1)).returncode == 0
    together, alone = (load_model(locate(each / "last")).weights for each in (run, single))
    for one, other in zip(together, alone, strict=True):
        np.testing.assert_allclose(one.kernel, other.kernel, atol=1e-4)
        np.testing.assert_allclose(one.bias, other.bias, atol=1e-4)
