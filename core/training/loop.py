"""Taking steps, validating and saving."""

import io
import logging
import math
import time
from collections.abc import Sequence
from contextlib import closing

import numpy as np
from PIL import Image

from core.darknet.weights import Floats
from core.datasets.record import Dataset
from core.detection.description import DEFAULT_IOU, Description
from core.detection.postprocess import find_objects
from core.detection.resize import network_input
from core.detection.result import Detections
from core.errors import InputError
from core.evaluation.voc import mean_ap50
from core.files import write_whole
from core.media.drawing import draw
from core.media.images import load_pixels
from core.parallel import ordered_map
from core.progress import progress as progress_bar
from core.size import Size
from core.training import history as reports
from core.training.augment import Example
from core.training.batches import Batches
from core.training.data import TrainingData
from core.training.folder import Progress, RunFolder
from core.training.history import Entry, best_entry
from core.training.learner import Learner
from core.training.recipe import Recipe
from core.training.team import Team

log = logging.getLogger(__name__)

_VALIDATION_SCORE = 0.005
_ENTRIES = 200  # about so many points on a curve, however long the run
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
    jpeg = io.BytesIO()
    sheet.save(jpeg, "JPEG", quality=90)
    return jpeg.getvalue()


def _validate(learner: Learner, description: Description, data: Dataset) -> dict[str, float]:
    network = description.network

    def detect(path: str) -> Detections:
        canvas, placement = network_input(
            load_pixels(path), network.size, description.resize, network.channels
        )
        maps = [batch[0] for batch in learner.run(canvas[None])]
        return find_objects(maps, description, placement, _VALIDATION_SCORE, DEFAULT_IOU)

    found = list(ordered_map(detect, (image.path for image in data.images), workers=2))
    return {"ap50": mean_ap50(data.images, found), "ap75": 0.0}


class Trainer:
    """Goes on from `start`. Only the chief among workers validates, writes and reports."""

    def __init__(
        self, folder: RunFolder, data: TrainingData, recipe: Recipe, start: Progress, team: Team
    ) -> None:
        self._folder, self._data, self._recipe = folder, data, recipe
        self._description, self._is_chief = start.model.description, team.cluster.is_chief
        self._batches = Batches(data.training.images, self._description, recipe, team.cluster)
        self.learner = Learner(start.model, recipe, self._batches, team, start.step, start.state)
        self.history = list(start.history)
        self._saved_step = start.step
        self._losses: list[Floats] = []  # since the last entry
        if team.cluster.workers > 1:
            log.info(
                "worker %d of %d is waiting for the others", team.cluster.rank, team.cluster.workers
            )
            kernel = start.model.weights[0].kernel
            self.learner.check_agreement(
                f"{data.fingerprint}{recipe.settings()}{start.step}{kernel.tobytes()!r}"
            )
        if self._is_chief and start.step:
            self._publish(start)  # the run may have died between its last and its best checkpoint

    def run(self) -> None:
        if self._is_chief:
            examples = self._batches.examples(0)[:_MOST_SHOWN]
            write_whole(self._folder.path / "batch.jpg", _contact_sheet(examples, self._data.names))
        with closing(self.learner):
            try:
                self._take_steps()
            except KeyboardInterrupt:
                step = self.learner.steps_taken()
                if self._is_chief and step > self._saved_step:
                    self._save(step)
                log.info("stopped; --resume goes on from step %d", self._saved_step)
                raise

    def _take_steps(self) -> None:
        recipe, first, began = self._recipe, self._saved_step, time.monotonic()
        bar = progress_bar(
            None,
            "step",
            total=recipe.steps,
            initial=first,
            bar_format=_BAR,
            smoothing=0.02,
            disable=None if self._is_chief else True,
        )
        with bar:
            for step in range(first + 1, recipe.steps + 1):
                losses = self.learner.take_step(step)
                if not np.isfinite(losses).all():
                    raise self._diverged(step)
                self._losses.append(losses)
                terms = "confidence {:.2f}, class {:.2f}, box {:.2f}".format(*losses[1:])
                bar.set_postfix_str(terms, refresh=False)
                bar.update()
                must_save = step % recipe.save_every == 0 or step == recipe.steps
                if must_save or step % math.ceil(recipe.steps / _ENTRIES) == 0:
                    means = np.mean(self._losses, axis=0).tolist()
                    self.history.append(Entry(step, recipe.rate(step), *means))
                    self._losses.clear()
                if must_save and self._is_chief:
                    self._judge()
                    self._save(step)
                    left = (time.monotonic() - began) / (step - first) * (recipe.steps - step)
                    bar.clear()
                    log.info("%s", self._summary(bar.format_interval(left)))

    def _judge(self) -> None:
        if self._data.validation is not None:
            accuracy = _validate(self.learner, self._description, self._data.validation)
            self.history[-1] = self.history[-1]._replace(**accuracy)

    def _summary(self, left: str) -> str:
        entry = self.history[-1]
        text = (
            f"step {entry.step}/{self._recipe.steps}: confidence {entry.confidence:.2f}, "
            f"class {entry.classification:.2f}, box {entry.localisation:.2f}"
        )
        if entry.ap50 is not None:
            text += f"; AP50 {entry.ap50:.3f}, AP75 {entry.ap75:.3f}"
            text += " (best)" if best_entry(self.history) is entry else ""
        return f"{text}; {left} left" if entry.step < self._recipe.steps else text

    def _diverged(self, step: int) -> InputError:
        return InputError(
            f"training diverged at step {step}, so it stopped; the checkpoint of step "
            f"{self._saved_step} is whole; add --resume with a lower --learning-rate"
        )

    def _save(self, step: int) -> None:
        progress = Progress(self.learner.model(), step, self.history, self.learner.state())
        is_finite = all(np.isfinite(array).all() for array in (progress.state or {}).values())
        if not is_finite or any(conv.fault for conv in progress.model.weights):
            raise self._diverged(step)
        try:
            self._folder.write_last(progress)
            self._saved_step = step
            self._publish(progress)
        except (InputError, OSError) as error:
            raise InputError(
                f"{error}; once that is put right, --resume goes on from step {self._saved_step}"
            ) from error

    def _publish(self, progress: Progress) -> None:
        best = best_entry(self.history)
        if best is None or best.step == progress.step:
            self._folder.write_best(progress.model, progress.step)
        write_whole(self._folder.path / "log.csv", reports.as_csv(self.history))
        if self.history and reports.can_plot():
            write_whole(self._folder.path / "curves.png", reports.as_png(self.history))
