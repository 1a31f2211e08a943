"""Which pictures are trained on, and which are held out."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from core.datasets.sample import NAMES, write_sample_data
from core.evaluation.held_out import Sides
from core.support.errors import InputError
from core.training.data import DataOptions, read_training_set, split_data, split_data_as_version_1
from core.training.holdout import hold_out


def parts(data, names=NAMES, **options):
    options = DataOptions(str(data), **options)
    data = split_data(options, read_training_set(options), names, Sides())
    return [{Path(image.path).stem for image in it.images} if it else None for it in data[:2]]


def with_one_box(class_id, is_crowd=False):
    return SimpleNamespace(class_ids=np.array([class_id], int), crowd=np.array([is_crowd]))


@pytest.mark.parametrize("seed", range(10))
def test_a_pictures_side_follows_from_its_content_alone(seed):
    rng = np.random.default_rng(seed)
    contents = [rng.bytes(16).hex() for _ in range(1000)]

    def held(values, share=None):
        images = [with_one_box(0)] * len(values)
        places = hold_out(images, values, share, Sides())
        chosen = {values[place] for place in places}
        assert places == {place for place, value in enumerate(values) if value in chosen}
        return chosen

    assert 65 < len(everything := held(contents)) < 135
    with_copies = rng.choice(contents[:400], 600).tolist()
    assert held(with_copies) == everything.intersection(with_copies)
    assert 440 < len(held(contents, 0.5)) < 560
    assert not held(contents, 0) and not held(contents[:49])


def test_no_class_vanishes_from_training_and_a_large_set_gives_500():
    values = [f"{number * 400_000:08x}" for number in range(10_000)]
    images = [with_one_box(number < 2) for number in range(10_000)]
    assert hold_out(images, values, None, Sides()) == set(range(500)) - {1}


def test_a_crowd_region_does_not_keep_its_class_in_training():
    images = [with_one_box(0), with_one_box(0), with_one_box(0, is_crowd=True)]
    assert hold_out(images, ["00000001", "00000002", "ffffffff"], 0.5, Sides()) == {0}


def test_copies_of_training_pictures_are_left_out_of_validation(tmp_path, caplog):
    write_sample_data(tmp_path, 4, 2)
    for kind, ending in (("images", "jpg"), ("labels", "txt")):
        folder = tmp_path / kind
        shutil.copy(folder / "train" / f"00003.{ending}", folder / "val" / f"copy.{ending}")
    for options in ({}, {"val_split": "val"}):
        assert parts(tmp_path, **options)[1] == {"00000", "00001"}
    assert "1 of 3 validation pictures are left out" in caplog.text and "copy.jpg" in caplog.text
    with pytest.raises(InputError, match="not also trained on"):
        parts(tmp_path, val_split="train")


def test_bare_numbers_in_validation_data_must_have_one_reading(shapes, tmp_path):
    write_sample_data(tmp_path, 1, 2, seed=7)
    (tmp_path / "classes.txt").unlink()
    assert len(parts(shapes, val_data=str(tmp_path))[1]) == 2
    with pytest.raises(InputError, match=r"training data's \(circle.*model's \(star"):
        parts(shapes, NAMES[::-1], val_data=str(tmp_path))


def test_an_empty_validation_list_is_noted_and_pictures_are_held_out(shapes, tmp_path, caplog):
    pictures = sorted((shapes / "images" / "train").iterdir())
    (tmp_path / "train.txt").write_text("".join(f"{path}\n" for path in pictures))
    (tmp_path / "test.txt").write_text("")
    (tmp_path / "my.data").write_text("classes=4\ntrain=train.txt\nvalid=test.txt\n")
    training, held = parts(tmp_path / "my.data")
    assert held and not held & training and len(held | training) == 160
    assert "is empty" in caplog.text


def test_bccds_own_splits(shared):
    bccd, names = shared / "datasets" / "bccd", ("Platelets", "RBC", "WBC")

    def listed(split):
        return set((bccd / "ImageSets" / "Main" / f"{split}.txt").read_text().split())

    assert parts(bccd, names) == [listed("train"), listed("val")]
    training, held = parts(bccd, names, split="trainval")
    assert held and not training & held and training | held == listed("trainval")
    assert parts(bccd, names, split="trainval", hold_out=0) == [listed("trainval"), None]
    options = DataOptions(str(bccd), "trainval")
    data = split_data_as_version_1(options, read_training_set(options), names)
    assert data.label_checksum.startswith("0027499821da785a")  # as release 0.1.0 stored it
