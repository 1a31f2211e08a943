"""The tutorials' helpers, against values worked by hand, and on what trips the originals."""

import struct

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from PIL import Image

from core import InputError, common, slim, utils, yolov3
from core.darknet.stock import COCO_ANCHORS

HEADER = struct.pack("<3IQ", 0, 2, 0, 0)
# Darknet's order: beta, gamma, mean, variance and the kernel; then biases and the kernel.
FLOATS = [1, -20, 2, 3, 0.5, 1, 4 - 1e-5, 9 - 1e-5, 1, 2, 3, 4, 5, 6, 7, 1, 10]
PIXEL = [[[[1, 0, 1]]]]
# The sums 4 and 10 are normalised to 4.5 and -11, which leaks as -1.1.
OUTPUT = 7 + 4.5 + 10 * -1.1


@pytest.fixture
def session():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


def two_layers(is_training=False):
    inputs = tf.placeholder(tf.float32, [None, 1, 1, 3], "inputs")
    with slim.arg_scope(common.layer_defaults(is_training)):
        hidden = common._conv2d_fixed_padding(inputs, 2, 1)
    return inputs, tf.identity(slim.conv2d(hidden, 1, 1, activation_fn=None), "outputs")


def weights_file(folder, floats=FLOATS, header=HEADER):
    (folder / "two.weights").write_bytes(header + np.array(floats, "<f4").tobytes())
    return folder / "two.weights"


@pytest.mark.parametrize("header", [HEADER, struct.pack("<4I", 0, 1, 0, 0)], ids=["20", "16"])
def test_weights_load_after_either_header(session, tmp_path, header):
    inputs, outputs = two_layers()
    session.run(utils.load_weights(tf.global_variables(), weights_file(tmp_path, header=header)))
    assert session.run(outputs, {inputs: PIXEL}).item() == pytest.approx(OUTPUT, abs=1e-5)


def test_an_optimisers_variables_are_left_out_and_counted(session, tmp_path, caplog):
    inputs, outputs = two_layers()
    tf.train.MomentumOptimizer(0.1, 0.9).minimize(outputs, tf.train.create_global_step())
    session.run(utils.load_weights(tf.global_variables(), weights_file(tmp_path)))
    assert session.run(outputs, {inputs: PIXEL}).item() == pytest.approx(OUTPUT, abs=1e-5)
    assert "not loaded: 6" in caplog.text


@pytest.mark.parametrize(
    ("floats", "phrase"),
    [
        ([*FLOATS, 0], "holds 18 floats where these 2 convolutions need 17"),
        (FLOATS[:-1], "holds 16 floats"),
        ([np.nan, *FLOATS[1:]], "non-finite"),
        ([*FLOATS[:-3], 0, 0, 0], "unfinished download"),
    ],
)
def test_files_that_do_not_fit_are_refused(session, tmp_path, floats, phrase):
    two_layers()
    with pytest.raises(InputError, match=phrase):
        utils.load_weights(tf.global_variables(), weights_file(tmp_path, floats))


def test_lists_that_would_bind_wrongly_are_refused(session, tmp_path):
    two_layers()
    every = tf.global_variables()
    for variables, phrase in [
        (tf.global_variables("misspelt"), "no variable"),
        (tf.trainable_variables(), "has weights, gamma, beta; expected"),
        (every[5:] + every[:5], "order of creation"),
        (every[1:], "has gamma"),
    ]:
        with pytest.raises(InputError, match=phrase):
            utils.load_weights(variables, weights_file(tmp_path))


@pytest.mark.parametrize("switch", [False, True])
def test_a_frozen_graph_gives_the_same_in_a_stock_session(session, tmp_path, switch):
    _, outputs = two_layers(tf.placeholder_with_default(False, []) if switch else False)
    found = utils.gpu_nms([[[0, 0, 2, 2]]], outputs[0], 1)
    tf.identity(found[1], "scores")
    with pytest.raises(InputError, match="no value yet"):
        utils.freeze_graph(session, tmp_path / "two.pb", ["outputs"])
    session.run(utils.load_weights(tf.global_variables(), weights_file(tmp_path)))
    for _ in range(2):  # a script can be run again
        utils.freeze_graph(session, tmp_path / "two.pb", ["outputs:0", "scores"])

    graph, names = tf.Graph(), ["inputs:0", "outputs:0", "scores"]
    inputs, others = utils.read_pb_return_tensors(graph, tmp_path / "two.pb", names)
    with tf.Session(graph=graph) as stock:
        values = [each.item() for each in stock.run(others, {inputs: PIXEL})]
    assert values == pytest.approx([OUTPUT, OUTPUT], abs=1e-5)


def test_a_graph_for_training_is_not_frozen(session, tmp_path):
    two_layers(is_training=True)
    session.run(tf.global_variables_initializer())
    with pytest.raises(InputError, match="is_training=False"):
        utils.freeze_graph(session, tmp_path / "two.pb", ["outputs"])
    assert not list(tmp_path.iterdir())


def test_bad_graph_files_and_names(session, tmp_path):
    two_layers()
    session.run(tf.global_variables_initializer())
    file = tmp_path / "two.pb"
    file.write_text("<html>mine</html>")
    with pytest.raises(InputError, match="exists"):
        utils.freeze_graph(session, file, ["outputs"])
    with pytest.raises(InputError, match="no frozen graph"):
        utils.read_pb_return_tensors(tf.Graph(), file, ["inputs:0"])
    with pytest.raises(InputError, match="no node 'concat_9'"):
        utils.freeze_graph(session, file, ["concat_9"], overwrite=True)
    utils.freeze_graph(session, file, ["outputs"], overwrite=True)
    for names, phrase in [(["a:0"], "no node"), (["inputs:3"], "imported"), ("inputs", "a list")]:
        with pytest.raises(InputError, match=phrase):
            utils.read_pb_return_tensors(tf.Graph(), file, names)
    whole = file.read_bytes()
    for length in range(0, len(whole) // 2, 7):
        file.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"two\.pb"):
            utils.read_pb_return_tensors(tf.Graph(), file, ["inputs:0", "outputs:0"])


