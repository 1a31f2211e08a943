"""What an earlier run has seen, for resuming it or starting from it."""

import logging
from contextlib import suppress

from ..evaluation.held_out import Sides, read_record, run_of
from ..models.loading import describe_model
from ..support.errors import InputError
from ..support.files import PathName
from .data import TrainingData, read_training_set, split_data, split_data_as_version_1
from .folder import RunConfig, RunFolder

log = logging.getLogger(__name__)


def resumed_data(run: RunFolder, config: RunConfig, names: tuple[str, ...]) -> TrainingData:
    dataset = read_training_set(config.data)
    if config.holds_out_by_position:
        data = split_data_as_version_1(config.data, dataset, names)
    else:
        record = read_record(run.path)
        data = split_data(config.data, dataset, names, record.sides if record else Sides())
    if data.label_checksum != config.label_checksum:
        raise InputError(
            "its labels have changed since it began, so its validation scores would not "
            f"compare; restore them, or start a new run with --weights {run.last}",
            run.path,
        )
    return data


def _sides(run: RunFolder) -> Sides:
    """A run of format version 1 kept no record, but its data tells if that is as it was."""
    if record := read_record(run.path):
        return record.sides
    with suppress(InputError):
        return resumed_data(run, run.read_config(), describe_model(run.last).names).sides
    log.warning(
        "note: %s has no record of its pictures, and its data has moved or changed; AP is "
        "flattered by any that it was trained on",
        run.path,
    )
    return Sides()


def earlier_sides(weights: PathName | None) -> Sides:
    """Where `weights` is a run, the sides that its pictures keep in a run that starts from it."""
    if weights is None or not (path := run_of(weights)):
        return Sides()
    sides = _sides(run := RunFolder(path))
    # Pictures that were held out by their content will be so again.
    return sides if run.read_config().holds_out_by_position else Sides(sides.trained)
