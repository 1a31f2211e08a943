"""The loss against its formulas, worked one prediction at a time in float64."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from core import InputError
from core.darknet.layers import Region, Yolo
from core.darknet.stock import COCO_ANCHORS
from core.heads.loss import detection_loss
from core.heads.loss_options import LossOptions
from core.yolov3 import yolov3

WIDTH, HEIGHT, CLASSES = 96, 64, 3
STRIDES = (32, 16, 8)
MASKS = ((6, 7, 8), (3, 4, 5), (0, 1, 2))
IMAGES = [
    [((10, 5, 45, 60), 0), ((10, 5, 45, 60), 2), ((0, 0, 96, 64), 1)],  # a box with two classes
    [],
    [((40, 8, 50, 21), 0), ((41, 7, 52, 20), 1)],  # two boxes for one prediction
    [((28, 10, 60, 32), 2), ((36, 6, 52, 36), 1), ((90, 58, 96, 64), 0)],  # one cell, two anchors
]


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def cross_entropy(logit, target):
    return target * np.logaddexp(0, -logit) + (1 - target) * np.logaddexp(0, logit)


def overlap(a, b):
    shared = math.prod(max(min(a[i + 2], b[i + 2]) - max(a[i], b[i]), 0) for i in (0, 1))
    return shared / (sum((c[2] - c[0]) * (c[3] - c[1]) for c in (a, b)) - shared)


def by_hand(maps, images, options):
    """The three terms, and the total's gradient where the box loss has a simple one."""
    terms, gradients = np.zeros(3), [np.zeros(each.shape) for each in maps]
    for image, truths in enumerate(images):
        positives = {}
        for box, class_id in truths:
            x, y, w, h = (
                (box[0] + box[2]) / 2,
                (box[1] + box[3]) / 2,
                *np.subtract(box[2:], box[:2]),
            )
            fits = [overlap((0, 0, w, h), (0, 0, *anchor)) for anchor in COCO_ANCHORS]
            for anchor, fit in enumerate(fits):
                if fit == max(fits) or fit > options.anchor_threshold:
                    stride = STRIDES[2 - anchor // 3]
                    slot = (anchor, int(y // stride), int(x // stride))
                    classes = positives[slot][2] if slot in positives else set()
                    positives[slot] = (box, (x, y, w, h), classes | {class_id})
        for head, stride in enumerate(STRIDES):
            grid = itertools.product(range(HEIGHT // stride), range(WIDTH // stride), range(3))
            for row, column, k in grid:
                place = (image, row, column, slice(k * (5 + CLASSES), (k + 1) * (5 + CLASSES)))
                t, slope = maps[head][place].astype(float), gradients[head][place]
                pw, ph = COCO_ANCHORS[MASKS[head][k]]
                bx, by = (sigmoid(t[0]) + column) * stride, (sigmoid(t[1]) + row) * stride
                bw, bh = pw * math.exp(t[2]), ph * math.exp(t[3])
                found = (bx - bw / 2, by - bh / 2, bx + bw / 2, by + bh / 2)
                share = options.anchor_weights[head][k] if options.anchor_weights else 1
                if (MASKS[head][k], row, column) not in positives:
                    if all(overlap(found, box) <= options.ignore_threshold for box, _ in truths):
                        terms[0] += share * cross_entropy(t[4], 0)
                        slope[4] = share * options.lambda_conf * sigmoid(t[4])
                    continue
                box, (x, y, w, h), classes = positives[MASKS[head][k], row, column]
                wanted = overlap(found, box) if options.soft_confidence else 1
                terms[0] += share * cross_entropy(t[4], wanted)
                slope[4] = options.lambda_conf * (sigmoid(t[4]) - wanted)
                for c in range(CLASSES):
                    terms[1] += share * cross_entropy(t[5 + c], c in classes)
                    slope[5 + c] = options.lambda_class * (sigmoid(t[5 + c]) - (c in classes))
                offsets = np.array([x / stride - column, y / stride - row])
                s = np.array([sigmoid(t[0]), sigmoid(t[1])])
                sizes = t[2:4] - np.log([w / pw, h / ph])
                if options.box_loss == "squared":
                    error = ((s - offsets) ** 2 + sizes**2).sum()
                    slope[:4] = *(2 * (s - offsets) * s * (1 - s)), *(2 * sizes)
                elif options.box_loss == "darknet":
                    error = (cross_entropy(t[:2], offsets) + sizes**2 / 2).sum()
                    slope[:4] = *(s - offsets), *sizes  # minus Darknet's delta
                else:
                    span = np.maximum(found[2:], box[2:]) - np.minimum(found[:2], box[:2])
                    error = (
                        1 - overlap(found, box) + ((bx - x) ** 2 + (by - y) ** 2) / (span @ span)
                    )
                weight = 2 - w * h / (WIDTH * HEIGHT) if options.size_weight else 1
                terms[2] += share * weight * error
                slope[:4] *= options.lambda_loc * weight
                slope *= share
    return terms / len(images), [gradient / len(images) for gradient in gradients]


def padded(images):
    most = max(map(len, images))
    boxes, classes = np.zeros((len(images), most, 4)), np.zeros((len(images), most), int)
    for image, truths in enumerate(images):
        for row, truth in enumerate(truths):
            boxes[image, row], classes[image, row] = truth
    return boxes, classes


def random_maps(batch, seed=0):
    rng = np.random.default_rng(seed)
    shapes = [(batch, HEIGHT // stride, WIDTH // stride, 3 * (5 + CLASSES)) for stride in STRIDES]
    return [rng.normal(0, 0.7, shape).astype(np.float32) for shape in shapes]


def evaluate(loss_of, maps):
    with tf.Graph().as_default(), tf.Session() as session:
        inputs = [tf.placeholder(tf.float32, [None, None, None, each.shape[3]]) for each in maps]
        loss = loss_of(inputs)
        feed = dict(zip(inputs, maps, strict=True))
        return session.run([loss, tf.gradients(loss.total, inputs)], feed)


def documented(maps, boxes, classes, **options):
    model = yolov3(CLASSES, COCO_ANCHORS)
    return evaluate(lambda inputs: model.compute_loss(inputs, boxes, classes, **options), maps)


def assert_as_by_hand(maps, images, **settings):
    options = LossOptions(**settings)
    loss, gradients = documented(maps, *padded(images), **settings)
    terms, expected = by_hand(maps, images, options)
    lambdas = [options.lambda_conf, options.lambda_class, options.lambda_loc]
    np.testing.assert_allclose(loss, [terms @ lambdas, *terms], rtol=2e-5)
    for ours, theirs in zip(gradients, expected, strict=True):
        assert np.isfinite(ours).all()
        first = 4 if options.box_loss == "diou" else 0
        ours, theirs = (each.reshape(-1, 5 + CLASSES)[:, first:] for each in (ours, theirs))
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"ignore_threshold": 1},
        {},
        {"lambda_conf": 0.5, "lambda_class": 2, "lambda_loc": 5, "ignore_threshold": 0.3},
        {"box_loss": "darknet", "size_weight": True, "ignore_threshold": 0.7},
        {"box_loss": "diou", "soft_confidence": True, "anchor_threshold": 0.3},
        {"anchor_weights": [[2, 3, 0.5], [0.25, 4, 1.5], [0.75, 2.5, 5]], "anchor_threshold": 0.2},
    ],
    ids=["formula", "defaults", "lambdas", "darknet", "refinements", "weights"],
)
def test_values_and_gradients(settings):
    assert_as_by_hand(random_maps(len(IMAGES)), IMAGES, **settings)


@pytest.mark.parametrize(
    "wrong",
    [
        *({"anchor_weights": it} for it in ([1] * 9, [[1, 1, 1]] * 2, [[1], [1], [1]], 2)),
        *({"anchor_weights": [[1, 1, it]] * 3} for it in (-1, np.nan, np.inf, "a", [1, 2])),
        {"lambda_loc": -1},
        {"lambda_conf": np.inf},
        {"ignore_threshold": np.nan},
    ],
)
def test_options_that_would_spoil_the_loss_are_refused(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        documented(random_maps(len(IMAGES)), *padded(IMAGES), **wrong)


def test_weights_may_be_an_array_and_a_lambda_a_tensor():
    maps = random_maps(1)
    with tf.Graph().as_default(), tf.Session() as session:
        options = {"anchor_weights": np.full((3, 3), 2), "lambda_conf": tf.constant(3.0)}
        model = yolov3(CLASSES, COCO_ANCHORS)
        loss = model.compute_loss(maps, *padded([[]]), ignore_threshold=1, **options)
        expected = 6 * by_hand(maps, [[]], LossOptions())[0][0]
        assert session.run(loss.total) == pytest.approx(expected, rel=2e-5)


def test_the_examples_do_have_predictions_to_ignore():
    maps = random_maps(len(IMAGES))
    every, some = (by_hand(maps, IMAGES, LossOptions(ignore_threshold=t))[0][0] for t in (1, 0.5))
    assert some < every - 1


@pytest.mark.parametrize("box_loss", ["squared", "darknet"])
def test_logits_of_100(box_loss):
    maps = [100 * np.sign(each) for each in random_maps(len(IMAGES), seed=1)]
    assert_as_by_hand(maps, IMAGES, box_loss=box_loss)


def test_overlap_loss_stays_finite_at_logits_of_100():
    maps = [100 * np.sign(each) for each in random_maps(len(IMAGES), seed=1)]
    loss, gradients = documented(maps, *padded(IMAGES), box_loss="diou", soft_confidence=True)
    assert all(np.isfinite(each).all() for each in (loss, *gradients))


def test_a_batch_with_no_boxes():
    assert_as_by_hand(random_maps(2), [[], []])


def test_random_boxes():
    rng = np.random.default_rng(2)
    corners = np.sort(rng.uniform(0, (WIDTH, HEIGHT), (3, 30, 2, 2)), axis=2).reshape(3, 30, 4)
    images = [[(box, rng.integers(CLASSES)) for box in boxes] for boxes in corners]
    assert_as_by_hand(random_maps(3), images)


def test_a_class_of_minus_one_is_padding():
    maps = random_maps(1)
    loss, _ = documented(maps, [[(10, 5, 45, 60)]], [[-1]])
    np.testing.assert_allclose(loss[1:], by_hand(maps, [[]], LossOptions())[0], rtol=1e-5)


def test_wrong_labels_fail_the_run_and_padding_does_not():
    maps, box = random_maps(1), (10, 5, 45, 60)
    with tf.Graph().as_default(), tf.Session() as session:
        boxes, classes = tf.placeholder(tf.float32, [1, 2, 4]), tf.placeholder(tf.float32, [1, 2])
        inputs = list(map(tf.constant, maps))
        total = yolov3(CLASSES, COCO_ANCHORS).compute_loss(inputs, boxes, classes).total
        gradients = tf.gradients(total, inputs)

        def run(fetch, second_box, second_class):
            return session.run(fetch, {boxes: [[box, second_box]], classes: [[0, second_class]]})

        alone = by_hand(maps, [[(box, 0)]], LossOptions())[0].sum()
        for padding in [((0, 0, 0, 0), 0), ((0, 0, 0, 0), CLASSES), ((9, 9, -1, -1), -1)]:
            assert run(total, *padding) == pytest.approx(alone, rel=2e-5)
        for *row, phrase in [
            ((45, 5, 10, 60), 0, "swapped corners"),
            ((10, 60, 45, 5), 0, "swapped corners"),
            ((10, 5, np.nan, 60), 0, "not finite"),
            ((10, 5, np.inf, 60), 0, "not finite"),
            *((box, wrong, "not one of 0 to 2") for wrong in (CLASSES, -2, 0.5, np.nan)),
        ]:
            # A training step asks only for the gradients.
            with pytest.raises(tf.errors.InvalidArgumentError, match=rf"{phrase}.*\[0 1\]"):
                run(gradients, *row)


def test_a_head_whose_values_mean_something_else_is_refused():
    heads = [Region(CLASSES, COCO_ANCHORS, mask) for mask in MASKS]
    with pytest.raises(InputError, match=r"\[region\]"):
        detection_loss(random_maps(1), heads, (WIDTH, HEIGHT), *padded([[]]), LossOptions())


@pytest.mark.slow
def test_overlap_loss_gradients_against_finite_differences():
    maps = random_maps(len(IMAGES))
    settings = {"box_loss": "diou", "lambda_loc": 2, "anchor_threshold": 0.5}
    options, step = LossOptions(ignore_threshold=1, **settings), 1e-6
    _, gradients = documented(maps, *padded(IMAGES), **settings)
    checked = 0
    for image, truths in enumerate(IMAGES):
        own = [each[image : image + 1].astype(float) for each in maps]
        _, slopes = by_hand(own, [truths], options)
        for values, slope, gradient in zip(own, slopes, gradients, strict=True):
            rows, slope = (each.reshape(-1, 5 + CLASSES) for each in (values, slope))
            expected = np.zeros((len(rows), 4))
            for place in itertools.product(np.flatnonzero(slope[:, 5]), range(4)):  # the positives
                for sign in (1, -1):
                    rows[place] += sign * step
                    expected[place] += sign * by_hand(own, [truths], options)[0][2] / (2 * step)
                    rows[place] -= sign * step
            expected *= options.lambda_loc / len(IMAGES)
            ours = gradient[image].reshape(rows.shape)[:, :4]
            np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-5)
            checked += np.count_nonzero(expected)
    assert checked >= 24


@pytest.mark.parametrize("new_coords", [False, True])
def test_a_perfect_prediction_costs_nothing_in_other_heads(new_coords):
    """The box 20,10,60,30 is centred at 1.25, 0.625 cells, and is 2 by 0.5 anchors in size."""
    head = replace(Yolo(1, ((20, 40), (40, 20)), (0,)), scale_x_y=2, new_coords=new_coords)
    centre = (np.array([0.25, 0.625]) + 0.5) / 2
    raw = np.full((1, 2, 3, 6), 0 if new_coords else -30, np.float32)
    if new_coords:
        raw[0, 0, 1] = *centre, *np.sqrt([2 / 4, 0.5 / 4]), 1, 1
    else:
        raw[0, 0, 1] = *np.log(centre / (1 - centre)), *np.log([2, 0.5]), 30, 30

    def loss_of(inputs):
        boxes = [[(20, 10, 60, 30)]]
        return detection_loss(inputs, [head], (WIDTH, HEIGHT), boxes, [[0]], LossOptions())

    # The second anchor fits best, but no head has it. The first must answer in its place.
    assert evaluate(loss_of, [raw])[0].total < 1e-5
    raw[0, 0, 1, 2] += 0.1
    assert evaluate(loss_of, [raw])[0].localisation > 1e-3
