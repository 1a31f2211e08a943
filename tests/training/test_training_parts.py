"""Augmentation, schedules, starting weights, and the graph's own arithmetic."""

import json
from dataclasses import replace

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from PIL import Image

from core.darknet.cfg import parse_cfg, read_cfg
from core.darknet.cfg_writer import format_cfg
from core.darknet.stock import stock_network
from core.darknet.weights import write_weights
from core.datasets.read import read_dataset
from core.datasets.sample import NAMES, write_sample_data
from core.models.model import ModelOptions, describe_network
from core.support.errors import InputError
from core.support.size import Size
from core.training.batches import Batches
from core.training.cfg_recipe import cfg_settings
from core.training.cluster import Cluster, read_cluster
from core.training.defaults import complete_recipe, inherited_settings
from core.training.history import Metrics, best_of
from core.training.optimiser import Optimiser
from core.training.pretrained import read_pretrained
from core.training.recipe import Recipe
from core.training.start import layers_to_freeze, starting_model
from core.training.winograd import tiled_convolution
from tests.helpers import seeded_model, write_darknet

TINY = stock_network("yolov3-tiny")


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    write_sample_data(folder, 50, 6)
    return read_dataset(folder)


def start_from(shapes, weights=None, **options):
    options = ModelOptions(**options)
    return starting_model(read_pretrained(weights, options), shapes, NAMES, options, seed=0)


def one_red_box(folder, size, box, orientation=1):
    picture = Image.new("RGB", size, "black")
    picture.paste("red", box)
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = picture.transpose(Image.Transpose.ROTATE_90) if orientation == 6 else picture
    path = folder / "a.jpg"
    stored.save(path, exif=exif, quality=95, subsampling=0)
    (folder / "list.txt").write_text(f"{path} {','.join(map(str, box))},0\n")
    return read_dataset(folder / "list.txt").images


@pytest.mark.parametrize(
    ("size", "box", "orientation", "resize"),
    [
        ((300, 200), (100, 60, 170, 110), 1, "letterbox"),
        ((900, 1600), (300, 500, 520, 900), 6, "letterbox"),  # decoded small, then turned
        ((90, 40), (30, 12, 50, 24), 1, "stretch"),
    ],
)
def test_boxes_follow_the_pixels(tmp_path, size, box, orientation, resize):
    images = one_red_box(tmp_path, size, box, orientation)
    description = replace(describe_network(TINY.with_size(Size(160, 160))), resize=resize)
    settings = {"flip": "both", "zoom": 2, "multi_scale": True, "batch": 2}
    # Brightening clips, which would move a blurred edge's halfway point outwards.
    settings |= {"hue": 0, "saturation": 1, "exposure": 1}
    batches = Batches(images, description, Recipe().with_settings(settings))
    seen, sizes = 0, set()
    for number in range(0, 200, 10):
        for pixels, boxes, _ in zip(*batches[number], strict=True):
            sizes.add(pixels.shape[:2])
            redness = pixels[..., 0].astype(int) - pixels[..., 1]
            if boxes.any():
                # The median, because JPEG overshoots at the edges.
                rows, columns = np.nonzero(redness > np.median(redness[redness > 60]) / 2)
                found = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
                np.testing.assert_allclose(boxes[0], found, atol=1)
                seen += 1
    assert seen > 30
    assert len(sizes) > 1 and not (np.array(list(sizes)) % 32).any()


def test_mosaic_boxes_lie_on_their_objects(tmp_path):
    images = one_red_box(tmp_path, (300, 200), (100, 60, 170, 110))
    description = describe_network(TINY.with_size(Size(160, 160)))
    batch = Batches(images, description, Recipe().with_settings({"mosaic": 1}))[0]
    assert batch.boxes.shape[1] > 1
    for pixels, boxes, classes in zip(*batch, strict=True):
        for x0, y0, x1, y1 in boxes[classes >= 0].round().astype(int):
            inside = pixels[y0 + 1 : y1 - 1, x0 + 1 : x1 - 1].astype(int)
            assert (inside[..., 0] - inside[..., 1] > 60).all()


def test_batches_depend_on_the_seed_and_number_alone(shapes):
    description = describe_network(TINY.with_size(Size(96, 96)))

    def pixels(number, seed=0, cluster=Cluster()):  # noqa: B008
        return Batches(shapes.images, description, Recipe(seed=seed), cluster)[number].pixels

    assert np.array_equal(pixels(7), pixels(7))
    assert not np.array_equal(pixels(7), pixels(8))
    assert not np.array_equal(pixels(7), pixels(7, seed=1))
    shares = [pixels(7, cluster=Cluster(("a:1", "b:1"), rank)) for rank in (0, 1)]
    assert np.array_equal(np.concatenate(shares), pixels(7))


