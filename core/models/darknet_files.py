"""A model from Darknet's files, with whatever they leave unsaid made good or refused."""

import logging
import re
from contextlib import suppress
from pathlib import Path

from ..darknet.cfg import read_cfg, read_cfg_text
from ..darknet.cfg_writer import format_cfg
from ..darknet.download import is_official
from ..darknet.identify import Contents, counted_classes, identify_whole
from ..darknet.network import Network
from ..darknet.stock import COCO_CLASSES, OFFICIAL_TINY_MASK
from ..darknet.weights import PJREDDIE_VERSION, PYTORCH_VERSION, WeightsFile
from ..support.errors import InputError
from ..support.versions import FORMAT_VERSION, check_format_version
from .description import Description
from .formats import ModelFile
from .model import Model, ModelOptions, describe_network

log = logging.getLogger(__name__)

# A cfg that begins so was exported together with the .weights and .names of the same name.
_EXPORT_MARK = re.compile(r"# yolov3-slim format_version=(\d{1,9})")


def exported_cfg_text(network: Network) -> str:
    return f"# yolov3-slim format_version={FORMAT_VERSION}\n{format_cfg(network)}"


def complete_options(weights: Path, options: ModelOptions) -> ModelOptions:
    """Add what an export left beside the weights. Anybody else's cfg there may be the wrong one."""
    cfg = Path(options.cfg or weights.with_suffix(".cfg"))
    mark = _EXPORT_MARK.match(read_cfg_text(cfg)) if cfg.is_file() else None
    if not mark:
        return options
    check_format_version(int(mark[1]), cfg)
    names = cfg.with_suffix(".names")
    return options._replace(cfg=cfg, names=options.names or (names if names.is_file() else None))


class UnknownAnchors(InputError):
    """The weights fit `network`, whose anchors are only the stock ones."""

    def __init__(self, network: Network, file: Path, doubt: str) -> None:
        super().__init__(
            f"fits {network.source} with {counted_classes(network.classes)}, but {doubt}; add the "
            "--cfg or the --anchors of its training",
            file,
        )
        self.network = network


def doubt_about_anchors(network: Network, file: Path) -> str | None:
    """Weights that come with no cfg are a stock network's, whose anchors suit only COCO."""
    if network.classes != COCO_CLASSES:
        return "does not hold its anchors, and guessed ones give wrong boxes"
    with suppress(InputError):
        beside = read_cfg(file.with_suffix(".cfg"))
        if beside.heads and beside.heads[0].layer.anchors != network.heads[0].layer.anchors:
            return f"{beside.source} beside it has other anchors than COCO's"
    return None


def require_known_anchors(network: Network, options: ModelOptions, file: Path) -> None:
    if options.anchors is None and (doubt := doubt_about_anchors(network, file)):
        raise UnknownAnchors(network, file, doubt)


def note_stock_reading(network: Network, options: ModelOptions) -> None:
    masks = " / ".join(",".join(map(str, head.layer.mask)) for head in network.heads)
    anchors = "COCO's anchors" if options.anchors is None else "the given anchors"
    classes = counted_classes(network.classes)
    log.info("note: read as %s with %s, %s and masks %s", network.source, classes, anchors, masks)


def asked_resize(network: Network, options: ModelOptions) -> str | None:
    """Why the resize mode is what it is, if the user chose it."""
    if options.resize:
        return "as --resize asks"
    stated = network.training.get("letter_box")
    return stated and f"as letter_box={stated} in the cfg asks"


def trained_resize(file: WeightsFile) -> tuple[str, str]:
    """How the program that wrote this header fits pictures unless told otherwise, and its name."""
    return {
        PJREDDIE_VERSION: ("letterbox", "pjreddie's Darknet"),
        PYTORCH_VERSION: ("letterbox", "a PyTorch port"),
    }.get(file.version, ("stretch", "AlexeyAB's Darknet"))


def _open(path: Path, options: ModelOptions) -> tuple[Contents, Description]:
    options = complete_options(path, options)
    contents = identify_whole(path, None if options.cfg is None else read_cfg(options.cfg))
    if options.cfg is None:
        require_known_anchors(contents.network, options, path)
    resize, _ = trained_resize(contents.file)
    return contents, options.apply(describe_network(contents.network, resize))


def describe(file: ModelFile, options: ModelOptions) -> Description:
    return _open(file.path, options)[1]


def load(file: ModelFile, options: ModelOptions) -> Model:
    contents, description = _open(file.path, options)
    network, weights = contents.network, contents.read()

    # Notes come last, so that a refusal stands alone.
    if all(head.layer.mask != OFFICIAL_TINY_MASK for head in network.heads):
        if complete_options(file.path, options).cfg is None:
            note_stock_reading(network, options)
        elif is_official(file.path, "yolov3-tiny"):
            log.warning(
                "note: using the cfg as written, but the official tiny weights were trained with "
                "second mask 1,2,3 and are more accurate with it; leave out --cfg to get that"
            )
    if not (reason := asked_resize(network, options)):
        version = ".".join(map(str, contents.file.version))
        reason = f"as in {trained_resize(contents.file)[1]}, whose header ({version}) the file has"
    return Model(description, weights, reason)
