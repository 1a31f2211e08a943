"""Starting from a trained model: what is kept, and that the run never ends worse."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from core import evaluate_model, export_model, freeze, inspect_model, train
from core.darknet.cfg import parse_cfg
from core.darknet.cfg_writer import format_cfg
from core.darknet.stock import COCO_NAMES, TINY_ANCHORS, stock_network
from core.darknet.text import placeholder_names
from core.datasets.read import read_dataset
from core.datasets.sample import NAMES, write_sample_data
from core.evaluation.held_out import run_of
from core.models.loading import load_model
from core.models.model import Model, ModelOptions, describe_network
from core.sample import WEIGHTS
from core.support.errors import InputError
from core.training.data import class_names
from core.training.defaults import complete_recipe
from core.training.pretrained import Pretrained, read_pretrained
from core.training.start import starting_model
from tests.helpers import seeded_weights, write_darknet
from tests.training.runs import MICRO, assert_equal_weights, command, log_of, micro


@pytest.fixture(scope="module")
def dataset(shapes):
    return read_dataset(shapes, "val")


def trained(names):
    network = parse_cfg(MICRO).with_classes(len(names))
    description = replace(describe_network(network), names=names)
    return Pretrained(description, network.convolutions, seeded_weights(network))


def output_rows(weights):
    """[anchor, row, input]: the output layer's kernel, with its bias as one more input."""
    kernel, bias = weights[-1].arrays
    return np.vstack([kernel[0, 0], bias]).T.reshape(2, len(bias) // 2, -1)


def anchors_of(start):
    return start.model.description.network.heads[0].layer.anchors


def test_classes_that_stay_keep_their_rows_whatever_is_added_dropped_or_moved(dataset):
    old = trained(("person", "motorbike", "dog"))
    start = starting_model(
        old, dataset, ("helmet", "Motorcycle", "cat", "person"), ModelOptions(), 0
    )
    before, after = output_rows(old.weights), output_rows(start.model.weights)
    np.testing.assert_array_equal(after[:, [0, 1, 2, 3, 4, 6, 8]], before[:, [0, 1, 2, 3, 4, 6, 5]])
    assert not np.isin(after[:, [5, 7]], before).any()
    assert anchors_of(start) == ((8, 8), (20, 20))


@pytest.mark.parametrize(
    ("anchors", "keeps"), [(None, True), ("8,8,20,20", True), ("fit", False), ("9,9,30,30", False)]
)
def test_heads_and_anchors_are_kept_or_replaced_together(dataset, anchors, keeps):
    old = trained(NAMES)
    start = starting_model(old, dataset, NAMES, ModelOptions(anchors=anchors), 0)
    assert np.array_equal(output_rows(start.model.weights), output_rows(old.weights)) == keeps
    assert (anchors_of(start) == ((8, 8), (20, 20))) == keeps
    rates = (
        complete_recipe(it, dataset, {}).learning_rate
        for it in (start._replace(known_classes=()), start)
    )
    assert (next(rates) > next(rates)) == keeps


@pytest.mark.parametrize("threads", [None, 1])
@pytest.mark.parametrize(("order", "is_gentle"), [((0, 1, 2, 3), True), ((1, 2, 3, 0), False)])
def test_an_unnamed_model_is_spared_only_if_its_classes_are_the_datas(
    shapes, tmp_path, monkeypatch, order, is_gentle, threads
):
    for suffix in (".weights", ".cfg"):
        (tmp_path / f"m{suffix}").write_bytes(WEIGHTS.with_suffix(suffix).read_bytes())
    monkeypatch.setattr("core.training.run._announce", lambda *_: None)
    monkeypatch.setattr("core.training.run._fit", lambda folder, data, recipe, *_: recipe)
    names = [NAMES[index] for index in order]
    recipe = train(
        shapes, tmp_path / "run", weights=tmp_path / "m.weights", names=names, threads=threads
    )
    assert (recipe.learning_rate == 0.0001) == recipe.freeze_batch_norm == is_gentle


def test_a_one_class_model_keeps_its_stock_anchors(dataset, tmp_path):
    network = stock_network("yolov3-tiny").with_classes(1)
    model = Model(describe_network(network), seeded_weights(network))
    weights, cfg = write_darknet(model, tmp_path)
    for options in (ModelOptions(cfg=cfg), ModelOptions()):
        start = starting_model(read_pretrained(weights, options), dataset, ("person",), options, 0)
        assert anchors_of(start) == TINY_ANCHORS
        np.testing.assert_array_equal(start.model.weights[-1].kernel, model.weights[-1].kernel)


def test_a_cfg_beside_the_weights_casts_doubt_on_cocos_anchors(dataset, tmp_path):
    stock = stock_network("yolov3-tiny")
    own = tuple((width + 1, height) for width, height in TINY_ANCHORS)
    model = Model(describe_network(stock.with_anchors(own)), seeded_weights(stock))
    weights, cfg = write_darknet(model, tmp_path)
    with pytest.raises(InputError, match=r"model\.cfg beside it has other anchors"):
        load_model(weights)
    assert inspect_model(weights).description is None
    options = ModelOptions(anchors=own)
    start = starting_model(read_pretrained(weights, options), dataset, ("person",), options, 0)
    assert start.keeps_heads and anchors_of(start) == own
    cfg.write_text(format_cfg(stock))
    assert load_model(weights).description.network.heads[0].layer.anchors == TINY_ANCHORS


def test_the_models_order_and_spelling_stay_where_the_classes_do(dataset):
    spelt = tuple(name.replace("motorbike", "motorcycle") for name in reversed(COCO_NAMES))
    assert class_names(replace(dataset, names=spelt), COCO_NAMES, True) == COCO_NAMES

    def for_numbers(last, model_names):
        unnamed = replace(dataset, names=None, first_use={last: dataset.first_use[0]})
        return class_names(unnamed, model_names, True)

    assert for_numbers(78, COCO_NAMES) == COCO_NAMES
    assert for_numbers(2, NAMES) == NAMES
    assert for_numbers(1, COCO_NAMES) == ("class_0", "class_1")


def test_an_unnamed_models_order_is_not_guessed_from_names_that_have_none(dataset):
    unordered, unnamed = replace(dataset, numbered=False), placeholder_names(4)
    with pytest.raises(InputError, match="--names, in the model's order"):
        class_names(unordered, unnamed, True)
    assert class_names(unordered, unnamed, False) == class_names(dataset, unnamed, True) == NAMES


def test_an_export_keeps_its_meaning_under_another_cfg(dataset, tmp_path, caplog):
    old = trained(NAMES[::-1])
    weights = export_model(Model(old.description, old.weights), tmp_path / "m.weights").path

    def start_with(text):
        (cfg := tmp_path / "other.cfg").write_text(text)
        options = ModelOptions(cfg=cfg)
        return starting_model(read_pretrained(weights, options), dataset, NAMES, options, 0)

    rows = output_rows(start_with(MICRO.replace("=64", "=96")).model.weights)
    np.testing.assert_array_equal(rows[:, 5:], output_rows(old.weights)[:, :4:-1])
    start = start_with(MICRO.replace("20,20", "50,50"))
    assert not start.keeps_heads and anchors_of(start) == ((8, 8), (50, 50))
    assert "start anew, since the anchors are new" in caplog.text


def test_a_run_is_known_however_its_path_is_spelt(tmp_path, monkeypatch):
    (tmp_path / "run" / "last").mkdir(parents=True)
    (tmp_path / "run" / "run.json").touch()
    (tmp_path / "latest").symlink_to(tmp_path / "run" / "last")
    monkeypatch.chdir(tmp_path / "run" / "last")
    assert run_of(".") == run_of("step-12") == run_of(tmp_path / "latest") == tmp_path / "run"


def test_a_frozen_graph_and_an_untrainable_head_are_refused(shapes, tmp_path):
    weights, cfg = write_darknet(
        Model(trained(NAMES).description, trained(NAMES).weights), tmp_path
    )
    freeze(weights, tmp_path / "m.pb", cfg=cfg)
    with pytest.raises(InputError, match="batch norm folded"):
        train(shapes, tmp_path / "run", weights=tmp_path / "m.pb")
    folded = stock_network("yolov3-tiny").without_batch_norm()
    weights, cfg = write_darknet(Model(describe_network(folded), seeded_weights(folded)), tmp_path)
    with pytest.raises(InputError, match="batch norm folded"):
        train(shapes, tmp_path / "run", weights=weights, cfg=cfg)
    cfg.write_text(MICRO.replace("[yolo]", "[region]\nnum=2\nsoftmax=1"))
    with pytest.raises(InputError, match=r"only \[yolo\] heads"):
        train(shapes, tmp_path / "run", cfg=cfg)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--hold-out", 0)], ids=["validated", "nothing held out"])
def test_a_run_that_does_harm_ends_as_it_began(tmp_path, caplog, flags):
    write_sample_data(tmp_path / "data", 8, 8, seed=5)
    run = tmp_path / "run"
    flags += ("--steps", 3, "--batch", 2, "--learning-rate", 0.02, "--frozen", "backbone")
    flags += ("--warmup", 0, "--no-freeze-batch-norm", "--size", "128x96")
    command("train", "--data", tmp_path / "data", "--weights", WEIGHTS, "--output", run, *flags)
    assert_equal_weights(run, WEIGHTS)
    before, after = load_model(WEIGHTS), load_model(run / "last")
    same = [
        {np.array_equal(*pair) for pair in zip(old.arrays, new.arrays, strict=True)}
        for old, new in zip(before.weights, after.weights, strict=True)
    ]
    assert same == [{True}] * 11 + [{False}] * 7  # the frozen layers stay, and the rest learn
    assert after.description.network.layers == before.description.network.layers
    assert "no step beat the starting model" in caplog.text
    assert bool(log_of(run)[0]["ap50"]) == ("--hold-out" not in flags)
    best = evaluate_model(
        run, tmp_path / "data", split="train" if "--hold-out" in flags else None
    ).best_f1
    assert f"yolov3 detect PICTURE --model {run} --score {best.score}" in caplog.text


@pytest.mark.slow
def test_ten_steps_leave_even_the_last_weights_as_good_on_new_pictures(shapes, tmp_path):
    train(shapes, tmp_path / "run", weights=WEIGHTS, steps=10)
    write_sample_data(tmp_path / "new", 1, 30, seed=9)
    before, after = (
        evaluate_model(model, tmp_path / "new").coco.ap50
        for model in (WEIGHTS, tmp_path / "run" / "last")
    )
    assert after >= before - 0.005 > 0.9


@pytest.mark.slow
def test_a_continued_run_is_validated_on_no_picture_that_was_trained_on(shapes, tmp_path, caplog):
    pictures = sorted((shapes / "images" / "train").iterdir())

    def dataset_of(count):
        (folder := tmp_path / f"first-{count}").mkdir()
        for picture in pictures[:count]:
            shutil.copy(picture, folder)
            shutil.copy(shapes / "labels" / "train" / f"{picture.stem}.txt", folder)
        return folder

    def held_out(run):
        return {line[-9:] for line in (run / "held-out.txt").read_text().splitlines()}

    first, second = tmp_path / "first", tmp_path / "second"
    train(dataset_of(40), first, cfg=shapes / "micro.cfg", steps=1)
    assert not (first / "held-out.txt").exists()
    train(grown := dataset_of(160), second, weights=first, steps=1)
    assert len(held := held_out(second)) > 5 and min(held) >= "00040.jpg"
    for data in (None, grown, shutil.copytree(grown, tmp_path / "moved")):
        assert {it.path[-9:] for it in evaluate_model(second, data).dataset.images} == held
    assert len(evaluate_model(second, grown, split="all").dataset) == 160
    assert f"trained on {160 - len(held)} of these pictures" in caplog.text
    assert command("eval", "--model", second) == 0


def test_classes_counts_and_the_device_come_before_the_first_step(shapes, tmp_path, caplog):
    command(*micro(shapes, tmp_path, "--steps", 1, "--threads", 1))
    stars = [
        sum(line[0] == "3" for file in split.iterdir() for line in file.read_text().splitlines())
        for split in (shapes / "labels" / "train", shapes / "labels" / "val")
    ]
    before = " ".join(caplog.text.partition("step 1/1")[0].split())
    assert f"3 star {stars[0]} {stars[1]} (pictures) 160 20" in before
    assert "training on CPU, 1 thread" in before or "training on GPU" in before
