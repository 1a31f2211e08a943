"""Weights into variables and checkpoints."""

from collections.abc import Sequence

import tensorflow.compat.v1 as tf

from ..darknet.weights import ConvWeights
from ..models.checkpoint_files import BOUND_MARK, variable_names, write_sidecar
from ..models.description import INPUT_NAME
from ..models.model import Model
from ..support.files import PathName
from ..support.outputs import staged_files
from .builder import build_network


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


def write_checkpoint(model: Model, prefix: PathName, replaceable: bool = False) -> None:
    network = model.description.network
    # Optimising a graph that runs once takes longer than running it.
    config = tf.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        inputs = tf.placeholder(tf.float32, [None, *network.input_shape], INPUT_NAME)
        build_network(network, inputs)
        assign_weights(session, variable_names(network), model.weights)
        tf.add_to_collection(BOUND_MARK, 1)
        with staged_files(prefix, replaceable=replaceable) as stage:
            try:
                # No state file is written, yet Saver refuses a prefix that has its name.
                state = {"write_state": False, "latest_filename": f"{stage.name}.state"}
                tf.train.Saver().save(session, str(stage), **state)
            except tf.errors.OpError as error:
                raise OSError(error.message.rpartition("; ")[2].splitlines()[0]) from error
            write_sidecar(stage, model.description)
