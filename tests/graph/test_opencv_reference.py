"""Against OpenCV 4's Darknet importer, on cfgs of our own, so no reference files are needed."""

import re

import cv2
import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from core.darknet.cfg_writer import format_cfg
from core.darknet.layers import DetectionLayer, Region
from core.darknet.stock import stock_network
from core.darknet.weights import write_weights
from core.heads.decode import decode_heads
from core.support.size import Size
from tests.helpers import HEAD_TOLERANCE, cfg_text, freeze, load_graph, seeded_model


def convolution(filters, size, stride=1):
    keys = f"filters={filters}\nsize={size}\nstride={stride}\npad=1\nactivation=leaky"
    return f"[convolutional]\nbatch_normalize=1\n{keys}\n"


# YOLOv2 in small: its passthrough, and a head whose anchors are in cells.
YOLOV2 = f"""[net]\nwidth=96\nheight=64\nchannels=3
{convolution(8, 3)}[maxpool]\nsize=2\nstride=2
{convolution(16, 3, 2)}[maxpool]\nsize=2\nstride=2
{convolution(16, 3)}[route]\nlayers=-3
{convolution(8, 1)}[reorg]\nstride=2
[route]\nlayers=-1,-4
{convolution(16, 3)}[convolutional]\nfilters=27\nsize=1\nstride=1\npad=1\nactivation=linear
[region]\nanchors=0.57,0.68, 1.87,2.06, 3.34,5.47\nclasses=4\ncoords=4\nnum=3\nsoftmax=1
"""
CFGS = {
    "yolov2": YOLOV2,
    "small": cfg_text("small"),
    "every_layer": cfg_text("every_layer"),
    "one_channel": cfg_text("small").replace("channels=3", "channels=1"),
    "tiny": format_cfg(stock_network("yolov3-tiny").with_classes(2).with_size(Size(96, 64))),
}


def opencv_network(model, text, folder):
    def shifted(conv):
        # OpenCV's epsilon is 1e-6 where Darknet's is 1e-5.
        norm = conv.batch_norm
        return conv._replace(batch_norm=norm and norm._replace(variance=norm.variance + 9e-6))

    write_weights(folder / "m.weights", [shifted(conv) for conv in model.weights])
    text = re.sub(r"\[(yolo|region)\]", r"\g<0>\nthresh=0", text)
    (folder / "m.cfg").write_text(text)
    return cv2.dnn.readNetFromDarknet(str(folder / "m.cfg"), str(folder / "m.weights"))


@pytest.mark.parametrize("name", CFGS)
def test_heads_and_decoded_boxes(name, tmp_path):
    model = seeded_model(CFGS[name])
    network = model.description.network
    inputs = np.random.default_rng(1).random((1, *network.input_shape), np.float32)
    with load_graph(freeze(model, "heads")) as session, session.graph.as_default():
        maps = [session.graph.get_tensor_by_name(f"{head.name}:0") for head in network.heads]
        decoded = decode_heads(
            maps, [head.layer for head in network.heads], tf.constant(network.size)
        )
        maps, (boxes, confidences, probabilities) = session.run(
            [maps, decoded], {"inputs:0": inputs}
        )

    theirs = opencv_network(model, CFGS[name], tmp_path)
    theirs.setInput(inputs.transpose(0, 3, 1, 2))
    positions = [n for n, layer in enumerate(network.layers) if isinstance(layer, DetectionLayer)]
    is_region = isinstance(network.layers[-1], Region)
    row_names = ["detection_out"] if is_region else [f"yolo_{n}" for n in positions]
    outputs = theirs.forward([f"conv_{n - 1}" for n in positions] + row_names)
    for ours, expected in zip(maps, outputs, strict=False):
        assert ours.std() > 0.1
        assert np.abs(ours - expected.transpose(0, 2, 3, 1)).max() < HEAD_TOLERANCE

    rows = np.concatenate(outputs[len(maps) :])
    low, high = boxes[0, :, :2] / network.size, boxes[0, :, 2:] / network.size
    np.testing.assert_allclose(high - low, rows[:, 2:4], rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose((low + high) / 2, rows[:, :2], atol=1e-4)
    np.testing.assert_allclose(confidences[0], rows[:, 4:5], atol=1e-4)
    # In a [region], OpenCV always zeroes the scores that its NMS suppresses.
    scores, is_shown = confidences[0] * probabilities[0], (rows[:, 5:] > 0) | (not is_region)
    assert is_shown.mean() > 0.5
    np.testing.assert_allclose(scores[is_shown], rows[:, 5:][is_shown], atol=1e-4)
