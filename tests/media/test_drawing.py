import numpy as np
import pytest
from PIL import Image

from core import Detections, InputError, draw
from core.media import fonts
from core.media.drawing import class_colour
from core.support.size import Size


def drawn(boxes, size=(300, 200), name="dog", **options):
    count = len(boxes)
    found = Detections(
        np.array(boxes, np.float32).reshape(-1, 4),
        np.full(count, 0.5, np.float32),
        np.zeros(count, np.int32),
        Size(*size),
        (name,),
    )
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


def test_a_label_in_the_corner_stays_whole():
    middle, corner = drawn([[50, 60, 52, 160]]), drawn([[298, 0, 300, 100]])
    rows, columns = np.nonzero(middle[:60].any(axis=2))
    label = middle[rows.min() : 60, 50 : columns.max() + 1]
    np.testing.assert_array_equal(corner[: label.shape[0], -label.shape[1] :], label)


def test_any_box_on_any_picture_leaves_a_trace():
    rng = np.random.default_rng(0)
    for size in ((1, 1), (2, 3), (3000, 2), (2, 3000), (64, 48)):
        for _ in range(20):
            corners = np.sort(rng.uniform(-0.5, 1.5, (2, 2)).clip(0, 1), axis=0) * size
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
