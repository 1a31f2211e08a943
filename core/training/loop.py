"""Taking steps, validating and saving."""

import gc
import io
import logging
import math
import time
from collections.abc import Sequence
from contextlib import closing

import numpy as np
from PIL import Image

from ..datasets.record import Dataset
from ..detection.postprocess import DEFAULT_IOU, find_objects
from ..detection.resize import network_input
from ..detection.result import Detections
from ..evaluation.report import EVAL_SCORE
from ..evaluation.voc import mean_ap
from ..media.drawing import draw
from ..media.images import load_pixels
from ..models.description import Description
from ..models.model import Model
from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.outputs import write_whole
from ..support.parallel import ordered_map
from ..support.progress import progress as progress_bar
from ..support.size import Size
from . import history as reports
from .augment import Example
from .batches import Batches
from .data import TrainingData
from .folder import Progress, RunFolder
from .history import Entry, best_entry
from .learner import Learner, UnreadablePicture
from .recipe import Recipe
from .team import Team

log = logging.getLogger(__name__)

_ENTRIES = 200  # about so many points on a curve, however long the run
_MOST_SHOWN = 16
_TERMS = "confidence {:.2f}, class {:.2f}, box {:.2f}"
_BAR = "{desc} {n_fmt}/{total_fmt} |{bar}| {remaining} left{postfix}"


def _contact_sheet(examples: Sequence[Example], names: tuple[str, ...]) -> bytes:
    size = Size(*examples[0].picture.size)
    columns = min(len(examples), 4)
    rows = math.ceil(len(examples) / columns)
    sheet = Image.new("RGB", (columns * (size.width + 4), rows * (size.height + 4)))
    for index, (picture, boxes, classes) in enumerate(examples):
        truths = Detections(boxes, np.ones(len(boxes), np.float32), classes, size, names)
        row, column = divmod(index, columns)
        corner = (column * (size.width + 4) + 2, row * (size.height + 4) + 2)
        sheet.paste(draw(picture, truths), corner)
    png = io.BytesIO()
    sheet.save(png, "PNG", compress_level=1)
    return png.getvalue()


def _validate(learner: Learner, description: Description, data: Dataset) -> tuple[float, float]:
    network = description.network

    def detect(path: str) -> Detections:
        canvas, placement = network_input(
            load_pixels(path), network.size, description.resize, network.channels
        )
        maps = [batch[0] for batch in learner.run(canvas[None])]
        return find_objects(maps, description, placement, EVAL_SCORE, DEFAULT_IOU)

    found = list(ordered_map(detect, (image.path for image in data.images), workers=2))
    return mean_ap(data.images, found, 0.5), mean_ap(data.images, found, 0.75)


