"""Taking steps, validating and saving."""

import gc
import io
import logging
import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing

import numpy as np
from PIL import Image

from ..detection.result import Detections
from ..media.drawing import draw
from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.outputs import write_whole
from ..support.progress import progress
from ..support.size import Size
from . import history as reports
from .augment import Example
from .batches import Batches
from .data import TrainingData
from .events import EventWriter
from .folder import Checkpoint, RunFolder
from .history import Metrics, best_of
from .recipe import Recipe
from .session import TrainingSession, UnreadablePicture
from .strategy import Strategy
from .validation import validate

log = logging.getLogger(__name__)

_ROWS = 200  # about so many points on a curve, however long the run
_MOST_SHOWN = 16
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


def _losses_text(confidence: float, classification: float, localisation: float) -> str:
    return f"confidence {confidence:.2f}, class {classification:.2f}, box {localisation:.2f}"


class Trainer:
    """Goes on from `start`. Only the chief among workers validates, writes and reports."""

    def __init__(
        self,
        folder: RunFolder,
        data: TrainingData,
        recipe: Recipe,
        start: Checkpoint,
        strategy: Strategy,
    ) -> None:
        self._folder, self._data, self._recipe = folder, data, recipe
        self._cluster, self._threads = strategy.cluster, strategy.threads
        self._description = start.model.description
        self._batches = Batches(data.training.images, self._description, recipe, self._cluster)
        self._session = TrainingSession(
            start.model, recipe, self._batches, strategy, start.step, start.state
        )
        self._history = list(start.history)
        self._saved_step = start.step
        self._losses: list[Floats] = []  # since the last row
        self._events: EventWriter | None = None

    def run(self) -> list[Metrics]:
        with closing(self._session), ExitStack() as stack:
            if self._cluster.workers > 1:
                log.info("waiting for all %d workers", self._cluster.workers)
                kernel = self._session.model().weights[0].kernel.tobytes().hex()
                identity = (self._data.label_checksum, self._recipe, self._saved_step, kernel)
                self._session.check_agreement(str(identity))
            if self._cluster.is_chief:
                sheet = _contact_sheet(self._batches.examples(0)[:_MOST_SHOWN], self._data.names)
                write_whole(self._folder.path / "batch.png", sheet)
                events = EventWriter(self._folder.path, self._saved_step + 1)
                self._events = stack.enter_context(closing(events))
                if self._saved_step or self._history:
                    self._catch_up()
            try:
                self._take_steps()
            except (KeyboardInterrupt, UnreadablePicture):
                # Among workers, a step may still be under way.
                if self._cluster.workers == 1:
                    if (step := self._session.steps_taken()) > self._saved_step:
                        self._save(step)
                    log.info("stopped; --resume goes on from step %d", self._saved_step)
                raise
        return self._history

    def _is_checkpoint(self, step: int) -> bool:
        return step % self._recipe.save_every == 0 or step == self._recipe.steps

    def _catch_up(self) -> None:
        """Validate the starting model, or a step that was saved just before the run stopped."""
        step = self._saved_step
        if self._history and self._is_checkpoint(step):
            if self._history[-1].step != step:
                self._history.append(self._history[-1].unscored()._replace(step=step))
            if self._history[-1].ap50 is None:
                self._validate()
                self._write_event()
                log.info("%s", self._summary())
        self._publish(step)

    def _take_steps(self) -> None:
        recipe, first, began = self._recipe, self._saved_step, time.monotonic()
        options = {"total": recipe.steps, "initial": first, "bar_format": _BAR, "smoothing": 0.02}
        hidden = None if self._cluster.is_chief else True
        with progress(None, "step", disable=hidden, **options) as bar:
            for step in range(first + 1, recipe.steps + 1):
                losses = self._session.take_step(step)
                if not np.isfinite(losses).all():
                    raise self._diverged(step)
                self._losses.append(losses)
                bar.set_postfix_str(_losses_text(*losses[1:]), refresh=False)
                bar.update()
                saves = self._is_checkpoint(step) and self._cluster.is_chief
                if self._is_checkpoint(step) or step % math.ceil(recipe.steps / _ROWS) == 0:
                    means = np.mean(self._losses, axis=0).tolist()
                    self._history.append(Metrics(step, recipe.rate(step), *means))
                    self._losses.clear()
                    if saves:
                        self._validate()
                    self._write_event()
                if saves:
                    self._save(step)
                    gc.collect()  # saving leaves copies of the weights in reference cycles
                    left = (time.monotonic() - began) / (step - first) * (recipe.steps - step)
                    bar.clear()
                    ending = f"; {bar.format_interval(left)} left" if step < recipe.steps else ""
                    log.info("%s%s", self._summary(), ending)

    def _validate(self) -> None:
        """With nothing held out, training pictures still show whether the run has done harm."""
        row, pictures = self._history[-1], self._data.validation
        if pictures is None and row.step in (0, self._recipe.steps):
            pictures = self._data.training_sample()
        if pictures is not None:
            run = self._session.run
            self._history[-1] = validate(row, run, self._description, pictures, self._threads)

    def _for_log(self, row: Metrics) -> Metrics:
        """Scores on training pictures must not pass for validation."""
        return row if self._data.validation else row.unscored()

    def _write_event(self) -> None:
        if self._events:
            self._events.write(self._for_log(self._history[-1]))

    def _best(self) -> Metrics | None:
        return best_of(self._history, self._recipe.best_margin)

    def _summary(self) -> str:
        row = self._history[-1]
        losses = (getattr(row, term) for term in reports.TERMS)
        text = f"step {row.step}/{self._recipe.steps}: "
        text += _losses_text(*losses) if row.step else "the starting model"
        if row.ap50 is not None and row.ap75 is not None:
            text += f"; AP50 {100 * row.ap50:.2f}, AP75 {100 * row.ap75:.2f}"
            text += "" if self._data.validation else " on training pictures"
            text += " (best)" if row.step and self._best() is row else ""
        return text

    def _diverged(self, step: int) -> InputError:
        return InputError(
            f"training diverged at step {step}, so it stopped; the checkpoint of step "
            f"{self._saved_step} is whole; add --resume with a lower --learning-rate"
        )

    def _save(self, step: int) -> None:
        model, state = self._session.model(), self._session.state()
        is_finite = all(np.isfinite(array).all() for array in state.values())
        if not is_finite or any(conv.fault for conv in model.weights):
            raise self._diverged(step)
        try:
            self._folder.write_last(Checkpoint(model, step, self._history, state))
            self._saved_step = step
            self._publish(step)
        except (InputError, OSError) as error:
            raise InputError(
                f"{error}; once that is put right, --resume goes on from step {self._saved_step}"
            ) from error

    def _publish(self, step: int) -> None:
        best = self._best()
        if best is None or best.step == step:
            self._folder.write_best(self._session.model(averaged=True), step)
        rows = [self._for_log(row) for row in self._history]
        write_whole(self._folder.path / "log.csv", reports.as_csv(rows))
        if step and rows and reports.can_plot():
            write_whole(self._folder.path / "curves.png", reports.as_png(rows))
