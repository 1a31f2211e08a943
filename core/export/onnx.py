"""An ONNX model: the bare network, or that with what its kind puts around it."""

from pathlib import Path

import numpy as np
import onnx
import tensorflow.compat.v1 as tf

from ..graph.detections import BatchDetections, final_detections, resize_images
from ..graph.freeze import network_stand_ins
from ..models.description import INPUT_NAME, METADATA_KEY, Description
from ..models.graph_def import ancestors
from ..models.model import Model
from ..models.pb_file import PbFile
from .frozen import frozen_network
from .onnx_network import convert, convert_network, float_tensor, replace_ends
from .opencv import for_opencv
from .options import ExportOptions

_CANVAS = "resize/canvas"


def _around(description: Description, thresholds: list[str]) -> onnx.GraphProto:
    """The frozen graph's own resizing, decoding and NMS."""
    with tf.Graph().as_default() as around:
        images = tf.placeholder(tf.uint8, [None, None, None, 3], "images")
        score, iou = (tf.placeholder(tf.float32, [], name) for name in thresholds)
        with tf.name_scope("resize"):
            # ONNX would round resized bytes to bytes.
            canvas, placement = resize_images(tf.cast(images, tf.float32), description)
        feature_maps = network_stand_ins(tf.identity(canvas, _CANVAS), description)
        with tf.name_scope("select"):
            found = final_detections(feature_maps, description, placement, score, iou)
        for name, tensor in found._asdict().items():
            tf.identity(tensor, name)
        inputs = ["images", *thresholds, *(values.op.name for values in feature_maps)]
        return convert(around, inputs, [_CANVAS, *BatchDetections._fields]).graph


def _add_detections(graph: onnx.GraphProto, description: Description) -> None:
    # An input that has a stored value may be left out.
    thresholds = {"score_threshold": description.score, "iou_threshold": description.iou}
    around = _around(description, list(thresholds))
    stored = {name: np.array(value, np.float32) for name, value in thresholds.items()}
    stored["class_names"] = np.array(description.names, object)
    graph.initializer.extend(around.initializer)
    graph.initializer.extend(onnx.numpy_helper.from_array(stored[name], name) for name in stored)

    producers = {name: index for index, node in enumerate(around.node) for name in node.output}
    sources = {
        str(index): [str(producers[name]) for name in node.input if name in producers]
        for index, node in enumerate(around.node)
    }
    resizing = sorted(map(int, ancestors(sources.__getitem__, [str(producers[_CANVAS])])))
    nodes = [
        *(around.node[index] for index in resizing),
        onnx.helper.make_node("Identity", [_CANVAS], [INPUT_NAME]),
        *graph.node,
        *(node for index, node in enumerate(around.node) if index not in resizing),
    ]
    del graph.node[:]
    graph.node.extend(nodes)

    tensor, types = onnx.helper.make_tensor_value_info, onnx.TensorProto
    images = tensor("images", types.UINT8, ["batch", "height", "width", 3])
    outputs = [
        float_tensor("boxes", "batch", "n", 4),
        float_tensor("scores", "batch", "n"),
        tensor("classes", types.INT32, ["batch", "n"]),
        tensor("num_detections", types.INT32, ["batch"]),
        tensor("class_names", types.STRING, [len(description.names)]),
    ]
    replace_ends(graph, [images, *map(float_tensor, thresholds)], outputs)


def write(source: Model | PbFile, options: ExportOptions, path: Path) -> None:
    if options.kind == "opencv":
        assert isinstance(source, Model)
        model, description = for_opencv(source, options)
    else:
        heads, description = frozen_network(source, options)
        model = convert_network(heads, description)
        if description.kind == "detections":
            _add_detections(model.graph, description)
    model.metadata_props.add(key=METADATA_KEY, value=description.to_json())
    path.write_bytes(model.SerializeToString())
