"""From a network's nodes to one GraphDef that holds its weights and its description."""

from dataclasses import replace

import numpy as np
import tensorflow.compat.v1 as tf

from ..models.description import INPUT_NAME, Description
from ..models.graph_def import Graph
from ..models.pb_file import DESCRIPTION_ATTRIBUTE, STRUCTURE_ATTRIBUTE, structure_checksum
from ..support.arrays import Floats
from .detections import final_detections, resize_images
from .nodes import to_graph_def


def _add_constant(graph_def: tf.GraphDef, name: str, value: Floats) -> str:
    node = graph_def.node.add(name=name, op="Const")
    node.attr["dtype"].type = node.attr["value"].tensor.dtype = tf.float32.as_datatype_enum
    tensor = node.attr["value"].tensor
    tensor.tensor_shape.CopyFrom(tf.TensorShape(value.shape).as_proto())
    tensor.tensor_content = value.astype("<f4", copy=False).tobytes()
    return name


def heads_graph(network: Graph, description: Description) -> tf.GraphDef:
    """The bare network: from `inputs` to each `feature_map_N`."""
    frozen = to_graph_def(network.values())
    describe_graph(frozen, replace(description, kind="heads"))
    if description.is_plain:
        checksum = structure_checksum(network.values())
        _input_node(frozen).attr[STRUCTURE_ATTRIBUTE].s = checksum.encode()
    return frozen


def keep_output_names(heads: tf.GraphDef, description: Description) -> None:
    """OpenCV drops an Identity together with its name, and keeps a multiplication by 1."""
    names = {head.name for head in description.network.heads}
    outputs = [node for node in heads.node if node.name in names and node.op == "Identity"]
    for output in outputs:
        one = _add_constant(heads, f"{output.name}/one", np.ones((), np.float32))
        # Added again, so that it stands after its constant.
        heads.node.add(name=output.name, op="Mul", input=[*output.input, one], attr=output.attr)
        heads.node.remove(output)


def describe_graph(graph_def: tf.GraphDef, description: Description) -> None:
    _input_node(graph_def).attr[DESCRIPTION_ATTRIBUTE].s = description.to_json().encode()


def _input_node(graph_def: tf.GraphDef) -> tf.NodeDef:
    return next(node for node in graph_def.node if node.name == INPUT_NAME)


def network_stand_ins(canvas: tf.Tensor, description: Description) -> list[tf.Tensor]:
    """Mark where `surround` will put the network, in a graph that is built around it."""
    network = description.network
    tf.placeholder_with_default(canvas, [None, *network.input_shape], INPUT_NAME)
    return [
        tf.placeholder(
            tf.float32, [None, head.grid.height, head.grid.width, head.layer.channels], head.name
        )
        for head in network.heads
    ]


def surround(heads: tf.GraphDef, around: tf.Graph, description: Description) -> None:
    """Add to `heads`, in place, a graph that was built on `network_stand_ins`."""
    outer = around.as_graph_def()
    stand_ins = {INPUT_NAME, *(head.name for head in description.network.heads)}
    structure = _input_node(heads).attr[STRUCTURE_ATTRIBUTE].s
    _input_node(heads).CopyFrom(_input_node(outer))
    _input_node(heads).attr[STRUCTURE_ATTRIBUTE].s = structure
    heads.node.extend(node for node in outer.node if node.name not in stand_ins)
    heads.library.MergeFrom(outer.library)
    describe_graph(heads, replace(description, kind="detections"))


def add_detections(heads: tf.GraphDef, description: Description) -> None:
    """Turn a graph of kind `heads` into one of kind `detections`, in place."""
    with tf.Graph().as_default() as around:
        images = tf.placeholder(tf.uint8, [None, None, None, 3], "images")
        score = tf.placeholder_with_default(description.score, [], "score_threshold")
        iou = tf.placeholder_with_default(description.iou, [], "iou_threshold")
        with tf.name_scope("resize"):
            canvas, placement = resize_images(images, description)
        feature_maps = network_stand_ins(canvas, description)
        with tf.name_scope("select"):
            found = final_detections(feature_maps, description, placement, score, iou)
        for name, tensor in found._asdict().items():
            tf.identity(tensor, name)
        tf.constant(description.names, name="class_names")
    surround(heads, around, description)
