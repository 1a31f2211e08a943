"""A stored model in a session with TensorFlow's own defaults, as other programs run it."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from ..darknet.network import Network
from ..models.checkpoint_files import variable_names
from ..models.description import INPUT_NAME
from ..models.formats import SAVED_MODEL, ModelFile
from ..models.model import Model
from ..models.pb_file import CONVOLUTION_OPS, graph_def_bytes, layer_nodes
from ..support.errors import CannotRun, InputError
from .builder import build_network
from .checkpoint import assign_weights
from .devices import set_up_devices

# What may stand between a layer's output and the convolution that reads it.
_PREPARATIONS = ("Pad", "Split", "SpaceToBatchND")


def open_frozen(file: ModelFile) -> tf.Session:
    set_up_devices()
    session = tf.Session(graph=tf.Graph())
    with session.graph.as_default():
        try:
            if file.format is SAVED_MODEL:
                tf.saved_model.loader.load(session, [tf.saved_model.SERVING], str(file.path.parent))
            else:
                tf.import_graph_def(tf.GraphDef.FromString(graph_def_bytes(file)), name="")
        except (ValueError, RuntimeError, tf.errors.OpError):
            raise InputError(
                "TensorFlow cannot load it; make or copy it again", file.path
            ) from None
    return session


def open_variables(model: Model) -> tf.Session:
    """With the tensor names of a frozen graph of kind `heads`."""
    set_up_devices()
    network, session = model.description.network, tf.Session(graph=tf.Graph())
    with session.graph.as_default():
        inputs = tf.placeholder(tf.float32, [None, *network.input_shape], INPUT_NAME)
        for head, values in zip(network.heads, build_network(network, inputs), strict=True):
            tf.identity(values, head.name)
        assign_weights(session, variable_names(network), model.weights)
    return session


def run(session: tf.Session, names: Sequence[str], feeds: dict[str, Any]) -> list[Any]:
    """By the names of operations. Feeds that the graph lacks are left out."""
    known = {op.name for op in session.graph.get_operations()}
    try:
        fed = {f"{name}:0": value for name, value in feeds.items() if name in known}
        return list(session.run([name if ":" in name else f"{name}:0" for name in names], fed))
    except tf.errors.OpError as error:
        reason = error.message.strip().splitlines()[-1][:200]
        raise CannotRun(f"TensorFlow cannot run this graph on this machine: {reason}") from None


def layer_tensors(session: tf.Session, network: Network) -> dict[int, str]:
    """The layers' outputs that a convolution reads, by position.

    Fetching these leaves every fusion in place, where fetching any other tensor might not.
    """
    operations = session.graph.get_operations()
    nodes = (op.node_def for op in operations if op.type in (*CONVOLUTION_OPS, "BiasAdd"))
    tensors = {}
    for position, (parts, _) in (layer_nodes(nodes, network) or {}).items():
        if position and parts:
            tensor = session.graph.get_operation_by_name(parts[0].name).inputs[0]
            while tensor.op.type in _PREPARATIONS:
                tensor = tensor.op.inputs[tensor.op.type == "Split"]
            tensors[position - 1] = tensor.name
    return tensors
