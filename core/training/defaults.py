"""The recipe of a new run: what was given, then the cfg's settings if asked for, then ours."""

import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..darknet.network import Network
from ..datasets.anchors import box_sizes, overlaps
from ..datasets.classes import list_some
from ..datasets.record import Dataset
from ..models.description import Description
from ..support.errors import InputError
from .cfg_recipe import cfg_settings, training_keys
from .recipe import Recipe
from .start import StartingModel, layers_to_freeze

log = logging.getLogger(__name__)

_BOXES_FOR_FULL_RATE = 100
_BOXES_FOR_FULL_LENGTH = 64  # in a step
_SHARE_WITH_KEPT_HEADS = 0.05
_WARMUP_WITH_KEPT_HEADS = 50
_IGNORE_WITH_KEPT_HEADS = 0.7  # what Darknet's cfgs train them with
_MOST_ANCHOR_WEIGHT = 4  # times the busiest anchor's
_PLAIN_EPOCHS = 5  # at most, or a small dataset would be learnt by heart
_SAVES = 8
_MOST_STEPS_UNSAVED = 1000


def inherited_settings(network: Network, follows_cfg: bool, steps: int | None) -> dict[str, Any]:
    """Given `steps`, the cfg's warm-up and decay keep their places in the run."""
    if not follows_cfg:
        if keys := training_keys(network):
            log.info(
                "note: the cfg's training keys are all unused without --recipe cfg: %s",
                list_some(keys, 5),
            )
        return {}
    if not training_keys(network):
        raise InputError("--recipe cfg needs a --cfg that has training settings")
    settings, unused = cfg_settings(network)
    if unused:
        log.info("note: unused: the cfg's %s", list_some(unused, 40))
    if steps and "steps" in settings:
        scaled = Recipe().with_settings(settings).with_steps(steps)
        settings |= {"warmup": scaled.warmup, "drops": scaled.drops}
    elif steps and settings["warmup"] >= steps:
        settings["warmup"] = steps // 20
    return settings


def validation_noise(validation: Dataset | None) -> float:
    """The standard error of two checkpoints' difference in AP50 + AP75, by a bootstrap on BCCD.

    A smaller lead is luck, and must not cost a run its later steps.
    """
    return round(0.1 / math.sqrt(len(validation)), 4) if validation else 0.0


def _default_steps(start: StartingModel, epoch: float, boxes: float) -> int:
    if not start.trained_layers:
        return max(5 * Recipe.steps, math.ceil(100 * epoch))
    # Crowded pictures teach more in a step, and a longer run only learns their labels' mistakes.
    share = min(max(_BOXES_FOR_FULL_LENGTH / max(boxes, 1), 0.6), 1)
    return math.ceil(share * max(Recipe.steps, 30 * epoch))


def _rate_share(start: StartingModel, boxes: float) -> float:
    """Few boxes to a step make noisy gradients, which at full rate wipe out what a model knew."""
    if not start.trained_layers:
        return 1
    if start.knows_every_class:
        return _SHARE_WITH_KEPT_HEADS
    if start.keeps_heads:
        return 0.25
    return min(max(math.sqrt(boxes / _BOXES_FOR_FULL_RATE), 0.25), 1)


def anchor_weights(
    description: Description, dataset: Dataset, threshold: float
) -> tuple[tuple[float, ...], ...]:
    """An anchor with a quarter of another's boxes weighs twice as much, and boxes average 1.

    Common sizes have several anchors each, and would drown a rare size that has only one.
    Negatives weigh the same as positives, so a score still means what it did.
    """
    network = description.network
    per_head = [head.layer.own_anchors for head in network.heads]
    sizes = box_sizes(dataset, network.size, description.resize)
    fit = overlaps(sizes, tuple(anchor for own in per_head for anchor in own))
    counts = ((fit > threshold) | (fit == fit.max(axis=0))).sum(axis=1).clip(min=1)
    weights = np.minimum(np.sqrt(counts.max() / counts), _MOST_ANCHOR_WEIGHT)
    rounded = iter((weights / np.average(weights, weights=counts)).round(3).tolist())
    return tuple(tuple(next(rounded) for _ in own) for own in per_head)


def complete_recipe(start: StartingModel, dataset: Dataset, settings: Mapping[str, Any]) -> Recipe:
    """Complete the given settings with defaults that suit the model and the data."""
    given = {**settings, "freeze": layers_to_freeze(start, settings.get("freeze", "early"))}
    if given.get("optimizer") == "sgd":
        rate = 0.0001 if start.keeps_heads else 0.001
        given = {"learning_rate": rate, "weight_decay": 0.0005, **given}
    recipe = Recipe().with_settings(given)
    per_step = recipe.batch * recipe.accumulate
    epoch = len(dataset) / per_step  # in steps
    objects = sum(int((~image.crowd).sum()) for image in dataset.images)
    boxes = per_step * objects / len(dataset)  # in a step
    steps = given.get("steps") or _default_steps(start, epoch, boxes)
    defaults = {
        "steps": steps,
        "learning_rate": round(Recipe.learning_rate * _rate_share(start, boxes), 5),
        # A long run has more steps to decay in, and more data to need it less.
        "weight_decay": Recipe.weight_decay * min(Recipe.steps / steps, 1),
        # Adam's first steps move every weight by the full rate, which undoes a trained head.
        "warmup": max(min(steps // 20, 500), _WARMUP_WITH_KEPT_HEADS if start.keeps_heads else 0),
        "freeze_batch_norm": start.knows_every_class,
        "plain_steps": min(steps // 4, math.ceil(_PLAIN_EPOCHS * epoch)),
        "save_every": min(max(math.ceil(steps / _SAVES), 50), _MOST_STEPS_UNSAVED),
        "balance_anchors": not start.keeps_heads,
    }
    if start.keeps_heads:
        defaults["ignore_threshold"] = _IGNORE_WITH_KEPT_HEADS
    recipe = recipe.with_settings({**defaults, **given})
    if not recipe.balance_anchors:
        return recipe
    weights = anchor_weights(start.model.description, dataset, recipe.loss.anchor_threshold)
    return recipe.with_settings({"anchor_weights": weights})
