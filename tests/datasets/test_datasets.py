import json
import random

import numpy as np
import pytest
from PIL import Image, ImageOps

from core.darknet.stock import COCO_NAMES
from core.darknet.text import placeholder_names
from core.datasets.classes import match_classes
from core.datasets.read import find_splits, image_paths, read_dataset
from core.support.errors import InputError
from tests import labelled
from tests.labelled import FORMATS, NAMES, SCENES, refusal, voc_xml, write, write_images


def assert_holds(dataset, scenes):
    dataset = match_classes(dataset, NAMES)
    assert len(dataset) == len(scenes)
    for image, (name, size, boxes) in zip(dataset.images, scenes, strict=True):
        assert image.path.endswith(f"{name}.png")
        assert image.size == size
        rows = np.column_stack([image.boxes, image.class_ids])
        np.testing.assert_allclose(rows, np.reshape(boxes, (-1, 5)), atol=1e-3)


@pytest.mark.parametrize("scenes", [SCENES, labelled.random_scenes(0), labelled.random_scenes(1)])
@pytest.mark.parametrize("layout", FORMATS)
def test_every_format_gives_the_same_boxes(tmp_path, layout, scenes):
    dataset = read_dataset(FORMATS[layout](tmp_path / "数据 set", scenes), purpose="eval")
    assert_holds(dataset, scenes)
    assert (dataset.dropped, dataset.clipped) == (0, 0)
    if scenes is SCENES:
        assert dataset.names == (None if layout in ("commas", "spaces", "indexed") else NAMES)


@pytest.mark.parametrize(
    ("layout", "inside"),
    [
        ("parallel", "images"),
        ("parallel", "labels"),
        ("roboflow", "valid"),
        ("roboflow", "valid/images"),
        ("split_folders", "pets/images/val"),
        ("voc", "VOCdevkit/VOC2007/ImageSets/Main/val.txt"),
        ("voc", "VOCdevkit/VOC2007/JPEGImages"),
        ("coco", "annotations/instances_val2017.json"),
        ("roboflow_coco", "valid"),
    ],
)
def test_a_part_of_a_dataset_can_be_named(tmp_path, monkeypatch, layout, inside):
    FORMATS[layout](tmp_path)
    monkeypatch.chdir(tmp_path)
    dataset = read_dataset(inside, purpose="eval")
    assert dataset.names == NAMES
    assert_holds(dataset, SCENES)


def test_bccd_has_its_published_counts(shared):
    root = shared / "datasets" / "bccd"
    dataset = read_dataset(root, "all")
    assert (len(dataset), dataset.box_count, dataset.dropped) == (364, 4888 - 2, 2)
    assert dataset.names == ("Platelets", "RBC", "WBC")
    assert find_splits(root) == ("test", "train", "trainval", "val")
    assert read_dataset(root, purpose="eval").split == "test"


def test_each_purpose_has_its_own_split(tmp_path):
    root = labelled.split_folders(tmp_path)
    assert read_dataset(root, purpose="train").split == "train"
    assert read_dataset(root, purpose="eval").split == "val"
    assert read_dataset(root, "Validation").split == "val"
    assert len(read_dataset(root, "all")) == 4
    assert "choose from train, val, all" in refusal(root, "test")
    assert "drop --split" in refusal(root / "pets/images/val", "val")


def test_training_images_are_never_scored_unasked(tmp_path, caplog):
    labelled.parallel(tmp_path / "set/train")
    assert "give --split" in refusal(tmp_path / "set")
    assert len(read_dataset(tmp_path / "set", "train", purpose="eval")) == 3
    read_dataset(write(tmp_path / "a.data", "train=set/train\nvalid=set/train"), purpose="eval")
    assert "these are the training images" in caplog.text


def test_training_pictures_under_another_name_are_not_overlooked(tmp_path):
    labelled.beside(tmp_path / "obj")
    labelled.beside(tmp_path / "test", SCENES[:1])
    assert "obj, test" in refusal(tmp_path, purpose="train")


def test_pictures_without_labels(tmp_path, caplog):
    write_images(tmp_path / "plain/deeper")
    assert len(image_paths(tmp_path / "plain")) == 3
    assert "found 3 images but no labels" in refusal(tmp_path / "plain")
    assert ["train" in path for path in image_paths(labelled.roboflow(tmp_path / "r"))] == [True]
    write_images(tmp_path / "plain/train", SCENES[:1])
    assert len(image_paths(tmp_path / "plain")) == 1 and "left out 3 pictures" in caplog.text


