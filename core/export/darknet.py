"""Back to Darknet: a .weights file, with its .cfg and .names beside it."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..darknet import layers
from ..darknet.network import Network
from ..darknet.text import read_names
from ..darknet.weights import ALEXEYAB_VERSION, PJREDDIE_VERSION, write_weights
from ..models.darknet_files import exported_cfg_text
from ..models.description import Description
from ..models.model import Model
from ..support.errors import InputError
from .options import ExportOptions

log = logging.getLogger(__name__)

_NEWER_ACTIVATIONS = ("mish", "swish", "hard_mish", "relu6", "gelu", "selu")
_NEWER_LAYERS = (layers.ScaleChannels, layers.Sam, layers.Reorg3d, layers.GaussianYolo)
_NOTICEABLE = 0.01  # a change in one channel's scale


def fold_batch_norm(model: Model) -> Model:
    network = model.description.network.without_batch_norm()
    folded = [conv.folded() for conv in model.weights]
    return Model(replace(model.description, network=network), folded)


def _newer_features(network: Network) -> list[str]:
    """What only AlexeyAB's fork and its successors understand. The original misreads it."""
    found = set()
    for layer in network.layers:
        activation = getattr(layer, "activation", None)
        uses = {
            f"activation={activation}": activation in _NEWER_ACTIVATIONS,
            f"[{layer.section}]": isinstance(layer, _NEWER_LAYERS),
            "dilation": getattr(layer, "dilation", 1) > 1,
            "groups in [route]": isinstance(layer, layers.Route) and layer.groups > 1,
            "several sources in [shortcut]": isinstance(layer, layers.Shortcut)
            and len(layer.sources) > 1,
            **{
                key: getattr(layer, key) != getattr(layers.Yolo, key)
                for key in ("scale_x_y", "new_coords", "nms_kind")
                if isinstance(layer, layers.DetectionLayer)
            },
        }
        found |= {feature for feature, is_used in uses.items() if is_used}
    return sorted(found)


def _note_differences(model: Model) -> None:
    if newer := _newer_features(model.description.network):
        log.warning(
            "note: run this in AlexeyAB's Darknet or a successor; the original, which Debian "
            "ships, lacks %s",
            ", ".join(newer),
        )
    variances = [conv.batch_norm.variance for conv in model.weights if conv.batch_norm]
    least = min(map(np.min, variances), default=np.inf)
    if least < layers.BATCH_NORM_EPSILON / (2 * _NOTICEABLE):
        log.warning(
            "note: OpenCV, and the original Darknet on a CPU, compute batch norm with another "
            "epsilon, which can shift this model's results; --fold-batch-norm makes them exact"
        )


def _cfg_text(description: Description) -> str:
    network, letterboxes = description.network, description.resize == "letterbox"
    # AlexeyAB's fork stretches pictures unless this key is set.
    keys = {**network.training, "letter_box": str(int(letterboxes))}
    if letterboxes and keys.get("mosaic", "0") != "0":
        log.info("note: the cfg gets mosaic=0, as Darknet trains with no mosaic in a letterbox")
        keys["mosaic"] = "0"
    return exported_cfg_text(replace(network, training=keys))


def write(source: Model, options: ExportOptions, path: Path) -> None:
    model = fold_batch_norm(source) if options.fold_batch_norm else source
    description, names_file = model.description, path.with_suffix(".names")
    names_file.write_bytes("".join(f"{name}\n" for name in description.names).encode())
    try:
        reads_back = read_names(names_file, len(description.names)) == description.names
    except InputError:
        reads_back = False
    if not reads_back:
        raise InputError(
            "a .names file cannot hold these class names, since one is empty or has a line "
            "break, a comment or a comma at its end; give others with --names"
        )
    path.with_suffix(".cfg").write_bytes(_cfg_text(description).encode())
    # The header then gives the same resize mode beside any other cfg.
    version = PJREDDIE_VERSION if description.resize == "letterbox" else ALEXEYAB_VERSION
    write_weights(path, model.weights, version)
    _note_differences(model)