@pytest.fixture(params=["cpu", "gpu"])
def nms(request, session):
    def in_graph(boxes, scores, *arguments, **options):
        found = session.run(utils.gpu_nms(boxes, scores, *arguments, **options))
        return found if len(found[0]) else (None, None, None)

    return utils.cpu_nms if request.param == "cpu" else in_graph


def test_nms_by_hand(nms):
    # The first two have an IoU of 3/7, which a pixel more on each side would make 12/18.
    boxes = np.array([[[0, 0, 2.5, 2], [1, 0, 3.5, 2], [0, 0, 2.5, 2.1], [50, 50, 60, 60]]])
    scores = np.array([[[0.9, 0], [0.8, 0], [0.7, 0.85], [0.3, 0.29]]])
    kept, best, labels = nms(boxes, scores, 2)
    np.testing.assert_allclose(kept, boxes[0, [0, 2, 1, 3]])
    np.testing.assert_allclose(best, [0.9, 0.85, 0.8, 0.3])
    assert (labels.tolist(), labels.dtype) == ([0, 1, 0, 0], np.int32)
    assert nms(boxes, scores, 2, max_boxes=1)[2].tolist() == [0, 1]
    assert nms(boxes[0], scores[0], 2, iou_thresh=0.4)[2].tolist() == [0, 1, 0]
    assert nms(boxes, scores, 2, score_thresh=0.95) == (None, None, None)


def test_nms_refuses_a_batch_and_another_class_count(nms):
    for pictures, rows, classes in [(2, 3, 2), (1, 3, 4), (1, 2, 2)]:
        with pytest.raises(InputError, match="one picture"):
            nms(np.ones((pictures, 3, 4)), np.ones((pictures, rows, classes)), 2)


def test_the_two_kinds_of_nms_agree(session):
    boxes, scores = (tf.placeholder(tf.float32, [None, None, side]) for side in (4, 5))
    found, rng = utils.gpu_nms(boxes, scores, 5, max_boxes=20), np.random.default_rng(0)
    for count in rng.integers(5, 300, 20):
        corners = np.sort(rng.uniform(-20, 400, (1, count, 2, 2)), axis=2).reshape(1, count, 4)
        feed = {boxes: corners, scores: rng.random((1, count, 5))}
        expected = utils.cpu_nms(*feed.values(), 5, max_boxes=20)
        for ours, theirs in zip(session.run(found, feed), expected, strict=True):
            np.testing.assert_array_equal(ours, theirs)
    with pytest.raises(tf.errors.InvalidArgumentError, match="one picture"):
        session.run(found, {boxes: np.ones((2, 3, 4)), scores: np.ones((2, 3, 5))})


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P"])
def test_boxes_are_scaled_and_drawn_in_place(mode):
    image = Image.new("RGB", (400, 200)).convert(mode)
    image.getexif()[0x0112] = 6  # the network saw the pixels as they are stored
    arguments = [[10, 20, 30, 60]], [0.9], [1], {0: "cat", 1: "dog"}, [40, 80]
    assert utils.draw_boxes(image, *arguments, show=False) is image
    ink = np.asarray(image.convert("RGB")).any(axis=2)
    assert np.flatnonzero(ink[120])[[0, -1]].tolist() == [100, 299]
    assert np.flatnonzero(ink[:, 280])[[0, -1]].tolist() == [50, 149]
    assert not ink[120, 200]


def test_drawing_nothing_and_unnamed_classes(monkeypatch):
    image, shown = Image.new("RGB", (40, 20)), []
    monkeypatch.setattr(Image.Image, "show", lambda self: shown.append(self))
    assert utils.draw_boxes(image, None, None, None, ["cat"], (32, 32)) is image
    assert (shown, image.getbbox()) == ([image], None)
    with pytest.raises(InputError, match="class 1 is not among"):
        utils.draw_boxes(image, [[0, 0, 9, 9]], [0.9], [1], ["cat"], (32, 32))


def test_names_and_anchors(tmp_path):
    file = tmp_path / "saved.txt"
    file.write_bytes("\ufeffcat\r\ntraffic light \r\n\r\n".encode())
    assert utils.read_coco_names(file) == {0: "cat", 1: "traffic light"}

    # Cutting off the decimals would lose a pixel from about half of these.
    fractions = np.divide(COCO_ANCHORS, (608, 416)).ravel()
    for text in (" ".join(f"{value:.6f}" for value in fractions), str(COCO_ANCHORS)):
        file.write_text(text)
        np.testing.assert_array_equal(utils.get_anchors(file, 416, 608), COCO_ANCHORS)
    for text, phrase in [("0.1 0.2 0.3", "pairs"), ("", "pairs"), ("1.3,1.7,3.2,4.1", "grid")]:
        file.write_text(text)
        with pytest.raises(InputError, match=phrase):
            utils.get_anchors(file, 416, 416)
    with pytest.raises(InputError, match="no such file"):
        utils.get_anchors("416.txt", 416, 416)


@pytest.mark.parametrize("wrap", [lambda forward: forward, tf.function], ids=["eager", "function"])
def test_forward_says_why_it_needs_a_graph(wrap):
    with pytest.raises(RuntimeError, match=r"eager mode and tf\.function .*tf\.Graph\(\)"):
        wrap(yolov3.yolov3(1, COCO_ANCHORS).forward)(tf.zeros([1, 32, 32, 3]))