def test_strays_in_a_folder_are_named(tmp_path, caplog):
    labelled.beside(tmp_path)
    (tmp_path / "empty.txt").unlink()
    write(tmp_path / "deleted.txt", "0 .5 .5 .1 .1")
    write_images(tmp_path / "report")
    assert_holds(read_dataset(tmp_path), SCENES)
    for phrase in ("(empty.png) with no label file", "(deleted.txt)", "3 pictures without labels"):
        assert phrase in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff1 0.5 0.5 0.2 0.5\r\n\r\n",
        "1\t.5\t.5\t2e-1\t.5",
        "1.0, 0.5, 0.5, 0.2, 0.5,",
        "1,0.5,0.5,0.2,0.5",
        "1 0,5 0,5 0,2 0,5",
        "1;0,5;0,5;0,2;0,5\n;;;;",
        "class x y w h\n1 0.5 0.5 0.2 0.5 # the dog",
    ],
)
def test_labels_as_people_save_them(tmp_path, text):
    write(labelled.beside(tmp_path, SCENES[:1]) / "a.txt", text)
    assert_holds(read_dataset(tmp_path), [("a", (100, 80), [(40, 20, 60, 60, 1)])])


def test_all_problems_are_listed_by_file_and_line(tmp_path):
    listed = labelled.image_list(tmp_path)
    wrong = {
        "3 .5 .5 .1 .1": "class 3 is out of range",
        "-1 .5 .5 .1 .1": "class -1 is out of range",
        "0 50 40 20 20": "these look like pixels",
        "0 .5 .5 -.1 .1": "negative width",
        "0 .5 .5 .1": "found 4 numbers",
        "0 .5 .5 .1 .1 .9": "found 6 numbers",
        "0 nan .5 .1 .1": "the box has a value that is not a finite",
        "cat .5 .5 .1 .1": "expected a number, not 'cat'",
        ".5 .5 .1 .1 0": "the class is 0.5",
        "0 1.5 .5 .1 .1": "the box lies wholly outside",
    }
    write(tmp_path / "labels/a.txt", "\n".join(["", *wrong]))
    (tmp_path / "images/empty.png").unlink()
    write(tmp_path / "images/b 图.png", "")
    message = refusal(listed)
    assert "12 problems" in message
    assert "list.txt, line 3: no such image: images/empty.png" in message
    assert "b 图.png: empty" in message
    for line, phrase in enumerate(wrong.values(), start=2):
        assert f"a.txt, line {line}: {phrase}" in message


def test_a_flood_of_problems_is_cut_short(tmp_path):
    write(labelled.beside(tmp_path) / "a.txt", "0 50 40 20 20\n" * 5000)
    message = refusal(tmp_path)
    assert "1000 or more problems" in message
    assert len(message.splitlines()) == 21


def test_spellings_of_a_class_are_one_class_and_letters_are_not(tmp_path, caplog):
    write_images(tmp_path, SCENES[:1])
    objects = [(name, 1, 1, 9, 9, 0) for name in ("Hard hat", "hard_hat", "A", "a")]
    write(tmp_path / "a.xml", voc_xml((100, 80), objects))
    assert read_dataset(tmp_path).names == ("A", "Hard hat", "a")
    assert "reading class 'hard_hat' as 'Hard hat'" in caplog.text


def test_a_namesake_does_not_stand_in_for_a_missing_image(tmp_path):
    labelled.beside(tmp_path / "obj", SCENES[1:])
    write_images(tmp_path)
    for order in (["a", "empty"], ["empty", "a"]):
        listed = write(tmp_path / "list.txt", "".join(f"obj/{name}.png\n" for name in order))
        assert "no such image: obj/a.png" in refusal(listed)


def test_boxes_are_clipped_or_dropped_and_counted(tmp_path):
    write(labelled.beside(tmp_path, SCENES[:1]) / "a.txt", "0 .9 .5 .4 .5\n1 .5 .5 0 .2")
    dataset = read_dataset(tmp_path)
    assert_holds(dataset, [("a", (100, 80), [(70, 20, 100, 60, 0)])])
    assert "1 of zero size dropped; 1 clipped" in dataset.summary()


