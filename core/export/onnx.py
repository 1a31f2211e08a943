"""The bare network as an ONNX model."""

import tensorflow.compat.v1 as tf
from tf2onnx import optimizer, tfonnx

import core
from core.detection.description import INPUT_NAME, METADATA_KEY, Description

OPSET = 13  # old enough for TensorRT, OpenCV and the vendors' compilers


def to_onnx(heads: tf.GraphDef, description: Description) -> bytes:
    names = [INPUT_NAME, *(head.name for head in description.network.heads)]
    tensors = [f"{name}:0" for name in names]
    # tf2onnx's one-call form would first freeze and optimise a graph that needs neither.
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(heads, name="")
        converted = tfonnx.process_tf_graph(
            graph,
            opset=OPSET,
            input_names=tensors[:1],
            output_names=tensors[1:],
            tensors_to_rename=dict(zip(tensors, names, strict=True)),
        )
    model = optimizer.optimize_graph(converted).make_model(f"yolov3-slim {core.__version__}")
    for end in (*model.graph.input, *model.graph.output):
        end.type.tensor_type.shape.dim[0].dim_param = "batch"
    model.metadata_props.add(key=METADATA_KEY, value=description.to_json())
    return bytes(model.SerializeToString())
