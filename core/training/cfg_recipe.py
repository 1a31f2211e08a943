"""The training settings that a Darknet cfg states."""

from typing import Any

from ..darknet.network import Network
from ..darknet.sections import Section
from ..support.errors import InputError


def _net_keys(network: Network) -> dict[str, str]:
    """letter_box belongs to the model's description, which `--resize` sets."""
    return {key: value for key, value in network.training.items() if key != "letter_box"}


def _sections(network: Network) -> tuple[Section, Section]:
    """[net], and the last [yolo], where Darknet looks for the augmentation."""
    head = network.heads[-1].layer
    return (
        Section("net", 0, network.source, _net_keys(network)),
        Section("yolo", head.line, network.source, dict(head.training)),
    )


def _drops(net: Section) -> tuple[tuple[int, float], ...] | None:
    if net.unread.get("policy", "steps").lower() not in ("constant", "steps"):
        return None  # our cosine stands in, and the policy is listed as unused
    if net.choice("policy", "constant", ("constant", "steps")) == "constant":
        return ()
    steps, scales = net.integers("steps"), net.numbers("scales")
    if len(steps) != len(scales):
        raise InputError(f"{len(steps)} steps need as many scales, not {len(scales)}", net.file)
    return tuple(zip(steps, scales, strict=True))


def _read(net: Section, head: Section) -> dict[str, Any]:
    """Keys that are missing take Darknet's defaults."""
    batch, subdivisions = net.integer("batch", 1), net.integer("subdivisions", 1)
    if batch < subdivisions:
        raise InputError(f"batch={batch} cannot have {subdivisions} subdivisions", net.file)
    if head.unread.get("iou_loss") == "mse":
        del head.unread["iou_loss"]
    # Beside another iou_loss, the normaliser weighs a loss that we do not use.
    is_mse = "iou_loss" not in head.unread
    # Darknet applies cls_normalizer only along with the weights that these give.
    has_class_counters = "counters_per_class" in head.unread
    settings = {
        "optimizer": "sgd",
        "batch": batch // subdivisions,
        "accumulate": subdivisions,
        "learning_rate": net.factor("learning_rate", 0.001),
        "momentum": net.factor("momentum", 0.9),
        "weight_decay": net.factor("decay", 0.0001),
        "warmup": net.integer("burn_in", 0, least=0),
        "warmup_power": net.factor("power", 4),
        "drops": _drops(net),
        "hue": net.factor("hue", 0),
        "saturation": net.factor("saturation", 1),
        "exposure": net.factor("exposure", 1),
        "flip": "horizontal" if net.integer("flip", 1, least=0) else "none",
        "mosaic": 0.5 if net.flag("mosaic") else 0.0,
        "zoom": 1.0,
        "jitter": head.factor("jitter", 0.2),
        "multi_scale": head.factor("random", 0) != 0,
        "ignore_threshold": head.factor("ignore_thresh", 0.5),
        "anchor_threshold": head.factor("iou_thresh", 1),
        "lambda_conf": head.factor("obj_normalizer", 1),
        "lambda_class": head.factor("cls_normalizer", 1) if has_class_counters else 1.0,
        "lambda_loc": head.factor("iou_normalizer", 0.75) if is_mse else 1.0,
        "box_loss": "darknet",
        "size_weight": True,
        "soft_confidence": False,
        "balance_anchors": False,
        "freeze": 0,
        "freeze_batch_norm": False,
        "ema": 0.0,
        "plain_steps": 0,
    }
    if "max_batches" in net.unread:
        settings["steps"] = net.integer("max_batches")
    return settings


def cfg_settings(network: Network) -> tuple[dict[str, Any], list[str]]:
    """Darknet's recipe as the cfg sets it, and the `key=value` pairs that it leaves unused."""
    net, head = _sections(network)
    settings = _read(net, head)
    last = network.heads[-1].layer.training
    honoured = {(key, value) for key, value in last.items() if key not in head.unread}
    others = [pair for layer in network.layers for pair in layer.training.items()]
    unused = [*net.unread.items(), *(pair for pair in others if pair not in honoured)]
    return settings, [f"{key}={value}" for key, value in dict.fromkeys(unused)]


def training_keys(network: Network) -> list[str]:
    keys = [*_net_keys(network), *(key for layer in network.layers for key in layer.training)]
    return list(dict.fromkeys(keys))