def test_voc_counts_pixels_from_one_and_keeps_difficult(tmp_path):
    write_images(tmp_path, SCENES[:1])
    objects = [("dog", 1, 1, 100, 80, 1), ("Cat", 11, 21, 12, 22, 0), ("cat", 5, 5, 5, 5, 0)]
    part = "<part><name>head</name><bndbox><xmin>9</xmin></bndbox></part><name>dog"
    write(tmp_path / "a.xml", voc_xml((0, 0), objects).replace("<name>dog", part))
    dataset = read_dataset(tmp_path)
    (image,) = dataset.images
    assert image.boxes.tolist() == [[0, 0, 100, 80], [10, 20, 12, 22]]
    assert image.difficult.tolist() == [True, False]
    assert (dataset.names, image.class_ids.tolist()) == (("Cat", "dog"), [1, 0])
    assert dataset.dropped == 1


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (
            voc_xml((100, 80), [("cat", 1, 1, 9, 9, 0), ("cat", 50, 1, 9, 9, 0)]),
            "4: the box has sw",
        ),
        (voc_xml((100, 80), [("cat", 0.1, 0.1, 0.5, 0.5, 0)]), "3: the box seems to be in fract"),
        (voc_xml((100, 80), [("cat", "", 1, 9, 9, 0)]), "line 3: expected a number in <xmin>"),
        (voc_xml((200, 160), [("cat", 1, 1, 9, 9, 0)]), "is for a 200x160 image"),
        ("<annotation>\n<object>", "line 2: not valid XML"),
        ("<annotations/>", "expected Pascal VOC's <annotation>"),
    ],
)
def test_bad_voc(tmp_path, text, phrase):
    write(labelled.xml_beside(tmp_path) / "a.xml", text)
    assert phrase in refusal(tmp_path)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_boxes_follow_a_photo_that_exif_turns(tmp_path, orientation):
    stored, exif = Image.new("L", (100, 80)), Image.Exif()
    stored.paste(255, (10, 20, 50, 30))
    exif[0x0112] = orientation
    stored.save(tmp_path / "a.png", exif=exif)
    with Image.open(tmp_path / "a.png") as opened:
        turned = ImageOps.exif_transpose(opened)
    upright, as_stored = (
        [("a", turned.size, [(*turned.getbbox(), 0)])],
        [("a", (100, 80), [(10, 20, 50, 30, 0)])],
    )
    labelled.write_labels(tmp_path, as_stored)
    assert_holds(read_dataset(tmp_path, stored_pixels=True), upright)
    (tmp_path / "a.txt").unlink()
    labelled.write_xmls(tmp_path, upright)
    assert_holds(read_dataset(tmp_path), upright)
    if turned.size != stored.size:  # so a stated size shows which is meant
        with pytest.raises(InputError, match="drop --stored-pixels"):
            read_dataset(tmp_path, stored_pixels=True)
        labelled.write_xmls(tmp_path, as_stored)
        assert_holds(read_dataset(tmp_path), upright)


def coco_file(tmp_path, section="annotations", **changes):
    write_images(tmp_path / "images")
    document = labelled.coco_document()
    document[section][0].update(changes)
    return write(tmp_path / "labels.json", json.dumps(document))


def test_coco_keeps_crowds_areas_and_ids(tmp_path):
    dataset = read_dataset(coco_file(tmp_path, iscrowd=1, area=99, image_id=0.0))
    assert dataset.images[0].crowd.tolist() == [True, False]
    assert dataset.images[0].areas.tolist() == [99, 8000]
    assert [image.image_id for image in dataset.images] == [0, 7, 14]
    assert match_classes(dataset, ["dog", "cow", *NAMES[::2]]).category_ids == (4, None, 1, 7)


@pytest.mark.parametrize(
    ("section", "changes", "phrase"),
    [
        ("annotations", {"category_id": 2}, "annotation 1 has category_id 2"),
        ("annotations", {"image_id": 5}, "annotation 1 has image_id 5"),
        ("annotations", {"bbox": [1, 2, 3]}, "annotation 1 needs"),
        ("annotations", {"bbox": [50, 2, -9, 9]}, "annotation 1 has swapped corners"),
        ("annotations", {"bbox": [0.1, 0.1, 0.4, 0.4]}, "in fractions"),
        ("images", {"file_name": "gone.png"}, "no such image: gone.png"),
        ("images", {"id": 7}, "two images have the id 7"),
        ("categories", {"id": 1}, "two categories have the same id"),
    ],
)
def test_bad_coco(tmp_path, section, changes, phrase):
    assert phrase in refusal(coco_file(tmp_path, section, **changes))