def test_the_last_steps_show_pictures_as_detection_does(tmp_path):
    images = one_red_box(tmp_path, (320, 320), (100, 60, 170, 110))
    description = describe_network(TINY.with_size(Size(160, 160)))
    settings = {"steps": 5, "plain_steps": 2, "accumulate": 2, "mosaic": 1, "multi_scale": True}
    batches = Batches(images, description, Recipe().with_settings(settings))
    plain = {(50, 30, 85, 55), (75, 30, 110, 55)}  # at half size, and mirrored
    seen = [set(map(tuple, batches[number].boxes.reshape(-1, 4).tolist())) for number in range(10)]
    assert [boxes <= plain for boxes in seen] == [False] * 6 + [True] * 4
    assert set().union(*seen[6:]) == plain


def test_the_last_steps_have_the_networks_own_canvas(tmp_path):
    images = one_red_box(tmp_path, (320, 128), (100, 60, 170, 110))
    batches = Batches(
        images, describe_network(TINY.with_size(Size(160, 160))), Recipe(plain_steps=1)
    )
    assert [batches[number].pixels.shape[1:3] for number in (998, 999)] == [(64, 160), (160, 160)]
    assert not batches.has_one_canvas


@pytest.mark.parametrize(("boxes", "steps"), [(1, 1000), (8, 1000), (10, 800), (50, 600)])
def test_crowded_pictures_shorten_fine_tuning(shapes, boxes, steps):
    # The five crowd regions are never trained on, so they do not count.
    rows = {"boxes": np.ones((boxes + 5, 4), np.float32), "crowd": np.arange(boxes + 5) < 5}
    data = replace(shapes, images=tuple(replace(image, **rows) for image in shapes.images[:8]))
    start = start_from(shapes, cfg="yolov3-tiny")._replace(trained_layers=5)
    assert complete_recipe(start, data, {}).steps == steps


def test_anchors_with_few_boxes_weigh_more(shapes):
    counts = {(10, 14): 16, (37, 58): 64, (135, 169): 4, (344, 319): 1}  # each fits one anchor
    boxes = np.array([(0, 0, *size) for size, n in counts.items() for _ in range(n)], np.float32)
    rows = {"boxes": boxes, "crowd": np.zeros(len(boxes), bool), "size": Size(416, 416)}
    data = replace(shapes, images=(replace(shapes.images[0], **rows),))
    start = start_from(shapes, cfg="yolov3-tiny", anchors="keep")
    masks = [head.layer.mask for head in start.model.description.network.heads]
    by_anchor = np.array([2, 4, 1, 4, 4, 4]) / ((16 * 2 + 64 + 4 * 4 + 3 * 4) / 87)
    recipe = complete_recipe(start, data, {})
    np.testing.assert_allclose(recipe.loss.anchor_weights, by_anchor[masks], atol=0.0005)
    assert Recipe().with_settings(json.loads(json.dumps(recipe.settings()))) == recipe
    assert not complete_recipe(start, data, {"balance_anchors": False}).loss.anchor_weights
    kept = complete_recipe(start._replace(known_classes=(0,)), data, {}).loss
    assert (kept.anchor_weights, kept.ignore_threshold) == ((), 0.7)


def test_the_rate_rises_and_then_falls():
    recipe = Recipe(steps=109, warmup=10, learning_rate=1)
    assert [recipe.rate(step) for step in (1, 5, 10, 60)] == pytest.approx([0.1, 0.5, 1, 0.5])
    assert 0 < recipe.rate(109) < 1e-3


def test_a_cfgs_settings_are_honoured_or_listed(shared):
    settings, unused = cfg_settings(read_cfg(shared / "models" / "yolov3-tiny.cfg"))
    recipe = Recipe().with_settings(settings)
    assert (recipe.steps, recipe.optimizer, recipe.weight_decay) == (500200, "sgd", 0.0005)
    assert (recipe.loss.ignore_threshold, recipe.loss.box_loss) == (0.7, "darknet")
    assert (recipe.augmentation.jitter, recipe.augmentation.multi_scale) == (0.3, True)
    rates = [recipe.rate(step) for step in (500, 1000, 399_999, 400_000, 450_000)]
    assert rates == pytest.approx([0.001 / 16, 0.001, 0.001, 0.0001, 0.00001])
    assert settings["balance_anchors"] is False
    assert unused == ["angle=0", "truth_thresh=1"]
    assert Recipe().with_settings(json.loads(json.dumps(recipe.settings()))) == recipe


