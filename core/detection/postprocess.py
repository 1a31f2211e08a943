"""From one picture's feature maps to its detections, in NumPy."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..darknet.network import Head, Network
from ..support.size import Size
from .decode import decode_boxes, objectness, split_head
from .nms import distance_exponent, suppress
from .placement import Placement
from .result import Detections

DEFAULT_SCORE = 0.25
DEFAULT_IOU = 0.45


class Described(Protocol):
    """What decoding needs of a model's description."""

    @property
    def network(self) -> Network: ...

    @property
    def names(self) -> tuple[str, ...]: ...


def _candidates(
    feature_map: NDArray[np.float32],
    head: Head,
    size: Size,
    score: float,
    class_ids: Sequence[int] | None,
    one_class_per_box: bool,
) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.intp]]:
    """Boxes, scores and classes above `score`. Few slots pass on objectness, so that goes first."""
    layer = head.layer
    raw = feature_map.reshape(-1, layer.values_per_anchor)
    confidences = objectness(raw, layer)
    slots = np.flatnonzero(confidences > score)
    box, probabilities = split_head(raw[slots], layer)
    scores = probabilities * confidences[slots]
    counts = scores > score
    if one_class_per_box:
        counts &= scores.argmax(axis=1)[:, None] == np.arange(layer.classes)
    if class_ids is not None:
        counts &= np.isin(np.arange(layer.classes), class_ids)
    passed, classes = np.nonzero(counts)
    row, column, anchor = np.unravel_index(
        slots, (head.grid.height, head.grid.width, len(layer.mask))
    )
    boxes = decode_boxes(
        box,
        np.stack([column, row], axis=-1).astype(np.float32),
        np.array(layer.own_anchors, np.float32)[anchor],
        np.divide(size, head.grid, dtype=np.float32),
        layer,
    )
    return boxes[passed], scores[passed, classes], classes


def find_objects(
    feature_maps: Sequence[NDArray[np.float32]],
    description: Described,
    placement: Placement,
    score: float,
    iou: float,
    class_ids: Sequence[int] | None = None,
    one_class_per_box: bool = False,
) -> Detections:
    """`feature_maps` are one picture's, in cfg order."""
    network = description.network
    per_head = [
        _candidates(feature_map, head, network.size, score, class_ids, one_class_per_box)
        for feature_map, head in zip(feature_maps, network.heads, strict=True)
    ]
    boxes, scores, classes = (np.concatenate(parts) for parts in zip(*per_head, strict=True))
    fractions = placement.to_fractions(boxes)
    rows = suppress(fractions, scores, classes, iou, distance_exponent(network.heads[-1].layer))
    return Detections(
        placement.to_pixels(fractions[rows]),
        scores[rows],
        classes[rows].astype(np.int32),
        Size(*placement.picture.tolist()),
        description.names,
    )
