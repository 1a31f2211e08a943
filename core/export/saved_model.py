"""A SavedModel: the frozen graph with signatures, so it has no variables."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from ..detection.placement import Placement
from ..graph.detections import final_detections, resize_images
from ..graph.freeze import network_stand_ins, surround
from ..models.description import INPUT_NAME, Description
from ..models.model import Model
from ..models.pb_file import PbFile
from .encoded import decode_picture
from .frozen import frozen_graph
from .options import ExportOptions

Signatures = dict[str, tuple[Mapping[str, tf.Tensor], Mapping[str, tf.Tensor]]]
DEFAULT_SIGNATURE = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY


def _placed(images: tf.Tensor, description: Description) -> list[tf.Tensor]:
    """The network's inputs, then each part of the placement with a row for each picture."""
    canvases, placement = resize_images(images, description)
    return [canvases, *(tf.broadcast_to(pair, [tf.shape(images)[0], 2]) for pair in placement)]


def _decoded_and_placed(encoded: tf.Tensor, description: Description) -> list[tf.Tensor]:
    def one(file: tf.Tensor) -> list[tf.Tensor]:
        parts = _placed(decode_picture(file)[None], description)
        return [tf.reshape(part, spec.shape) for part, spec in zip(parts, specs, strict=True)]

    pair = tf.TensorSpec([2], tf.int64)
    specs = [tf.TensorSpec(description.network.input_shape, tf.float32), pair, pair, pair]
    return list(tf.map_fn(one, encoded, fn_output_signature=specs))


def _add_detections(heads: tf.GraphDef, description: Description) -> Signatures:
    # The two signatures share one network: whichever input is not fed adds no pictures.
    with tf.Graph().as_default() as around:
        no_pixels, no_files = np.zeros((0, 1, 1, 3), np.uint8), tf.constant([], tf.string)
        images = tf.placeholder_with_default(no_pixels, [None, None, None, 3], "images")
        encoded = tf.placeholder_with_default(no_files, [None], "image_bytes")
        with tf.name_scope("resize"):
            both = zip(
                _placed(images, description), _decoded_and_placed(encoded, description), strict=True
            )
            canvases, *placement = (tf.concat(parts, axis=0) for parts in both)
        feature_maps = network_stand_ins(canvases, description)
        with tf.name_scope("select"):
            thresholds = map(tf.constant, (description.score, description.iou))
            found = final_detections(feature_maps, description, Placement(*placement), *thresholds)
            is_row = tf.sequence_mask(found.num_detections, tf.shape(found.classes)[1])
            labels = tf.where_v2(is_row, tf.gather(description.names, found.classes), "")
        results = {**found._asdict(), "labels": labels}
        outputs = {name: tf.identity(tensor, name) for name, tensor in results.items()}
    surround(heads, around, description)
    return {
        DEFAULT_SIGNATURE: ({"images": images}, outputs),
        "encoded": ({"image_bytes": encoded}, outputs),
    }


def _bare_network(description: Description) -> Signatures:
    network = description.network
    with tf.Graph().as_default() as graph:
        maps = network_stand_ins(tf.zeros([0, *network.input_shape]), description)
    inputs = {INPUT_NAME: graph.get_tensor_by_name(f"{INPUT_NAME}:0")}
    return {DEFAULT_SIGNATURE: (inputs, {tensor.op.name: tensor for tensor in maps})}


def to_saved_model(heads: tf.GraphDef, description: Description) -> bytes:
    """The content of saved_model.pb, of the description's kind.

    TensorFlow's own builder would copy the weights several times, and change the order of the
    nodes, which tells our readers which layer is which.
    """
    if description.kind == "detections":
        signatures = _add_detections(heads, description)
    else:
        signatures = _bare_network(description)
    saved = SavedModel(saved_model_schema_version=tf.saved_model.SAVED_MODEL_SCHEMA_VERSION)
    meta_graph = saved.meta_graphs.add(graph_def=heads)
    meta_graph.meta_info_def.tags.append(tf.saved_model.SERVING)
    meta_graph.meta_info_def.tensorflow_version = tf.__version__
    with tf.Graph().as_default():
        for name, ends in signatures.items():
            meta_graph.signature_def[name].CopyFrom(tf.saved_model.predict_signature_def(*ends))
    return bytes(saved.SerializeToString())


def write(source: Model | PbFile, options: ExportOptions, path: Path) -> None:
    path.write_bytes(to_saved_model(*frozen_graph(source, options)))