def test_a_shorter_run_keeps_the_shape_of_the_cfgs_schedule():
    keys = "burn_in=1000\nmax_batches=500200\npolicy=steps\nsteps=400000,450000\nscales=.1,.1"
    network = parse_cfg(format_cfg(TINY).replace("[net]", f"[net]\n{keys}"))
    recipe = Recipe().with_settings({**inherited_settings(network, True, 200), "steps": 200})
    rates = [recipe.rate(step) for step in (5, 10, 159, 160, 180)]
    assert rates == pytest.approx([0.001 / 16, 0.001, 0.001, 0.0001, 0.00001])


@pytest.mark.parametrize(
    ("keys", "weights", "is_unused"),
    [
        ("", (0.75, 1), False),
        ("iou_normalizer=0.5\ncls_normalizer=3", (0.5, 1), True),
        ("cls_normalizer=3\ncounters_per_class=5,9", (0.75, 3), False),
    ],
)
def test_the_normalisers_count_as_in_darknet(keys, weights, is_unused):
    settings, unused = cfg_settings(
        parse_cfg(format_cfg(TINY).replace("[yolo]", f"[yolo]\n{keys}"))
    )
    assert (settings["lambda_loc"], settings["lambda_class"]) == weights
    assert ("cls_normalizer=3" in unused) == is_unused


def test_subdivisions_become_accumulation():
    text = format_cfg(TINY).replace("[net]", "[net]\nbatch=64\nsubdivisions=16\npolicy=poly")
    settings, unused = cfg_settings(parse_cfg(text))
    assert (settings["batch"], settings["accumulate"]) == (4, 16)
    assert unused == ["policy=poly"]


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_optimisers_follow_their_formulas(optimizer):
    rng = np.random.default_rng(0)
    values = [rng.normal(0, 0.2, shape) for shape in ((1, 1, 2, 3), (3,))]
    slopes = [rng.normal(0, 1, value.shape) for value in values]
    rates, recipe = (0.1, 0.03, 0.05), Recipe(optimizer=optimizer, weight_decay=0.2)
    with tf.Graph().as_default(), tf.Session() as session:
        variables = [tf.Variable(value, dtype=tf.float32) for value in values]
        optimiser = Optimiser(variables, set(), recipe)
        session.run(tf.variables_initializer(variables))
        session.run(tf.variables_initializer(optimiser.state))
        for step, rate in enumerate(rates, start=1):
            gradients = [tf.constant(slope * step, tf.float32) for slope in slopes]
            session.run(optimiser.apply(gradients, tf.constant(rate), tf.constant(step)))
        results = session.run(variables)
    for theta, slope, result in zip(values, slopes, results, strict=True):
        decay, multiplier = (0.2, np.sqrt(np.mean(theta**2)) / 0.05) if theta.ndim > 1 else (0, 1)
        v = squares = 0
        for step, rate in enumerate(rates, start=1):
            if optimizer == "sgd":  # as Darknet's update_convolutional_layer
                v = 0.9 * v + slope * step + decay * theta
                theta = theta - rate * v
            else:
                v, squares = (
                    0.9 * v + 0.1 * slope * step,
                    0.99 * squares + 0.01 * (slope * step) ** 2,
                )
                move = v / (1 - 0.9**step) / np.sqrt(squares / (1 - 0.99**step))
                theta = theta * (1 - rate * decay) - rate * multiplier * move
        np.testing.assert_allclose(result, theta, atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 4, 8), (3, 13, 10), (4, 7, 5)])
def test_the_tiled_convolution_has_the_direct_ones_values_and_gradients(shape):
    rng = np.random.default_rng(0)
    values = [rng.normal(size=size) for size in ((*shape, 5), (3, 3, 5, 6), (*shape, 6))]
    with tf.Graph().as_default(), tf.Session() as session:
        pixels, kernel, upstream = (tf.constant(value, tf.float32) for value in values)
        inputs = tf.placeholder_with_default(pixels, [shape[0], None, None, 5])
        both = (tiled_convolution(inputs, kernel), tf.nn.conv2d(inputs, kernel, 1, "SAME"))
        ours, direct = session.run(
            [[y, *tf.gradients(y, [inputs, kernel], upstream)] for y in both]
        )
    for first, second in zip(ours, direct, strict=True):
        np.testing.assert_allclose(first, second, atol=2e-4)


