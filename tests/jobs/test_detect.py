import csv
import io
import json
import ntpath
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from core import Detections, Detector, InputError, detect_files, draw
from core.cli import run_command
from core.datasets.classes import choose_classes
from core.datasets.read import read_dataset
from core.jobs import sources
from core.jobs.folders import Crops, class_folders
from core.jobs.layouts import label_text
from core.jobs.record import Job
from core.jobs.sources import Frame, Kind, Source
from core.support.path_lists import listed_paths
from core.support.size import Size
from tests.detect_support import ALL_OUTPUTS, PHOTOS, contents, json_lines, save_pictures
from tests.helpers import ROOT, assert_refused, cfg_text, picture, seeded_model, yolov3

pytest_plugins = ["tests.detect_support"]


def csv_records(path):
    return list(csv.DictReader(io.StringIO(Path(path).read_bytes().decode("utf-8-sig"), "")))


def test_the_documented_command(shared, tmp_path):
    weights, photo = shared / "models/yolov3-tiny.weights", shared / "images/dog.jpg"
    process = yolov3(
        "detect", photo, "--model", weights, "--output", "out", "--json", "dog.jsonl", cwd=tmp_path
    )
    assert (process.returncode, process.stderr) == (0, "")
    (record,) = json_lines(tmp_path / "dog.jsonl")
    assert list(record) == ["image", "width", "height", "detections"]
    for name in ("dog", "bicycle", "car"):
        assert f"\n  {name} " in process.stdout
        assert name in [found["class_name"] for found in record["detections"]]
    with Image.open(tmp_path / "out/dog.jpg") as copy:
        assert copy.size == (record["width"], record["height"]) == (768, 576)


def test_every_output_holds_the_librarys_detections(detect, small_detector):
    names = ["in/a/0001.jpg", "in/b/0001.jpg", "in/照片 1.PNG", "in/old.bmp"]
    save_pictures(*names)
    assert detect("in", *ALL_OUTPUTS) == 0
    records = json_lines("o/r.jsonl")
    assert [record["image"] for record in records] == [names[3], names[2], *names[:2]]
    assert set(contents("o/drawn")) == {"a/0001.jpg", "b/0001.jpg", "照片 1.PNG", "old.bmp.png"}
    rows = csv_records("o/r.csv")
    for record in records:
        image, expected = record["image"], small_detector.detect(record["image"])
        assert len(expected)
        boxes = [found["box"] for found in record["detections"]]
        np.testing.assert_allclose(boxes, expected.boxes, atol=0.01)
        own = [row for row in rows if row["image"] == image]
        assert [[float(row[side]) for side in ("x0", "y0", "x1", "y1")] for row in own] == boxes
        assert [row["class_name"] for row in own] == expected.class_names
        assert Path("o/labels", image[3:]).with_suffix(".txt").read_text().count("\n") > 0


def test_label_text():
    boxes = np.array([[20, 10, 60, 40], [200, 0, 200, 9]], np.float32)
    found = Detections(boxes, np.ones(2), np.array([7, 1]), Size(200, 100), ())
    assert label_text(found) == "7 0.200000 0.250000 0.200000 0.300000\n"


def test_files_of_one_name_never_share_an_output(detect):
    save_pictures("a/1.jpg", "a/1.png", "b/1.jpg")
    detect("a/1.jpg", "a/1.png", "b", "--output", "o", "--labels", "l")
    assert set(contents("o")) == {"a/1.jpg", "a/1.png", "b/1.jpg"}
    assert set(contents("l")) == {"a/1.txt", "a/1.png.txt", "b/1.txt"}


def test_standard_output_carries_only_the_chosen_format(detect, capsys):
    save_pictures(*PHOTOS[:2])
    detect("photos", "--json", "-", "--csv", os.devnull)
    assert [json.loads(line)["image"] for line in capsys.readouterr().out.splitlines()] == PHOTOS[
        :2
    ]


