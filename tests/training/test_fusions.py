"""TensorFlow's graph optimisers must change neither training's outputs nor its gradients."""

import os
import subprocess
import sys

import numpy as np
import pytest

from core.datasets.read import read_dataset
from core.training import strategy
from core.training.batches import Batches
from core.training.cluster import ALONE
from core.training.recipe import Recipe
from core.training.session import TrainingSession
from tests.helpers import ROOT, seeded_model


def residual(normalise):
    """ResNet's blocks, then whatever else TensorFlow has lacked a kernel for."""

    def conv(activation, stride=1):
        keys = f"batch_normalize={normalise}\nfilters=16\nsize=3\nstride={stride}\npad=1"
        return f"[convolutional]\n{keys}\nactivation={activation}\n"

    blocks = [
        f"{conv('leaky')}{conv('linear')}[shortcut]\nfrom=-3\nactivation={activation}\n"
        for activation in ("leaky", "relu", "leaky")
    ]
    blocks += [conv("mish"), conv("tanh"), f"{conv('mish')}dilation=2\n"]
    head = "[convolutional]\nfilters=18\nactivation=linear\n[yolo]\nanchors=8,8,20,20\nclasses=4\n"
    return f"[net]\nwidth=32\nheight=32\n{conv('leaky', 2)}{''.join(blocks)}{head}"


def one_step(model, recipe, images, is_optimised):
    """The feature maps, the losses, and the gradients, which are SGD's first velocities."""
    alone = strategy.Strategy(ALONE, None)
    alone._config.graph_options.rewrite_options.disable_meta_optimizer = not is_optimised
    session = TrainingSession(model, recipe, Batches(images, model.description, recipe), alone)
    maps = session.run(np.random.default_rng(0).random((1, 32, 32, 3), np.float32))
    results = [*maps, session.take_step(1), *session.state().values()]
    session.close()
    return results


def compare(data):
    images = read_dataset(data, "val").images
    for normalise, settings in (
        (0, {"freeze": 4}),
        (1, {"freeze": 11, "freeze_batch_norm": True}),
        (1, {}),
    ):
        model = seeded_model(residual(normalise))
        recipe = Recipe(batch=2, optimizer="sgd", weight_decay=0, ema=0, **settings)
        optimised, plain = (one_step(model, recipe, images, choice) for choice in (True, False))
        for one, other in zip(optimised, plain, strict=True):
            assert other.any()
            np.testing.assert_allclose(one, other, atol=1e-4 * np.abs(other).max())


@pytest.mark.slow
def test_optimised_and_plain_graphs_agree(shapes):
    """In a process of its own, since oneDNN can be turned on only before TensorFlow is imported."""
    script = f"from {__name__} import compare; compare({str(shapes)!r})"
    environment = {**os.environ, "TF_ENABLE_ONEDNN_OPTS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
