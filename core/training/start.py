"""The model that a run starts from: which layers, which anchors and which weights."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..darknet import layers
from ..darknet.network import Convolution, Network
from ..darknet.stock import COCO_ANCHORS, COCO_CLASSES, TINY_ANCHORS, stock_name
from ..darknet.text import format_anchors, placeholder_names, read_anchors
from ..darknet.weights import BatchNorm, ConvWeights
from ..datasets.anchors import box_sizes, fit_anchors, mean_best_iou
from ..datasets.classes import list_some, map_classes
from ..datasets.record import Dataset
from ..models.description import Description
from ..models.model import Model, ModelOptions
from ..support.errors import InputError
from ..support.size import Size
from .pretrained import Pretrained

log = logging.getLogger(__name__)

_FIRST_OBJECTNESS = 0.01
_BOX_ROWS = 5  # of each anchor: tx, ty, tw, th and objectness


class StartingModel(NamedTuple):
    model: Model
    trained_layers: int  # so many leading layers have learnt already, output layers aside
    known_classes: tuple[int, ...] = ()  # those whose rows in the output layers are trained

    @property
    def keeps_heads(self) -> bool:
        return bool(self.known_classes)

    @property
    def knows_every_class(self) -> bool:
        return len(self.known_classes) == len(self.model.description.names)


def _head_after(network: Network, conv: Convolution) -> layers.Yolo | None:
    following = network.layers[conv.position + 1 : conv.position + 2]
    return following[0] if following and isinstance(following[0], layers.Yolo) else None


def _fresh(network: Network, conv: Convolution, rng: np.random.Generator) -> ConvWeights:
    spread = math.sqrt(2 / math.prod(conv.kernel_shape[:3]))
    kernel = rng.standard_normal(conv.kernel_shape, np.float32) * np.float32(spread)
    bias, ones = np.zeros(conv.layer.filters, np.float32), np.ones(conv.layer.filters, np.float32)
    if head := _head_after(network, conv):
        # Starting at "nothing here" spares the first steps a flood of confidence loss.
        kernel *= 0.1
        per_anchor = bias.reshape(len(head.mask), -1)
        per_anchor[:, 4] = math.log(_FIRST_OBJECTNESS)
        per_anchor[:, 5:] = -math.log(head.classes)
    if not conv.layer.batch_normalize:
        return ConvWeights(kernel, bias)
    # A residual block that starts close to the identity lets a deep network learn at once.
    following = network.layers[conv.position + 1 : conv.position + 2]
    gamma = ones * (0.1 if following and isinstance(following[0], layers.Shortcut) else 1)
    return ConvWeights(kernel, bias, BatchNorm(gamma, np.zeros_like(ones), ones))


def _with_fitted_anchors(network: Network, dataset: Dataset, resize: str) -> Network:
    """Each head gets anchors of its own: the finer its grid, the smaller."""
    sizes = box_sizes(dataset, network.size, resize)
    count = sum(len(head.layer.mask) for head in network.heads)
    if len(np.unique(sizes.round().clip(min=1), axis=0)) < count:
        sizes = np.concatenate([sizes * 1.25 ** (n - count // 2) for n in range(count)]) + 1
        sizes = np.concatenate([sizes + n for n in range(count)])
    anchors, changed, first = fit_anchors(sizes, count), list(network.layers), 0
    places = [at for at, layer in enumerate(changed) if isinstance(layer, layers.Yolo)]
    for at, head in sorted(zip(places, network.heads, strict=True), key=lambda p: -p[1].grid.width):
        mask = tuple(range(first, first := first + len(head.layer.mask)))
        changed[at] = replace(head.layer, anchors=anchors, mask=mask)
    log.info(
        "anchors fitted to the data: %s (mean IoU %.2f)",
        format_anchors(anchors),
        mean_best_iou(box_sizes(dataset, network.size, resize), anchors),
    )
    return replace(network, layers=tuple(changed))


def _old_rows(pretrained: Pretrained, names: tuple[str, ...]) -> dict[int, int]:
    """For each class that the weights can already detect, the id that it has there."""
    old = pretrained.description
    if not pretrained.is_detector or pretrained.has_new_anchors:
        return {}
    if old.names == placeholder_names(len(old.names)) and len(old.names) != len(names):
        return {}
    rows = map_classes(names, old.names)
    return {class_id: row for class_id, row in enumerate(rows) if row is not None}


def _with_old_rows(
    fresh: ConvWeights, old: ConvWeights, anchors: int, rows: Mapping[int, int]
) -> ConvWeights:
    """An output layer that gives the old one's boxes and objectness, and its scores for `rows`."""
    new_rows = [*range(_BOX_ROWS), *(_BOX_ROWS + class_id for class_id in rows)]
    old_rows = [*range(_BOX_ROWS), *(_BOX_ROWS + class_id for class_id in rows.values())]
    for new, trained in zip(fresh.arrays, old.arrays, strict=True):
        by_anchor = (*new.shape[:-1], anchors, -1)
        new.reshape(by_anchor)[..., new_rows] = trained.reshape(by_anchor)[..., old_rows]
    return fresh


