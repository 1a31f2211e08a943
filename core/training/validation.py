"""Scoring a model before and during its run."""

from collections.abc import Callable, Collection, Container, Sequence
from itertools import islice

import numpy as np

from ..datasets.record import Dataset, LabelledImage
from ..detection.placement import Placement
from ..detection.postprocess import DEFAULT_IOU, find_objects
from ..detection.resize import network_input
from ..detection.result import Detections
from ..detector import Detector
from ..evaluation.report import EVAL_SCORE, OperatingPoint
from ..evaluation.voc import Curve, class_curves, match_detections, mean_ap
from ..media.images import load_pixels
from ..models.description import Description
from ..models.model import Model
from ..support.arrays import Floats
from ..support.parallel import ordered_map
from .history import Metrics

RunNetwork = Callable[[Floats], Sequence[Floats]]

_BATCH = 4
_TRIAL_PICTURES = 16
_LEAST_F1 = 0.1


def _detect(
    run_network: RunNetwork, description: Description, images: Sequence[LabelledImage], threads: int
) -> list[Detections]:
    network = description.network

    def load(image: LabelledImage) -> tuple[Floats, Placement]:
        pixels = load_pixels(image.path)
        return network_input(pixels, network.size, description.resize, network.channels)

    found: list[Detections] = []
    loaded = ordered_map(load, images, threads // 2 + 1)
    while batch := list(islice(loaded, _BATCH)):
        maps = run_network(np.stack([canvas for canvas, _ in batch]))
        for index, (_, placement) in enumerate(batch):
            own = [feature_map[index] for feature_map in maps]
            found.append(find_objects(own, description, placement, EVAL_SCORE, DEFAULT_IOU))
    return found


def _best_point(
    images: Sequence[LabelledImage], found: Sequence[Detections], class_ids: Container[int]
) -> OperatingPoint:
    curves = class_curves([match_detections(*pair) for pair in zip(images, found, strict=True)])
    pooled = Curve.pooled([curve for class_id, curve in curves.items() if class_id in class_ids])
    return OperatingPoint.best(pooled, EVAL_SCORE)


def validate(
    row: Metrics, run_network: RunNetwork, description: Description, data: Dataset, threads: int
) -> Metrics:
    """Return the row with its scores."""
    found = _detect(run_network, description, data.images, threads)
    best = _best_point(data.images, found, range(len(description.names)))
    ap50, ap75 = (mean_ap(data.images, found, least_iou) for least_iou in (0.5, 0.75))
    return row._replace(ap50=ap50, ap75=ap75, f1=best.f1, score=best.score)


def misses_its_classes(
    model: Model, data: Dataset, class_ids: Collection[int], threads: int | None
) -> bool:
    """Whether the model finds next to none of these classes' boxes, in a few pictures.

    Only this tells whether an unnamed model's classes are the data's, or a name means the same.
    """
    known = set(class_ids)
    images = [it for it in data.images if known.intersection(it.class_ids[it.counted].tolist())]
    if not (images := images[:: len(images) // _TRIAL_PICTURES + 1]):
        return False
    runtime = None if threads else "numpy"  # which starts at once, but takes every core
    with Detector(
        model, score=EVAL_SCORE, runtime=runtime, threads=threads, tune=False
    ) as detector:
        found = [detector.detect(image.path) for image in images]
    return _best_point(images, found, known).f1 < _LEAST_F1
