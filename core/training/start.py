"""The model that a run starts from: which layers, which anchors and which weights."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..darknet import layers
from ..darknet.cfg import read_cfg
from ..darknet.identify import identify
from ..darknet.network import Convolution, Network
from ..darknet.stock import (
    COCO_ANCHORS,
    COCO_CLASSES,
    STOCK_MODELS,
    TINY_ANCHORS,
    stock_name,
    stock_network,
)
from ..darknet.text import format_anchors, placeholder_names, read_anchors
from ..darknet.weights import BatchNorm, ConvWeights
from ..datasets.anchors import box_sizes, fit_anchors, mean_best_iou
from ..datasets.record import Dataset
from ..models.darknet_files import UnknownAnchors, complete_options, trained_resize
from ..models.description import Description, require_detector
from ..models.formats import WEIGHTS
from ..models.loading import load_model
from ..models.locate import locate
from ..models.model import Model, ModelOptions, describe_network
from ..support.errors import InputError
from ..support.files import PathName
from ..support.size import Size

log = logging.getLogger(__name__)

_FIRST_OBJECTNESS = 0.01


class Source(NamedTuple):
    """What `--weights` and `--cfg` hold."""

    description: Description  # of the network to train, still with its old classes
    convolutions: Sequence[Convolution] = ()  # of the weights, which may be another network's
    weights: Sequence[ConvWeights] = ()


class Start(NamedTuple):
    model: Model
    trained_layers: int  # so many leading layers have learnt already, output layers aside


def _network_named(cfg: PathName) -> Network:
    is_stock = str(cfg).lower() in STOCK_MODELS and not Path(cfg).is_file()
    return stock_network(str(cfg).lower()) if is_stock else read_cfg(cfg)


def open_source(weights: PathName | None, options: ModelOptions) -> Source:
    if weights is None:
        if options.cfg is None:
            raise InputError(
                "give --weights to fine-tune, as in --weights yolov3-tiny, or --cfg to start from "
                "scratch"
            )
        return Source(describe_network(_network_named(options.cfg)))
    file = locate(weights)
    if file.format is not WEIGHTS:
        try:
            model = load_model(file, ModelOptions(cfg=options.cfg))
        except UnknownAnchors as unknown:  # `starting_model` replaces them, unless told not to
            if options.anchors == "keep":
                raise
            model = load_model(file, ModelOptions(anchors=unknown.network.heads[0].layer.anchors))
        description = replace(model.description, kind="heads", precision="float32", tuned=False)
        return Source(description, description.network.convolutions, model.weights)
    beside = complete_options(file.path, ModelOptions(options.cfg))
    cfg = _network_named(beside.cfg) if beside.cfg else None
    if cfg:
        require_detector(cfg)
    contents = identify(file.path, cfg)
    resize, _ = trained_resize(contents.file)
    description = beside.apply(describe_network(cfg or contents.network, resize))
    return Source(description, contents.network.convolutions[: contents.held], contents.read())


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


def starting_model(
    source: Source, dataset: Dataset, names: tuple[str, ...], options: ModelOptions, seed: int
) -> Start:
    """`options.anchors` may also be "fit" or "keep"."""
    old = source.description
    network = old.network.with_classes(len(names))
    network = network.with_size(Size.parse(options.size or network.size))
    resize = options.resize or old.resize
    is_same_task = old.names in (names, placeholder_names(len(names)))
    own_anchors = old.network.heads[0].layer.anchors not in (COCO_ANCHORS, TINY_ANCHORS)
    # Stock anchors beside other classes than COCO's are a leftover, or our own guess.
    keeps = is_same_task and (own_anchors or len(names) == COCO_CLASSES)
    anchors = options.anchors or ("keep" if keeps else "fit")
    if anchors == "fit":
        network = _with_fitted_anchors(network, dataset, resize)
    elif anchors != "keep":
        network = network.with_anchors(read_anchors(anchors))

    rng = np.random.default_rng(seed)
    stored = dict(enumerate(zip(source.convolutions, source.weights, strict=True)))
    weights, trained_layers, loaded = [], len(network.layers), 0
    for index, conv in enumerate(network.convolutions):
        theirs, values = stored.get(index, (None, None))
        fits = theirs is not None and theirs[:3] == conv[:3]
        if _head_after(network, conv):
            fits = fits and is_same_task
        elif not fits:
            trained_layers = min(trained_layers, conv.position)
        if values is not None and fits and conv.position < trained_layers:
            weights.append(values)
            loaded += 1
        else:
            weights.append(_fresh(network, conv, rng))
    if stored and not loaded:
        raise InputError(
            "shares no first layer with the weights; give their own cfg", network.source
        )
    log.info(
        "%s at %s: %d of %d convolutions start from trained weights",
        stock_name(network) or network.source,
        network.size,
        loaded,
        len(weights),
    )
    return Start(Model(Description(network, names, resize), weights), trained_layers)


def layers_to_freeze(start: Start, choice: int | str) -> int:
    """`choice` is a count of layers, "backbone", or "early": those finer than an eighth."""
    network = start.model.description.network
    first_head = next(at for at, it in enumerate(network.layers) if isinstance(it, layers.Yolo))
    most = min(start.trained_layers, first_head - 1)
    if choice == "early":
        fine = [shape.width * 8 > network.size.width for shape in network.shapes]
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
