"""The tutorials' helpers: weights, freezing, NMS, drawing, names and anchors."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress as suppress_error
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf.message import DecodeError
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from .darknet.identify import counted_classes, identify_whole
from .darknet.layers import Convolutional, Shape
from .darknet.network import Convolution
from .darknet.text import read_anchors, read_names
from .darknet.weights import open_weights, read_convolutions
from .detection.nms import suppress
from .detection.result import Detections
from .media.drawing import draw
from .support.errors import InputError
from .support.files import PathName, existing_file
from .support.outputs import OutputGuard, write_whole
from .support.size import Size

# A layer's variables, in the order of `ConvWeights.arrays`.
_WITH_BIAS = ("weights", "biases")
_WITH_BATCH_NORM = ("weights", "beta", "gamma", "moving_mean", "moving_variance")

log = logging.getLogger(__name__)


def load_weights(var_list: Sequence[tf.Variable], weights_file: PathName) -> list[tf.Tensor]:
    """Return the operations that assign a Darknet .weights file to these variables.

    They come in the order of their creation, as from `tf.global_variables(scope)`, and every float
    of the file must have its place among them.
    """
    file, layers = open_weights(weights_file), _layer_variables(var_list)
    convolutions = [_convolution(position, layer) for position, layer in enumerate(layers)]
    needed = sum(conv.floats for conv in convolutions)
    file = next((reading for reading in file.readings if reading.floats == needed), file)
    if file.floats != needed:
        cause = None
        with suppress_error(InputError):
            stock = identify_whole(weights_file).network
            cause = f"fits {stock.source} with {counted_classes(stock.classes)}"
        raise InputError(
            f"holds {file.floats:,} floats where these {len(layers)} convolutions need {needed:,}: "
            f"it {cause or 'is damaged, or of another network'}; build the network and the number "
            "of classes that it was trained with",
            weights_file,
        )
    return [
        tf.assign(variable, array)
        for layer, weights in zip(layers, read_convolutions(file, convolutions), strict=True)
        for variable, array in zip(layer, weights.arrays, strict=True)
    ]


def freeze_graph(
    sess: tf.Session,
    output_file: PathName,
    output_node_names: Sequence[str],
    *,
    overwrite: bool = False,
) -> None:
    """Write what these nodes need of the session's graph, with its variables as constants."""
    OutputGuard(overwrite=overwrite).check(output_file)
    graph_def = sess.graph.as_graph_def()
    nodes = _node_names(graph_def, output_node_names)
    try:
        frozen = tf.graph_util.convert_variables_to_constants(sess, graph_def, nodes)
    except tf.errors.FailedPreconditionError:
        raise InputError(
            "a variable has no value yet; run the operations of load_weights, or restore a "
            "checkpoint, before freeze_graph"
        ) from None
    operations = {node.op for node in frozen.node}
    if "Switch" not in operations and any(  # with a switch, only one branch is for training
        node.op.startswith("FusedBatchNorm") and node.attr["is_training"].b for node in frozen.node
    ):
        raise InputError(
            "these nodes were built for training, so they would ignore the learnt statistics; "
            "freeze those of forward(inputs, is_training=False, reuse=True)"
        )
    write_whole(output_file, frozen.SerializeToString(), replaceable=True)


def read_pb_return_tensors(
    graph: tf.Graph, pb_file: PathName, return_elements: Sequence[str]
) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """Import a frozen graph into `graph`. Return the first named tensor, and the others."""
    content = existing_file(pb_file, "a frozen graph").read_bytes()
    try:
        graph_def = tf.GraphDef.FromString(content)
    except DecodeError:
        graph_def = tf.GraphDef()
    if not graph_def.node:
        raise InputError("is cut short, or no frozen graph; freeze or copy it again", pb_file)
    _node_names(graph_def, return_elements, pb_file)
    names = [name if ":" in name else f"{name}:0" for name in return_elements]
    try:
        with graph.as_default():
            first, *others = tf.import_graph_def(graph_def, return_elements=names)
    except (ValueError, tf.errors.OpError) as error:
        raise InputError(f"cannot be imported: {str(error).splitlines()[0]}", pb_file) from None
    return first, others


