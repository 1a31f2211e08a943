"""The two scripts of docs/network.md, run straight from the page."""

import re
import shlex
import shutil

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from PIL import Image

from core import utils
from core.cli import run_command
from tests.helpers import HEAD_TOLERANCE, ROOT

PAGE = (ROOT / "docs" / "network.md").read_text(encoding="utf-8")
DETECTION, TRAINING = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _folder(shared, darknet_seeded, tmp_path, monkeypatch):
    (tmp_path / "yolov3.weights").symlink_to(darknet_seeded("yolov3"))
    shutil.copy(shared / "models" / "coco.names", tmp_path)
    shutil.copy(shared / "images" / "dog.jpg", tmp_path)
    monkeypatch.chdir(tmp_path)
    yield
    shutil.rmtree(tmp_path)  # half a gigabyte


def run(script, **constants):
    for name, value in constants.items():
        script, count = re.subn(rf"(?m)^{name} = .*", f"{name} = {value}", script)
        assert count == 1
    exec(script, variables := {})
    return variables


def test_the_script_freezes_darknets_network(shared):
    """At full size, which is that of Darknet's stored outputs."""
    script = run(DETECTION)
    assert Image.open("found.png").size == Image.open("dog.jpg").size

    expected = np.load(shared / "reference" / "heads" / "yolov3-416x416.npz")
    inputs = np.random.RandomState(1).rand(1, 416, 416, 3).astype(np.float32)
    names = [f"import/yolov3/yolo-v3/feature_map_{n}:0" for n in (1, 2, 3)]
    with tf.Session(graph=script["graph"]) as session:
        *maps, (boxes, scores) = session.run(
            [*names, script["outputs"]], {script["inputs"]: inputs}
        )
    heads = [expected[f"head_{n}"] for n in (1, 2, 3)]
    for ours, theirs in zip(maps, heads, strict=True):
        assert np.abs(ours - theirs).max() < HEAD_TOLERANCE
    chances = 1 / (1 + np.exp(-np.concatenate([head.reshape(-1, 85) for head in heads])))
    darknet = chances[:, 4:5] * chances[:, 5:]
    np.testing.assert_allclose(scores[0], darknet, rtol=2 * HEAD_TOLERANCE)
    _, best, labels = utils.cpu_nms(boxes, scores, 80, score_thresh=0.9 * darknet.max())
    assert (best[0], labels[0]) == (pytest.approx(darknet.max(), rel=1e-3), darknet.argmax() % 80)


def test_the_loop_starts_from_the_converted_weights_and_learns(capsys):
    (command,) = re.findall(r"(?m)^yolov3 (convert .*)", PAGE)
    assert run_command(shlex.split(command)) == 0
    capsys.readouterr()
    run(TRAINING, SIZE=64, STEPS=6)
    losses = [float(line.split()[1]) for line in capsys.readouterr().out.splitlines()]
    assert len(losses) == 6
    assert losses[-1] < 0.95 * losses[0]

    before, after = map(tf.train.load_checkpoint, ("out/yolov3", "out/squares"))

    def change(name):
        return np.abs(
            after.get_tensor(f"yolov3/{name}") - before.get_tensor(f"yolov3/{name}")
        ).max()

    assert change("darknet-53/Conv_51/weights") == 0
    assert 0 < change("yolo-v3/Conv_21/weights") < 1e-3  # six of Adam's steps
    assert change("yolo-v3/Conv_21/BatchNorm/moving_mean") > 0
    assert after.get_tensor("yolov3/yolo-v3/Conv_22/biases").shape == (18,)
