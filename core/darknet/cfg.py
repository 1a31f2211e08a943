"""Darknet's .cfg files, to layer records and back."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ..support.errors import InputError
from ..support.files import PathName, read_text
from ..support.size import Size
from . import layers as records
from .layers import ACTIVATIONS, NMS_KINDS, Layer
from .network import Network
from .sections import Section, read_sections
from .text import format_anchors, pair_anchors

log = logging.getLogger(__name__)

DEFAULT_SIDE = 416
_ALIASES = {"conv": "convolutional", "max": "maxpool", "avg": "avgpool", "soft": "softmax"}

# Keys that would change the results or the order of the weights, with their harmless value.
_UNSUPPORTED = {
    **dict.fromkeys(
        (
            *("binary", "xnor", "bin_output", "antialiasing", "coordconv", "deform", "flipped"),
            *("sway", "rotate", "stretch", "stretch_sway", "maxpool_depth", "maxpool_zero_nonmax"),
            *("dontload", "dontloadscales", "dontsave", "numload", "scale_wh"),
        ),
        "0",
    ),
    **dict.fromkeys(("dilation", "alpha", "beta", "temperature"), "1"),
    **dict.fromkeys(("weights_type", "weights_normalization"), "none"),
    **dict.fromkeys(("share_index", "tree", "embedding_layer", "yolo_point"), ""),
}
_TRAINING_KEYS = frozenset(
    (
        *("jitter", "resize", "random", "max", "map", "ignore_thresh", "truth_thresh"),
        *("iou_thresh", "iou_thresh_kind", "iou_loss", "iou_normalizer", "cls_normalizer"),
        *("obj_normalizer", "delta_normalizer", "max_delta", "label_smooth_eps", "focal_loss"),
        *("objectness_smooth", "counters_per_class", "stopbackward", "onlyforward", "clip"),
        *("learning_rate", "burnin_update", "dont_update", "train_only_bn", "assisted_excitation"),
        *("probability", "dropblock", "dropblock_size_rel", "dropblock_size_abs", "pad"),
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
    if size == 1:
        section.unread.pop("dilation", None)  # it has nothing to spread
    return records.Convolutional(
        filters=section.integer("filters", 1),
        size=size,
        stride=_axis_stride(section, section.integer("stride", 1)),
        padding=size // 2 if section.flag("pad") else padding,
        groups=section.integer("groups", 1),
        batch_normalize=section.flag("batch_normalize") | section.flag("cbn"),
        activation=section.choice("activation", "logistic", ACTIVATIONS),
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


def _scale_channels(section: Section, position: int) -> Layer:
    source, *others = _sources(section, "from", position)
    if others:
        raise section.error("from: expected one layer", "from")
    return records.ScaleChannels(source, section.choice("activation", "linear", ACTIVATIONS))


def _upsample(section: Section, position: int) -> Layer:
    return records.Upsample(section.integer("stride", 2), section.factor("scale", 1.0))


def _softmax(section: Section, position: int) -> Layer:
    section.choice("groups", "1", ["1"])
    return records.Softmax()


def _yolo(section: Section, position: int) -> Layer:
    try:
        anchors = pair_anchors(section.numbers("anchors"))
    except ValueError as error:
        raise section.error(f"anchors: {error}", "anchors") from None
    count = section.integer("num", len(anchors))
    # One past the anchors is enough to fail below, however large `num` is.
    every_anchor = range(min(count, len(anchors) + 1))
    mask = tuple(section.integers("mask") if "mask" in section.unread else every_anchor)
    if not all(0 <= index < len(anchors) for index in mask):
        raise section.error(
            f"the mask must pick from the {len(anchors)} anchors, numbered from 0", "mask"
        )
    return records.Yolo(
        classes=section.integer("classes", 20),
        anchors=anchors,
        mask=mask,
        scale_x_y=section.factor("scale_x_y", 1.0),
        new_coords=section.flag("new_coords"),
        nms_kind=section.choice("nms_kind", "default", NMS_KINDS),
        beta_nms=section.factor("beta_nms", 0.6),
    )


_READERS: dict[str, Callable[[Section, int], Layer]] = {
    "convolutional": _convolutional,
    "maxpool": _maxpool,
    "avgpool": lambda section, position: records.Avgpool(),
    "upsample": _upsample,
    "route": _route,
    "shortcut": _shortcut,
    "scale_channels": _scale_channels,
    "dropout": lambda section, position: records.Dropout(),
    "softmax": _softmax,
    "yolo": _yolo,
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
            place = f"{section.file}, line {section.lines[key]}"
            log.warning("note: %s: %r is unknown and ignored, as in Darknet", place, key[:40])
    return replace(layer, line=section.line, training=training)


def _refuse_reads_of_outputs(layers: Sequence[Layer], source: str) -> None:
    """Darknet would pass on decoded values there, which our graphs never compute."""
    for position, layer in enumerate(layers):
        for read in (layers[index] for index in layer.inputs(position) if index >= 0):
            if isinstance(read, records.Yolo | records.Softmax):
                raise InputError(
                    f"reading the output of the [{section_name(read)}] at line {read.line} is not "
                    "supported; route from the layer before it",
                    source,
                    layer.line,
                )


def parse_cfg(text: str, source: str = "the cfg") -> Network:
    sections = read_sections(text, source)
    if not sections or sections[0].name not in ("net", "network"):
        line = sections[0].line if sections else None
        raise InputError("expected a Darknet .cfg, which begins with [net]", source, line)
    net, *rest = sections
    if not rest:
        raise net.error("no layers follow [net]; is the file cut short?")
    size = Size(net.integer("width", DEFAULT_SIDE), net.integer("height", DEFAULT_SIDE))
    channels = net.integer("channels", 3)
    layers = tuple(_layer(section, position) for position, section in enumerate(rest))
    _refuse_reads_of_outputs(layers, source)
    return Network(size, channels, layers, net.unread, source)


def read_cfg_text(path: PathName) -> str:
    # Only comments can hold anything but ASCII, so their encoding does not matter.
    return read_text(path, "a Darknet .cfg file", errors="replace")


def read_cfg(path: PathName) -> Network:
    return parse_cfg(read_cfg_text(path), str(path))


def section_name(layer: Layer) -> str:
    is_two_words = isinstance(layer, records.ScaleChannels)
    return "scale_channels" if is_two_words else type(layer).__name__.lower()


def _changed(layer: Layer, *keys: str) -> dict[str, object]:
    """Those of `keys` that differ from their default. The original Darknet lacks most of them."""
    values = {key: getattr(layer, key) for key in keys}
    return {key: value for key, value in values.items() if value != getattr(type(layer), key)}


def _keys(layer: Layer, position: int) -> dict[str, object]:
    def relative(*sources: int) -> str:
        return ",".join(str(source - position) for source in sources)

    match layer:
        case records.Convolutional():
            is_half = layer.padding == layer.size // 2
            return {
                **_changed(layer, "batch_normalize", "groups"),
                **{"filters": layer.filters, "size": layer.size, "stride": layer.stride},
                **({"pad": 1} if is_half else {"padding": layer.padding}),
                "activation": layer.activation,
            }
        case records.Maxpool():
            padding = {} if layer.padding == layer.size - 1 else {"padding": layer.padding}
            return {"size": layer.size, "stride": layer.stride, **padding}
        case records.Upsample():
            return {"stride": layer.stride, **_changed(layer, "scale")}
        case records.Route():
            group = {"groups": layer.groups, "group_id": layer.group_id} if layer.groups > 1 else {}
            return {"layers": relative(*layer.sources), **group}
        case records.Shortcut():
            return {"from": relative(*layer.sources), "activation": layer.activation}
        case records.ScaleChannels():
            return {"from": relative(layer.source), **_changed(layer, "activation")}
        case records.Yolo():
            return {
                "mask": ",".join(map(str, layer.mask)),
                "anchors": format_anchors(layer.anchors),
                **{"classes": layer.classes, "num": len(layer.anchors)},
                **_changed(layer, "scale_x_y", "new_coords", "nms_kind", "beta_nms"),
            }
    return {}


def _section_text(name: str, keys: Mapping[str, object]) -> str:
    lines = (f"{key}={int(value) if value is True else value}\n" for key, value in keys.items())
    return f"[{name}]\n{''.join(lines)}"


def format_cfg(network: Network) -> str:
    net = {**network.size._asdict(), "channels": network.channels, **network.training}
    layers = (
        _section_text(section_name(layer), {**_keys(layer, position), **layer.training})
        for position, layer in enumerate(network.layers)
    )
    return "\n".join([_section_text("net", net), *layers])
