"""The bare network as a LiteRT model of built-in operations."""

import tensorflow.compat.v1 as tf

from core.detection.description import INPUT_NAME, Description
from core.export.flatbuffer import LiteModel


def to_lite_model(heads: tf.GraphDef, description: Description) -> LiteModel:
    """In float32, for one picture: GPU and NPU delegates want every shape fixed."""
    network = description.network
    converter = tf.lite.TFLiteConverter(
        heads,
        input_tensors=None,
        output_tensors=None,
        input_arrays_with_shape=[(INPUT_NAME, [1, *network.input_shape])],
        output_arrays=[head.name for head in network.heads],
    )
    return LiteModel(converter.convert())
