"""Layer records as the text of a .cfg."""

from collections.abc import Callable, Mapping
from typing import Any

from . import layers as records
from .layers import Layer
from .network import Network
from .text import format_anchors

Keys = dict[str, object]


def _changed(layer: Layer, *keys: str) -> Keys:
    """Those of `keys` that differ from their default. The original Darknet lacks most of them."""
    values = {key: getattr(layer, key) for key in keys}
    return {key: value for key, value in values.items() if value != getattr(type(layer), key)}


def _relative(position: int, *sources: int) -> str:
    return ",".join(str(source - position) for source in sources)


def _convolutional(layer: records.Convolutional, position: int) -> Keys:
    return {
        **_changed(layer, "batch_normalize", "groups", "dilation"),
        **{"filters": layer.filters, "size": layer.size, "stride": layer.stride},
        **({"pad": 1} if layer.padding == layer.size // 2 else {"padding": layer.padding}),
        "activation": layer.activation,
    }


def _maxpool(layer: records.Maxpool, position: int) -> Keys:
    padding = {} if layer.padding == layer.size - 1 else {"padding": layer.padding}
    return {"size": layer.size, "stride": layer.stride, **padding}


def _route(layer: records.Route, position: int) -> Keys:
    group = {"groups": layer.groups, "group_id": layer.group_id} if layer.groups > 1 else {}
    return {"layers": _relative(position, *layer.sources), **group}


def _shortcut(layer: records.Shortcut, position: int) -> Keys:
    return {"from": _relative(position, *layer.sources), "activation": layer.activation}


def _product(layer: records.ScaleChannels | records.Sam, position: int) -> Keys:
    return {"from": _relative(position, layer.source), **_changed(layer, "activation")}


def _reorg(layer: records.Reorg, position: int) -> Keys:
    return {"stride": layer.stride, **_changed(layer, "reverse")}


def _head(layer: records.DetectionLayer, position: int) -> Keys:
    return {
        "anchors": format_anchors(layer.anchors),
        **{"classes": layer.classes, "num": len(layer.anchors)},
        **_changed(layer, "scale_x_y", "new_coords", "nms_kind", "beta_nms"),
    }


def _masked_head(layer: records.DetectionLayer, position: int) -> Keys:
    return {"mask": ",".join(map(str, layer.mask)), **_head(layer, position)}


def _no_keys(layer: Layer, position: int) -> Keys:
    return {}


_WRITERS: dict[type[Layer], Callable[[Any, int], Keys]] = {
    records.Convolutional: _convolutional,
    records.Maxpool: _maxpool,
    records.Avgpool: _no_keys,
    records.Upsample: lambda layer, _: {"stride": layer.stride, **_changed(layer, "scale")},
    records.Reorg: _reorg,
    records.Reorg3d: _reorg,
    records.Route: _route,
    records.Shortcut: _shortcut,
    records.ScaleChannels: _product,
    records.Sam: _product,
    records.Dropout: _no_keys,
    records.Softmax: _no_keys,
    records.Yolo: _masked_head,
    records.GaussianYolo: _masked_head,
    records.Region: lambda layer, at: {**_head(layer, at), "softmax": int(layer.softmax)},
}


def _section_text(name: str, keys: Mapping[str, object]) -> str:
    lines = (f"{key}={int(value) if value is True else value}\n" for key, value in keys.items())
    return f"[{name}]\n{''.join(lines)}"


def format_cfg(network: Network) -> str:
    net = {**network.size._asdict(), "channels": network.channels, **network.training}
    sections = [_section_text("net", net)]
    for position, layer in enumerate(network.layers):
        if type(layer) not in _WRITERS:
            raise NotImplementedError(f"the cfg writer has no rule for {layer}")
        keys = _WRITERS[type(layer)](layer, position)
        sections.append(_section_text(layer.section, {**keys, **layer.training}))
    return "\n".join(sections)
