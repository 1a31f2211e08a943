import pickle
from dataclasses import replace

import numpy as np
import pytest

from core import Detection, Detections, InputError

FOUND = Detections([[1, 2, 30, 40], [5, 6, 7, 8]], [0.75, 0.5], [1, 0], (64, 48), ["cat", "dog"])


def test_lists_become_the_arrays_that_a_detector_gives():
    kinds = FOUND.boxes.dtype, FOUND.scores.dtype, FOUND.class_ids.dtype
    assert kinds == (np.float32, np.float32, np.int32) and FOUND.image_size.height == 48
    assert Detections([], [], [], (64, 48)).boxes.shape == (0, 4)
    assert replace(FOUND, names=()).class_names == ["1", "0"]
    assert list(pickle.loads(pickle.dumps(FOUND))) == list(FOUND)


def test_rows():
    dog, cat = Detection((1, 2, 30, 40), 0.75, 1, "dog"), Detection((5, 6, 7, 8), 0.5, 0, "cat")
    assert list(FOUND) == [dog, cat]
    assert (FOUND[0], FOUND[-1], FOUND[FOUND.scores.argmin()]) == (dog, cat, cat)
    assert list(FOUND[1:]) == list(FOUND[[1]]) == list(FOUND[FOUND.scores < 0.6]) == [cat]
    with pytest.raises(IndexError):
        FOUND[2]


def test_the_repr_shows_names_and_stays_short():
    expected = "<Detections: 2 in 64x48\n  dog 0.75 [1, 2, 30, 40]\n  cat 0.50 [5, 6, 7, 8]>"
    assert repr(FOUND) == expected
    assert repr(FOUND[[0] * 500]).endswith("]\n  and 490 more>")


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"scores": [1]}, "shapes"),
        ({"boxes": [[1, 2, 3, 4], [1]]}, "boxes is not an array"),
        ({"boxes": [[10, 10, 5, 5]] * 2}, "x0, y0, x1, y1"),
        ({"class_ids": [0, 2]}, "is 2; expected whole numbers 0 to 1"),
        ({"class_ids": [0, -1]}, "is -1"),
        ({"class_ids": [0, 0.5]}, r"is 0\.5"),
        ({"class_ids": ["cat", "dog"]}, "class_ids is not an array"),
        ({"image_size": (48, 64, 3)}, "width, height"),
        ({"names": "dog"}, "a list"),
    ],
)
def test_mistakes_are_named(change, phrase):
    with pytest.raises(InputError, match=phrase):
        replace(FOUND, **change)
