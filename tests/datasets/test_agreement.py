"""Labels that are kept twice are one set while they agree, and refused once they differ."""

import json

import pytest
from PIL import Image

from core import read_dataset
from tests.labelled import refusal, voc_xml, write

CUP, PEN = ("cup", 41, 21, 60, 60, 0), ("pen", 11, 11, 30, 40, 0)
NAMES = ["cup", "pen"]


def as_voc(folder, scenes):
    for name, objects in scenes.items():
        write(folder / f"{name}.xml", voc_xml((100, 80), objects))


def as_darknet(folder, scenes):
    """By the formula of Darknet's voc_label.py, which leaves out difficult objects."""
    for name, objects in scenes.items():
        rows = [
            f"{NAMES.index(label)} {((x0 + x1) / 2 - 1) / 100} {((y0 + y1) / 2 - 1) / 80} "
            f"{(x1 - x0) / 100} {(y1 - y0) / 80}\n"
            for label, x0, y0, x1, y1, difficult in objects
            if not difficult
        ]
        write(folder / f"{name}.txt", "".join(rows))


def as_csv(folder, scenes, file="labels.csv"):
    rows = [
        f"{name}.jpg,{','.join(map(str, one[:5]))}\n"
        for name, objects in scenes.items()
        for one in objects
    ]
    write(folder / file, "filename,class,xmin,ymin,xmax,ymax\n" + "".join(rows))


def as_coco(folder, scenes):
    document = {
        "images": [{"id": name, "file_name": f"{name}.jpg"} for name in scenes],
        "categories": [{"id": number, "name": name} for number, name in enumerate(NAMES)],
        "annotations": [
            {"image_id": name, "category_id": NAMES.index(it), "bbox": [x0, y0, x1 - x0, y1 - y0]}
            for name, objects in scenes.items()
            for it, x0, y0, x1, y1, _ in objects
        ],
    }
    write(folder / "coco.json", json.dumps(document))


def pictures(folder, names="abc"):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        Image.new("L", (100, 80), ord(name)).save(folder / f"{name}.jpg")


SCENES = {"a": [CUP, PEN], "b": [CUP], "c": []}
PAIRS = [
    (as_voc, as_csv, "Pascal VOC"),
    (as_darknet, as_voc, "Darknet labels"),
    (as_darknet, as_csv, "Darknet labels"),
    (as_coco, as_voc, "COCO"),
    (as_coco, as_darknet, "COCO"),
]


@pytest.mark.parametrize(("first", "second", "read_as"), PAIRS)
def test_sets_that_agree_are_read_once_without_a_note(tmp_path, caplog, first, second, read_as):
    pictures(tmp_path)
    first(tmp_path, SCENES)
    second(tmp_path, {**SCENES, "a": [PEN, CUP]})
    dataset = read_dataset(tmp_path)
    assert (dataset.format, len(dataset), dataset.box_count) == (read_as, 3, 3)
    assert "note" not in caplog.text


@pytest.mark.parametrize(("first", "second", "_"), PAIRS)
@pytest.mark.parametrize(
    "change",
    [
        {"a": [CUP]},
        {"c": [CUP]},
        {"b": [("cup", 41, 21, 64, 60, 0)]},
        {"b": [("pen", *CUP[1:])]},
        {"a": [CUP, CUP]},
    ],
)
def test_any_difference_is_refused_with_its_picture(tmp_path, first, second, _, change):
    pictures(tmp_path)
    first(tmp_path, SCENES)
    second(tmp_path, SCENES | change)
    assert f"{next(iter(change))}.jpg: has two sets of labels that differ" in refusal(tmp_path)


@pytest.mark.parametrize(("first", "second"), [(as_coco, as_voc), (as_voc, as_csv)])
def test_sets_for_different_pictures_are_refused(tmp_path, first, second):
    pictures(tmp_path, "ab")
    first(tmp_path, {"a": [CUP]})
    second(tmp_path, {"b": [CUP]})
    assert "b.jpg: has two sets of labels" in refusal(tmp_path)


def test_a_converter_may_leave_out_difficult_objects(tmp_path):
    pictures(tmp_path, "a")
    for save in as_voc, as_darknet:
        save(tmp_path, {"a": [CUP, (*PEN[:5], 1)]})
    assert read_dataset(tmp_path).box_count == 1


def test_a_second_set_that_cannot_be_read_is_named_as_one(tmp_path):
    pictures(tmp_path)
    as_voc(tmp_path, SCENES)
    as_csv(tmp_path, SCENES | {"gone": [CUP]})
    assert "second set" in refusal(tmp_path) and "gone.jpg" in refusal(tmp_path)


def test_split_folders_with_generated_tables(tmp_path, caplog):
    for split, scenes in ("train", {"a": [CUP], "b": [PEN]}), ("test", {"c": [CUP]}):
        pictures(tmp_path / "images" / split, scenes)
        as_voc(tmp_path / "images" / split, scenes)
        as_csv(tmp_path / "images", scenes, f"{split}_labels.csv")
    assert [len(read_dataset(tmp_path, it)) for it in ("train", "test", "all")] == [2, 1, 3]
    assert "note" not in caplog.text
    as_csv(tmp_path / "images", {"c": [PEN]}, "test_labels.csv")
    assert "test_labels.csv" in refusal(tmp_path, "all")


def test_splits_that_only_the_tables_have_are_pointed_out(tmp_path, caplog):
    pictures(tmp_path)
    as_voc(tmp_path, SCENES)
    as_csv(tmp_path, {"b": [CUP]}, "test.csv")
    assert len(read_dataset(tmp_path)) == 3
    assert f"--data one of {tmp_path / 'test.csv'}" in caplog.text


def test_two_descriptions_of_the_splits_must_agree(tmp_path):
    pictures(tmp_path / "JPEGImages")
    as_voc(tmp_path / "Annotations", SCENES)
    write(tmp_path / "ImageSets/Main/train.txt", "a\nc\n")
    write(tmp_path / "ImageSets/Main/val.txt", "b\n")
    write(tmp_path / "valid.txt", "JPEGImages/b.jpg\n")
    assert len(read_dataset(tmp_path, "val")) == 1
    write(tmp_path / "valid.txt", "JPEGImages/a.jpg\n")
    assert "valid.txt" in refusal(tmp_path, "val")
    write(tmp_path / "test.txt", "JPEGImages/b.jpg\n")
    assert "split in two ways" in refusal(tmp_path, "val")
