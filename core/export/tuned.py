"""A frozen network that is stored with its CPU rewrites."""

from dataclasses import replace

import tensorflow.compat.v1 as tf

from ..graph.freeze import describe_graph
from ..graph.nodes import from_graph_def, to_graph_def
from ..models.description import Description
from ..models.pb_file import MAX_BYTES
from ..runtimes.rewrites.tune import ANY_BATCH, tune
from ..support.errors import InputError

_ROOM_FOR_NODES = 2**24  # bytes


def tune_graph(heads: tf.GraphDef, description: Description) -> tuple[tf.GraphDef, Description]:
    """The tuned form of a float32 graph of kind `heads`, for storing. It takes any batch size."""
    graph = tune(from_graph_def(heads, description), description.network, ANY_BATCH)
    size = sum(node.attr["value"].nbytes for node in graph.values() if node.op == "Const")
    if size > MAX_BYTES - _ROOM_FOR_NODES:
        raise InputError(
            f"the tuned graph would take {size / 2**30:.1f} GB, and a graph holds 2; drop --tuned"
        )
    tuned, description = to_graph_def(graph.values()), replace(description, tuned=True)
    describe_graph(tuned, replace(description, kind="heads"))
    return tuned, description
