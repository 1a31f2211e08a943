"""Darknet's .cfg files, as layer records."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..support.errors import InputError
from ..support.files import PathName, read_text
from ..support.size import Size
from . import layers as records
from .layers import ACTIVATIONS, NMS_KINDS, Anchors, Layer
from .network import Network
from .sections import Section, read_sections
from .text import pair_anchors

log = logging.getLogger(__name__)

DEFAULT_SIDE = 416
_ALIASES = {"conv": "convolutional", "max": "maxpool", "avg": "avgpool", "soft": "softmax"}

# Keys that would change the results or the order of the weights, with their harmless value.
_UNSUPPORTED = {
    **dict.fromkeys(
        (
            *("binary", "xnor", "bin_output", "antialiasing", "coordconv", "deform", "flipped"),
            *("sway", "rotate", "stretch", "stretch_sway", "maxpool_depth", "maxpool_zero_nonmax"),
            *("dontload", "dontloadscales", "dontsave", "numload", "scale_wh", "classfix"),
            *("flatten", "extra", "background", "log", "sqrt"),
        ),
        "0",
    ),
    **dict.fromkeys(("alpha", "beta", "temperature"), "1"),
    **dict.fromkeys(("weights_type", "weights_normalization"), "none"),
    **dict.fromkeys(("share_index", "tree", "embedding_layer"), ""),
    **{"yolo_point": "center", "coords": "4"},
}
_TRAINING_KEYS = frozenset(
    (
        *("jitter", "resize", "random", "max", "map", "ignore_thresh", "truth_thresh"),
        *("iou_thresh", "iou_thresh_kind", "iou_loss", "iou_normalizer", "cls_normalizer"),
        *("obj_normalizer", "delta_normalizer", "max_delta", "label_smooth_eps", "focal_loss"),
        *("objectness_smooth", "counters_per_class", "stopbackward", "onlyforward", "clip"),
        *("learning_rate", "burnin_update", "dont_update", "train_only_bn", "assisted_excitation"),
        *("probability", "dropblock", "dropblock_size_rel", "dropblock_size_abs", "pad"),
        *("bias_match", "rescore", "absolute", "thresh", "object_scale", "noobject_scale"),
        *("class_scale", "coord_scale", "mask_scale", "uc_normalizer"),
    )
)


def _axis_stride(section: Section, stride: int) -> int:
    across, down = section.integer("stride_x", stride), section.integer("stride_y", stride)
    if across != down:
        key = "stride_x" if across != stride else "stride_y"
        raise section.error(f"{key}: unequal strides across and down are not supported", key)
    return across


def _sources(section: Section, key: str, position: int) -> tuple[int, ...]:
    written = section.integers(key)
    sources = tuple(position + index if index < 0 else index for index in written)
    for index, source in zip(written, sources, strict=True):
        if not 0 <= source < position:
            raise section.error(
                f"{key}={index} is no earlier layer; this is layer {position}, counting from 0", key
            )
    return sources


def _convolutional(section: Section, position: int) -> Layer:
    size = section.integer("size", 1)
    padding = section.integer("padding", 0, least=0)
    dilation = section.integer("dilation", 1)
    return records.Convolutional(
        filters=section.integer("filters", 1),
        size=size,
        stride=_axis_stride(section, section.integer("stride", 1)),
        padding=size // 2 if section.flag("pad") else padding,
        groups=section.integer("groups", 1),
        batch_normalize=section.flag("batch_normalize") | section.flag("cbn"),
        activation=section.choice("activation", "logistic", ACTIVATIONS),
        dilation=dilation if size > 1 else 1,  # one pixel has nothing to spread
    )


def _maxpool(section: Section, position: int) -> Layer:
    stride = section.integer("stride", 1)
    size = section.integer("size", stride)
    padding = section.integer("padding", size - 1, least=0)
    if padding > 2 * (size - 1):
        raise section.error(f"padding={padding} leaves windows with nothing in them", "padding")
    return records.Maxpool(size, _axis_stride(section, stride), padding)


def _route(section: Section, position: int) -> Layer:
    groups, group_id = section.integer("groups", 1), section.integer("group_id", 0, least=0)
    if group_id >= groups:
        raise section.error(f"group_id={group_id} must be below groups={groups}", "group_id")
    return records.Route(_sources(section, "layers", position), groups, group_id)


def _shortcut(section: Section, position: int) -> Layer:
    activation = section.choice("activation", "linear", ACTIVATIONS)
    return records.Shortcut(_sources(section, "from", position), activation)


def _product(
    kind: type[records.ScaleChannels | records.Sam], section: Section, position: int
) -> Layer:
    source, *others = _sources(section, "from", position)
    if others:
        raise section.error("from: expected one layer", "from")
    return kind(source, section.choice("activation", "linear", ACTIVATIONS))


def _reorg(kind: type[records.Reorg], section: Section, position: int) -> Layer:
    return kind(section.integer("stride", 1), section.flag("reverse"))


def _upsample(section: Section, position: int) -> Layer:
    return records.Upsample(section.integer("stride", 2), section.factor("scale", 1.0))


def _softmax(section: Section, position: int) -> Layer:
    section.choice("groups", "1", ["1"])
    return records.Softmax()


def _anchors(section: Section, in_cells: bool = False) -> Anchors:
    values = section.numbers("anchors")
    if in_cells:  # Darknet ignores what `num` leaves over, even half a pair
        values = values[: 2 * section.integer("num", 1)]
    try:
        anchors = pair_anchors(values, in_cells)
    except ValueError as error:
        raise section.error(f"anchors: {error}", "anchors") from None
    if 0 in values:
        section.note("an anchor with a side of 0 gives boxes of no area, as in Darknet", "anchors")
    return anchors


def _suppression(section: Section) -> dict[str, Any]:
    kind = section.unread.pop("nms_kind", "default").lower().rstrip(", ")
    if kind not in NMS_KINDS:
        section.note(f"nms_kind={kind[:40]} is unknown and ignored, as in Darknet", "nms_kind")
        kind = "default"
    return {"nms_kind": kind, "beta_nms": section.factor("beta_nms", 0.6)}


def _region(section: Section, position: int) -> Layer:
    if "map" in section.unread:
        raise section.error("map changes the results and is not supported", "map")
    anchors, softmax = _anchors(section, in_cells=True), section.flag("softmax")
    if not softmax:
        section.note("without softmax=1, class values count as they come, as in AlexeyAB's Darknet")
    every_anchor = tuple(range(len(anchors)))
    classes = section.integer("classes", 20)
    return records.Region(classes, anchors, every_anchor, softmax=softmax, **_suppression(section))


def _masked_head(kind: type[records.DetectionLayer], section: Section, position: int) -> Layer:
    anchors = _anchors(section)
    count = section.integer("num", len(anchors))
    # One past the anchors is enough to fail below, however large `num` is.
    every_anchor = range(min(count, len(anchors) + 1))
    mask = tuple(section.integers("mask") if "mask" in section.unread else every_anchor)
    if not all(0 <= index < len(anchors) for index in mask):
        raise section.error(
            f"the mask must pick from the {len(anchors)} anchors, numbered from 0", "mask"
        )
    return kind(
        classes=section.integer("classes", 20),
        anchors=anchors,
        mask=mask,
        scale_x_y=section.factor("scale_x_y", 1.0),
        new_coords=kind is records.Yolo and section.flag("new_coords"),
        **_suppression(section),
    )


_READERS: dict[str, Callable[[Section, int], Layer]] = {
    "convolutional": _convolutional,
    "maxpool": _maxpool,
    "avgpool": lambda section, position: records.Avgpool(),
    "upsample": _upsample,
    "route": _route,
    "shortcut": _shortcut,
    "scale_channels": partial(_product, records.ScaleChannels),
    "sam": partial(_product, records.Sam),
    "reorg": partial(_reorg, records.Reorg),
    "reorg3d": partial(_reorg, records.Reorg3d),
    "dropout": lambda section, position: records.Dropout(),
    "softmax": _softmax,
    "yolo": partial(_masked_head, records.Yolo),
    "gaussian_yolo": partial(_masked_head, records.GaussianYolo),
    "region": _region,
}


def _layer(section: Section, position: int) -> Layer:
    reader = _READERS.get(_ALIASES.get(section.name, section.name))
    if reader is None:
        raise section.error(
            f"[{section.name[:40]}] is not supported; expected one of {', '.join(_READERS)}"
        )
    layer = reader(section, position)
    training = {}
    for key, value in section.unread.items():
        if key in _UNSUPPORTED:
            if value.lower().removesuffix(".0") != _UNSUPPORTED[key]:
                raise section.error(
                    f"{key}={value[:40]} changes the results and is not supported", key
                )
        elif key in _TRAINING_KEYS:
            training[key] = value
        else:
            section.note(f"{key[:40]!r} is unknown and ignored, as in Darknet", key)
    return replace(layer, line=section.line, training=training)


def _refuse_reads_of_outputs(layers: Sequence[Layer], source: str) -> None:
    """Darknet would pass on decoded values there, which our graphs never compute."""
    for position, layer in enumerate(layers):
        for read in (layers[index] for index in layer.inputs(position) if index >= 0):
            if isinstance(read, records.DetectionLayer | records.Softmax):
                raise InputError(
                    f"reading the output of the [{read.section}] at line {read.line} is not "
                    "supported; route from the layer before it",
                    source,
                    layer.line,
                )


def parse_cfg(text: str, source: str = "the cfg", notes: bool = True) -> Network:
    sections = read_sections(text, source)
    if not sections or sections[0].name not in ("net", "network"):
        line = sections[0].line if sections else None
        raise InputError("expected a Darknet .cfg, which begins with [net]", source, line)
    net, *rest = sections
    if rest and rest[-1].name == "cost":  # it only trains a classifier
        rest.pop()
    if not rest:
        raise net.error("no layers follow [net]; is the file cut short?")
    size = Size(net.integer("width", DEFAULT_SIDE), net.integer("height", DEFAULT_SIDE))
    channels = net.integer("channels", 3)
    layers = tuple(_layer(section, position) for position, section in enumerate(rest))
    _refuse_reads_of_outputs(layers, source)
    if "letter_box" in net.unread:
        net.unread["letter_box"] = str(int(net.flag("letter_box")))
    network = Network(size, channels, layers, net.unread, source)
    # Each head repeats the anchors, and one note is enough.
    first_lines = {text: line for section in rest[::-1] for text, line in section.notes}
    for text, line in sorted(first_lines.items(), key=lambda note: note[1]) if notes else ():
        log.warning("note: %s, line %d: %s", source, line, text)
    return network


def read_cfg_text(path: PathName) -> str:
    # Only comments can hold anything but ASCII, so their encoding does not matter.
    return read_text(path, "a Darknet .cfg file", errors="replace")


def read_cfg(path: PathName) -> Network:
    return parse_cfg(read_cfg_text(path), str(path))
