"""From a model's file and a dataset's path to figures and files: all that `yolov3 eval` does."""

import logging
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..datasets.classes import match_classes
from ..datasets.read import dataset_files
from ..datasets.record import Dataset
from ..detector import Detector, DetectorKeywords, describe_for_detector
from ..models.loading import model_files
from ..models.model import ModelOptions
from ..support.errors import InputError
from ..support.files import PathName
from ..support.outputs import OutputGuard, check_folder, staged_files, write_whole
from .coco import require_scorer, write_results
from .folder import FILE_NAMES, write_folder
from .held_out import data_to_score
from .plots import require_plots
from .report import EVAL_SCORE, Report, evaluate_matched, require_boxes

if TYPE_CHECKING:
    from typing_extensions import Unpack

log = logging.getLogger(__name__)


def evaluate_model(
    model: PathName,
    data: PathName | Dataset | None = None,
    *,
    split: str | None = None,
    stored_pixels: bool = False,
    json: PathName | None = None,
    results: PathName | None = None,
    output: PathName | None = None,
    overwrite: bool = False,
    on_report: Callable[[Report], None] | None = None,
    **detector_options: "Unpack[DetectorKeywords]",
) -> Report:
    """Score a model, and write the files that are asked for. Other keywords go to `Detector`.

    A training run needs no `data`: it is scored on the pictures that it held out.
    `on_report` is called before the larger files are written, so that a full disk costs no figures.
    """
    require_scorer()
    if not isinstance(data, Dataset):
        data = data_to_score(model, data, split, stored_pixels)
    require_boxes(data)
    given: dict[str, Any] = {
        key: value for key, value in detector_options.items() if key in ModelOptions._fields
    }
    inputs = chain(model_files(model, ModelOptions(**given)), dataset_files(data.source))
    _check_outputs([file for file in (json, results) if file], output, inputs, overwrite)
    data = match_classes(
        data, describe_for_detector(model, ModelOptions(**given)).names
    )  # before a runtime loads
    detector_options.setdefault("score", EVAL_SCORE)
    with Detector(model, pictures=len(data), **detector_options) as detector:
        report = evaluate_matched(detector, data)
    report.settings["model"] = str(model)
    if json:
        write_whole(json, report.to_json(), replaceable=True)
    if on_report:
        on_report(report)
    if results:
        with staged_files(results, replaceable=True) as stage:
            write_results(stage, report.dataset, report.detections)
    if output:
        write_folder(output, report)
        log.info("wrote the report to %s", output)
    return report


def _check_outputs(
    files: list[PathName], folder: PathName | None, inputs: Iterable[PathName], overwrite: bool
) -> None:
    if folder:
        require_plots()
        check_folder(folder)
        files = [*files, *(Path(folder, name) for name in FILE_NAMES)]
    places = [*files, folder] if folder else files
    if len({Path(place).resolve() for place in places}) < len(places):
        raise InputError("--json, --results and --output with its files need different names")
    OutputGuard(inputs, overwrite).check(*files)
