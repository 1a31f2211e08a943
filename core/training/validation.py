"""Scoring a model during its run."""

from collections.abc import Callable, Sequence

from ..datasets.record import Dataset
from ..detection.postprocess import DEFAULT_IOU, find_objects
from ..detection.resize import network_input
from ..detection.result import Detections
from ..evaluation.report import EVAL_SCORE, OperatingPoint
from ..evaluation.voc import Curve, class_curves, match_detections, mean_ap
from ..media.images import load_pixels
from ..models.description import Description
from ..support.arrays import Floats
from ..support.parallel import ordered_map
from .history import Metrics


def validate(
    row: Metrics,
    run_network: Callable[[Floats], Sequence[Floats]],
    description: Description,
    data: Dataset,
    threads: int,
) -> Metrics:
    """Return the row with its scores."""
    network = description.network

    def detect(path: str) -> Detections:
        canvas, placement = network_input(
            load_pixels(path), network.size, description.resize, network.channels
        )
        maps = [batch[0] for batch in run_network(canvas[None])]
        return find_objects(maps, description, placement, EVAL_SCORE, DEFAULT_IOU)

    found = list(ordered_map(detect, (image.path for image in data.images), min(threads, 2)))
    curves = class_curves(
        [match_detections(*pair) for pair in zip(data.images, found, strict=True)]
    )
    best = OperatingPoint.best(Curve.pooled(curves.values()), EVAL_SCORE)
    ap50, ap75 = (mean_ap(data.images, found, least_iou) for least_iou in (0.5, 0.75))
    return row._replace(ap50=ap50, ap75=ap75, f1=best.f1, score=best.score)
