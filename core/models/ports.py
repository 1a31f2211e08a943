"""What other ports' files leave unsaid, because it stood in their code."""

import logging
from typing import NamedTuple

from ..darknet.cfg import read_cfg
from ..darknet.identify import counted_classes
from ..darknet.network import Network
from ..darknet.stock import OFFICIAL_TINY_MASK, stock_name, with_last_mask
from .binding import StoredArrays
from .darknet_files import asked_resize, require_known_anchors
from .description import Description
from .model import Model, ModelOptions, describe_network

log = logging.getLogger(__name__)


class Port(NamedTuple):
    title: str
    letterbox_reason: str
    scopes: tuple[str, ...] = ()  # of its slim variables, in Darknet's order
    outer_scope: str | None = None  # None stands for any
    tiny_mask: tuple[int, ...] = (0, 1, 2)  # the second head's


_MYSTIC = Port("mystic123's checkpoint", "as in mystic123's port")
DOCUMENTED = Port(
    "a checkpoint with the documented variables",
    "as by default; add --resize stretch if it was trained on stretched pictures",
    ("darknet-53/", "yolo-v3/"),
)
# The first that matches counts.
SLIM_PORTS = (
    Port(
        "wizyoung's checkpoint",
        "as wizyoung's port does by default; add --resize stretch if it was trained with "
        "letterbox_resize = False, or before the port had that setting",
        ("darknet53_body/", "yolov3_head/"),
    ),
    _MYSTIC._replace(scopes=("yolo-v3-tiny/",)),
    _MYSTIC._replace(scopes=DOCUMENTED.scopes, outer_scope="detector/"),
    DOCUMENTED,
)
OTHER_SLIM = DOCUMENTED._replace(title="a slim checkpoint", scopes=("",))
QQWWEEE = Port("qqwweee's Keras model", "as in qqwweee's port", tiny_mask=OFFICIAL_TINY_MASK)


def _is_tiny(network: Network) -> bool:
    return stock_name(network) == "yolov3-tiny"


def describe_port(port: Port, arrays: StoredArrays, options: ModelOptions) -> Description:
    if options.cfg is not None:
        network = read_cfg(options.cfg)
        arrays.require_fit(network)
    else:
        network = arrays.stock_network()
        if _is_tiny(network):
            network = with_last_mask(network, port.tiny_mask)
        require_known_anchors(network, options, arrays.file)
    return options.apply(describe_network(network))


def _note_reading(port: Port, arrays: StoredArrays, network: Network, given: ModelOptions) -> None:
    masks = [",".join(map(str, head.layer.mask)) for head in network.heads]
    is_coco = given.cfg is None and given.anchors is None
    log.info(
        "note: read %s as %s with %s%s and masks %s",
        port.title,
        network.source,
        counted_classes(network.classes),
        ", COCO's anchors" * is_coco,
        " / ".join(masks),
    )
    own_mask = ",".join(map(str, port.tiny_mask))
    if port is not OTHER_SLIM and _is_tiny(network) and masks[-1] != own_mask:
        log.warning(
            "note: using the cfg as written, but that port ran and trained every tiny model with "
            "second mask %s; give --anchors in place of --cfg to get its boxes",
            own_mask,
        )
    if count := len(arrays.training_state):
        total = len(arrays.shapes)
        log.info(
            "note: left out %d of %d arrays, as training state: %s", count, total, arrays.left_out
        )


def load_port(port: Port, arrays: StoredArrays, options: ModelOptions) -> Model:
    description = describe_port(port, arrays, options)
    network = description.network
    weights = arrays.bind(network)
    _note_reading(port, arrays, network, options)  # last, so that a refusal stands alone
    return Model(description, weights, asked_resize(network, options) or port.letterbox_reason)
