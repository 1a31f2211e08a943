"""Running a frozen graph in a TensorFlow session."""

import numpy as np
import tensorflow.compat.v1 as tf

from ..graph.devices import has_gpu, has_onednn, note_unusable_gpu, session_config, set_up_devices
from ..graph.nodes import to_graph_def
from ..models.description import INPUT_NAME
from ..models.graph_def import Graph, Node
from ..models.pb_file import input_node
from ..support.arrays import Floats
from ..support.errors import CannotRun
from .base import Engine, Request
from .rewrites import tune as rewrites


def _processor_config() -> tf.ConfigProto:
    # The layers form a chain, so the caller's own thread may as well start each of them.
    config = tf.ConfigProto(inter_op_parallelism_threads=-1)
    # Each optimiser copies the weights, and only the one that fuses activations finds work.
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    optimisers = config.graph_options.rewrite_options
    optimisers.optimizers.append("remap")
    optimisers.meta_optimizer_iterations = optimisers.ONE
    return config


def _into_variables(graph: Graph) -> tuple[list[Node], dict[str, Floats]]:
    """Turn Winograd kernels into variables `NAME/variable`, which `NAME/assign` sets to `NAME/fed`.

    A variable adopts the array that it is fed, where a constant is copied several times over.
    """
    kernels = {node.input[1] for node in graph.values() if node.op == "BatchMatMulV2"}
    nodes, values = [], {}
    for name, node in graph.items():
        if name not in kernels:
            nodes.append(node)
            continue
        # A view of the model's file is read-only, and must not outlive the load.
        value = values[name] = np.require(node.attr["value"], requirements="W")
        variable, fed = f"{name}/variable", f"{name}/fed"
        dtype, shape = {"dtype": value.dtype}, {"shape": list(value.shape)}
        nodes += [
            Node(variable, "VarHandleOp", attr={**dtype, **shape, "shared_name": variable}),
            Node(fed, "Placeholder", attr={**dtype, **shape}),
            Node(f"{name}/assign", "AssignVariableOp", (variable, fed), dtype),
            Node(name, "ReadVariableOp", (variable,), dtype),
        ]
    return nodes, values


def load(request: Request) -> Engine:
    graph, network = request.graph(), request.description.network
    set_up_devices(request.threads)
    note_unusable_gpu()
    config = session_config(request.threads)
    if not has_gpu():
        config.MergeFrom(_processor_config())
    # TensorFlow's other batched product is so slow that the rewrites would lose.
    if request.tune and not has_gpu() and has_onednn():
        graph = rewrites.tune(graph, network, rewrites.TENSORFLOW)
        graph[INPUT_NAME] = input_node(network, batch=1)
    nodes, kernels = _into_variables(graph)
    graph_def = to_graph_def(nodes)
    del graph, nodes  # which hold the model's file in memory, before TensorFlow makes its copies
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(graph_def, name="")
    del graph_def
    session = tf.Session(graph=imported, config=config)
    if kernels:
        feeds = {f"{name}/fed:0": value for name, value in kernels.items()}
        session.run([f"{name}/assign" for name in kernels], feeds)
    call = session.make_callable([f"{head.name}:0" for head in network.heads], [f"{INPUT_NAME}:0"])
    is_rounded = request.description.precision == "bfloat16"

    def run(batch: Floats) -> list[Floats]:
        try:
            return list(call(batch))
        except tf.errors.AbortedError:  # oneDNN has no kernel for it
            if not is_rounded:
                raise
            raise CannotRun(
                "TensorFlow cannot run bfloat16 on this processor; use a float32 export"
            ) from None

    return run