def _default_anchors(old: Description, names: tuple[str, ...]) -> str:
    """For new output layers. A cfg that was written for these classes may bring its own."""
    is_same_task = old.names in (names, placeholder_names(len(names)))
    # Stock anchors beside other classes than COCO's are a leftover.
    is_stock = old.network.heads[0].layer.anchors in (COCO_ANCHORS, TINY_ANCHORS)
    return "keep" if is_same_task and (not is_stock or len(names) == COCO_CLASSES) else "fit"


def _note_heads(pretrained: Pretrained, names: tuple[str, ...], rows: Mapping[int, int]) -> None:
    old_names, kept = pretrained.description.names, set(rows.values())
    added = [name for class_id, name in enumerate(names) if class_id not in rows]
    dropped = [name for row, name in enumerate(old_names) if row not in kept]
    log.info(
        "the output layers and anchors are kept%s%s",
        f"; new classes: {list_some(added)}" if added else "",
        f"; dropped classes: {list_some(dropped)}" if dropped else "",
    )
    if len(names) > 1 and names != old_names == placeholder_names(len(names)):
        log.info("note: the model's classes have no names, so they are taken in the data's order")


def _why_anew(pretrained: Pretrained, names: tuple[str, ...]) -> str:
    old_names = pretrained.description.names
    if pretrained.has_new_anchors or _old_rows(pretrained, names):
        return "the anchors are new"
    if old_names == placeholder_names(len(old_names)):
        return "the model's classes have no names to match; `yolov3 convert --names` gives it some"
    return f"the data has none of the model's classes ({list_some(old_names)})"


def starting_model(
    pretrained: Pretrained,
    dataset: Dataset,
    names: tuple[str, ...],
    options: ModelOptions,
    seed: int,
) -> StartingModel:
    """`options.anchors` may also be "fit" or "keep".

    Output layers predict sizes as multiples of their anchors, so new anchors mean new ones.
    """
    old, rows = pretrained.description, _old_rows(pretrained, names)
    network = old.network.with_classes(len(names))
    network = network.with_size(Size.parse(options.size or network.size))
    resize = options.resize or old.resize
    are_chosen = rows or pretrained.has_new_anchors
    anchors = options.anchors or ("keep" if are_chosen else _default_anchors(old, names))
    if anchors == "fit":
        network, rows = _with_fitted_anchors(network, dataset, resize), {}
    elif anchors != "keep":
        before, network = network, network.with_anchors(read_anchors(anchors))
        rows = {} if pretrained.knows_anchors and network != before else rows
    elif rows and not pretrained.knows_anchors:
        log.warning(
            "note: the weights do not hold their anchors, so COCO's are assumed; if they were "
            "trained with others, add their --cfg or --anchors"
        )

    rng = np.random.default_rng(seed)
    stored = dict(enumerate(zip(pretrained.convolutions, pretrained.weights, strict=True)))
    weights, trained_layers, loaded = [], len(network.layers), 0
    for index, conv in enumerate(network.convolutions):
        theirs, values = stored.get(index, (None, None))
        if head := _head_after(network, conv):
            fresh = _fresh(network, conv, rng)
            weights.append(
                _with_old_rows(fresh, values, len(head.mask), rows) if rows and values else fresh
            )
            loaded += bool(rows)
        elif theirs and values and theirs[:3] == conv[:3] and conv.position < trained_layers:
            weights.append(values)
            loaded += 1
        else:
            trained_layers = min(trained_layers, conv.position)
            weights.append(_fresh(network, conv, rng))
    if stored and not loaded:
        raise InputError(
            "shares no first layer with the weights; give their own cfg", network.source
        )
    log.info(
        "%s at %s (%s): %d of %d convolutions start from trained weights",
        stock_name(network) or network.source,
        network.size,
        resize,
        loaded,
        len(weights),
    )
    if rows:
        _note_heads(pretrained, names, rows)
    elif pretrained.is_detector:
        log.info("the output layers start anew, since %s", _why_anew(pretrained, names))
    model = Model(Description(network, names, resize), weights)
    return StartingModel(model, trained_layers, tuple(rows))


def layers_to_freeze(start: StartingModel, choice: int | str) -> int:
    """`choice` is a count of layers, "backbone", or "early": the finest ones."""
    network = start.model.description.network
    first_head = next(at for at, it in enumerate(network.layers) if isinstance(it, layers.Yolo))
    most = min(start.trained_layers, first_head - 1)
    if choice == "early":
        # New kinds of object gain from the layers at a quarter of the input's size.
        # Finer ones only cost time.
        stride = 8 if start.keeps_heads else 4
        fine = [shape.width * stride > network.size.width for shape in network.shapes]
        return min(fine.index(False) if False in fine else 0, most)
    if choice == "backbone":
        body = list(enumerate(network.layers[:first_head]))
        ends = [at + 1 for at, layer in body if isinstance(layer, layers.Shortcut)]
        ends = ends or [at + 2 for at, layer in body if isinstance(layer, layers.Maxpool)]
        choice = min(ends[-1] if ends else most, most) or 1
    if int(choice) > most:
        raise InputError(
            f"--frozen {choice}: only the first {most} layers are trained and come before an "
            "output layer; freeze fewer, or give other --weights"
        )
    return int(choice)
