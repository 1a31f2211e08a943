"""Telling which network a .weights file belongs to. It has no names or shapes, only a length."""

from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from ..support.errors import InputError
from ..support.files import PathName
from .download import is_official
from .network import Network
from .stock import COCO_CLASSES, STOCK_MODELS, official_tiny_network, stock_name, stock_network
from .weights import ConvWeights, WeightsFile, open_weights, read_convolutions

_MOST_CLASSES = 10_000
_IMAGENET_FLOATS = (1024 + 1) * 1000  # the classifier that ends darknet53.weights
_DARKNET53_CONVOLUTIONS = 52


class Contents(NamedTuple):
    """The file holds the first `held` convolutions of `network`."""

    file: WeightsFile
    network: Network
    held: int

    @property
    def is_whole(self) -> bool:
        return self.held == len(self.network.convolutions)

    def read(self) -> list[ConvWeights]:
        return read_convolutions(self.file, self.network.convolutions[: self.held])


def counted_classes(classes: int) -> str:
    return "1 class" if classes == 1 else f"{classes} classes"


def _with_fitting_classes(network: Network, floats: int) -> Network | None:
    if network.floats == floats:
        return network
    try:
        one, two = (network.with_classes(classes).floats for classes in (1, 2))
    except InputError:
        return None
    extra, spare = divmod(floats - one, two - one) if two > one else (-1, 0)
    return network.with_classes(extra + 1) if 0 <= extra < _MOST_CLASSES and not spare else None


def _leading_convolutions(network: Network, floats: int) -> int | None:
    totals = list(accumulate(conv.floats for conv in network.convolutions))
    return totals.index(floats) + 1 if floats in totals else None


def _contents(file: WeightsFile, cfg: Network | None) -> Contents | None:
    """Whole networks come before backbones, and the given cfg before the stock ones."""
    if cfg and (whole := _with_fitting_classes(cfg, file.floats)):
        return Contents(file, whole, len(whole.convolutions))
    for stock in map(stock_network, STOCK_MODELS):
        if whole := _with_fitting_classes(stock, file.floats):
            whole = official_tiny_network() if is_official(file.path, "yolov3-tiny") else whole
            return Contents(file, whole, len(whole.convolutions))
    own = [cfg, cfg.with_classes(COCO_CLASSES)] if cfg else []
    for network in (*own, *map(stock_network, STOCK_MODELS)):
        if held := _leading_convolutions(network, file.floats):
            return Contents(file, network, held)
    yolov3 = stock_network("yolov3")
    if _leading_convolutions(yolov3, file.floats - _IMAGENET_FLOATS) == _DARKNET53_CONVOLUTIONS:
        return Contents(file, yolov3, _DARKNET53_CONVOLUTIONS)
    return None


def identify(path: PathName, cfg: Network | None = None) -> Contents:
    """What the file holds: all or the start of `cfg` or of a stock model, with any classes."""
    file = open_weights(path)
    for reading in file.readings:
        if contents := _contents(reading, cfg):
            return contents
    if cfg is None:
        beside = file.path.with_suffix(".cfg")
        raise InputError(
            f"its {file.floats:,} floats fit none of {', '.join(STOCK_MODELS)}: it is another "
            f"model, or cut short; add --cfg {beside if beside.is_file() else 'with its cfg'}, or "
            "copy it again",
            file.path,
        )
    fault = "cut short, or another model's" if file.floats < cfg.floats else "too long for it"
    raise InputError(
        f"holds {file.floats:,} floats where {cfg.source} needs {cfg.floats:,}: it is {fault}; "
        "copy it again, or give the cfg that it was trained with",
        file.path,
    )


def identify_whole(path: PathName, cfg: Network | None = None) -> Contents:
    """As `identify`, for a file that must fill all of `cfg` as it is, or all of a stock model."""
    file, network, held = contents = identify(path, cfg)
    name = stock_name(network) or Path(network.source).name
    if not contents.is_whole:
        raise InputError(
            f"holds only the first {held} convolutions of {name}, so it is cut short or a backbone "
            "for `yolov3 train`",
            file.path,
        )
    if cfg and network is not cfg:
        other = f"; the cfg has {cfg.classes}" if network.source == cfg.source else ""
        raise InputError(
            f"fits {name} with {counted_classes(network.classes)}{other or f', not {cfg.source}'}; "
            "give the cfg that it was trained with",
            file.path,
        )
    return contents
