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

from ..models.loading import load_model
from ..models.locate import locate
from ..models.model import Model
from ..support.errors import InputError
from ..support.files import PathName, read_text
from ..support.locks import lock
from ..support.outputs import check_folder, staged_files, write_whole
from ..support.versions import check_format_version
from .data import DataOptions
from .history import Entry
from .recipe import Recipe

FORMAT_VERSION = 1
State = Mapping[str, NDArray[Any]]  # the optimiser's variables by name
_LOCK = ".lock"
_CHECKPOINT_FILE = re.compile(r"((?:best|step)-\d+)\.(index|meta|config\.json|data-.*|state\.npz)")


class Plan(NamedTuple):
    """What run.json holds."""

    data: DataOptions
    recipe: Recipe
    fingerprint: str  # of the labels
    flags: Mapping[str, Any]  # the others that the run was started with


class Progress(NamedTuple):
    model: Model
    step: int = 0
    history: Sequence[Entry] = ()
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
        self._plan = self.path / "run.json"

    def has_plan(self) -> bool:
        return self._plan.is_file()

    def check_unused(self) -> None:
        check_folder(self.path)
        if self.has_plan():
            raise InputError(
                "holds a run already; add --resume to go on with it, or choose another --output",
                self.path,
            )
        names = {file.name for file in self.path.iterdir()} if self.path.exists() else set()
        visible = {name for name in names if not name.startswith(".")}
        # A start that failed before it had a whole checkpoint leaves these behind.
        if visible - ({self.last.name} if _LOCK in names else set()):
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

    def write_plan(self, plan: Plan) -> None:
        stored = {
            "format_version": FORMAT_VERSION,
            **plan._replace(data=plan.data._asdict(), recipe=plan.recipe.settings())._asdict(),  # type: ignore[arg-type]
        }
        write_whole(self._plan, json.dumps(stored, indent=2) + "\n")

    def read_plan(self) -> Plan:
        if not self.has_plan():
            raise InputError("holds no run to resume; leave out --resume to start one", self.path)
        try:
            stored = json.loads(read_text(self._plan, "a run's settings"))
            check_format_version(stored["format_version"], self._plan, FORMAT_VERSION)
            recipe = Recipe().with_settings(stored["recipe"])
            data = DataOptions(**stored["data"])
            return Plan(data, recipe, stored["fingerprint"], dict(stored["flags"]))
        except (ValueError, KeyError, TypeError, RecursionError):
            raise self._damaged(self._plan) from None

    def _damaged(self, file: Path) -> InputError:
        return InputError(
            f"is missing or damaged; restore it, or start a new run with --weights {self.last}",
            file,
        )

    def write_last(self, progress: Progress) -> None:
        from ..graph.checkpoint import write_checkpoint

        prefix = self.last / f"step-{progress.step}"
        with staged_files(f"{prefix}.state.npz") as stage:
            place = json.dumps({"step": progress.step, "history": progress.history})
            np.savez(stage, progress=place, **(progress.state or {}))  # type: ignore[arg-type]
        write_checkpoint(progress.model, prefix)
        _commit(prefix)

    def read_last(self) -> Progress:
        file = locate(self.last)
        path = Path(f"{file.path}.state.npz")
        try:
            with np.load(path) as stored:
                state = dict(stored)
            place = json.loads(str(state.pop("progress")))
            step, history = int(place["step"]), [Entry(*entry) for entry in place["history"]]
        except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
            raise self._damaged(path) from None
        return Progress(load_model(file), step, history, state or None)

    def write_best(self, model: Model, step: int) -> None:
        from ..graph.checkpoint import write_checkpoint

        prefix = self.path / f"best-{step}"
        pointer = self.path / "checkpoint"
        if not (pointer.is_file() and f'"{prefix.name}"' in pointer.read_text()):
            write_checkpoint(model, prefix)
            _commit(prefix)
