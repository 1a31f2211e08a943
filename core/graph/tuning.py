"""Between TensorFlow's GraphDef and the graphs that the rewrites work on."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from core.detection.description import Description
from core.errors import InputError
from core.graph.freeze import describe_graph
from core.models.graph_def import Graph, Node, stored_nodes
from core.models.pb_file import MAX_BYTES, network_graph
from core.rewrites.tune import ANY_BATCH, tune

_ROOM_FOR_NODES = 2**24  # bytes


def _set_attribute(attribute: tf.AttrValue, value: Any) -> None:
    match value:
        case bool():
            attribute.b = value
        case int():
            attribute.i = value
        case float():
            attribute.f = value
        case str():
            attribute.s = value.encode()
        case tuple():
            attribute.list.SetInParent()
            attribute.list.i.extend(value)
        case list():
            attribute.shape.SetInParent()
            for side in value:
                attribute.shape.dim.add(size=side)
        case np.dtype():
            attribute.type = tf.as_dtype(value).as_datatype_enum
        case _:
            attribute.tensor.dtype = tf.as_dtype(value.dtype).as_datatype_enum
            attribute.tensor.tensor_shape.CopyFrom(tf.TensorShape(value.shape).as_proto())
            attribute.tensor.tensor_content = value.tobytes()


def to_graph_def(nodes: Iterable[Node]) -> tf.GraphDef:
    graph_def = tf.GraphDef()
    graph_def.versions.producer = tf.GRAPH_DEF_VERSION
    for node in nodes:
        written = graph_def.node.add(name=node.name, op=node.op, input=node.input)
        for key, value in node.attr.items():
            _set_attribute(written.attr[key], value)
    return graph_def


def from_graph_def(graph_def: tf.GraphDef, description: Description) -> Graph:
    nodes = stored_nodes(memoryview(graph_def.SerializeToString()))
    return network_graph(nodes, description.network)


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
