"""Weights out of a checkpoint, through TensorFlow's reader."""

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from ..darknet.cfg import read_cfg
from ..darknet.network import Network
from ..darknet.stock import stock_network
from ..darknet.weights import BatchNorm, ConvWeights
from ..support.errors import InputError
from .checkpoint_files import sidecar_path, variable_names
from .darknet_files import note_stock_reading, require_known_anchors
from .description import Description
from .formats import CHECKPOINT, ModelFile
from .model import Model, ModelOptions, describe_network

_FIRST_KERNEL = "darknet-53/Conv/weights"
_FIRST_HEAD_BIAS = "yolo-v3/Conv_6/biases"


@contextmanager
def open_checkpoint(prefix: Path) -> Iterator[Any]:
    """Yield TensorFlow's reader of the checkpoint, and turn its complaints into ours."""
    with tempfile.TemporaryDirectory() as links:
        path = prefix
        if re.search(r"[\[*?]", str(prefix)):  # TensorFlow would take the path for a pattern
            path = Path(links, "checkpoint")
            for part in ModelFile(CHECKPOINT, prefix).files:
                Path(f"{path}{part.name.removeprefix(prefix.name)}").symlink_to(part.resolve())
        try:
            yield tf.train.NewCheckpointReader(str(path))
        except (tf.errors.OpError, IndexError, RuntimeError):
            raise InputError("is cut short or damaged; make or copy it again", prefix) from None


def _outer_scope(shapes: Mapping[str, Sequence[int]], prefix: Path) -> str | None:
    """The scope around the documented variables, if the checkpoint has them."""
    found = sorted(
        name.removesuffix(_FIRST_KERNEL) for name in shapes if name.endswith(_FIRST_KERNEL)
    )
    if len(found) > 1:
        raise InputError(f"holds {len(found)} networks, under {found}; save one alone", prefix)
    return found[0] if found else None


def _undescribed_network(
    shapes: Mapping[str, Sequence[int]], outer: str | None, options: ModelOptions, prefix: Path
) -> Network:
    if options.cfg is not None:
        return read_cfg(options.cfg)
    if outer is None or f"{outer}{_FIRST_HEAD_BIAS}" not in shapes:
        raise InputError(
            f"has neither {sidecar_path(prefix).name} beside it nor the documented variables "
            "(darknet-53/Conv..., yolo-v3/Conv...); restore that file, or add --cfg",
            prefix,
        )
    classes = max(shapes[f"{outer}{_FIRST_HEAD_BIAS}"][0] // 3 - 5, 1)
    network = stock_network("yolov3").with_classes(classes)
    require_known_anchors(network, options, prefix)
    return network


def read_checkpoint(prefix: Path, description: Description | None, options: ModelOptions) -> Model:
    """Read our own checkpoint or, with no description, one of an old slim port's."""
    with open_checkpoint(prefix) as reader:
        shapes = reader.get_variable_to_shape_map()
        outer = _outer_scope(shapes, prefix)
        if description is None:
            network = _undescribed_network(shapes, outer, options, prefix)
            description = options.apply(describe_network(network))
            if options.cfg is None:
                note_stock_reading(network, options)
        network = description.network
        weights = []
        for conv, names in zip(network.convolutions, variable_names(network, outer), strict=True):
            for name in names:
                needed = list(conv.kernel_shape if name == names[0] else conv.kernel_shape[3:])
                if shapes.get(name) != needed:
                    raise InputError(
                        f"{name} is {shapes.get(name, 'missing')} where {network.source} needs "
                        f"{needed}; these are two different models",
                        prefix,
                    )
            kernel, bias, *statistics = (
                reader.get_tensor(name).astype("float32") for name in names
            )
            weights.append(
                ConvWeights(kernel, bias, BatchNorm(*statistics) if statistics else None)
            )
            if fault := weights[-1].fault:
                raise InputError(f"{names[0]} holds {fault}; use an earlier checkpoint", prefix)
    return Model(description, weights)
