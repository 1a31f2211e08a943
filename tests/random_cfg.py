"""Seeded random networks, of every layer and activation in every order."""

import contextlib

import numpy as np

from core import InputError
from core.darknet.cfg import parse_cfg
from core.darknet.layers import ACTIVATIONS, NMS_KINDS

_MOST_VALUES = 150_000  # in one layer's output


def _section(name, **keys):
    return f"[{name}]\n" + "".join(f"{key}={value}\n" for key, value in keys.items())


def _conv(rng, channels, **fixed):
    size = rng.choice([1, 1, 2, 3, 3, 3, 3, 5])
    groups = rng.choice([1, 1, 1, 1, 1, 2, 4, channels])
    keys = {
        "filters": groups * rng.choice([1, 2])
        if groups == channels
        else rng.choice([4, 8, 12, 16]),
        "size": size,
        "stride": rng.choice([1, 1, 1, 2, 3]),
        "groups": groups,
        "dilation": rng.choice([1, 1, 1, 1, 2, 3]),
        "batch_normalize": rng.integers(2),
        "activation": _activation(rng),
    }
    padding = {"pad": 1} if rng.random() < 0.85 else {"padding": rng.integers(3)}
    return _section("convolutional", **{**keys, **padding, **fixed})


def _activation(rng):
    return rng.choice(["linear", "leaky", rng.choice(ACTIVATIONS), rng.choice(ACTIVATIONS)])


def _body(rng, shapes, channels):
    """One layer or a usual group of them, which may not fit."""

    def earlier(most=1):
        return ",".join(map(str, rng.integers(max(len(shapes), 1), size=rng.integers(most) + 1)))

    same = {"size": rng.choice([1, 3]), "stride": 1, "groups": 1, "filters": channels, "pad": 1}
    groups, size = rng.choice([1, 1, 2]), rng.choice([1, 2, 2, 3, 5])
    padding = {"padding": rng.integers(size + 1)} if rng.random() < 0.3 else {}
    activation = _activation(rng)
    choices = [
        *[_conv(rng, channels)] * 5,
        _conv(rng, channels, **same, activation=rng.choice(["linear", activation]))
        + _section("shortcut", **{"from": -2}, activation=_activation(rng)),
        _section("shortcut", **{"from": earlier(2)}, activation=activation),
        _section("route", layers=earlier(2), groups=groups, group_id=rng.integers(groups)),
        _section("route", layers=f"-1,{earlier()}"),
        _section("maxpool", size=size, stride=rng.choice([1, 2, 2, 3]), **padding),
        _section("upsample", stride=rng.choice([1, 2, 2, 3]), scale=rng.choice([1, 1, 0.5, 3])),
        _section(rng.choice(["reorg", "reorg3d"]), stride=2, reverse=int(rng.random() < 0.3)),
        _section("avgpool")
        + _conv(rng, channels, **{**same, "size": 1}, activation="logistic")
        + _section("scale_channels", **{"from": -3}, activation=activation),
        _conv(rng, channels, **same) + _section("sam", **{"from": -2}, activation=activation),
        _section("dropout"),
    ]
    return choices[rng.integers(len(choices))]


def _head(rng, classes, kinds):
    kind, count = rng.choice(kinds), rng.integers(1, 4)
    keys = {"classes": classes, "num": count, "nms_kind": rng.choice(NMS_KINDS)}
    if kind == "region":
        keys |= {
            "anchors": ",".join(map(str, rng.uniform(0.5, 4, 2 * count).round(2))),
            "softmax": 1,
        }
    else:
        keys |= {"anchors": ",".join(map(str, rng.integers(4, 30, 2 * count)))}
        keys |= {"scale_x_y": rng.choice([1, 1.1, 2])}
    if new_coords := kind == "yolo" and rng.random() < 0.25:
        keys["new_coords"] = 1
    filters = count * (classes + (9 if kind == "Gaussian_yolo" else 5))
    activation = "logistic" if new_coords else "linear"
    conv = _section("convolutional", filters=filters, size=1, activation=activation)
    return conv + _section(kind, **keys)


def random_cfg(seed, length=10, heads=("yolo", "yolo", "region", "Gaussian_yolo")):
    rng = np.random.default_rng(seed)
    width, height = rng.choice([24, 32, 36, 45, 48], 2)
    text = _section("net", width=width, height=height, channels=rng.choice([3, 3, 3, 1]))
    text += _conv(rng, 1, groups=1, dilation=1, filters=8)
    classes = rng.integers(1, 4)
    for _ in range(length):
        network = parse_cfg(text)
        more = _body(rng, network.shapes, network.shapes[-1].channels)
        if rng.random() < 0.1:
            more = _head(rng, classes, heads) + _section("route", layers=-3)
        with contextlib.suppress(InputError):
            shape = parse_cfg(text + more).shapes[-1]
            text += more if min(shape[:2]) > 1 and np.prod(shape) < _MOST_VALUES else ""
    return text + _head(rng, classes, heads)
