"""Nothing is guessed and nothing is lost: layouts that have misled readers, and random ones."""

import json
import random
import shutil
from pathlib import Path

import pytest
from PIL import Image

from core import InputError, inspect_dataset, make_sample_data, read_dataset
from core.cli import run_command
from core.datasets.read import find_splits
from tests import labelled
from tests.labelled import refusal, voc_xml, write

ROW = "0 .5 .5 .2 .5\n"
BOX = [40, 20, 60, 60]  # of that row, in a 100x80 picture
XML = voc_xml((100, 80), [("cup", 41, 21, 60, 60, 0)])


def photos(folder, count, row=ROW, labels=None, prefix=""):
    """Returns their names. Every folder has the same ones, so that a wrong one would be found."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        Image.new("L", (100, 80), number).save(folder / f"{prefix}{number}.jpg")
        if row:
            write((labels or folder) / f"{prefix}{number}.txt", row)
    return [f"{prefix}{number}.jpg" for number in range(count)]


def listing(file, folder, names):
    return write(file, "".join(f"{folder}{name}\n" for name in names))


def folders(dataset):
    return {Path(image.path).parent for image in dataset.images}


def boxes(dataset):
    return [box for image in dataset.images for box in image.boxes.astype(float).round(3).tolist()]


@pytest.mark.parametrize("stale", ["valid/images", "../valid/images", "/content/set/images"])
def test_a_stale_path_is_not_cut_down_to_images(tmp_path, stale):
    for split, count in ("train", 4), ("val", 2):
        photos(tmp_path / "images" / split, count, labels=tmp_path / "labels" / split)
    write(tmp_path / "data.yaml", f"train: images/train\nval: {stale}\nnames: [cup]")
    message = refusal(tmp_path, "val")
    assert f"{stale}, which does not exist" in message
    assert message.endswith(f"--data {tmp_path / 'images/val'}")
    assert len(read_dataset(tmp_path)) == 4


def test_a_listed_picture_of_another_split_is_no_stand_in(tmp_path):
    names = photos(tmp_path / "images", 2)
    assert "no such image" in refusal(listing(tmp_path / "held.txt", "valid/images/", names))


@pytest.mark.parametrize("first", ["data", "batch 1"])
def test_an_export_reads_its_own_files_not_its_neighbours(tmp_path, monkeypatch, first):
    for name, count in (first, 5), ("holdout", 3):
        names = photos(tmp_path / name / "obj_train_data", count)
        listing(tmp_path / name / "train.txt", f"{first}/obj_train_data/", names)
        write(tmp_path / name / "obj.names", name)
        settings = f"classes = 1\ntrain = {first}/train.txt\nnames = {first}/obj.names"
        write(tmp_path / name / "obj.data", settings)
    monkeypatch.chdir(tmp_path)
    dataset = read_dataset("holdout")
    assert (len(dataset), dataset.names) == (3, ("holdout",))
    assert folders(dataset) == {tmp_path / "holdout/obj_train_data"}


def test_a_path_with_two_readings_is_refused_with_both(tmp_path):
    names = photos(tmp_path / "mine/obj", 2)
    photos(tmp_path / "theirs/obj", 2)
    message = refusal(listing(tmp_path / "mine/list.txt", "theirs/obj/", names))
    assert all(str(tmp_path / side / "obj/0.jpg") in message for side in ("mine", "theirs"))
    merged = write(tmp_path / "mine/obj/list.txt", "/old/day/0.jpg\n/old/night/0.jpg")
    assert "would both be" in refusal(merged)


def test_a_copy_with_whole_paths_is_not_read_as_its_original(tmp_path):
    first, copy = tmp_path / "first", tmp_path / "copy"
    listing(first / "train.txt", f"{first}/obj/", photos(first / "obj", 2))
    shutil.copytree(first, copy)
    assert f"{first}/obj/0.jpg or {copy}/obj/0.jpg" in refusal(copy, "train")
    assert folders(read_dataset(first)) == {first / "obj"}
    shutil.rmtree(first)
    assert folders(read_dataset(copy)) == {copy / "obj"}


def test_a_class_folder_called_train(tmp_path, caplog):
    for name in "bus", "car", "train":
        photos(tmp_path / name, 2)
    assert len(read_dataset(tmp_path, "all")) == 6
    assert "left out" not in caplog.text
    assert len(read_dataset(tmp_path)) == 2
    assert "left out 4 pictures in bus, car, which --split all reads" in caplog.text


def test_a_second_batch_beside_images(tmp_path):
    photos(tmp_path / "images", 2, labels=tmp_path / "labels")
    photos(tmp_path / "batch2", 3, "0 .5 .5 1 1")
    assert boxes(read_dataset(tmp_path)) == [[0, 0, 100, 80]] * 3 + [BOX] * 2


def test_a_folder_of_backgrounds_that_a_yaml_names_is_used(tmp_path):
    photos(tmp_path / "cups", 1)
    photos(tmp_path / "empty rooms", 2, row=None)
    write(tmp_path / "data.yaml", "names: [cup]\ntrain: [cups, empty rooms]")
    assert len(read_dataset(tmp_path).unlabelled) == 2


def test_mixed_formats_are_refused(tmp_path):
    photos(tmp_path, 3)
    (tmp_path / "2.txt").unlink()
    write(tmp_path / "2.xml", XML)
    for source in (tmp_path, listing(tmp_path / "all.lst", "", ["0.jpg", "2.jpg"])):
        assert "Darknet labels" in refusal(source) and "Pascal VOC" in refusal(source)


def test_two_sets_of_labels_are_refused_unless_they_are_copies(tmp_path):
    photos(tmp_path / "images", 2)
    photos(tmp_path / "images", 2, labels=tmp_path / "labels")
    assert boxes(read_dataset(tmp_path)) == [BOX] * 2
    write(tmp_path / "images/1.txt", ROW * 2)
    message = refusal(tmp_path)
    assert str(tmp_path / "images/1.txt") in message and str(tmp_path / "labels/1.txt") in message
    assert boxes(read_dataset(tmp_path / "labels")) == [BOX] * 2


def test_a_table_beside_other_labels_is_a_second_set(tmp_path):
    labelled.parallel(tmp_path)
    table = write(tmp_path / "annotations/all.json", json.dumps(labelled.coco_document()))
    assert read_dataset(tmp_path).format == "COCO"
    write(tmp_path / "labels/a.txt", ROW)
    assert "two sets of labels that differ" in refusal(tmp_path)
    for source, name in (table, "COCO"), (table.parent, "COCO"), (tmp_path / "labels", "Darknet"):
        assert read_dataset(source).format.startswith(name)


@pytest.mark.parametrize(
    ("pictures", "table"),
    [
        ("images/default", "annotations/instances_default.json"),  # CVAT
        ("data", "labels.json"),  # FiftyOne
        ("images", "meta/coco.json"),
    ],
)
def test_where_a_tables_pictures_may_lie(tmp_path, pictures, table):
    labelled.write_images(tmp_path / pictures)
    write(tmp_path / table, json.dumps(labelled.coco_document()))
    assert folders(read_dataset(tmp_path)) == {tmp_path / pictures}


def test_the_files_that_describe_voc_say_which_labels_count(tmp_path, caplog):
    year = labelled.voc(tmp_path) / "VOCdevkit/VOC2007"
    labelled.write_labels(year / "labels")
    assert read_dataset(tmp_path, "all").format == "Pascal VOC"
    assert "3 label files that no picture uses" in caplog.text
    listed = listing(year / "train.txt", "JPEGImages/", ["a.png"])
    assert read_dataset(listed).format == "Darknet labels"
    assert read_dataset(year).format == "Pascal VOC"
    write(year / "labels/a.txt", ROW)
    assert "two sets of labels that differ" in refusal(year, "train")
    assert read_dataset(year / "ImageSets", "val").format == "Pascal VOC"


def test_two_pictures_cannot_share_a_label_file(tmp_path):
    photos(tmp_path, 1)
    Image.new("L", (10, 10)).save(tmp_path / "0.png")
    assert "0.txt: may label" in refusal(tmp_path)
    write(tmp_path / "0.png.txt", "0 .5 .5 1 1")
    assert boxes(read_dataset(tmp_path)) == [BOX, [0, 0, 10, 10]]


def test_a_renamed_label_file_is_paired_by_the_name_inside_it(tmp_path):
    photos(tmp_path, 1, row=None)
    write(tmp_path / "old.xml", XML.replace("<size>", "<filename>C:\\x\\0.JPG</filename><size>"))
    assert boxes(read_dataset(tmp_path)) == [BOX]


def test_a_class_count_must_agree_with_the_names(tmp_path):
    listing(tmp_path / "all.txt", "", photos(tmp_path, 2))
    write(tmp_path / "obj.names", "name\ncup\npen\n")
    for settings in ("classes=2\ntrain=all.txt\nnames=obj.names", "classes=2\ntrain=all.txt"):
        message = refusal(write(tmp_path / "obj.data", settings), "train")
        assert "has 3 names, but" in message and "obj.data states 2 classes" in message
    yaml = write(tmp_path / "a.yaml", "nc: 2\nnames: [cup]\ntrain: all.txt")
    assert "nc is 2" in refusal(yaml, "train")


def test_a_blank_line_among_names_needs_a_count(tmp_path):
    listing(tmp_path / "all.txt", "", photos(tmp_path, 1, "2 .5 .5 .2 .5"))
    write(tmp_path / "classes.txt", "cup\n\npen\nkey\n")
    assert "classes.txt, line 2: Darknet counts this blank line" in refusal(tmp_path)
    for count, name in (4, "pen"), (3, "key"):
        for names in ("", "names=classes.txt"):
            write(tmp_path / "obj.data", f"classes={count}\ntrain=all.txt\n{names}")
            assert read_dataset(tmp_path).names[2] == name


def test_lists_of_names_must_agree(tmp_path):
    photos(tmp_path / "day", 1)
    photos(tmp_path / "night", 1)
    write(tmp_path / "day/classes.txt", "cup")
    write(tmp_path / "night/classes.txt", "cup\npen")
    assert read_dataset(tmp_path).names == ("cup", "pen")
    for name, text in ("obj.names", "pen\ncup"), ("data.yaml", "names: [pen, cup]\nval: night"):
        rival = write(tmp_path / name, text)
        message = refusal(tmp_path)
        assert "two lists of names" in message and name in message and "classes.txt" in message
        rival.unlink()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "cp1252"])
def test_lists_that_cannot_be_decoded_are_refused(tmp_path, encoding):
    photos(tmp_path / "été", 2)
    for number, name in enumerate(("train", "valid")):
        (tmp_path / f"{name}.txt").write_bytes(f"été/{number}.jpg\r\n".encode(encoding))
    assert "train.txt: not UTF-8" in refusal(tmp_path, purpose="train")


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("0 .1 .2 .5 .1 1 .4 1 .7 .6 1 .4 .9 .3 .6", [[10, 8, 100, 80]]),  # 15 numbers, as 3 boxes
        (ROW + "0 .1 .1 .3 .1 .4 .3 .2 .4 .1 .3", [BOX, [10, 8, 40, 32]]),
        ("0 .5 .1 .9 .5 .5 .9 .1 .5", [[10, 8, 90, 72]]),  # an oriented box
    ],
)
def test_polygons_give_their_bounding_boxes(tmp_path, rows, expected):
    photos(tmp_path, 1, rows)
    dataset = read_dataset(tmp_path)
    assert (boxes(dataset), dataset.classes) == (expected, 1)
    assert "1 drawn around polygons" in dataset.summary()


def test_a_closed_polygon_in_the_corner_is_no_box_with_keypoints(tmp_path):
    photos(tmp_path, 1, "0 0 0 .5 0 .5 .5 0 .5 0 0")
    assert boxes(read_dataset(tmp_path)) == [[0, 0, 50, 40]]


def test_splits_cannot_share_the_labels_of_different_pictures(tmp_path):
    photos(tmp_path / "train", 2, labels=tmp_path / "labels")
    shutil.copytree(tmp_path / "train", tmp_path / "test")
    assert boxes(read_dataset(tmp_path, "test")) == [BOX] * 2
    Image.new("L", (10, 10)).save(tmp_path / "test/1.jpg")
    assert "1.txt: may label" in refusal(tmp_path, "test")


def test_darknets_own_folder_is_split_as_its_data_file_says(tmp_path):
    names = photos(tmp_path / "data/obj", 3)
    (tmp_path / "backup").mkdir()
    listing(tmp_path / "data/train.txt", "data/obj/", names[:2])
    listing(tmp_path / "data/test.txt", "data/obj/", names[2:])
    write(tmp_path / "data/obj.data", "classes=1\ntrain=data/train.txt\nvalid=data/test.txt")
    assert [len(read_dataset(tmp_path, purpose=it)) for it in ("train", "eval")] == [2, 1]


def test_lists_deep_in_a_folder_are_not_passed_over(tmp_path, caplog):
    names = photos(tmp_path / "data/custom/images", 2)
    listed = listing(tmp_path / "data/custom/valid.txt", "data/custom/images/", names[:1])
    (tmp_path / "config").mkdir()
    assert len(read_dataset(tmp_path)) == 2 and str(listed) in caplog.text
    assert len(read_dataset(listed)) == 1


def test_a_table_of_everything_takes_no_picture_from_the_usual_splits(tmp_path, caplog):
    names = photos(tmp_path, 2, row="")
    for table, own in ("all_boxes", names), ("train", names[:1]), ("val", names[1:]):
        listing(tmp_path / f"{table}.csv", "", [f"{name},40,20,60,60,cup" for name in own])
    assert len(read_dataset(tmp_path)) == 1 and "left out" not in caplog.text


def test_joining_splits_accounts_for_an_empty_list(tmp_path, caplog):
    listing(tmp_path / "train.txt", "", photos(tmp_path, 2))
    write(tmp_path / "test.txt", "")
    assert len(read_dataset(tmp_path, "all")) == 2 and "left out" not in caplog.text


def test_sample_data_takes_a_folder_that_a_killed_run_left(tmp_path):
    write(tmp_path / ".partial-abcd1234/classes.txt", "circle")
    assert len(read_dataset(make_sample_data(tmp_path, 2), "all")) == 2
    assert not list(tmp_path.glob(".partial-*"))


def test_keypoints_are_no_polygon(tmp_path):
    photos(tmp_path, 1, "0 .5 .5 .2 .5 .45 .3 2 .55 .3 1")
    assert "kpt_shape" in refusal(tmp_path)
    write(tmp_path / "data.yaml", "names: [face]\nkpt_shape: [2, 3]")
    assert boxes(read_dataset(tmp_path)) == [BOX]


def test_label_studios_notes_are_not_coco(tmp_path, caplog):
    photos(tmp_path / "images", 2, labels=tmp_path / "labels")
    write(tmp_path / "classes.txt", "cup\n")
    write(tmp_path / "notes.json", json.dumps({"categories": [{"id": 0, "name": "cup"}]}))
    write(tmp_path / "images/0.json", '{"camera": 3}')
    dataset = read_dataset(tmp_path)
    assert (dataset.format, boxes(dataset)) == ("Darknet labels", [BOX] * 2)
    assert "note" not in caplog.text.replace(str(tmp_path), "")


def test_an_empty_validation_list_is_no_split(tmp_path, caplog):
    listing(tmp_path / "train.txt", "", photos(tmp_path, 2))
    write(tmp_path / "test.txt", "\r\n")
    write(tmp_path / "my.data", "classes=1\ntrain=train.txt\nvalid=test.txt\n")
    assert find_splits(tmp_path) == ("train",)  # so training holds pictures out itself
    assert len(read_dataset(tmp_path)) == len(read_dataset(tmp_path, "all")) == 2
    assert "note: split valid is empty" in caplog.text
    assert "found no images in split valid" in refusal(tmp_path, "val")


def test_missing_lists_name_the_way_on(tmp_path):
    photos(tmp_path / "train", 2)
    photos(tmp_path / "val", 1)
    write(tmp_path / "my.data", "classes=1\ntrain=train.txt\nvalid=val.txt\n")
    way_on = refusal(tmp_path, purpose="train").partition("--data ")[2]
    assert folders(read_dataset(way_on)) == {tmp_path / "train"}


def test_photos_that_exif_turns_are_counted_and_the_switch_turns_their_boxes(
    tmp_path, caplog, capsys
):
    exif = Image.Exif()
    exif[0x112] = 3
    Image.new("L", (100, 80)).save(tmp_path / "a.jpg", exif=exif)
    write(tmp_path / "a.xml", voc_xml((100, 80), [("cup", 11, 6, 30, 20, 0)]))
    assert boxes(read_dataset(tmp_path)) == [[10, 5, 30, 20]]
    assert "EXIF turns 1 picture (a.jpg)" in caplog.text and "--stored-pixels" in caplog.text
    assert boxes(read_dataset(tmp_path, stored_pixels=True)) == [[70, 60, 90, 75]]
    exif[0x112] = 6
    Image.new("L", (100, 80)).save(tmp_path / "a.jpg", exif=exif)
    write(tmp_path / "a.xml", voc_xml((0, 0), [("cup", 11, 6, 30, 20, 0)]))
    run_command(["anchors", f"--data={tmp_path}", "--count=1", "--size=100", "--stored-pixels"])
    assert capsys.readouterr().out.startswith("anchors = 15,20\n")


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\n0.jpg,100,80,cup,40,20,60,60",
        "\ufeffMy labels\r\n\r\nLabel;X_Min;X_Max;Y_Min;Y_Max;Image\r\n"
        '"cup";40,0;60;20;60;0.jpg\r\n;;;',
        "path\tx1\ty1\tx2\ty2\tclass_name\nC:\\old\\0.jpg\t40\t20\t60\t60\tcup\n1.jpg",
        "ymax,xmax,ymin,xmin,class,filename\n60,60,20,40,cup,0.jpg",
        "0.jpg,40,20,60,60,cup\n1.jpg,,,,,",
    ],
)
def test_a_csv_table(tmp_path, text):
    photos(tmp_path / "images", 2, row=None)
    table = write(tmp_path / "train_labels.csv", text)
    for dataset in read_dataset(tmp_path, "train"), read_dataset(table):
        assert (boxes(dataset), dataset.names) == ([BOX], ("cup",))
        assert len(dataset) == 1 + ("1.jpg" in text)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("filename,class,x,y,w,h\n0.jpg,cup,1,2,3,4", "expected the columns"),
        ("filename,class,xmin,ymin,xmax,ymax\n0.jpg,cup,1,2,3", "line 2: expected a plain number"),
        ("filename,class,xmin,ymin,xmax,ymax\n0.jpg,,1,2,3,4", "line 2: this box has no class"),
        ("filename,class,xmin,ymin,xmax,ymax\n9.jpg,cup,1,2,3,4", "line 2: no such image: 9.jpg"),
        ("filename,class,xmin,ymin,xmax,ymax\n0.jpg,cup,1,5,2,5,30,5,40,5", "2: not valid CSV"),
        ("file,class,x0,y0,x1,y1\n0.jpg,cup,1,2,3,4\n0.jpg,cup,,,,", "line 3: cup has no corners"),
        ("0.jpg,1,2,3,4,cup\n0.jpg,1,2,3,4,cup, red", "line 2: not valid CSV: over 6 cells"),
        ("file,class,x0,y0,x1,y1,x0,y0,x1,y1\n0.jpg,cup,1,2,3,4,5,6,7,8", "expected the columns"),
        ("set,file,class,x0,y0,x1,y1\ntrain,0.jpg,a,1,2,3,4\nTEST,0.jpg,a,5,6,7,8", "mixes splits"),
        (
            "file,width,height,class,x0,y0,x1,y1\n0.jpg,100,80,a,1,2,3,4\n0.jpg,50,40,a,1,2,3,4",
            "line 3: 0.jpg is 50x40 here, and 100x80 further up",
        ),
    ],
)
def test_bad_tables(tmp_path, text, phrase):
    photos(tmp_path, 1, row=None)
    assert phrase in refusal(write(tmp_path / "labels.csv", text))


def test_class_numbers_as_pandas_writes_them(tmp_path):
    photos(tmp_path, 2, row=None)
    write(tmp_path / "classes.txt", "cup\npen")
    write(tmp_path / "labels.csv", "file,class,x0,y0,x1,y1\n0.jpg,1.0,1.0,2.0,3.0,4.0\n1.jpg,,,,,")
    dataset = read_dataset(tmp_path)
    assert (dataset.names, dataset.images[0].class_ids.tolist()) == (("cup", "pen"), [1])


def test_labelme_shapes(tmp_path):
    photos(tmp_path, 1, row=None)
    shapes = [
        {"shape_type": "rectangle", "points": [[60, 60], [40, 20]]},
        {"shape_type": "circle", "points": [[50, 40], [53, 44]]},
        {"shape_type": "point", "points": [[1, 1]]},
        {"points": [[1, 2], [9, 3], [5, 8]], "group_id": 1},
        {"points": [[20, 2], [29, 3], [25, 9]], "group_id": 1},
    ]
    document = {"shapes": [{"label": "cup", **shape} for shape in shapes], "imagePath": "0.jpg"}
    write(tmp_path / "0.json", json.dumps(document))
    dataset = read_dataset(tmp_path)
    assert boxes(dataset) == [BOX, [45, 35, 55, 45], [1, 2, 29, 9]]
    assert "1 points and lines left out" in dataset.summary()
    write(tmp_path / "0.json", json.dumps(document)[:9])
    assert "not valid JSON" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "phrase"),
    [
        ("annotations.xml", '<annotations><image id="0" name="0.jpg"/></annotations>', "CVAT XML"),
        ("a.json", '[{"image": "0.jpg", "annotations": [{"coordinates": {}}]}]', "Create ML"),
        (
            "a.json",
            '[{"annotations": [{"result": [{"type": "rectanglelabels"}]}]}]',
            "Label Studio",
        ),
        ("a.json", '{"0.jpg9": {"regions": [{"shape_attributes": {}}]}}', "VGG"),
        ("ann/0.jpg.json", '{"objects": [{"classTitle": "cup"}]}', "Supervisely"),
        ("a.csv", "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax", "Open Images"),
        ("0.txt", "Car 0.0 0 -1.5 40 20 60 60 1.6 1.6 3.6 -0.6 1.7 46.7 -1.5\n", "KITTI"),
        ("labelTxt/0.txt", "gsd:0.1\n1 1 9 1 9 9 1 9 small-vehicle 0\n", "DOTA"),
        ("train.tfrecord", "?", "TFRecord"),
    ],
)
def test_other_formats_are_named(tmp_path, name, text, phrase):
    photos(tmp_path, 1, row=None)
    file = write(tmp_path / name, text)
    assert f"this is {phrase}" in refusal(tmp_path, purpose="train")
    assert f"this is {phrase}" in refusal(file)


@pytest.mark.parametrize("layout", ["parallel", "roboflow", "voc", "coco", "labelme", "csv_tables"])
def test_a_well_formed_dataset_gets_no_note(tmp_path, caplog, layout):
    write(tmp_path / "README.txt", "Exported in 2020, with 3 pictures.")
    read_dataset(labelled.FORMATS[layout](tmp_path), purpose="eval")
    assert [record for record in caplog.records if record.levelname == "WARNING"] == []


def random_layout(root, rng):
    """Returns the pictures that have labels and are in a split."""
    places = ["", "images", "obj", "batch 2/images", "a/b", "previews", "train", "images/train"]
    places += ["val/images", "images/val", "test", "train/bus"]
    kind, wanted = rng.choice(["Darknet", "lists", "VOC", "CSV"]), []
    for index, place in enumerate(rng.sample(places, rng.randint(1, 5))):
        is_labelled = not index or rng.random() < 0.7
        labels = root / (place.replace("images", "labels") if rng.random() < 0.5 else place)
        for name in photos(root / place, rng.randint(1, 3), None, prefix=f"{index}-"):
            if is_labelled and (name == "0-0.jpg" or rng.random() < 0.8):
                wanted.append(root / place / name)
                if kind != "CSV":
                    suffix, text = (".xml", XML) if kind == "VOC" else (".txt", ROW)
                    write((labels / name).with_suffix(suffix), text)
    if kind in ("lists", "CSV"):
        wanted = wanted[: rng.randint(1, len(wanted))]
        suffix, rest = (".csv", ",40,20,60,60,cup") if kind == "CSV" else (".txt", "")
        for split, own in ("train", wanted[::2]), ("valid", wanted[1::2]):
            listing(root / f"{split}{suffix}", "", [f"{it.relative_to(root)}{rest}" for it in own])
    return set(map(str, wanted))


@pytest.mark.parametrize("seed", range(60))
def test_pictures_used_and_reported_are_the_pictures_present(tmp_path, caplog, seed):
    wanted = random_layout(tmp_path, random.Random(seed))
    present = set(map(str, tmp_path.rglob("*.jpg")))
    whole = read_dataset(tmp_path, "all")
    used = {image.path for image in whole.images}
    assert {image.path for image in whole.images if len(image.boxes)} == wanted
    assert sorted([*used, *whole.unused.pictures]) == sorted(present)
    assert whole.unused.label_files == () or "label file" in caplog.text
    assert ("left out" in caplog.text) >= (used != present)
    report = inspect_dataset(tmp_path)
    for split in report.splits:
        one = read_dataset(tmp_path, split)
        assert len(one) + len(one.unused.pictures) + one.unused.in_other_splits == len(present)
        assert not used & set(one.unused.pictures)
    assert len(used) + len(report.unused.pictures) + report.unused.in_other_splits == len(present)


def test_a_list_that_goes_through_a_link_leaves_nothing_out(tmp_path):
    names = photos(tmp_path / "set/obj", 2)
    (tmp_path / "link").symlink_to(tmp_path / "set")
    listing(tmp_path / "set/train.txt", f"{tmp_path}/link/obj/", names)
    assert read_dataset(tmp_path / "set").unused.note(tmp_path) is None


def test_inspect_counts_compares_and_draws(tmp_path, capsys):
    data, names = tmp_path / "pets", ("raccoon", "Racoon", "dog")
    labelled.xml_beside(data / "train", names=names)
    labelled.xml_beside(data / "val", labelled.SCENES[:1], names)
    for suffix in (".png", ".xml"):
        shutil.copy(data / f"train/empty{suffix}", data / f"train/twin{suffix}")
    labelled.write_images(data / "test", labelled.SCENES[:1])
    output = data / "report"
    for _ in range(2):  # the first sheet is neither a picture of the data nor in the way
        assert run_command(["inspect", "--data", str(data), "--output", str(output)]) == 1
        printed = " ".join(capsys.readouterr().out.split())
        assert "train Pascal VOC 4 2 3 val Pascal VOC 1 0 2" in printed
        assert "Racoon 1 1 0 0 dog 1 1 1 1 raccoon 1 1 1 1" in printed
        assert "0 small (under 32x32 pixels), 5 medium, 0 large" in printed
        assert "duplicates across train and val: 1 picture (a.png = a.png)" in printed
        assert "duplicates within train: 1 picture (empty.png = twin.png)" in printed
        assert "similar class names: 'Racoon' and 'raccoon'" in printed
        assert "not read: 1 picture of other splits left out: nothing" in printed
    figures = json.loads((output / "dataset.json").read_text())
    assert figures["box_sizes"]["spreads"]["box_width"][::2] == [16, 40, 100]
    assert "no labels" in figures["unreadable_splits"]["test"]
    with Image.open(output / "sheet.jpg") as sheet:
        assert sheet.width > 1900 and len(sheet.getcolors(1 << 24)) > 100
    write(output / "dataset.json", "edited")
    with pytest.raises(InputError, match="--overwrite"):
        inspect_dataset(data, output=output)
