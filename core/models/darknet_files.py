"""A model from Darknet's files, with whatever they leave unsaid made good or refused."""

import logging
import re
from pathlib import Path

from ..darknet.cfg import read_cfg, read_cfg_text
from ..darknet.cfg_writer import format_cfg
from ..darknet.download import is_official
from ..darknet.network import Network
from ..darknet.stock import (
    COCO_CLASSES,
    OFFICIAL_TINY_MASK,
    STOCK_MODELS,
    official_tiny_network,
    stock_network,
)
from ..darknet.weights import (
    WeightsFile,
    counted_classes,
    open_weights,
    read_weights,
    recognise,
    recognise_backbone,
)
from ..support.errors import InputError
from ..support.versions import FORMAT_VERSION, check_format_version
from .description import Description
from .model import Model, ModelOptions, describe_network

log = logging.getLogger(__name__)

# A cfg that begins so was exported together with the .weights and .names of the same name.
_EXPORT_MARK = re.compile(r"# yolov3-slim format_version=(\d{1,9}) resize=(\w+)")


def exported_cfg_text(description: Description) -> str:
    mark = f"# yolov3-slim format_version={FORMAT_VERSION} resize={description.resize}"
    return f"{mark}\n{format_cfg(description.network)}"


def complete_options(weights: Path, options: ModelOptions) -> ModelOptions:
    """Add what an export left beside the weights. Anybody else's cfg there may be the wrong one."""
    cfg = Path(options.cfg or weights.with_suffix(".cfg"))
    mark = _EXPORT_MARK.match(read_cfg_text(cfg)) if cfg.is_file() else None
    if not mark:
        return options
    check_format_version(int(mark[1]), cfg)
    names = cfg.with_suffix(".names")
    return options._replace(
        cfg=cfg,
        names=options.names or (names if names.is_file() else None),
        resize=options.resize or mark[2],
    )


def stock_for(name: str, classes: int, options: ModelOptions, file: Path) -> Network:
    """The stock network for weights that come with no cfg, unless its anchors would be a guess."""
    if options.anchors is None and classes != COCO_CLASSES:
        raise InputError(
            f"fits {name} with {counted_classes(classes)}, but does not hold its anchors, and "
            "guessed ones give wrong boxes; add the --cfg or the --anchors of its training",
            file,
        )
    return stock_network(name).with_classes(classes)


def note_stock_reading(network: Network, options: ModelOptions) -> None:
    masks = " / ".join(",".join(map(str, head.layer.mask)) for head in network.heads)
    anchors = "COCO's anchors" if options.anchors is None else "the given anchors"
    classes = counted_classes(network.classes)
    log.info("note: read as %s with %s, %s and masks %s", network.source, classes, anchors, masks)


def _unknown(file: WeightsFile) -> InputError:
    if backbone := recognise_backbone(file):
        return InputError(
            f"holds only the first {backbone[1]} convolutions of {backbone[0]}, so it is cut short "
            "or a backbone for `yolov3 train`",
            file.path,
        )
    beside = file.path.with_suffix(".cfg")
    cfg = beside if beside.is_file() else "with its cfg"
    return InputError(
        f"its {file.floats:,} floats fit none of {', '.join(STOCK_MODELS)}: it is another model, "
        f"or cut short; add --cfg {cfg}, or copy it again",
        file.path,
    )


def network_for(file: WeightsFile, options: ModelOptions) -> Network:
    if options.cfg is not None:
        return read_cfg(options.cfg)
    if is_official(file.path, "yolov3-tiny"):
        return official_tiny_network()
    if stock := recognise(file):
        return stock_for(*stock, options, file.path)
    raise _unknown(file)


def read_darknet_model(path: Path, options: ModelOptions) -> Model:
    file = open_weights(path)
    options = complete_options(path, options)
    network = network_for(file, options)
    weights = read_weights(file, network)
    description = options.apply(describe_network(network))

    # Notes come last, so that a refusal stands alone.
    if all(head.layer.mask != OFFICIAL_TINY_MASK for head in network.heads):
        if options.cfg is None:
            note_stock_reading(network, options)
        elif is_official(path, "yolov3-tiny"):
            log.warning(
                "note: using the cfg as written, but the official tiny weights were trained with "
                "second mask 1,2,3 and are more accurate with it; leave out --cfg to get that"
            )
    return Model(description, weights)
