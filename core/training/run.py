"""Starting and resuming runs. TensorFlow is imported only once everything has been checked."""

import logging
import math
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from ..darknet.network import Network
from ..datasets.classes import list_some
from ..datasets.record import Dataset
from ..models.model import NO_OPTIONS, ModelOptions
from ..support.errors import InputError
from ..support.files import PathName
from .cfg_recipe import cfg_settings, training_keys
from .cluster import ALONE, Cluster
from .data import DataOptions, TrainingData, read_training_data
from .folder import Plan, Progress, RunFolder
from .history import Entry, can_plot
from .recipe import Recipe, flag_for
from .start import Start, layers_to_freeze, open_source, starting_model

log = logging.getLogger(__name__)

# What may change when a run is resumed.
ADJUSTABLE = ("steps", "learning_rate", "save_every", "batch", "accumulate", "precision")
_BOXES_FOR_FULL_RATE = 100
_SAVES = 8
_MOST_STEPS_UNSAVED = 1000


class Machine(NamedTuple):
    cluster: Cluster = ALONE
    threads: int | None = None


def _default_steps(start: Start, pictures: int, per_step: int) -> int:
    is_fine_tuning = start.trained_layers > 0
    least, epochs = (Recipe.steps, 30) if is_fine_tuning else (5 * Recipe.steps, 100)
    return max(least, math.ceil(epochs * pictures / per_step))


def _inherited(network: Network, follows_cfg: bool) -> dict[str, Any]:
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
    return settings


def _default_rate(start: Start, dataset: Dataset, per_step: int) -> float:
    """Few boxes to a step make noisy gradients, which at full rate wipe out what a model knew."""
    if not start.trained_layers:
        return Recipe.learning_rate
    boxes = per_step * dataset.box_count / len(dataset)
    share = min(max(math.sqrt(boxes / _BOXES_FOR_FULL_RATE), 0.25), 1)
    return round(Recipe.learning_rate * share, 5)


def _recipe(start: Start, dataset: Dataset, settings: Mapping[str, Any]) -> Recipe:
    """Complete the given settings with defaults that suit the model and the data."""
    given = {**settings, "freeze": layers_to_freeze(start, settings.get("freeze", "early"))}
    if given.get("optimizer") == "sgd":
        given = {"learning_rate": 0.001, "weight_decay": 0.0005, **given}
    recipe = Recipe().with_settings(given)
    per_step = recipe.batch * recipe.accumulate
    steps = given.get("steps") or _default_steps(start, len(dataset), per_step)
    defaults = {
        "steps": steps,
        "learning_rate": _default_rate(start, dataset, per_step),
        # A long run has more steps to decay in, and more data to need it less.
        "weight_decay": Recipe.weight_decay * min(Recipe.steps / steps, 1),
        "warmup": min(steps // 20, 500),
        "save_every": min(max(math.ceil(steps / _SAVES), 50), _MOST_STEPS_UNSAVED),
    }
    return recipe.with_settings({**defaults, **given})


def _absolute(data: DataOptions) -> DataOptions:
    val_data = data.val_data and os.path.abspath(data.val_data)
    return data._replace(data=os.path.abspath(data.data), val_data=val_data)


def _check_batch(recipe: Recipe, cluster: Cluster) -> None:
    if recipe.batch % cluster.workers:
        raise InputError(
            f"a batch of {recipe.batch} cannot be shared among {cluster.workers} workers; "
            "give a --batch that is a multiple"
        )


def _claim(folder: RunFolder, cluster: Cluster) -> AbstractContextManager[None]:
    return folder.claimed() if cluster.is_chief else nullcontext()


def _train(
    folder: RunFolder, data: TrainingData, recipe: Recipe, start: Progress, machine: Machine
) -> list[Entry]:
    pictures = recipe.batch * recipe.accumulate
    log.info(
        "%d steps of %d pictures (%.1f epochs)%s%s",
        recipe.steps,
        pictures,
        recipe.steps * pictures / len(data.training),
        f", of which {start.step} are done" if start.step else "",
        f"; layers 0 to {recipe.freeze - 1} are frozen" if recipe.freeze else "",
    )
    if not can_plot():
        log.info('note: curves.png needs matplotlib; in your clone, run: pip install ".[plot]"')
    from .loop import Trainer
    from .team import Team

    return Trainer(folder, data, recipe, start, Team(*machine)).run()


def start_run(
    output: PathName,
    data_options: DataOptions,
    weights: PathName | None = None,
    model_options: ModelOptions = NO_OPTIONS,
    settings: Mapping[str, Any] | None = None,
    follows_cfg: bool = False,
    machine: Machine = Machine(),  # noqa: B008
) -> list[Entry]:
    """Train in a new folder. `settings` has the names of `Recipe.settings`."""
    folder, settings = RunFolder(output), settings or {}
    if machine.cluster.is_chief:
        folder.check_unused()
    source = open_source(weights, model_options)
    inherited = _inherited(source.description.network, follows_cfg)
    data = read_training_data(data_options, model_options.names, source.description.names)
    anchors = model_options.anchors or ("keep" if follows_cfg else None)
    start = starting_model(
        source,
        data.training,
        data.names,
        model_options._replace(anchors=anchors),
        settings.get("seed", Recipe.seed),
    )
    recipe = _recipe(start, data.training, {**inherited, **settings})
    _check_batch(recipe, machine.cluster)
    flags = {"weights": weights, **model_options._asdict(), "freeze": settings.get("freeze")}
    flags["recipe"] = "cfg" if follows_cfg else "default"
    flags = {name: str(value) for name, value in flags.items() if value is not None}
    with _claim(folder, machine.cluster):
        if machine.cluster.is_chief:
            folder.check_unused()
            folder.write_last(Progress(start.model))
            folder.write_plan(Plan(_absolute(data_options), recipe, data.fingerprint, flags))
        return _train(folder, data, recipe, Progress(start.model), machine)


def resume_run(
    output: PathName,
    given: Mapping[str, Any] | None = None,
    machine: Machine = Machine(),  # noqa: B008
) -> list[Entry]:
    """Go on from the last checkpoint. `given` may repeat any flag, and change the adjustable."""
    folder, given = RunFolder(output), dict(given or {})
    plan = folder.read_plan()
    moved = {name: given.pop(name) for name in ("data", "val_data") if name in given}
    recipe = plan.recipe.with_settings(
        {name: given.pop(name) for name in ADJUSTABLE if name in given}
    )
    before = {**plan.data._asdict(), **plan.recipe.settings(), **plan.flags}
    for name, value in given.items():
        if str(value) != str(before.get(name)):
            flag, was = flag_for(name), before.get(name)
            raise InputError(
                f"was started {f'without {flag}' if was is None else f'with {flag} {was}'}, which "
                f"cannot change; leave {flag} out, or start a new run with --weights {output}",
                output,
            )
    _check_batch(recipe, machine.cluster)
    with _claim(folder, machine.cluster):
        start, data_options = folder.read_last(), plan.data._replace(**moved)
        if recipe.steps < start.step:
            raise InputError(f"is at step {start.step} already; give more --steps", output)
        names = start.model.description.names
        data = read_training_data(data_options, names, names)
        if data.fingerprint != plan.fingerprint:
            raise InputError(
                "its labels have changed since it began, so its validation scores would not "
                f"compare; restore them, or start a new run with --weights {folder.last}",
                output,
            )
        if machine.cluster.is_chief:
            folder.write_plan(plan._replace(data=_absolute(data_options), recipe=recipe))
        return _train(folder, data, recipe, start, machine)
