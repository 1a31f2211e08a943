"""The documented names, scopes and behaviour, and the cfg layers that OpenCV cannot check."""

import inspect

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from core import common, slim, yolov3
from core.darknet.cfg import parse_cfg
from core.darknet.stock import COCO_ANCHORS, stock_network
from core.graph.builder import build_layers
from core.models.checkpoint_files import variable_names


@pytest.fixture(autouse=True)
def session():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


def names():
    return [variable.op.name for variable in tf.global_variables()]


def test_documented_signatures():
    def signature(function):
        parameters = inspect.signature(function).parameters.values()
        return ", ".join(str(each.replace(annotation=each.empty)) for each in parameters)

    assert signature(common._conv2d_fixed_padding) == "inputs, filters, kernel_size, strides=1"
    assert (
        signature(common._fixed_padding) == "inputs, kernel_size, *args, mode='CONSTANT', **kwargs"
    )
    detector = yolov3.yolov3
    assert signature(detector) == "num_classes, anchors, batch_norm_decay=0.9, leaky_relu=0.1"
    assert signature(detector.forward) == "self, inputs, is_training=False, reuse=False"
    assert signature(detector(1, COCO_ANCHORS)._upsample) == "inputs, out_shape"
    assert common.slim is yolov3.slim is slim


@pytest.mark.slow
def test_scopes_shapes_and_reuse():
    model = yolov3.yolov3(20, COCO_ANCHORS)
    assert model.feature_maps == []
    with tf.variable_scope("yolov3"):
        maps = model.forward(tf.placeholder(tf.float32, [None, 416, 320, 3]))
    assert [each.shape.as_list() for each in maps] == [
        [None, 13, 10, 75],
        [None, 26, 20, 75],
        [None, 52, 40, 75],
    ]
    assert [each.op.name for each in maps] == [f"yolov3/yolo-v3/feature_map_{n}" for n in (1, 2, 3)]
    assert model.feature_maps == list(maps)
    made = names()
    assert len(made) == 72 * 5 + 3 * 2
    assert [name for name in made if name.endswith("biases")] == [
        f"yolov3/yolo-v3/Conv_{n}/biases" for n in (6, 14, 22)
    ]
    assert "yolov3/darknet-53/Conv_51/BatchNorm/moving_variance" in made
    assert set(made) == {name for conv in variable_names(stock_network("yolov3")) for name in conv}
    order = ["weights", "gamma", "beta", "moving_mean", "moving_variance"]
    assert [name.rpartition("/")[2] for name in made[:5]] == order
    assert not tf.get_collection(tf.GraphKeys.UPDATE_OPS)

    with tf.variable_scope("yolov3"):
        model.forward(tf.placeholder(tf.float32, [2, None, None, 3]), is_training=True, reuse=True)
    assert names() == made
    assert len(tf.get_collection(tf.GraphKeys.UPDATE_OPS)) == 72 * 2


@pytest.mark.parametrize(("height", "width"), [(64, 96), (None, 96)])
def test_upsampling_sizes_are_constants_where_the_size_is_known(height, width):
    inputs = tf.placeholder(tf.float32, [None, height, width, 3])
    maps = yolov3.yolov3(1, COCO_ANCHORS).forward(inputs)
    assert [each.shape[2] for each in maps] == [3, 6, 12]
    sizes = [op.inputs[1] for op in inputs.graph.get_operations() if op.type.startswith("Resize")]
    assert [size.op.type == "Const" for size in sizes] == [bool(height)] * 2
    if height:
        assert [tf.get_static_value(size).tolist() for size in sizes] == [[4, 6], [8, 12]]


def test_strided_windows_start_one_pixel_before_the_picture(session):
    ones = tf.ones([1, 4, 4, 1])
    with slim.arg_scope([slim.conv2d], weights_initializer=tf.ones_initializer()):
        outputs = common._conv2d_fixed_padding(ones, 1, 3, strides=2)
    session.run(tf.global_variables_initializer())
    # SAME would give 9, 6, 6, 4.
    assert session.run(outputs).ravel().tolist() == [4, 6, 6, 9]


def test_fixed_padding_puts_the_odd_pixel_after_and_follows_the_scope(session):
    row = tf.reshape(tf.range(9.0), [1, 3, 3, 1])
    assert session.run(common._fixed_padding(row, 4))[0, 1, :, 0].tolist() == [0, 0, 1, 2, 0, 0]
    with slim.arg_scope([common._fixed_padding], mode="REFLECT", reuse=True):
        assert session.run(common._fixed_padding(row, 3))[0, 1, :, 0].tolist() == [1, 0, 1, 2, 1]