class Trainer:
    """Goes on from `start`. Only the chief among workers validates, writes and reports."""

    def __init__(
        self, folder: RunFolder, data: TrainingData, recipe: Recipe, start: Progress, team: Team
    ) -> None:
        self._folder, self._data, self._recipe, self._cluster = folder, data, recipe, team.cluster
        self._description = start.model.description
        self._batches = Batches(data.training.images, self._description, recipe, team.cluster)
        self._learner = Learner(start.model, recipe, self._batches, team, start.step, start.state)
        self._history = list(start.history)
        self._saved_step = start.step
        self._losses: list[Floats] = []  # since the last entry

    def run(self) -> list[Entry]:
        with closing(self._learner):
            if self._cluster.is_chief:
                sheet = _contact_sheet(self._batches.examples(0)[:_MOST_SHOWN], self._data.names)
                write_whole(self._folder.path / "batch.png", sheet)
                if self._saved_step:
                    self._catch_up()
            if self._cluster.workers > 1:
                log.info("waiting for all %d workers", self._cluster.workers)
                kernel = self._learner.model().weights[0].kernel.tobytes().hex()
                identity = (self._data.fingerprint, self._recipe, self._saved_step, kernel)
                self._learner.check_agreement(str(identity))
            try:
                self._take_steps()
            except (KeyboardInterrupt, UnreadablePicture):
                # Among workers, a step may still be under way.
                if self._cluster.workers == 1:
                    if (step := self._learner.steps_taken()) > self._saved_step:
                        self._save(step)
                    log.info("stopped; --resume goes on from step %d", self._saved_step)
                raise
        return self._history

    def _is_checkpoint(self, step: int) -> bool:
        return step % self._recipe.save_every == 0 or step == self._recipe.steps

    def _catch_up(self) -> None:
        """The run may have stopped between saving a step and judging or publishing it."""
        step = self._saved_step
        if self._history and self._is_checkpoint(step):
            if self._history[-1].step != step:
                self._history.append(self._history[-1]._replace(step=step, ap50=None, ap75=None))
            if self._history[-1].ap50 is None:
                self._judge()
        self._publish(self._learner.model(), step)

    def _take_steps(self) -> None:
        recipe, first, began = self._recipe, self._saved_step, time.monotonic()
        options = {"total": recipe.steps, "initial": first, "bar_format": _BAR, "smoothing": 0.02}
        hidden = None if self._cluster.is_chief else True
        with progress_bar(None, "step", disable=hidden, **options) as bar:
            for step in range(first + 1, recipe.steps + 1):
                losses = self._learner.take_step(step)
                if not np.isfinite(losses).all():
                    raise self._diverged(step)
                self._losses.append(losses)
                bar.set_postfix_str(_TERMS.format(*losses[1:]), refresh=False)
                bar.update()
                if self._is_checkpoint(step) or step % math.ceil(recipe.steps / _ENTRIES) == 0:
                    means = np.mean(self._losses, axis=0).tolist()
                    self._history.append(Entry(step, recipe.rate(step), *means))
                    self._losses.clear()
                if self._is_checkpoint(step) and self._cluster.is_chief:
                    self._judge()
                    self._save(step)
                    gc.collect()  # saving leaves copies of the weights in reference cycles
                    left = (time.monotonic() - began) / (step - first) * (recipe.steps - step)
                    bar.clear()
                    log.info("%s", self._summary(bar.format_interval(left)))

    def _judge(self) -> None:
        if self._data.validation is not None:
            ap50, ap75 = _validate(self._learner, self._description, self._data.validation)
            self._history[-1] = self._history[-1]._replace(ap50=ap50, ap75=ap75)

    def _summary(self, left: str) -> str:
        entry = self._history[-1]
        terms = _TERMS.format(entry.confidence, entry.classification, entry.localisation)
        text = f"step {entry.step}/{self._recipe.steps}: {terms}"
        if entry.ap50 is not None:
            text += f"; AP50 {entry.ap50:.3f}, AP75 {entry.ap75:.3f}"
            text += " (best)" if best_entry(self._history) is entry else ""
        return f"{text}; {left} left" if entry.step < self._recipe.steps else text

    def _diverged(self, step: int) -> InputError:
        return InputError(
            f"training diverged at step {step}, so it stopped; the checkpoint of step "
            f"{self._saved_step} is whole; add --resume with a lower --learning-rate"
        )

    def _save(self, step: int) -> None:
        model, state = self._learner.model(), self._learner.state()
        is_finite = all(np.isfinite(array).all() for array in state.values())
        if not is_finite or any(conv.fault for conv in model.weights):
            raise self._diverged(step)
        try:
            self._folder.write_last(Progress(model, step, self._history, state))
            self._saved_step = step
            self._publish(model, step)
        except (InputError, OSError) as error:
            raise InputError(
                f"{error}; once that is put right, --resume goes on from step {self._saved_step}"
            ) from error

    def _publish(self, model: Model, step: int) -> None:
        best = best_entry(self._history)
        if best is None or best.step == step:
            self._folder.write_best(model, step)
        write_whole(self._folder.path / "log.csv", reports.as_csv(self._history))
        if self._history and reports.can_plot():
            write_whole(self._folder.path / "curves.png", reports.as_png(self._history))
