"""Starting and resuming runs. TensorFlow is imported only once everything has been checked."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..darknet.text import AnchorSource
from ..models.model import ModelOptions, given_names
from ..support.errors import InputError, require_tensorflow
from ..support.files import PathName
from ..support.size import Size
from .cluster import Cluster, trusted_cluster
from .data import DataOptions, TrainingData, class_names, read_training_set, split_data
from .defaults import complete_recipe, inherited_settings, validation_noise
from .folder import Checkpoint, RunConfig, RunFolder
from .history import Metrics, best_of, can_plot
from .lineage import earlier_sides, resumed_data
from .pretrained import read_pretrained
from .recipe import Recipe, Settings, checked_settings, flag_for
from .start import StartingModel, starting_model
from .validation import misses_its_classes

if TYPE_CHECKING:
    from typing_extensions import Unpack

log = logging.getLogger(__name__)

# What may change when a run is resumed.
ADJUSTABLE = ("steps", "learning_rate", "save_every", "batch", "accumulate", "precision")


class TrainingResult(NamedTuple):
    folder: Path  # as a model, it stands for the best checkpoint
    history: Sequence[Metrics]
    best: Metrics | None  # None on all workers but the first
    is_validated: bool  # if not, the scores are those of training pictures


def _absolute(data: DataOptions) -> DataOptions:
    val_data = data.val_data and os.path.abspath(data.val_data)
    return data._replace(data=os.path.abspath(data.data), val_data=val_data)


def _check_sharing(recipe: Recipe, cluster: Cluster, threads: int | None) -> None:
    if threads is not None and threads < 1:
        raise InputError(f"threads is {threads}; expected 1 or more")
    if recipe.batch % cluster.workers:
        raise InputError(
            f"a batch of {recipe.batch} cannot be shared among {cluster.workers} workers; "
            "give a --batch that is a multiple"
        )


def _claim(folder: RunFolder, cluster: Cluster) -> AbstractContextManager[None]:
    return folder.claimed() if cluster.is_chief else nullcontext()


def _announce(data: TrainingData, recipe: Recipe, done: int, threads: int | None) -> None:
    """Say what is about to be done, and set up the device for it before any session exists."""
    log.info("%s", data.summary())
    pictures = recipe.batch * recipe.accumulate
    log.info(
        "%d steps of %d pictures (%.1f epochs) at a rate of up to %g%s%s",
        recipe.steps,
        pictures,
        recipe.steps * pictures / len(data.training),
        recipe.learning_rate,
        f", of which {done} are done" if done else "",
        f"; layers 0 to {recipe.freeze - 1} are frozen" if recipe.freeze else "",
    )
    if not can_plot():
        log.info('note: curves.png needs matplotlib; in your clone, run: pip install ".[plot]"')
    from ..graph import devices

    devices.set_up_devices(threads)
    devices.note_unusable_gpu()
    log.info("training on %s", devices.device_name(threads))


def _fit(
    folder: RunFolder,
    data: TrainingData,
    recipe: Recipe,
    start: Checkpoint,
    cluster: Cluster,
    threads: int | None,
) -> TrainingResult:
    from .loop import Trainer
    from .strategy import Strategy

    history = Trainer(folder, data, recipe, start, Strategy(cluster, threads)).run()
    best = (best_of(history, recipe.best_margin) or history[-1]) if cluster.is_chief else None
    return TrainingResult(folder.path, history, best, data.validation is not None)


def _is_contender(start: StartingModel, data: TrainingData) -> bool:
    """The starting model may be the best, unless validation is blind to a class that it lacks."""
    scored = data.validation or data.training_sample() or data.training
    counts = zip(data.box_counts(data.training), data.box_counts(scored), strict=True)
    unscored = {class_id for class_id, (taught, seen) in enumerate(counts) if taught and not seen}
    return start.keeps_heads and unscored <= set(start.known_classes)


def _as_tried(start: StartingModel, data: TrainingData, threads: int | None) -> StartingModel:
    """The gentle defaults protect what a model knows, and would hold back one that must learn."""
    if not start.keeps_heads or not misses_its_classes(
        start.model, data.training, start.known_classes, threads
    ):
        return start
    log.info("the model finds next to none of the data's objects, so it trains as for new classes")
    return start._replace(known_classes=())


def train(
    data: PathName,
    output: PathName,
    *,
    weights: PathName | None = None,
    cfg: PathName | None = None,
    names: PathName | Sequence[str] | None = None,
    anchors: AnchorSource | None = None,
    size: Size | int | str | None = None,
    resize: str | None = None,
    split: str | None = None,
    val_data: PathName | None = None,
    val_split: str | None = None,
    hold_out: float | None = None,
    stored_pixels: bool = False,
    recipe: Literal["default", "cfg"] = "default",
    threads: int | None = None,
    trusted_network: bool = False,
    **settings: "Unpack[Settings]",
) -> TrainingResult:
    """Train on the labelled pictures in `data`, and keep the run in the new folder `output`.

    Give `weights` to fine-tune, or only `cfg` to start from scratch. Each keyword is the flag of
    that name in `yolov3 train --help`. `threads` counts only if TensorFlow has not yet run in
    this process.
    """
    require_tensorflow("training")
    folder, cluster = RunFolder(output), trusted_cluster(trusted_network)
    given = checked_settings(settings)
    if recipe not in ("default", "cfg"):
        raise InputError(f"recipe is {recipe!r}; expected default or cfg")
    if cluster.is_chief:
        folder.check_unused()
    options = ModelOptions(cfg=cfg, anchors=anchors, size=size, resize=resize)
    pretrained = read_pretrained(weights, options)
    inherited = inherited_settings(
        pretrained.description.network, recipe == "cfg", given.get("steps")
    )

    val_data = None if val_data is None else str(val_data)
    data_options = DataOptions(str(data), split, val_data, val_split, hold_out, stored_pixels)
    dataset = read_training_set(data_options)
    if names is None:
        classes = class_names(dataset, pretrained.description.names, pretrained.is_detector)
    else:
        classes = given_names(names)
    parts = split_data(data_options, dataset, classes, earlier_sides(weights))

    if recipe == "cfg" and anchors is None:
        options = options._replace(anchors="keep")
    seed = Recipe(seed=given.get("seed", Recipe.seed)).seed
    start = starting_model(pretrained, parts.training, classes, options, seed)
    tried = _as_tried(start, parts, threads)
    margin = {"best_margin": validation_noise(parts.validation)}
    complete = complete_recipe(tried, parts.training, {**inherited, **margin, **given})
    _check_sharing(complete, cluster, threads)

    flags = {"weights": weights, "cfg": cfg, "names": names, "anchors": anchors, "size": size}
    flags |= {"resize": resize, "freeze": given.get("freeze"), "recipe": recipe}
    config = RunConfig(
        _absolute(data_options),
        complete,
        parts.label_checksum,
        {name: str(value) for name, value in flags.items() if value is not None},
    )
    first = Checkpoint(start.model, history=[Metrics(0)] if _is_contender(start, parts) else [])
    with _claim(folder, cluster):
        _announce(parts, complete, 0, threads)
        if cluster.is_chief:
            folder.check_unused()
            folder.write_last(first)
            folder.write_config(config, parts)
        return _fit(folder, parts, complete, first, cluster, threads)


def _refuse_changes(folder: RunFolder, config: RunConfig, repeated: Mapping[str, Any]) -> None:
    before = {**config.data._asdict(), **config.recipe.settings(), **config.flags}
    for name, value in repeated.items():
        flag, was = flag_for(name), before.get(name)
        if value is not None and value != was and str(value) != str(was):
            if isinstance(was, bool):
                was = "on" if was else "off"
            raise InputError(
                f"was started {f'without {flag}' if was is None else f'with {flag} {was}'}, which "
                f"cannot change; leave that out, or start a new run with --weights {folder.path}",
                folder.path,
            )


def resume_training(
    run: PathName,
    *,
    data: PathName | None = None,
    val_data: PathName | None = None,
    steps: int | None = None,
    learning_rate: float | None = None,
    batch: int | None = None,
    accumulate: int | None = None,
    precision: str | None = None,
    save_every: int | None = None,
    threads: int | None = None,
    trusted_network: bool = False,
    **unchanged: Any,
) -> TrainingResult:
    """Go on from the run's last checkpoint. Give `data` and `val_data` only if they have moved.

    Any other keyword of `train` may be repeated, with the value that it had.
    """
    require_tensorflow("training")
    folder, cluster = RunFolder(run), trusted_cluster(trusted_network)
    config = folder.read_config()
    unchanged["freeze"] = unchanged.pop("frozen", None)
    _refuse_changes(folder, config, unchanged)
    values = (steps, learning_rate, save_every, batch, accumulate, precision)
    recipe = config.recipe
    if steps and config.flags.get("recipe") == "cfg" and unchanged.get("warmup") is None:
        recipe = recipe.with_steps(steps)
    recipe = recipe.with_settings(checked_settings(dict(zip(ADJUSTABLE, values, strict=True))))
    _check_sharing(recipe, cluster, threads)
    options = config.data._replace(
        data=str(data or config.data.data),
        val_data=str(val_data) if val_data else config.data.val_data,
    )
    config = config._replace(data=_absolute(options), recipe=recipe)
    with _claim(folder, cluster):
        start = folder.read_last()
        if recipe.steps < start.step:
            raise InputError(f"is at step {start.step} already; give more --steps", run)
        parts = resumed_data(folder, config, start.model.description.names)
        _announce(parts, recipe, start.step, threads)
        if cluster.is_chief:
            folder.write_config(config, parts)
        return _fit(folder, parts, recipe, start, cluster, threads)
