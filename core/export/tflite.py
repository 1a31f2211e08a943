"""A LiteRT model of built-in operations."""

from collections import Counter
from itertools import pairwise
from pathlib import Path

import tensorflow.compat.v1 as tf

from ..detection.resize import network_input
from ..media.images import load_pixels
from ..models.description import INPUT_NAME, Description
from ..models.model import Model
from ..models.pb_file import PbFile
from ..support.progress import progress
from .flatbuffer import LiteModel, Op
from .frozen import frozen_graph
from .int8.quantise import quantise
from .options import ExportOptions
from .tflite_detections import after_network, before_network


def pool_before_activating(model: LiteModel) -> None:
    """A leaky ReLU keeps values in order, so it may follow a max pool and see a quarter of them."""
    graph = model.graph
    readers = Counter([*graph.outputs, *(i for op in graph.operators for i in op.inputs)])
    for position, (leaky, pool) in enumerate(pairwise(list(graph.operators))):
        between = leaky.outputs[0]
        if (
            (model.kind(leaky), model.kind(pool)) == (Op.LEAKY_RELU, Op.MAX_POOL_2D)
            and pool.inputs == [between]
            and readers[between] == 1
        ):
            graph.tensors[between].shape = graph.tensors[pool.outputs[0]].shape
            leaky.inputs, pool.inputs = pool.inputs, leaky.inputs
            leaky.outputs, pool.outputs = pool.outputs, leaky.outputs
            graph.operators[position : position + 2] = pool, leaky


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
    model = LiteModel(converter.convert())
    pool_before_activating(model)
    return model


def write(source: Model | PbFile, options: ExportOptions, path: Path) -> None:
    heads, description = frozen_graph(source, options)
    lite, network = to_lite_model(heads, description), description.network
    if options.precision == "int8":
        canvases = (
            network_input(load_pixels(picture), network.size, description.resize, network.channels)[
                0
            ]
            for picture in progress(options.pictures, "calibrating")
        )
        quantise(lite, description, canvases, len(options.pictures))
    if description.kind == "detections":
        lite.surround(LiteModel(before_network(description)), LiteModel(after_network(description)))
    path.write_bytes(lite.to_bytes(description))