@pytest.mark.parametrize(
    ("name", "text", "phrase"),
    [
        ("a.json", '{"images": [\n', "line 2: not valid JSON"),
        ("a.json", "[]", "as COCO results are"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.yaml", "val: [", "not valid YAML"),
        ("a.yaml", "val: nowhere", "nowhere"),
        ("a.data", "classes=2", "has no train, valid or test"),
        ("a.data", "\nvalid=gone.txt", "line 2: valid is gone.txt"),
        ("a.txt", "", "found no images"),
        ("a.txt", "cat\ndog", "names no image"),
        ("a.txt", "a.png 1,2,3,4", "line 1: found 4 numbers"),
        ("a.zip", "PK", "this is a .zip file"),
    ],
    ids=lambda value: value[:20],
)
def test_files_that_are_no_dataset(tmp_path, name, text, phrase):
    assert phrase in refusal(write(tmp_path / name, text))


@pytest.mark.parametrize("layout", FORMATS)
def test_damaged_files_never_crash(tmp_path, layout):
    source, rng = FORMATS[layout](tmp_path), random.Random(layout)
    files = sorted(file for file in tmp_path.rglob("*.*") if file.suffix != ".png")
    for _ in range(60):
        file = rng.choice(files)
        whole = file.read_bytes()
        start = rng.randrange(len(whole) + 1)
        noise = rng.choice(
            [b"", b"-", b"\n", b"\xff", b"9e999", b"9" * 400, b",", b"[", b'"', b"/"]
        )
        file.write_bytes(whole[:start] + noise + whole[start + rng.choice([0, 1, 5, 9999]) :])
        try:
            images = read_dataset(source, purpose="eval").images
        except InputError:
            images = ()
        for image in images:
            assert (image.boxes[:, :2] < image.boxes[:, 2:]).all()
            assert ((image.boxes >= 0) & (image.boxes <= np.tile(image.size, 2))).all()
        file.write_bytes(whole)


def class_ids(dataset):
    return [class_id for image in dataset.images for class_id in image.class_ids.tolist()]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (("motorcycle", "airplane", "couch"), [3, 57, 4]),
        (("Potted Plant", "dining_table", "TV"), [58, 62, 60]),
    ],
)
def test_cocos_spellings_are_darknets(tmp_path, names, expected):
    dataset = read_dataset(labelled.beside(tmp_path, names=names))
    assert class_ids(match_classes(dataset, COCO_NAMES)) == expected


def test_a_class_that_the_model_lacks_is_an_error(tmp_path):
    dataset = read_dataset(labelled.beside(tmp_path, names=("cat", "dogg", "car", "unused")))
    with pytest.raises(InputError, match=r"图.txt, line 1: .* 'dogg' \(did you mean 'dog'\?\)"):
        match_classes(dataset, COCO_NAMES)
    with pytest.raises(InputError, match="fits 2 of the model's names"):
        match_classes(dataset, ["cat", "cat", "dogg", "car"])
    (tmp_path / "classes.txt").unlink()
    with pytest.raises(InputError, match=r"a.txt, line 2: class 2 is out of range"):
        match_classes(read_dataset(tmp_path), ["cat", "dog"])


def test_a_model_without_names_needs_an_order_to_go_by(tmp_path):
    numbered = read_dataset(labelled.beside(tmp_path / "darknet"))
    assert class_ids(match_classes(numbered, placeholder_names(3))) == [0, 2, 1]
    for dataset, classes in (numbered, 4), (read_dataset(labelled.xml_beside(tmp_path / "x")), 3):
        with pytest.raises(InputError, match="give --names"):
            match_classes(dataset, placeholder_names(classes))


def test_yaml_names_stay_text(tmp_path):
    write(labelled.roboflow(tmp_path) / "data.yaml", "names: [no, 007, null]")
    assert read_dataset(tmp_path).names == ("no", "007", "null")