def test_unreadable_files_are_named_and_the_rest_go_on(detect, caplog):
    save_pictures(*PHOTOS[:3])
    Path(PHOTOS[0]).write_text("<html>")
    Path(PHOTOS[1]).write_bytes(Path(PHOTOS[1]).read_bytes()[:-300])
    Path("photos/clip.mp4").write_text("no video")
    assert detect("photos", "gone.jpg", "--json", "r.jsonl") == 1
    assert [record["image"] for record in json_lines("r.jsonl")] == [PHOTOS[2]]
    for name in (*PHOTOS[:2], "photos/clip.mp4", "gone.jpg"):
        assert f"skipped {name}: " in caplog.text


def test_pictures_of_extreme_shapes(detect):
    sizes = [(1, 1), (4000, 1), (2, 4000)]
    for number, size in enumerate(sizes):
        Image.new("RGB", size, "red").save(f"{number}.png")
    assert detect(".", *ALL_OUTPUTS) == 0
    assert [(record["width"], record["height"]) for record in json_lines("o/r.jsonl")] == sizes


def test_names_stay_text(small_pb, small_model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1", "红细胞", '@a,"b"'][: len(small_model.description.names)]
    Path("n.names").write_text("\n".join(names), "utf-8")
    save_pictures("+1.jpg")
    words = ["+1.jpg", "--model", str(small_pb), "--names", "n.names", "--score", "0.1"]
    run_command(["detect", *words, "--csv", "r.csv", "--json", "r.jsonl"])
    assert "红细胞" in capsys.readouterr().out and "红细胞" in Path("r.jsonl").read_text("utf-8")
    assert Path("r.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    rows = csv_records("r.csv")
    assert {row["image"] for row in rows} == {"'+1.jpg"}
    assert {row["class_name"] for row in rows} == {"'=1+1", "红细胞", '\'@a,"b"'}


def test_classes(detect, small_detector):
    names = ("dog", "traffic light", "a,b", "7", "A", "a")
    assert choose_classes(["Dog, traffic_light", "a,b"], names) == [0, 1, 2]
    assert choose_classes(["7,1,a"], names) == [1, 3, 5]
    with pytest.raises(InputError, match="did you mean 'dog'"):
        choose_classes(["dogs"], names)
    save_pictures("a.jpg")
    everything = small_detector.detect("a.jpg").class_names
    detect("a.jpg", "--classes", everything[0], "--csv", "r.csv")
    kept = [row["class_name"] for row in csv_records("r.csv")]
    assert kept == [name for name in everything if name == everything[0]] != everything


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg\nsub/b #1.jpg\n",
        "\ufeff\r\n a.jpg \r\n\r\nsub/b #1.jpg",
        '# photos\n"a.jpg",,\n,,\nsub/b #1.jpg',
        "a.jpg  # the first\rset/sub/b #1.jpg\r",
        ".\\a.jpg\nsub\\b #1.jpg",
        'a.jpg;\n"sub/b #1.jpg"',
    ],
)
def test_lists_as_people_save_them(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    save_pictures("set/a.jpg", "set/sub/b #1.jpg")
    Path("set/list.txt").write_bytes(text.encode())
    paths = listed_paths("set/list.txt", pytest.fail)
    assert list(map(os.path.normpath, paths)) == ["set/a.jpg", "set/sub/b #1.jpg"]


def test_a_list_names_its_missing_and_ambiguous_lines(detect, caplog):
    save_pictures("set/a.jpg")
    Path("set/list.txt").write_text("a.jpg\n\ngone.jpg\n")
    assert detect("set/list.txt") == 1
    assert detect.seen == 1 and "set/list.txt, line 3: no such file: 'gone.jpg'" in caplog.text
    save_pictures("a.jpg")
    with pytest.raises(InputError, match=r"line 1: a\.jpg may mean"):
        detect("set/list.txt")


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ("", "nothing to look at"),
        ("gone.jpg", "no such file"),
        ("empty", "no pictures"),
        ("notes.md", "not a picture"),
        ("photos --output one.jpg", "one file, for 2 sources"),
        ("photos/0.jpg --output one.mp4", "can end in .jpg"),
        ("photos/0.jpg --output photos/0.jpg --overwrite", "also an input"),
        ("photos/1.jpg --output other/0.jpg", "--overwrite"),
        ("photos --json notes.md", "--overwrite"),
        ("photos --crops notes.md", "not a folder"),
        ("photos --output photos --overwrite", "also an input"),
        ("photos --output link", "also an input"),
        ("photos --output other", "not an unchanged output of ours"),
        ("photos --output notes.md", "not a folder"),
        ("list.txt --json list.txt", "also an input"),
        ("--json photos/0.jpg photos/1.jpg", "names a picture"),
        ("photos --json r --csv ./r", "two outputs"),
        ("photos --json r --output r/drawn", "two outputs"),
        ("photos --json - --csv -", "both"),
        ("photos --json - --resume", "--resume needs"),
        ("photos --json notes.md --resume", "not written by"),
        ("photos --csv notes.md --resume", "not written by"),
        ("photos --font notes.md", "not a font"),
        ("--classes dog photos", "put the sources before"),
    ],
)
def test_mistakes_are_refused_before_the_model_loads(detect, words, phrase):
    save_pictures(*PHOTOS[:2], "other/0.jpg")
    Path("empty").mkdir()
    Path("link").symlink_to("photos")
    Path("notes.md").write_text('{"images": []}')
    Path("list.txt").write_text(PHOTOS[0])
    before = contents()
    with pytest.raises(InputError, match=phrase):
        detect(*words.split())
    assert not detect.loaded and contents() == before


