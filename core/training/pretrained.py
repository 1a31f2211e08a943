"""What `--weights` and `--cfg` hold: a detector, a backbone, or a network with no weights."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..darknet import layers
from ..darknet.cfg import read_cfg
from ..darknet.identify import identify
from ..darknet.network import Convolution, Network
from ..darknet.stock import STOCK_MODELS, stock_network
from ..darknet.weights import ConvWeights
from ..evaluation.held_out import run_of
from ..models.darknet_files import (
    UnknownAnchors,
    complete_options,
    doubt_about_anchors,
    trained_resize,
)
from ..models.description import Description, require_detector
from ..models.formats import FROZEN, WEIGHTS
from ..models.loading import load_model
from ..models.locate import locate
from ..models.model import ModelOptions, describe_network
from ..support.errors import InputError
from ..support.files import PathName

_FOLDED = (
    "has its batch norm folded away, without which it trains badly; start from the checkpoint, "
    "run or .weights that was first frozen"
)
# Deeper networks are not trained without batch norm, so their weights were taken from a .pb.
_MOST_PLAIN_CONVOLUTIONS = 8


class Pretrained(NamedTuple):
    description: Description  # of the network to train, still with its old classes
    convolutions: Sequence[Convolution] = ()  # of the weights, which may be another network's
    weights: Sequence[ConvWeights] = ()
    knows_anchors: bool = True  # False where stock ones stand in for those of its training
    has_new_anchors: bool = False  # the cfg's are known not to be those of its training

    @property
    def is_detector(self) -> bool:
        """Whether the weights fill that whole network, its output layers included."""
        own = self.description.network.convolutions
        return [conv[:3] for conv in self.convolutions] == [conv[:3] for conv in own]


def _network_named(cfg: PathName) -> Network:
    is_stock = str(cfg).lower() in STOCK_MODELS and not Path(cfg).is_file()
    return stock_network(str(cfg).lower()) if is_stock else read_cfg(cfg)


def _read(weights: PathName | None, options: ModelOptions) -> Pretrained:
    if weights is None:
        if options.cfg is None:
            raise InputError(
                "give --weights to fine-tune, as in --weights yolov3-tiny, or --cfg to start from "
                "scratch"
            )
        return Pretrained(describe_network(_network_named(options.cfg)))
    file = locate(weights)
    if file.format in FROZEN:
        raise InputError(_FOLDED, weights)
    if file.format is not WEIGHTS:
        try:
            model, knows_anchors = load_model(file, ModelOptions(cfg=options.cfg)), True
        except UnknownAnchors as unknown:
            stock = ModelOptions(anchors=unknown.network.heads[0].layer.anchors)
            model, knows_anchors = load_model(file, stock), False
        description = replace(model.description, kind="heads", precision="float32", tuned=False)
        return Pretrained(
            description, description.network.convolutions, model.weights, knows_anchors
        )
    beside = complete_options(file.path, ModelOptions(options.cfg))
    cfg = _network_named(beside.cfg) if beside.cfg else None
    if cfg:
        require_detector(cfg)
    contents = identify(file.path, cfg)
    resize, _ = trained_resize(contents.file)
    # An export's own cfg and names still tell what its output layers mean under another cfg.
    exported, has_new_anchors = complete_options(file.path, ModelOptions()), False
    if cfg and exported.cfg and (own := read_cfg(exported.cfg)).classes == cfg.classes:
        beside = beside._replace(names=exported.names or beside.names)
        has_new_anchors = [it.anchors for it in own.heads] != [it.anchors for it in cfg.heads]
    return Pretrained(
        beside.apply(describe_network(cfg or contents.network, resize)),
        contents.network.convolutions[: contents.held],
        contents.read(),
        knows_anchors=cfg is not None or not doubt_about_anchors(contents.network, file.path),
        has_new_anchors=has_new_anchors,
    )


def read_pretrained(weights: PathName | None, options: ModelOptions) -> Pretrained:
    pretrained = _read(weights, options)
    network = pretrained.description.network
    for head in network.heads:
        if not isinstance(head.layer, layers.Yolo):
            raise InputError(
                f"[{head.layer.section}] heads can be run, but only [yolo] heads can be trained",
                network.source,
                head.layer.line,
            )
    normalised = [conv.layer.batch_normalize for conv in pretrained.convolutions]
    is_folded = len(normalised) > _MOST_PLAIN_CONVOLUTIONS and not any(normalised)
    if is_folded and weights and not run_of(weights):
        raise InputError(_FOLDED, weights)
    return pretrained
