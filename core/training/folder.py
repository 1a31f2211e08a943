"""A run's folder.

Each checkpoint is written under a new name, and then named in TensorFlow's `checkpoint` file, which
is replaced in one step. So whenever the process dies, that file names a whole checkpoint.
"""

import json
import os
import re
import shutil
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..evaluation.held_out import RECORD_FILE, RUN_FILE, PictureRecord
from ..models.loading import load_model
from ..models.locate import locate
from ..models.model import Model
from ..support.errors import InputError
from ..support.files import PathName, read_text
from ..support.locks import lock
from ..support.outputs import check_folder, staged_files, write_whole
from ..support.versions import FORMAT_VERSION, check_format_version
from .data import DataOptions, TrainingData
from .history import Metrics
from .recipe import Recipe

State = Mapping[str, NDArray[Any]]  # the optimiser's variables by name
HELD_OUT_LIST = "held-out.txt"
_LOCK = ".lock"
_ABSENT_IN_VERSION_1 = {"ema": 0.0}
_CHECKPOINT_FILE = re.compile(r"((?:best|step)-\d+)\.(index|meta|config\.json|data-.*|state\.npz)")


class RunConfig(NamedTuple):
    """What run.json holds."""

    data: DataOptions
    recipe: Recipe
    label_checksum: str
    flags: Mapping[str, Any]  # the others that the run was started with
    holds_out_by_position: bool = False  # as runs begun in format version 1 do


class Checkpoint(NamedTuple):
    model: Model
    step: int = 0
    history: Sequence[Metrics] = ()
    state: State | None = None


def _commit(prefix: Path) -> None:
    """Make this the folder's checkpoint once it is on the disk, and remove the older ones."""
    matches = {file: _CHECKPOINT_FILE.fullmatch(file.name) for file in prefix.parent.iterdir()}
    owners = {file: match[1] for file, match in matches.items() if match}
    for file in (file for file, owner in owners.items() if owner == prefix.name):
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())
    with staged_files(prefix.with_name("checkpoint")) as stage, stage.open("w") as pointer:
        pointer.write(f'model_checkpoint_path: "{prefix.name}"\n')
        pointer.flush()
        os.fsync(pointer.fileno())
    for file in (file for file, owner in owners.items() if owner != prefix.name):
        file.unlink()


class RunFolder:
    def __init__(self, path: PathName) -> None:
        self.path = Path(path)
        self.last = self.path / "last"
        self._config = self.path / RUN_FILE

    def is_run(self) -> bool:
        return self._config.is_file()

    def check_unused(self) -> None:
        check_folder(self.path)
        if self.is_run():
            raise InputError(
                "holds a run already; add --resume to go on with it, or choose another --output",
                self.path,
            )
        names = {file.name for file in self.path.iterdir()} if self.path.exists() else set()
        visible = {name for name in names if not name.startswith(".")}
        # A start that failed before it had a whole checkpoint leaves these behind.
        leftovers = {self.last.name, RECORD_FILE, HELD_OUT_LIST}
        if visible - (leftovers if _LOCK in names else set()):
            raise InputError("is not empty; choose a new folder for the run", self.path)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other trainers out. The lock dies with the process."""
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / _LOCK).open("a") as file:
            lock(file, InputError("another process is training in it", self.path))
            for folder in (self.path, self.last):
                for stage in folder.glob(".partial-*"):
                    shutil.rmtree(stage, ignore_errors=True)
            yield

    def write_config(self, config: RunConfig, data: TrainingData) -> None:
        """run.json comes last, since it is what makes the folder a run."""
        options, scored = config.data, data.validation or data.training
        source = options.val_data or options.data
        PictureRecord(data.sides, source, scored.split, options.stored_pixels).write(self.path)
        if data.validation:
            paths = (os.path.abspath(image.path) for image in data.validation.images)
            write_whole(self.path / HELD_OUT_LIST, os.fsencode("\n".join(paths) + "\n"))
        stored = {"format_version": FORMAT_VERSION, **config._asdict()}
        stored |= {"data": config.data._asdict(), "recipe": config.recipe.settings()}
        write_whole(self._config, json.dumps(stored, indent=2) + "\n")

    def read_config(self) -> RunConfig:
        if not self.is_run():
            raise InputError("holds no run to resume; leave out --resume to start one", self.path)
        try:
            stored = json.loads(read_text(self._config, "a run's settings"))
            check_format_version(stored["format_version"], self._config)
            if "fingerprint" in stored:  # format version 1
                stored |= {"label_checksum": stored["fingerprint"], "holds_out_by_position": True}
            return RunConfig(
                DataOptions(**stored["data"]),
                Recipe().with_settings({**_ABSENT_IN_VERSION_1, **stored["recipe"]}),
                stored["label_checksum"],
                dict(stored["flags"]),
                stored["holds_out_by_position"],
            )
        except (ValueError, KeyError, TypeError, RecursionError):
            raise self._damaged(self._config) from None

    def _damaged(self, file: Path) -> InputError:
        return InputError(
            f"is missing or damaged; restore it, or start a new run with --weights {self.last}",
            file,
        )

    def write_last(self, checkpoint: Checkpoint) -> None:
        from ..graph.checkpoint import write_checkpoint

        prefix = self.last / f"step-{checkpoint.step}"
        with staged_files(f"{prefix}.state.npz") as stage:
            place = json.dumps({"step": checkpoint.step, "history": checkpoint.history})
            np.savez(stage, progress=place, **(checkpoint.state or {}))  # type: ignore[arg-type]
        write_checkpoint(checkpoint.model, prefix)
        _commit(prefix)

    def read_last(self) -> Checkpoint:
        file = locate(self.last)
        path = Path(f"{file.path}.state.npz")
        try:
            with np.load(path) as stored:
                state = dict(stored)
            place = json.loads(str(state.pop("progress")))
            step, history = int(place["step"]), [Metrics(*row) for row in place["history"]]
        except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
            raise self._damaged(path) from None
        return Checkpoint(load_model(file), step, history, state or None)

    def write_best(self, model: Model, step: int) -> None:
        from ..graph.checkpoint import write_checkpoint

        prefix = self.path / f"best-{step}"
        pointer = self.path / "checkpoint"
        if not (pointer.is_file() and f'"{prefix.name}"' in pointer.read_text()):
            write_checkpoint(model, prefix)
            _commit(prefix)
