"""int8 models as the peers' own tools make them. Only their speed is used, so noise calibrates."""

import os
import tempfile
from pathlib import Path

import numpy as np

from core.models.description import INPUT_NAME
from core.support.arrays import Floats
from core.support.size import Size


def noise(size: Size) -> Floats:
    return np.random.default_rng(0).random((1, size.height, size.width, 3), np.float32)


def litert(heads_pb: Path, size: Size) -> bytes:
    import tensorflow.compat.v1 as tf

    graph = tf.GraphDef.FromString(heads_pb.read_bytes())
    outputs = [node.name for node in graph.node if node.name.startswith("feature_map_")]
    converter = tf.lite.TFLiteConverter.from_frozen_graph(
        str(heads_pb), [INPUT_NAME], outputs, {INPUT_NAME: noise(size).shape}
    )
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[noise(size)]]
    return bytes(converter.convert())


def onnxruntime(float_onnx: Path, size: Size) -> bytes:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from onnxruntime import quantization

    feeds = iter([{INPUT_NAME: noise(size)}])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, Floats] | None:
            return next(feeds, None)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            float_onnx, path, Reader(), per_channel=True, activation_type=unsigned
        )
        return path.read_bytes()
