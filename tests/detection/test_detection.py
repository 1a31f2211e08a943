"""Geometry and NMS against formulas worked apart, and the graph against NumPy."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from core import Detector, InputError
from core.darknet.layers import Yolo
from core.detection.decode import decode_boxes
from core.detection.nms import MAX_CANDIDATES, distance_exponent, is_suppressed, suppress
from core.detection.placement import place
from core.detection.resize import network_input, resize_bilinear
from core.graph.detections import resize_images
from core.models.model import Model
from core.support.size import Size
from tests.helpers import cfg_text, freeze, load_graph, picture, run_detections, seeded_model


def test_letterbox_follows_darknets_rule():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        w, h = rng.integers(1, 5000, 2)
        big_w, big_h = 32 * rng.integers(1, 30, 2)
        new = (big_w, h * big_w // w) if big_w / w < big_h / h else (w * big_h // h, big_h)
        new = np.maximum(new, 1)
        placement = place(np.array([w, h]), Size(big_w, big_h), "letterbox")
        assert placement.extent.tolist() == new.tolist()
        corner = [(big_w - new[0]) // 2, (big_h - new[1]) // 2]
        whole = np.array([*corner, *(corner + new)], np.float32)
        assert placement.to_pixels(placement.to_fractions(whole)).tolist() == [0, 0, w, h]


def test_resize_aligns_corners_and_rounds_nothing():
    pixels = np.array([[[0], [10]], [[20], [255]]], np.uint8)
    expected = [[0, 5, 10], [10, 71.25, 132.5], [20, 137.5, 255]]
    assert resize_bilinear(pixels, Size(3, 3))[..., 0].tolist() == expected


def test_the_border_is_one_half_and_the_last_row_is_not_dark():
    canvas, _ = network_input(np.full((480, 832, 3), 255, np.uint8), Size(416, 416), "letterbox")
    np.testing.assert_allclose(canvas[:, 0, 0], [0.5] * 88 + [1] * 240 + [0.5] * 88, atol=1e-6)


@pytest.mark.parametrize(
    ("resize", "channels"), [("letterbox", 3), ("stretch", 3), ("letterbox", 1)]
)
def test_both_resize_kernels_agree(small_model, resize, channels):
    network = replace(small_model.description.network, channels=channels)
    description = replace(small_model.description, network=network, resize=resize)
    rng = np.random.default_rng(0)
    with tf.Graph().as_default(), tf.Session() as session:
        images = tf.placeholder(tf.uint8, [None, None, None, 3])
        canvas, _ = resize_images(images, description)
        for shape in [(1, 1), (1, 900), (900, 2), (64, 96), *rng.integers(2, 300, (20, 2))]:
            pixels = rng.integers(0, 256, (*shape, 3), np.uint8)
            expected, _ = network_input(pixels, network.size, resize, channels)
            np.testing.assert_allclose(
                session.run(canvas, {images: [pixels]})[0], expected, atol=1e-5
            )


def test_new_coords_by_hand():
    head = Yolo(1, ((10, 20),), (0,), scale_x_y=2, new_coords=True)
    raw = np.array([0.75, 0.25, 0.5, 1])
    box = decode_boxes(raw, np.array([3, 4]), np.array([10, 20]), np.array([8, 8]), head)
    # Centre (3 + 1.5 - 0.5, 4 + 0.5 - 0.5) * 8; size 4 * (0.25 * 10, 1 * 20).
    assert box.tolist() == [32 - 5, 32 - 40, 32 + 5, 32 + 40]


def plain_nms(boxes, scores, classes, threshold, kind, beta):
    def overlap(a, b):
        across = max(min(a[2], b[2]) - max(a[0], b[0]), 0)
        shared = across * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
        iou = shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)
        apart = ((a[0] + a[2] - b[0] - b[2]) / 2) ** 2 + ((a[1] + a[3] - b[1] - b[3]) / 2) ** 2
        diagonal = (max(a[2], b[2]) - min(a[0], b[0])) ** 2 + (
            max(a[3], b[3]) - min(a[1], b[1])
        ) ** 2
        ratio = apart / diagonal
        return iou - {"default": 0, "greedynms": ratio**0.6, "diounms": ratio**beta}[kind]

    kept = []
    for row in sorted(range(len(scores)), key=lambda row: -scores[row]):
        rivals = (other for other in kept if classes[other] == classes[row])
        if all(overlap(boxes[row], boxes[other]) <= threshold for other in rivals):
            kept.append(row)
    return kept


@pytest.mark.parametrize("kind", ["default", "greedynms", "diounms"])
def test_nms_equals_the_plain_loop(kind):
    rng = np.random.default_rng(0)
    exponent = distance_exponent(Yolo(1, (), (), nms_kind=kind, beta_nms=0.3))
    for count in [0, 1, *rng.integers(2, 120, 25)]:
        corner = rng.random((count, 2)) * 0.4
        boxes = np.hstack([corner, corner + 0.2 + rng.random((count, 2)) * 0.4])
        scores, classes, threshold = (
            rng.random(count),
            rng.integers(0, 3, count),
            rng.random() * 0.7,
        )
        expected = plain_nms(boxes.tolist(), scores, classes, threshold, kind, 0.3)
        assert suppress(boxes, scores, classes, threshold, exponent).tolist() == expected


@pytest.mark.parametrize("exponent", [None, 0.6])
@pytest.mark.parametrize("threshold", [0, 0.01, 0.25, 0.45, 0.5, 0.8, 1])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_looking_only_nearby_changes_nothing(monkeypatch, threshold, exponent):
    """Whole numbers put IoUs right on the threshold, and give equal scores and equal boxes."""
    monkeypatch.setattr("core.detection.nms._MOST_PAIRS", 3000)
    rng = np.random.default_rng(0)
    corner, side = rng.integers(0, 60, (500, 2)), np.exp(rng.normal(1.5, 1, (500, 2))).round()
    boxes = np.hstack([corner, corner + side]).astype(np.float32)
    boxes[:3] = [[-np.inf, 0, np.inf, 9], [np.nan] * 4, [-1e6, -1e6, 1e6, 1e6]]
    boxes = boxes.repeat(rng.integers(1, 4, 500), axis=0)
    scores, classes = rng.integers(0, 50, len(boxes)), rng.integers(0, 3, len(boxes))
    expected, gone = [], np.zeros(len(boxes), bool)
    for row in np.argsort(-scores, kind="stable"):
        if not gone[row]:
            expected.append(row)
            gone |= is_suppressed(boxes, boxes[row], threshold, exponent) & (
                classes == classes[row]
            )
    assert suppress(boxes, scores, classes, threshold, exponent).tolist() == expected


def test_the_pairs_that_nms_tries_grow_with_the_picture(monkeypatch):
    tried = []

    def counted(boxes, *rest):
        tried[-1] += len(boxes)
        return is_suppressed(boxes, *rest)

    monkeypatch.setattr("core.detection.nms.is_suppressed", counted)
    rng = np.random.default_rng(0)
    for count in (2000, 20_000):
        corner = rng.random((count, 2)) * count**0.5
        tried.append(0)
        suppress(np.hstack([corner, corner + 3]), rng.random(count), np.zeros(count, int), 0.45)
    assert tried[1] < 13 * tried[0]


def test_too_many_candidates_are_refused(small_model, monkeypatch):
    zeros = np.broadcast_to(0, (MAX_CANDIDATES + 1, 4))
    with pytest.raises(InputError, match=r"5,000,001 candidates .* raise the threshold"):
        suppress(zeros, zeros[:, 0], zeros[:, 0], 0.45)
    network, image = small_model.description.network, picture(96, 64)
    slots = sum(head.grid.width * head.grid.height * len(head.layer.mask) for head in network.heads)
    limit = "core.graph.detections.MAX_GRAPH_CANDIDATES"
    monkeypatch.setattr(limit, slots * network.classes)  # for each picture, and not for the batch
    with load_graph(freeze(small_model)) as session:
        found = run_detections(session, [image] * 2, score_threshold=0, iou_threshold=1)
        assert [len(rows) for rows in found] == [slots * network.classes] * 2
    monkeypatch.setattr(limit, slots * network.classes - 1)
    with load_graph(freeze(small_model)) as session:
        with pytest.raises(tf.errors.InvalidArgumentError, match="raise the score threshold"):
            run_detections(session, [image], score_threshold=0)
        assert run_detections(session, [image], score_threshold=1) == [[]]


@pytest.mark.parametrize("keys", ["", "nms_kind=greedynms", "nms_kind=diounms\nbeta_nms=.3"])
def test_the_graph_and_the_detector_agree_on_a_batch(keys):
    model = seeded_model(f"{cfg_text()}\n{keys}")
    images = np.stack([picture(131, 70, seed) for seed in (1, 2)])
    with load_graph(freeze(model)) as session, Detector(model) as detector:
        batch = run_detections(session, images, score_threshold=0.4, iou_threshold=0.3)
        assert run_detections(session, images, score_threshold=1) == [[], []]
        for rows, image in zip(batch, images, strict=True):
            expected = detector.detect(image, score=0.4, iou=0.3)
            assert len(expected) > 5
            assert [row["class_id"] for row in rows] == expected.class_ids.tolist()
            np.testing.assert_allclose([row["score"] for row in rows], expected.scores, atol=1e-4)
            np.testing.assert_allclose([row["box"] for row in rows], expected.boxes, atol=0.01)


def test_a_crowd_is_not_cut_short():
    model = seeded_model(
        "[net]\nwidth=96\nheight=64\n[convolutional]\nfilters=7\nstride=2\nactivation=linear\n"
        "[yolo]\nclasses=2\nanchors=2,2"
    )
    (conv,) = model.weights
    everywhere = conv._replace(kernel=0 * conv.kernel, bias=np.float32([0, 0, 0, 0, 9, 9, 9]))
    model = Model(model.description, [everywhere])
    image = picture(96, 64)
    with load_graph(freeze(model)) as session, Detector(model) as detector:
        assert len(run_detections(session, image[None])[0]) == 48 * 32 * 2
        assert len(detector.detect(image)) == 48 * 32 * 2