def test_a_detector_of_other_classes_keeps_all_but_its_output_layers(shapes, tmp_path):
    old = seeded_model(format_cfg(TINY.with_classes(7)))
    weights, _ = write_darknet(old, tmp_path)
    start = start_from(shapes, weights)
    network = start.model.description.network
    pairs = zip(old.weights, start.model.weights, strict=True)
    kept = [np.array_equal(before.kernel, after.kernel) for before, after in pairs]
    assert [index for index, same in enumerate(kept) if not same] == [9, 12]
    assert network.classes == 4
    assert [head.layer.mask for head in network.heads] == [(3, 4, 5), (0, 1, 2)]
    assert network.heads[0].layer.anchors != TINY.heads[0].layer.anchors
    assert [layers_to_freeze(start, choice) for choice in ("early", "backbone", 0)] == [3, 13, 0]
    assert layers_to_freeze(start._replace(known_classes=(0,)), "early") == 5

    write_weights(partial := tmp_path / "yolov3-tiny.conv.11", old.weights[:6])
    (cfg := tmp_path / "mine.cfg").write_text(format_cfg(TINY.with_classes(4)))
    for options in ({}, {"cfg": cfg}):
        assert start_from(shapes, partial, **options).trained_layers == 12
    assert start_from(shapes, weights, cfg=cfg).trained_layers == len(TINY.layers)
    partial.write_bytes(partial.read_bytes()[:-400])
    with pytest.raises(InputError, match="cut short"):
        start_from(shapes, partial)


@pytest.mark.parametrize("classifier_floats", [0, 1_025_000], ids=["conv.74", "weights"])
def test_darknet53_starts_the_documented_network(shapes, tmp_path, classifier_floats):
    path = tmp_path / "darknet53"
    with path.open("wb") as stream:
        stream.write(np.array([0, 2, 0, 0, 0, 0x3F800000], "<u4").tobytes())  # its first β is 1
        stream.truncate(162_482_580 + 4 * classifier_floats)  # darknet53.conv.74's size
    start = start_from(shapes, path)
    assert start.model.description.network.floats == stock_network("yolov3").with_classes(4).floats
    assert start.model.weights[0].bias[0] == 1
    assert [bool(conv.kernel.any()) for conv in start.model.weights[51:53]] == [False, True]
    assert [layers_to_freeze(start, choice) for choice in ("early", "backbone")] == [5, 75]


def test_untrained_layers_are_never_frozen(shapes):
    start = start_from(shapes, cfg="yolov3-tiny")
    assert layers_to_freeze(start, "early") == 0
    for choice in ("backbone", 3):
        with pytest.raises(InputError, match="freeze"):
            layers_to_freeze(start, choice)


def test_boxes_of_one_size_still_get_anchors(shapes):
    box = np.float32([[10, 10, 50, 50]])
    alike = [replace(image, boxes=box, crowd=np.zeros(1, bool)) for image in shapes.images]
    start = start_from(replace(shapes, images=tuple(alike)), cfg="yolov3-tiny")
    sides = [width for width, _ in start.model.description.network.heads[0].layer.anchors]
    assert len(set(sides)) == 6 and sides[0] < 43 < sides[-1]


def test_the_best_checkpoint_weighs_both_scores_and_prefers_the_later():
    scores = [(1.0, 0.3), (0.98, 0.7), (None, None), (0.98, 0.7), (0.9, 0.7)]
    assert best_of([Metrics(n, 0, 0, 0, 0, 0, *ap) for n, ap in enumerate(scores, 1)]).step == 4


@pytest.mark.parametrize(
    ("scores", "best"), [((60, 59), 2), ((60, 57), 1), ((60, 59, 57), 2), ((60, 59, 70, 67), 3)]
)
def test_a_lead_within_the_noise_does_not_count(scores, best):
    history = [Metrics(step, ap50=0.9, ap75=ap / 100) for step, ap in enumerate(scores, 1)]
    assert best_of(history, margin=0.02).step == best


@pytest.mark.parametrize(
    ("later", "best"), [((0.5, 0.3), 0), ((0.4, 0.2), 0), ((0.49, 0.5), 0), ((0.5, 0.31), 1)]
)
def test_the_starting_model_has_to_be_beaten(later, best):
    history = [Metrics(0, ap50=0.5, ap75=0.3), Metrics(1, ap50=later[0], ap75=later[1])]
    assert best_of(history).step == best


def test_tf_config(monkeypatch):
    def cluster(text):
        monkeypatch.setenv("TF_CONFIG", text if isinstance(text, str) else json.dumps(text))
        return read_cluster()

    jobs = {"worker": ["b:2", "c:3"], "chief": ["a:1"]}
    assert cluster({"cluster": jobs, "task": {"type": "worker", "index": 1}}) == (
        ("a:1", "b:2", "c:3"),
        2,
    )
    assert cluster("").workers == cluster("{}").workers == 1
    past_the_end = {"cluster": jobs, "task": {"type": "worker", "index": 2}}
    for wrong in ("{'a': 1}", "[1]", {"cluster": jobs}, past_the_end):
        with pytest.raises(InputError, match="TF_CONFIG"):
            cluster(wrong)
