"""The one class matcher, and telling copies of a picture."""

import shutil

import numpy as np
import pytest
from PIL import Image

from core import InputError
from core.darknet.stock import COCO_NAMES
from core.datasets.classes import choose_classes, map_classes
from core.datasets.duplicates import find_duplicates
from core.datasets.inspection import similar_names


def test_each_of_the_datas_classes_finds_the_models():
    model = ("person", "motorbike", "dining table", "a", "A")
    data = ("Motorcycle", "cup", "dining_table", "A", "person")
    assert map_classes(data, model) == [1, None, 2, 4, 0]
    assert map_classes(["DOG"], ["dog", "Dog"]) == [None]
    assert map_classes(["cup", "pen"], ["class_0", "class_1"]) == [0, 1]
    assert map_classes(["cup"], ["class_0", "class_1"]) == [None]


def test_classes_are_chosen_by_name_or_number():
    names = ("dog", "motorbike", "0")
    assert choose_classes(["motorcycle", np.int64(0)], names) == [0, 1]
    assert choose_classes("0", names) == [2] and choose_classes(0, names) == [0]
    for wrong in ([3], [-1], ["-1"], [1.0], [True], [], "cat"):
        with pytest.raises(InputError, match="no class"):
            choose_classes(wrong, names)


def test_slips_in_names_are_found_and_other_classes_are_not():
    names = ["cup", "cups", "helmet", "helmte", "class_1", "class_2", "class_12", "boat", "goat"]
    assert similar_names(names) == [("cup", "cups"), ("helmet", "helmte")]
    assert similar_names(COCO_NAMES) == []


def test_copies_are_found_whatever_their_names_and_exif(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)
    exif = Image.Exif()
    exif[0x131] = "an editor"
    Image.fromarray(pixels).save(tmp_path / "a.jpg")
    Image.fromarray(pixels).save(tmp_path / "b.jpg", exif=exif, comment="copied")
    Image.fromarray(pixels).save(tmp_path / "c.png")
    shutil.copy(tmp_path / "c.png", tmp_path / "d.png")
    pixels[20, 20] ^= 128
    Image.fromarray(pixels).save(tmp_path / "e.jpg")
    paths = sorted(map(str, tmp_path.iterdir()))
    assert find_duplicates(paths + paths) == [paths[:2], paths[2:4]]
