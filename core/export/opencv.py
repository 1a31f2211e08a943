"""An ONNX model that behaves in OpenCV as its Darknet importer's networks did.

OpenCV 5 has dropped that importer and kept its `Region` layer, which a node of that name becomes.
So the rows are the old ones, and `dnn_DetectionModel`, which looks for that layer, reads them.
"""

from dataclasses import replace

import numpy as np
import onnx
import tensorflow.compat.v1 as tf
from onnx.helper import get_node_attr_value, make_attribute, make_node
from onnx.numpy_helper import from_array

from ..darknet.layers import DetectionLayer, Region, Yolo
from ..darknet.network import Head, Network
from ..detection.decode import objectness, split_head
from ..graph.frozen import frozen_nodes
from ..heads.arrays import TENSORFLOW
from ..models.description import INPUT_NAME, Description
from ..models.model import Model
from ..models.onnx_file import BLOB_NAME, row_names
from ..support.errors import InputError
from .onnx_network import convert, convert_network, float_tensor, replace_ends
from .options import ExportOptions

# The importer's defaults: class scores up to `thresh` become 0, and only YOLOv2 has NMS.
_THRESH, _REGION_THRESH = 0.2, 0.001
_YOLOV2_IOU = 0.4
_LEAST_IOU = 1e-6
_SAME_SHAPE = "same_shape"


def _thresh(layer: DetectionLayer, network: Network) -> float:
    text = layer.training.get("thresh", _REGION_THRESH if isinstance(layer, Region) else _THRESH)
    try:
        return float(text)
    except ValueError:
        raise InputError(
            f"thresh={text} is no number; correct it, or add --score", network.source, layer.line
        ) from None


def _iou(network: Network, given: float | None) -> float:
    """Of the NMS within the layer, where 0 means none."""
    first, *others = (head.layer for head in network.heads)
    if isinstance(first, Region) and first.nms_kind == "default" and not others:
        return _YOLOV2_IOU if given is None else max(float(given), _LEAST_IOU)
    if given is not None:
        raise InputError("in kind opencv only YOLOv2 has an IoU threshold; give it in your script")
    return 0.0


def _state_padding(node: onnx.NodeProto) -> None:
    """Darknet's padding is the same at every size. Not every engine can work it out from SAME."""
    automatic = [attribute for attribute in node.attribute if attribute.name == "auto_pad"]
    if automatic and automatic[0].s == b"SAME_UPPER":
        gap = get_node_attr_value(node, "dilations")[0] if node.op_type == "Conv" else 1
        total = (get_node_attr_value(node, "kernel_shape")[0] - 1) * gap
        automatic[0].CopyFrom(make_attribute("pads", [total // 2] * 2 + [total - total // 2] * 2))


def _as_new_coords(graph: onnx.GraphProto, head: Head) -> str:
    """Restate a head that `Region` does not know as one with new_coords, which it takes as is."""
    layer = head.layer
    with tf.Graph().as_default() as restated:
        values = tf.placeholder(tf.float32, [None, None, None, layer.channels], head.name)
        with tf.name_scope(f"{head.name}_restated"):
            slots = []
            for raw in tf.split(values, len(layer.mask), axis=3):
                box, probabilities = split_head(raw, layer, TENSORFLOW)
                if not layer.new_coords:  # there, a side is its anchor times (2t)^2
                    box = tf.concat([tf.sigmoid(box[..., :2]), tf.exp(box[..., 2:] / 2) / 2], 3)
                slots += [box, objectness(raw, layer, TENSORFLOW), probabilities]
            name = str(tf.concat(slots, axis=3).op.name)
        converted = convert(restated, [head.name], [name]).graph
    graph.node.extend(converted.node)
    graph.initializer.extend(converted.initializer)
    return name


def _add_rows(graph: onnx.GraphProto, head: Head, name: str, thresh: float, iou: float) -> None:
    layer = head.layer
    has_softmax = isinstance(layer, Region) and layer.softmax
    is_known = has_softmax or isinstance(layer, Yolo)
    values = head.name if is_known else _as_new_coords(graph, head)
    # OpenCV 5 counts getUnconnectedOutLayers() from 0, where scripts expect 1. They then pick the
    # layer before each output, so that is the one to bear the output's name.
    before = make_node("Reshape", [values, _SAME_SHAPE], [f"{name}/values"], name)
    region = make_node(
        "Region",
        # Anchors are divided by the size of the last input.
        [*before.output] + [BLOB_NAME] * (not layer.anchors_in_cells),
        [name],
        f"{name}/region",
        classes=layer.classes,
        anchors=len(layer.mask),
        biases=from_array(np.array(layer.own_anchors, np.float32).reshape(1, -1)),
        softmax=int(has_softmax),
        logistic=int(not has_softmax),
        scale_x_y=float(layer.scale_x_y),
        new_coords=int(layer.new_coords or not is_known),
        thresh=thresh,
        nms_threshold=iou,
    )
    graph.node.extend([before, region])


def for_opencv(source: Model, options: ExportOptions) -> tuple[onnx.ModelProto, Description]:
    description, network = source.description, source.description.network
    thresholds = [
        _thresh(head.layer, network) if options.score is None else float(options.score)
        for head in network.heads
    ]
    iou = _iou(network, options.iou)
    model = convert_network(frozen_nodes(source), description, any_size=True)
    graph, names = model.graph, row_names(network)
    for node in graph.node:
        _state_padding(node)
    graph.node.insert(0, make_node("Transpose", [BLOB_NAME], [INPUT_NAME], perm=[0, 2, 3, 1]))
    graph.initializer.append(from_array(np.zeros(4, np.int64), _SAME_SHAPE))
    for head, name, thresh in zip(network.heads, names, thresholds, strict=True):
        _add_rows(graph, head, name, thresh, iou)
    # OpenCV 4 needs a size to read the file at. OpenCV 5 then takes any other.
    height, width, channels = network.input_shape
    blob = float_tensor(BLOB_NAME, "batch", channels, height, width)
    rows = [float_tensor(name, f"{name}_rows", 5 + network.classes) for name in names]
    replace_ends(graph, [blob], rows)
    return model, replace(
        description, kind="opencv", score=max(thresholds), iou=iou or description.iou
    )
