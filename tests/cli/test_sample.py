"""The sample data, the shipped model, and the demo that needs no arguments."""

import json
import logging

import numpy as np
import pytest

from core import Detector
from core.cli import run_command
from core.datasets.read import read_dataset
from core.datasets.sample import NAMES
from core.evaluation.voc import mean_ap
from core.sample import WEIGHTS
from core.support.errors import InputError


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.*")}


def test_sample_data_repeats_and_replaces_nothing(tmp_path):
    (tmp_path / "b").mkdir()
    for name, seed in (("a", "0"), ("b", "0"), ("c", "1")):
        run_command(
            ["sample-data", "--output", str(tmp_path / name), "--count", "10", "--seed", seed]
        )
    assert contents(tmp_path / "a") == contents(tmp_path / "b") != contents(tmp_path / "c")
    train, val = (read_dataset(tmp_path / "a", split) for split in ("train", "val"))
    assert (len(train), len(val), train.names, train.clipped) == (8, 2, NAMES, 0)
    with pytest.raises(InputError, match="not empty"):
        run_command(["sample-data", "--output", str(tmp_path / "a")])


def test_the_shipped_model_is_small_and_finds_shapes_that_it_has_not_seen(tmp_path):
    assert sum(file.stat().st_size for file in WEIGHTS.parent.glob("shapes.*")) < 1_000_000
    run_command(["sample-data", "--output", str(tmp_path), "--count", "50", "--seed", "12345"])
    images = read_dataset(tmp_path, "all").images
    with Detector(WEIGHTS) as detector:
        assert detector.names == NAMES
        assert mean_ap(images, detector.stream(image.path for image in images)) > 0.93


def test_the_demo_says_that_it_is_a_sample_and_draws_afresh(tmp_path, monkeypatch, caplog, capsys):
    caplog.set_level(logging.INFO, "core")
    monkeypatch.chdir(tmp_path)
    seeds, generator = iter(range(100)), np.random.default_rng
    monkeypatch.setattr(np.random, "default_rng", lambda: generator(next(seeds)))
    assert run_command([], "detect") == 0
    assert set(capsys.readouterr().out.split()) & set(NAMES)
    assert run_command(["--json", "-"], "detect") == 0
    assert len(json.loads(capsys.readouterr().out)["detections"]) >= 3
    assert "This is a sample" in caplog.text and "photo.jpg --model yolov3-tiny" in caplog.text
    drawn = list((tmp_path / "out").glob("*.jpg"))
    assert len({file.read_bytes() for file in drawn}) == 2
    assert all(f"out/{file.name}" in caplog.text for file in drawn)


@pytest.mark.parametrize("words", [["--model", "yolov3"], ["--cfg", "mine.cfg"], ["photo.jpg"]])
def test_the_sample_never_stands_in(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError):
        run_command(words, "detect")
    assert not list(tmp_path.iterdir())
