"""Scoring a model during its run."""

from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from ..datasets.record import Dataset, LabelledImage
from ..detection.placement import Placement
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

_BATCH = 4


def validate(
    row: Metrics,
    run_network: Callable[[Floats], Sequence[Floats]],
    description: Description,
    data: Dataset,
    threads: int,
) -> Metrics:
    """Return the row with its scores."""
    network = description.network

    def load(image: LabelledImage) -> tuple[Floats, Placement]:
        pixels = load_pixels(image.path)
        return network_input(pixels, network.size, description.resize, network.channels)

    found: list[Detections] = []
    loaded = ordered_map(load, data.images, threads // 2 + 1)
    while batch := list(islice(loaded, _BATCH)):
        canvases = [canvas for canvas, _ in batch]
        # For one picture and kernels in variables, oneDNN may have only its reference code,
        # which is a hundred times slower.
        maps = run_network(np.stack(canvases * 2 if len(batch) == 1 else canvases))
        for index, (_, placement) in enumerate(batch):
            own = [feature_map[index] for feature_map in maps]
            found.append(find_objects(own, description, placement, EVAL_SCORE, DEFAULT_IOU))
    curves = class_curves(
        [match_detections(*pair) for pair in zip(data.images, found, strict=True)]
    )
    best = OperatingPoint.best(Curve.pooled(curves.values()), EVAL_SCORE)
    ap50, ap75 = (mean_ap(data.images, found, least_iou) for least_iou in (0.5, 0.75))
    return row._replace(ap50=ap50, ap75=ap75, f1=best.f1, score=best.score)
