"""From the nodes that we build and rewrite to TensorFlow's GraphDef."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ..models.graph_def import Node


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
        case _ if value.ndim == 0:  # OpenCV looks for a number only where TensorFlow puts it
            attribute.tensor.CopyFrom(tf.make_tensor_proto(value))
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