def test_a_missing_picture_is_one_line(tmp_path):
    assert_refused(yolov3("detect", "gone.jpg", cwd=tmp_path), "gone.jpg: no such file")


def test_the_library_function(small_pb, small_detector, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_pictures(*PHOTOS[:2])
    text, results = io.StringIO(), []
    summary = detect_files(
        [Path("photos"), "gone.jpg"],
        small_pb,
        json=Path("r.jsonl"),
        csv=text,
        score=0.5,
        on_result=lambda *result: results.append(result),
    )
    assert summary.frames == 2 and "gone.jpg: no such file" in str(*summary.errors)
    assert [result[:2] for result in results] == [(PHOTOS[0], None), (PHOTOS[1], None)]
    np.testing.assert_allclose(
        results[1][2].boxes, small_detector.detect(PHOTOS[1]).boxes, atol=0.01
    )
    assert text.getvalue().count("\n") == 1 + sum(len(result[2]) for result in results)
    assert detect_files("photos", small_pb, json="r.jsonl", score=0.5, resume=True) == (0, [])
    with pytest.raises(InputError, match="no class 'unicorn'"):
        detect_files("photos", small_pb, classes="unicorn")


def test_classes_flags_collect(detect, small_detector):
    save_pictures("a.jpg")
    first, second = small_detector.names[:2]
    detect("a.jpg", "--classes", first, "--classes", second, "--json", "r.jsonl")
    detect("a.jpg", "--classes", f"{second},0", "--json", "r.jsonl", "--resume")
    assert detect.seen == 0


def test_one_pictures_copy_may_be_named(detect):
    save_pictures("a.jpg", "b.jpg")
    for name in ("a.jpg", "b.jpg"):
        assert detect(name, "--output", "new/result.PNG") == 0
    with Image.open("new/result.PNG") as copy:
        assert (copy.format, copy.size) == ("PNG", (80, 60))
    Path("old.jpg").mkdir()
    detect("a.jpg", "--output", "old.jpg")
    assert set(contents("old.jpg")) == {"a.jpg"}


def test_no_labels_draws_boxes_alone(detect, small_detector):
    Image.fromarray(picture(480, 360)).save("a.png")
    detect("a.png", "--output", "bare.png", "--no-labels")
    detect("a.png", "--output", "full.png")
    expected = draw("a.png", small_detector.detect("a.png"), labels=False)
    assert np.array_equal(Image.open("bare.png"), expected)
    assert not np.array_equal(Image.open("full.png"), expected)


def test_our_reader_pairs_each_label_file_with_its_picture(detect, small_detector):
    save_pictures("set/x.jpg", "set/x.png", "set/y.1.bmp")
    detect("set", "--labels", "set")
    Path("set/classes.names").write_text("\n".join(small_detector.names))
    images = read_dataset("set").images
    assert len(images) == 3
    for image in images:
        found = small_detector.detect(image.path)
        has_area = (found.boxes[:, 2:] > found.boxes[:, :2]).all(axis=1)
        np.testing.assert_allclose(image.boxes, found.boxes[has_area], atol=0.01)


def test_a_crop_is_its_box_in_a_folder_of_its_class():
    pixels, boxes = picture(80, 60), np.array([[8.5, 16, 40, 47.2], [80, 0, 80, 9]], np.float32)
    found = Detections(boxes, np.ones(2), np.array([1, 0]), Size(80, 60), ("cat", "big dog"))
    crops = Crops(Job([], None, None, False), Path("crops"))
    frame = Frame(Source("in/may/a.png", Kind.PICTURE, "in/may/a.png", relative="may/a.png"))
    ((name, content),) = crops.prepare(frame, pixels, found).items()
    assert name == "big dog/may/a-0.jpg"
    assert np.abs(np.asarray(Image.open(io.BytesIO(content)), int) - pixels[16:48, 8:40]).mean() < 4


def test_class_names_stay_single_distinct_folders():
    names = (
        "dog",
        "红细胞",
        "../up",
        "/etc",
        "..",
        "a\\b",
        "NUL",
        "Cat",
        "cat",
        "",
        "é" * 300,
        "cat#8",
    )
    folders = class_folders(names)
    assert folders[:6] == ["dog", "红细胞", "_._up#2", "_etc#3", "__#4", "a_b#5"]
    assert folders[6:10] == ["_NUL#6", "Cat#7", "cat#8", "_#9"]
    assert len(set(map(str.casefold, folders))) == len(names)
    assert max(len(folder.encode()) for folder in folders) < 255


def test_an_unexpected_error_costs_only_its_source(detect, caplog):
    save_pictures(*PHOTOS[:2], longest := f"photos/{'n' * 251}.bmp")
    Image.new("RGB", (9, 9)).save("photos/00.png")

    def fail(pixels):
        if len(pixels) == 9:
            raise IndexError("list index\nout of range")

    detect.before = fail
    assert detect("photos", *ALL_OUTPUTS) == 1
    assert [record["image"] for record in json_lines("o/r.jsonl")] == PHOTOS[:2]
    assert "skipped photos/00.png: failed with IndexError list index out of range" in caplog.text
    assert f"skipped {longest}: " in caplog.text


def test_a_loop_of_links_ends_no_run(detect):
    save_pictures(PHOTOS[0])
    Path("photos/loop.jpg").symlink_to("loop.jpg")
    Path("photos/up").symlink_to(".")
    for resume in ((), (), ("--resume",)):
        assert detect("photos", *ALL_OUTPUTS, *resume) == 1
        assert len(json_lines("o/r.jsonl")) == 1


def test_sources_on_two_windows_drives_have_places_of_their_own(monkeypatch):
    monkeypatch.setattr(sources, "os", SimpleNamespace(path=ntpath))
    paths = [r"C:\in\a.jpg", r"D:\in\a.jpg", r"\\nas\photos\a.jpg"]
    found = [Source(path, Kind.PICTURE, path) for path in paths]
    sources._place(found, map(ntpath.dirname, paths))
    assert [it.relative for it in found] == [r"C\in\a.jpg", r"D\in\a.jpg", r"nasphotos\a.jpg"]


def test_one_photo_imports_nothing_needless(small_files, tmp_path):
    save_pictures(tmp_path / "a.jpg")
    words = ["detect", "a.jpg", "--output", "o", "--json", "r"]
    words += ["--model", str(small_files[0]), "--cfg", str(small_files[1])]
    script = (
        f"import sys; from core.cli import run_command; assert run_command({words}) == 0;"
        "assert not (loaded := {'av', 'tqdm', 'tensorflow'} & set(sys.modules)), loaded"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)


def test_a_one_channel_model_sees_a_colour_picture_as_its_grey_copy():
    model = seeded_model(cfg_text().replace("channels=3", "channels=1"))
    colour = Image.fromarray(picture(80, 60))
    with Detector(model, score=0.1) as detector:
        from_colour, from_grey = detector.stream([colour, colour.convert("L")])
    np.testing.assert_allclose(from_colour.scores[:3], from_grey.scores[:3], atol=0.01)
    assert len(from_grey) >= 3
