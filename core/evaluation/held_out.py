"""A training run's record of its pictures, so that it is not scored on those that it has seen."""

import json
import logging
import os
import re
from pathlib import Path
from typing import NamedTuple

from ..datasets.duplicates import fingerprints
from ..datasets.read import find_splits, read_dataset
from ..datasets.record import Dataset
from ..datasets.splits import TRAINING, split_kind
from ..support.errors import InputError
from ..support.files import PathName
from ..support.outputs import write_whole

log = logging.getLogger(__name__)

RUN_FILE = "run.json"
RECORD_FILE = "pictures.json"


class Sides(NamedTuple):
    """Fingerprints of pictures. `trained` includes those of the runs that this one continues."""

    trained: frozenset[str] = frozenset()
    held_out: frozenset[str] = frozenset()


class PictureRecord(NamedTuple):
    sides: Sides
    data: str  # this and the rest say where the held-out pictures' labels are
    split: str | None
    stored_pixels: bool

    def write(self, run: Path) -> None:
        sides = {side: sorted(values) for side, values in self.sides._asdict().items()}
        write_whole(run / RECORD_FILE, json.dumps({**self._asdict(), "sides": sides}))


def read_record(run: Path) -> PictureRecord | None:
    """None for a run of format version 1, which kept none."""
    if not (file := run / RECORD_FILE).exists():
        return None
    try:
        stored = json.loads(file.read_bytes())
        sides = Sides(*(frozenset(stored["sides"][side]) for side in Sides._fields))
        return PictureRecord(sides, str(stored["data"]), stored["split"], stored["stored_pixels"])
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError("is damaged; restore it, or delete it", file) from None


def run_of(model: PathName) -> Path | None:
    """The run that a model belongs to, be it named by its folder, by `last` or by a checkpoint."""
    folder = Path(os.path.realpath(model))
    if not folder.is_dir():
        if not re.match(r"(best|step)-\d", folder.name):
            return None
        folder = folder.parent
    places = (folder, folder.parent) if folder.name == "last" else (folder,)
    return next((place for place in places if (place / RUN_FILE).is_file()), None)


def picture_fingerprints(dataset: Dataset) -> list[str]:
    return fingerprints([image.path for image in dataset.images])


def _held_out(record: PictureRecord) -> Dataset:
    dataset = read_dataset(
        record.data, record.split, purpose="eval", stored_pixels=record.stored_pixels
    )
    values, wanted = picture_fingerprints(dataset), record.sides.held_out
    if not (held := dataset.subset(value in wanted for value in values)):
        raise InputError("no longer has the pictures that were held out; give --data", record.data)
    log.info("scoring the %d pictures that the run held out", len(held))
    if missing := len(wanted.difference(values)):
        log.warning("note: %d more that it held out are gone, or have changed", missing)
    return held


def _is_only_training_data(data: PathName, record: PictureRecord) -> bool:
    is_same = os.path.realpath(data) == os.path.realpath(record.data)
    return is_same and all(split_kind(name) in TRAINING for name in find_splits(data))


def data_to_score(
    model: PathName, data: PathName | None, split: str | None, stored_pixels: bool
) -> Dataset:
    """For a run, that is what it was not trained on, unless `split` names what to take."""
    run = run_of(model)
    record = read_record(run) if run else None
    if record:
        data = record.data if data is None and split else data
        is_own = data is None or (split is None and _is_only_training_data(data, record))
        if is_own and record.sides.held_out:
            return _held_out(record)
    if data is None:
        raise InputError(
            "give labelled pictures as --data; only a run that held some out needs none"
        )
    dataset = read_dataset(data, split, purpose="eval", stored_pixels=stored_pixels)
    if not record:
        if run and dataset.split is None:
            log.warning("note: if the run was trained on these pictures, that flatters it")
        return dataset
    is_new = [value not in record.sides.trained for value in picture_fingerprints(dataset)]
    if seen := is_new.count(False):
        if split is None and any(is_new):
            log.warning(
                "note: %d pictures that the run was trained on are left out; --split %s has them",
                *(seen, dataset.split or "all"),
            )
            return dataset.subset(is_new)
        log.warning("note: this run was trained on %d of these pictures, which flatters it", seen)
    return dataset
