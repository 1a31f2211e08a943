"""Running a frozen graph in a TensorFlow session."""

import threading
from contextlib import nullcontext

import numpy as np
import tensorflow.compat.v1 as tf

from ..graph.devices import has_gpu, has_onednn, note_unusable_gpu, session_config, set_up_devices
from ..graph.nodes import to_graph_def
from ..models.description import INPUT_NAME
from ..models.graph_def import Graph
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


def _take_out_kernels(graph: Graph, session: tf.Session) -> dict[str, tf.Tensor]:
    """Move the kernels of matrix products into variables, and give what reads each.

    A variable adopts the array that it is fed, where a constant is copied several times over.
    """
    factors = [node.input[1] for node in graph.values() if node.op in ("MatMul", "BatchMatMulV2")]
    reads, feeds, assignments = {}, {}, []
    for name in (name for name in factors if graph[name].op == "Const"):
        # A view of the model's file is read-only, and must not outlive the load.
        value = np.require(graph.pop(name).attr["value"], requirements=["C", "W"])
        fed = tf.placeholder(value.dtype, value.shape)
        handle = tf.raw_ops.VarHandleOp(dtype=fed.dtype, shape=fed.shape, shared_name=name)
        assignments.append(tf.raw_ops.AssignVariableOp(resource=handle, value=fed))
        reads[name], feeds[fed] = tf.raw_ops.ReadVariableOp(resource=handle, dtype=fed.dtype), value
    if assignments:  # a session refuses to run an empty graph
        session.run(assignments, feeds)
    return reads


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
    session = tf.Session(graph=tf.Graph(), config=config)
    with session.graph.as_default():
        kernels = _take_out_kernels(graph, session)
        graph_def = to_graph_def(graph.values())
        del graph  # which holds the model's file in memory, before TensorFlow makes its copies
        tf.import_graph_def(graph_def, kernels, name="")
    del graph_def
    call = session.make_callable([f"{head.name}:0" for head in network.heads], [f"{INPUT_NAME}:0"])
    is_rounded = request.description.precision == "bfloat16"
    # Each picture that is under way has feature maps of its own.
    turn = nullcontext() if has_gpu() else threading.Semaphore(request.side_by_side)

    def run(batch: Floats) -> list[Floats]:
        try:
            with turn:
                return list(call(batch))
        except tf.errors.AbortedError:  # oneDNN has no kernel for it
            if not is_rounded:
                raise
            raise CannotRun(
                "TensorFlow cannot run bfloat16 on this processor; use a float32 export"
            ) from None

    # The first run copies the graph. Only this thread can reuse the memory that loading has freed.
    run(np.zeros((1, *network.input_shape), np.float32))
    return run