def cpu_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    num_classes: int,
    max_boxes: int = 50,
    score_thresh: float = 0.3,
    iou_thresh: float = 0.5,
) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.int32]] | tuple[None, None, None]:
    """From one picture's `[1, n, 4]` corners and `[1, n, num_classes]` to boxes, scores and labels.

    The best score comes first, and each class keeps at most `max_boxes`. With nothing found, all
    three are None.
    """
    boxes, scores = np.asarray(boxes, np.float32), np.asarray(scores, np.float32)
    _require_one_picture(boxes.shape, scores.shape, num_classes)
    boxes, scores = boxes.reshape(-1, 4), scores.reshape(-1, num_classes)
    slots, labels = np.nonzero(scores >= np.float32(score_thresh))
    boxes, scores = boxes[slots], scores[slots, labels]
    rows = suppress(boxes, scores, labels, iou_thresh)
    is_kept = np.ones(len(rows), bool)
    for label in np.unique(labels):
        is_kept[np.flatnonzero(labels[rows] == label)[max_boxes:]] = False
    rows = rows[is_kept]
    if not len(rows):
        return None, None, None
    return boxes[rows], scores[rows], labels[rows].astype(np.int32)


def gpu_nms(
    boxes: tf.Tensor,
    scores: tf.Tensor,
    num_classes: int,
    max_boxes: int = 50,
    score_thresh: float | tf.Tensor = 0.3,
    iou_thresh: float | tf.Tensor = 0.5,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """`cpu_nms` in the graph, on any device. With nothing found, the three have no rows."""
    boxes, scores = tf.cast(boxes, tf.float32), tf.cast(scores, tf.float32)
    _require_one_picture(boxes.shape, scores.shape, num_classes)
    pictures = tf.reduce_prod(tf.shape(boxes)[:-2])
    is_one = tf.Assert(
        tf.equal(pictures, 1), ["gpu_nms takes one picture at a time, not", pictures]
    )
    with tf.control_dependencies([is_one]):
        boxes, scores, labels, counts = tf.image.combined_non_max_suppression(
            tf.reshape(boxes, [1, -1, 1, 4]),
            tf.reshape(scores, [1, -1, num_classes]),
            max_output_size_per_class=max_boxes,
            max_total_size=max_boxes * num_classes,
            iou_threshold=iou_thresh,
            # One step lower, since this operation drops a score that equals its threshold.
            score_threshold=tf.math.nextafter(tf.cast(score_thresh, tf.float32), -np.inf),
            clip_boxes=False,
        )
    count = counts[0]
    return boxes[0, :count], scores[0, :count], tf.cast(labels[0, :count], tf.int32)


def draw_boxes(
    image: Image.Image,
    boxes: ArrayLike | None,
    scores: Any,
    labels: Any,
    classes: Mapping[int, str] | Sequence[str],
    detection_size: Sequence[int],
    font: PathName | None = None,
    show: bool = True,
) -> Image.Image:
    """Draw on `image`, and return it. The boxes are scaled from `detection_size`: width, height."""
    if not isinstance(image, Image.Image):
        raise InputError(f"got {type(image).__name__}; expected a PIL image to draw on")
    if boxes is not None and np.size(boxes):
        by_id = classes if isinstance(classes, Mapping) else dict(enumerate(classes))
        if unnamed := set(np.ravel(labels).tolist()) - set(by_id):
            raise InputError(f"class {min(unnamed)} is not among the {len(by_id)} class names")
        size = Size(*image.size)
        corners = np.clip(np.reshape(boxes, (-1, 2, 2)) / detection_size, 0, 1) * size
        found = Detections(
            corners.reshape(-1, 4).astype(np.float32),
            np.asarray(scores, np.float32),
            np.asarray(labels, np.int32),
            size,
            tuple(by_id.get(label, str(label)) for label in range(max(by_id) + 1)),
        )
        # Bare pixels, since `draw` would follow an EXIF orientation that the network never saw.
        pixels = np.asarray(image.convert("RGB"))
        drawn = draw(pixels, found[np.argsort(-found.scores, kind="stable")], font)
        ink = Image.fromarray((np.asarray(drawn) != pixels).any(axis=2))
        image.paste(drawn.quantize(palette=image) if image.mode == "P" else drawn, mask=ink)
    if show:
        image.show()
    return image


def read_coco_names(class_file_name: PathName) -> dict[int, str]:
    """Each class's name by its id, from a file with one name per line."""
    return dict(enumerate(read_names(class_file_name)))


def get_anchors(anchors_path: PathName, image_h: int, image_w: int) -> NDArray[np.int32]:
    """`[9, 2]` widths and heights in whole pixels, from fractions of the input or from pixels."""
    file = existing_file(anchors_path, "a text file of anchors")
    anchors = read_anchors(file, fractions_of=Size(image_w, image_h))
    return np.maximum(np.rint(anchors), 1).astype(np.int32)


def _layer_variables(var_list: Sequence[tf.Variable]) -> list[list[tf.Variable]]:
    """Each convolution's variables. An optimiser's and the like have no place in the file."""
    variables = [each for each in var_list if _role(each) in (*_WITH_BIAS, *_WITH_BATCH_NORM)]
    remedy = "pass tf.global_variables(scope) as it is, after forward"
    if not variables:
        raise InputError(f"var_list holds no variable of slim.conv2d; {remedy}")
    if others := len(var_list) - len(variables):
        log.warning("variables that are no layer's weights, and are not loaded: %d", others)
    names = [variable.name for variable in variables]
    created = variables[0].graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    if names != [variable.name for variable in created if variable.name in names]:
        raise InputError(f"var_list is not in the order of creation; {remedy}")

    starts = [n for n, each in enumerate(variables) if n == 0 or _role(each) == "weights"]
    layers = []
    for start, end in zip(starts, [*starts[1:], len(variables)], strict=True):
        layer = {_role(variable): variable for variable in variables[start:end]}
        roles = _WITH_BIAS if "biases" in layer else _WITH_BATCH_NORM
        if set(layer) != set(roles) or layer["weights"].shape.rank != 4:
            raise InputError(
                f"the layer of {names[start]} has {', '.join(layer)}; expected a convolution's "
                f"weights with biases, or with {', '.join(_WITH_BATCH_NORM[1:])}; {remedy}"
            )
        layers.append([layer[role] for role in roles])
    return layers


def _role(variable: tf.Variable) -> str:
    return variable.name.rpartition("/")[2].partition(":")[0]


def _convolution(position: int, variables: Sequence[tf.Variable]) -> Convolution:
    """As much of a layer as reading its weights needs."""
    rows, columns, inputs, filters = variables[0].shape.as_list()
    layer = Convolutional(filters, rows, batch_normalize=len(variables) > len(_WITH_BIAS))
    return Convolution(
        position, layer, (rows, columns, inputs, filters), Shape(1, 1, filters), Shape(1, 1, inputs)
    )


def _node_names(
    graph_def: tf.GraphDef, names: Sequence[str], file: PathName | None = None
) -> list[str]:
    """The nodes of these tensors or nodes, all of which the graph must have."""
    if isinstance(names, str) or not names or not all(isinstance(name, str) for name in names):
        raise InputError('expected a list of names, such as ["inputs:0", "boxes:0"]')
    nodes = [name.partition(":")[0] for name in names]
    if missing := set(nodes) - {node.name for node in graph_def.node}:
        raise InputError(
            f"the graph has no node {min(missing)!r}; name a tensor with "
            'tf.identity(tensor, name="boxes") before freezing, and use that name',
            file,
        )
    return nodes


def _require_one_picture(boxes: Any, scores: Any, num_classes: int) -> None:
    """Takes the two shapes. A batch's boxes would suppress those of other pictures."""
    boxes, scores = tf.TensorShape(boxes), tf.TensorShape(scores)
    if not any(
        boxes.is_compatible_with([*batch, None, 4])
        and scores.is_compatible_with([*batch, None, num_classes])
        and boxes[:-1].is_compatible_with(scores[:-1])
        for batch in ([1], [])
        if boxes.rank in (None, len(batch) + 2)
    ):
        raise InputError(
            f"got boxes {boxes} and scores {scores}; expected those of one picture, "
            f"(1, n, 4) and (1, n, {num_classes})"
        )
