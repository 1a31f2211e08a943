import numpy as np
import pytest
from PIL import Image

from core import Detections, InputError, draw
from core.media import fonts
from core.media.drawing import class_colour
from core.support.size import Size


def drawn(boxes, size=(300, 200), name="dog", **options):
    found = Detections(boxes, [0.5] * len(boxes), [0] * len(boxes), size, [name])
    blank = Image.new("RGB", size)
    result = np.asarray(draw(blank, found, **options))
    assert blank.getbbox() is None
    return result


def test_the_outline_lies_on_the_box_and_the_label_above_it():
    pixels = drawn([[50, 60, 150, 160]])
    for x, y in ((50, 100), (149, 100), (100, 60), (100, 159)):
        assert tuple(pixels[y, x]) == class_colour(0)
    assert not pixels[62:158, 52:148].any()
    assert not pixels[160:].any() and not pixels[:, :50].any() and not pixels[:, 150:].any()
    assert len(np.unique(pixels[:60].reshape(-1, 3), axis=0)) > 10  # smoothed letters


def test_at_4k_a_line_suits_its_box():
    pixels = drawn([[100, 100, 120, 130], [1000, 500, 2000, 1500]], (3840, 2160), labels=False)
    assert pixels[115, :500].any(axis=1).sum() == 2 * 1
    assert pixels[1000].any(axis=1).sum() == 2 * 8
    assert not pixels[:100].any() and not pixels[130:500].any()


def test_labels_leave_a_crowds_objects_in_sight():
    corners = np.mgrid[500:800:30, 500:800:30].reshape(2, -1).T
    boxes = np.hstack([corners, corners + 24])
    labels = (drawn(boxes, (3840, 2160)) != drawn(boxes, (3840, 2160), labels=False)).any(axis=2)
    assert labels.any()
    assert max(labels[y0:y1, x0:x1].mean() for x0, y0, x1, y1 in boxes) <= 0.2


def test_a_label_in_the_corner_stays_whole():
    middle, corner = drawn([[50, 60, 52, 160]]), drawn([[298, 0, 300, 100]])
    rows, columns = np.nonzero(middle[:60].any(axis=2))
    label = middle[rows.min() : 60, 50 : columns.max() + 1]
    np.testing.assert_array_equal(corner[100 : 100 + len(label), -label.shape[1] :], label)


def test_any_box_on_any_picture_leaves_a_trace():
    rng = np.random.default_rng(0)
    for size in ((1, 1), (2, 3), (3000, 2), (2, 3000), (64, 48)):
        for _ in range(20):
            corners = np.sort(rng.uniform(-0.5, 1.5, (2, 2)), axis=0) * size
            assert drawn([corners.ravel()], size).any()
    assert not drawn([]).any()


def test_a_name_that_no_font_has_is_drawn_as_its_number(monkeypatch, caplog):
    monkeypatch.setattr(fonts, "_system_fonts", lambda text: [])
    box = [[50, 60, 150, 160]]
    np.testing.assert_array_equal(drawn(box, name="貔貅"), drawn(box, name="class 0"))
    assert "--font" in caplog.text


def test_the_chosen_font_is_used_and_must_be_one(tmp_path, monkeypatch):
    built_in = fonts.font_for("dog")
    (tmp_path / "own.ttf").write_bytes(built_in.font_bytes)
    assert fonts.font_for("dog", tmp_path / "own.ttf").path == str(tmp_path / "own.ttf")
    monkeypatch.setattr(fonts, "_system_fonts", lambda text: [])
    assert fonts.font_for("麒麟", tmp_path / "own.ttf") is None
    (tmp_path / "bad.ttf").write_text("no font")
    with pytest.raises(InputError, match="not a font"):
        drawn([[0, 0, 9, 9]], font=tmp_path / "bad.ttf")


def test_detections_of_another_picture_are_refused():
    none = Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0), Size(4, 3), ())
    with pytest.raises(InputError, match=r"3x4.*4x3"):
        draw(Image.new("RGB", (3, 4)), none)
