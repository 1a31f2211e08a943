"""Back to Darknet: a .weights file, with its .cfg and .names beside it."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from core.darknet import layers
from core.darknet.network import Network
from core.darknet.text import read_names
from core.darknet.weights import write_weights
from core.detection.description import Description
from core.errors import InputError
from core.files import PathName, check_output, staged_files
from core.models.darknet_files import complete_options, exported_cfg_text
from core.models.model import NO_OPTIONS, Model

log = logging.getLogger(__name__)

_NOTICEABLE = 0.01  # a change in one channel's scale


def check_companions(output: PathName, inputs: Iterable[PathName | None]) -> None:
    """The user named only the .weights, so the other two may replace nothing but an export."""
    weights, inputs = Path(output).resolve(), list(inputs)
    is_earlier_export = complete_options(weights, NO_OPTIONS).cfg is not None
    for companion in (weights.with_suffix(".cfg"), weights.with_suffix(".names")):
        check_output(companion, inputs)
        if companion.exists() and not is_earlier_export:
            raise InputError(
                "the export would replace this file, which it did not write; choose another output",
                companion,
            )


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
            f"activation={activation}": activation in ("mish", "swish"),
            "[scale_channels]": isinstance(layer, layers.ScaleChannels),
            "groups in [route]": isinstance(layer, layers.Route) and layer.groups > 1,
            "several sources in [shortcut]": isinstance(layer, layers.Shortcut)
            and len(layer.sources) > 1,
            **{
                key: getattr(layer, key) != getattr(layers.Yolo, key)
                for key in ("scale_x_y", "new_coords", "nms_kind")
                if isinstance(layer, layers.Yolo)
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
    # AlexeyAB's fork stretches pictures unless this key is set.
    letter_box = str(int(description.resize == "letterbox"))
    network = description.network
    network = replace(network, training={**network.training, "letter_box": letter_box})
    return exported_cfg_text(replace(description, network=network))


def write_darknet(model: Model, output: PathName) -> None:
    names = model.description.names
    with staged_files(output) as stage:
        names_file = stage.with_suffix(".names")
        names_file.write_bytes("".join(f"{name}\n" for name in names).encode())
        try:
            reads_back = read_names(names_file, len(names)) == names
        except InputError:
            reads_back = False
        if not reads_back:
            raise InputError(
                "a .names file cannot hold these class names, since one is empty or has a line "
                "break, a comment or a comma at its end; give others with --names"
            )
        stage.with_suffix(".cfg").write_bytes(_cfg_text(model.description).encode())
        write_weights(stage, model.weights)
    _note_differences(model)