def test_arg_scopes_nest_and_end():
    @slim.add_arg_scope
    def layer(a=0, b=0):
        return a, b

    with slim.arg_scope([layer], a=1, b=1):
        with slim.arg_scope([layer], b=2) as inner:
            assert (layer(), layer(a=5)) == ((1, 2), (5, 2))
        assert layer() == (1, 1)
    assert layer() == (0, 0)
    with slim.arg_scope(inner):
        assert layer() == (1, 2)
    with pytest.raises(ValueError, match="add_arg_scope"), slim.arg_scope([print], a=1):
        pass


def test_batch_norm_follows_a_training_switch(session):
    training = tf.placeholder(tf.bool, [])
    outputs = slim.batch_norm(tf.reshape([1.0, 3.0], [2, 1, 1, 1]), decay=0.9, is_training=training)
    assert names() == [f"BatchNorm/{name}" for name in ("beta", "moving_mean", "moving_variance")]
    updates, moving = tf.get_collection(tf.GraphKeys.UPDATE_OPS), tf.global_variables()[1:]
    session.run(tf.global_variables_initializer())

    result, _ = session.run([outputs, updates], {training: False})
    np.testing.assert_allclose(result.ravel(), np.array([1, 3]) / np.sqrt(1.001), rtol=1e-6)
    np.testing.assert_allclose(session.run(moving), [[0], [1]])

    result, _ = session.run([outputs, updates], {training: True})
    np.testing.assert_allclose(result.ravel(), np.array([-1, 1]) / np.sqrt(1.001), rtol=1e-6)
    # The batch has mean 2 and, unbiased, variance 2.
    np.testing.assert_allclose(session.run(moving), [[0.2], [1.1]], rtol=1e-6)


def test_predict_by_hand(session):
    maps = [np.zeros((1, 2 * n, 3 * n, 21), np.float32) for n in (1, 2, 4)]
    # Second head, row 1, column 4, third anchor (59x119).
    maps[1][0, 1, 4, 14:] = [np.log(3), 0, np.log(2), 0, np.log(4), -np.log(3), np.log(9)]
    model = yolov3.yolov3(2, np.array(COCO_ANCHORS))
    boxes, confidences, probabilities = session.run(model.predict(list(map(tf.constant, maps))))
    assert (boxes.shape, confidences.shape) == ((1, 378, 4), (1, 378, 1))
    slot = 2 * 3 * 3 + (1 * 6 + 4) * 3 + 2
    np.testing.assert_allclose(boxes[0, slot], [76 - 59, 24 - 59.5, 76 + 59, 24 + 59.5], rtol=1e-5)
    np.testing.assert_allclose(
        [*confidences[0, slot], *probabilities[0, slot]], [0.8, 0.25, 0.9], rtol=1e-5
    )


@pytest.mark.parametrize(
    ("anchors", "phrase"), [(np.divide(COCO_ANCHORS, 416), "fractions"), (COCO_ANCHORS[:6], "9")]
)
def test_predict_refuses_anchors_that_would_give_wrong_boxes(anchors, phrase):
    with pytest.raises(ValueError, match=phrase):
        yolov3.yolov3(2, anchors).predict([tf.zeros([1, n, n, 21]) for n in (1, 2, 4)])


def last_output(session, sections, values):
    height, width, channels = values.shape
    network = parse_cfg(f"[net]\nwidth={width}\nheight={height}\nchannels={channels}\n{sections}")
    result = session.run(build_layers(network, tf.constant(values[None], tf.float32))[-1])[0]
    assert result.shape == network.shapes[-1]
    return result


def test_maxpool_windows_are_darknets(session):
    rng = np.random.default_rng(0)
    for _ in range(25):
        size, stride = int(rng.integers(1, 6)), int(rng.integers(1, 4))
        padding = size - 1 if rng.random() < 0.6 else int(rng.integers(0, 2 * size - 1))
        values = -rng.random((*rng.integers(5, 10, 2), 1), np.float32)  # zero padding would win
        cfg = f"[maxpool]\nsize={size}\nstride={stride}\npadding={padding}"
        result = last_output(session, cfg, values)
        for row, column, _ in np.ndindex(result.shape):
            top, left = row * stride - padding // 2, column * stride - padding // 2
            window = values[max(top, 0) : top + size, max(left, 0) : left + size]
            assert result[row, column, 0] == window.max()


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        ("[route]\nlayers=0\ngroups=2\ngroup_id=1\n[shortcut]\nfrom=0", [3 + 1, 4 + 2]),
        (
            "[route]\nlayers=0\ngroups=2\ngroup_id=1\n[route]\nlayers=0\n[shortcut]\nfrom=1",
            [4, 6, 3, 4],
        ),
        ("[route]\nlayers=0,0\ngroups=4\ngroup_id=2", [3, 3]),
        ("[upsample]\nstride=1\nscale=.5\n[shortcut]\nfrom=0,-1", [2, 4, 6, 8]),
    ],
)
def test_joins_by_hand(session, sections, expected):
    values = np.array([[[1, 2, 3, 4]]])
    assert last_output(session, f"[dropout]\n{sections}", values).ravel().tolist() == expected
