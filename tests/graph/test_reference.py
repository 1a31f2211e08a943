"""Against Darknet's own outputs."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from PIL import Image

from core import Detector, common, slim, yolov3
from core.darknet.cfg import read_cfg
from core.darknet.stock import COCO_ANCHORS, COCO_NAMES, STOCK_MODELS, stock_network
from core.graph.builder import build_layers
from core.graph.checkpoint import assign_weights
from core.models.model import Model, describe_network
from core.support.size import Size
from tests.helpers import (
    HEAD_TOLERANCE,
    assert_matches_darknet,
    freeze,
    load_graph,
    read_weights,
    reference_runs,
    run_detections,
)

DETECTORS = [
    "yolov3-416x416",
    "yolov3-spp-480x160",
    "yolov3-tiny-224x160",
    "yolov3-tiny-prn-224x160",
    "yolov3-tiny_3l-160x224",
    "yolov4-224x160",
    "yolov4-tiny-224x160",
]


@pytest.fixture
def reference(shared, darknet_seeded):
    def load(stem):
        name, size = stem.rsplit("-", 1)
        network = read_cfg(shared / "models" / f"{name}.cfg").with_size(Size.parse(size))
        weights = read_weights(darknet_seeded(name), network)
        inputs = np.random.RandomState(1).rand(1, *network.input_shape).astype(np.float32)
        expected = np.load(shared / "reference" / "heads" / f"{stem}.npz")
        return network, weights, inputs, [expected[key] for key in sorted(expected)]

    return load


def run_with_variables(build, weights, inputs):
    """Bind the weights to the variables in the order that the layers made them."""
    with tf.Graph().as_default(), tf.Session() as session:
        images = tf.placeholder(tf.float32, [None, None, None, 3])
        outputs = build(images)
        variables = iter(variable.op.name for variable in tf.global_variables())
        names = [[next(variables) for _ in conv.arrays] for conv in weights]
        for conv in names:
            conv[1:3] = conv[1:3][::-1]  # gamma is made before beta, and stored after it
        assign_weights(session, names, weights)
        return session.run(outputs, {images: inputs})


def assert_close(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        assert np.abs(ours - theirs).max() < HEAD_TOLERANCE


def test_every_reference_file_is_covered(shared):
    stems = {path.stem for path in (shared / "reference" / "heads").iterdir()}
    assert stems == {*DETECTORS, "darknet53-256x256"}


@pytest.mark.slow
@pytest.mark.parametrize("stem", DETECTORS)
def test_frozen_heads(reference, stem):
    network, weights, inputs, expected = reference(stem)
    with load_graph(freeze(Model(describe_network(network), weights), "heads")) as session:
        outputs = [f"feature_map_{n + 1}:0" for n in range(len(expected))]
        assert_close(session.run(outputs, {"inputs:0": inputs}), expected)


@pytest.mark.slow
def test_yolov3_through_the_documented_class(reference):
    _, weights, inputs, expected = reference("yolov3-416x416")
    forward = yolov3.yolov3(80, COCO_ANCHORS).forward
    assert_close(run_with_variables(forward, weights, inputs), expected)


@pytest.mark.slow
def test_yolov3_through_the_builder(reference):
    network, weights, inputs, expected = reference("yolov3-416x416")

    def build(images):
        outputs = build_layers(network, images)
        return [outputs[position] for position in (82, 94, 106)]

    assert_close(run_with_variables(build, weights, inputs), expected)


@pytest.mark.slow
def test_darknet53_classifier(reference):
    _, weights, inputs, (expected,) = reference("darknet53-256x256")

    def build(images):
        with slim.arg_scope(common.layer_defaults(is_training=False)):
            return [yolov3.darknet53(images).logits()]

    assert_close(run_with_variables(build, weights, inputs), [expected.reshape(1, 1000)])


@pytest.mark.parametrize("name", STOCK_MODELS)
def test_stock_networks_are_darknets(shared, name):
    assert stock_network(name).layers == read_cfg(shared / "models" / f"{name}.cfg").layers
    assert tuple((shared / "models" / "coco.names").read_text().splitlines()) == COCO_NAMES


@pytest.mark.slow
def test_all_96_detection_runs(shared):
    """Each through the Detector, and through the graph that needs nothing but TensorFlow."""
    checked = 0
    for (name, second_mask, resize), runs in reference_runs(shared).items():
        # The official tiny weights get mask 1,2,3 by themselves when no cfg is given.
        cfg = None if second_mask else shared / "models" / f"{name}.cfg"
        path = shared / "models" / f"{name}.weights"
        with Detector(path, cfg=cfg, resize=resize, runtime="tensorflow") as detector:
            description = detector.description
            weights = read_weights(path, description.network)
            with load_graph(freeze(Model(description, weights))) as session:
                for run in runs:
                    image = Image.open(shared / run["image"]).convert("RGB")
                    (from_graph,) = run_detections(session, np.asarray(image)[None])
                    for records in (detector.detect(image).records(), from_graph):
                        assert_matches_darknet(records, run, image.size, description)
                    checked += 1
    assert checked == 96
