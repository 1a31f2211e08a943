"""All that can be told of a model's file, even of one that cannot detect."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from ..darknet.cfg import read_cfg
from ..darknet.identify import identify
from ..darknet.network import Network
from ..darknet.weights import ConvWeights, WeightsFile
from ..support.files import PathName
from ..support.size import Size
from .darknet_files import UnknownAnchors, complete_options, doubt_about_anchors
from .description import Description
from .formats import CFG, FROZEN, WEIGHTS, ModelFile
from .loading import describe_model, load_model
from .locate import locate
from .model import ModelKeywords, ModelOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Inspection(NamedTuple):
    file: ModelFile
    network: Network  # of a backbone, only the layers that it holds
    description: Description | None  # None for a classifier, a backbone, or unknown anchors
    weights: Sequence[ConvWeights] = ()  # where the file holds them as they were trained
    header: WeightsFile | None = None
    backbone_of: str | None = None


def inspect_model(model: PathName, **options: "Unpack[ModelKeywords]") -> Inspection:
    file, given = locate(model), ModelOptions(**options)

    def sized(network: Network) -> Network:
        return network.with_size(Size.parse(given.size or network.size))

    header = None
    if file.format is CFG and not (network := read_cfg(file.path)).heads:
        return Inspection(file, sized(network), None)
    if file.format is WEIGHTS:
        cfg = complete_options(file.path, given).cfg
        header, network, held = contents = identify(file.path, read_cfg(cfg) if cfg else None)
        if not contents.is_whole:
            start = replace(network, layers=network.layers[: network.convolutions[held - 1][0] + 1])
            return Inspection(file, sized(start), None, contents.read(), header, network.source)
        has_anchors = (
            cfg or given.anchors is not None or not doubt_about_anchors(network, file.path)
        )
        if not (network.heads and has_anchors):
            return Inspection(file, sized(network), None, contents.read(), header)
    if file.format in (CFG, *FROZEN) or not file.format.holds_weights:
        description = describe_model(file, **options)
        return Inspection(file, description.network, description)
    try:
        loaded = load_model(file, given)
    except UnknownAnchors as unknown:
        return Inspection(file, sized(unknown.network), None)
    return Inspection(file, loaded.description.network, loaded.description, loaded.weights, header)
