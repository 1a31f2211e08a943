"""Weights into variables and checkpoints, and back out."""

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from core.darknet.cfg import read_cfg
from core.darknet.network import Network
from core.darknet.weights import BatchNorm, ConvWeights
from core.detection.description import INPUT_NAME, Description
from core.errors import InputError
from core.files import PathName, staged_files
from core.graph.builder import build_network
from core.models.checkpoint_files import sidecar_path, variable_names
from core.models.darknet_files import note_stock_reading, stock_for
from core.models.locate import Format, ModelFile
from core.models.model import Model, ModelOptions, describe_network

_FIRST_KERNEL = "darknet-53/Conv/weights"
_FIRST_HEAD_BIAS = "yolo-v3/Conv_6/biases"


def assign_weights(
    session: tf.Session, names: Sequence[Sequence[str]], weights: Sequence[ConvWeights]
) -> None:
    """Initialise the named variables of the session's graph with these weights.

    The values are fed, so the graph neither grows nor changes.
    """
    variables = session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    initializers = {variable.op.name: variable.initializer for variable in variables}
    values = {
        initializers[name]: array
        for conv_names, conv in zip(names, weights, strict=True)
        for name, array in zip(conv_names, conv.arrays, strict=True)
    }
    session.run(list(values), {op.inputs[1]: array for op, array in values.items()})


def write_checkpoint(model: Model, prefix: PathName) -> None:
    network = model.description.network
    # Optimising a graph that runs once takes longer than running it.
    config = tf.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        inputs = tf.placeholder(tf.float32, [None, *network.input_shape], INPUT_NAME)
        build_network(network, inputs)
        assign_weights(session, variable_names(network), model.weights)
        with staged_files(prefix) as stage:
            sidecar_path(stage).write_text(model.description.to_json(), encoding="utf-8")
            try:
                # No state file is written, yet Saver refuses a prefix that has its name.
                state = {"write_state": False, "latest_filename": f"{stage.name}.state"}
                tf.train.Saver().save(session, str(stage), **state)
            except tf.errors.OpError as error:
                raise OSError(error.message.rpartition("; ")[2].splitlines()[0]) from error


@contextmanager
def open_checkpoint(prefix: Path) -> Iterator[Any]:
    """Yield TensorFlow's reader of the checkpoint, and turn its complaints into ours."""
    with tempfile.TemporaryDirectory() as links:
        path = prefix
        if re.search(r"[\[*?]", str(prefix)):  # TensorFlow would take the path for a pattern
            path = Path(links, "checkpoint")
            for part in ModelFile(Format.CHECKPOINT, prefix).files:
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
    return stock_for("yolov3", classes, options, prefix)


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
