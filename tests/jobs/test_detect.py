import csv
import fcntl
import io
import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from core import Detections, Detector, InputError
from core.cli import run_command
from core.datasets.classes import choose_classes
from core.jobs.labels import label_text
from core.support.path_lists import listed_paths
from core.support.size import Size
from tests.detect_support import contents, disk_full_at, json_lines, save_pictures
from tests.helpers import assert_refused, cfg_text, picture, seeded_model, yolov3

pytest_plugins = ["tests.detect_support"]

PHOTOS = [f"photos/{number}.jpg" for number in range(6)]
ALL_OUTPUTS = ("--output", "o/drawn", "--labels", "o/labels", "--json", "o/r.jsonl")
ALL_OUTPUTS += ("--csv", "o/r.csv")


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
        ("rtsp://camera/1", "addresses are not read"),
        ("photos --output photos --overwrite", "also an input"),
        ("photos --output link", "also an input"),
        ("photos --output other", "not an annotated copy"),
        ("photos --output notes.md", "not a folder"),
        ("list.txt --json list.txt", "also an input"),
        ("--json photos/0.jpg photos/1.jpg", "names a picture"),
        ("photos --json r --csv ./r", "two outputs"),
        ("photos --json r --output r/drawn", "two outputs"),
        ("photos --json - --csv -", "both"),
        ("photos --json - --resume", "--resume needs"),
        ("photos --json notes.md --resume", "line 1: not JSON lines"),
        ("photos --csv notes.md --resume", "line 1: not CSV"),
        ("photos --font notes.md", "not a font"),
        ("photos --classes unicorn", "no class 'unicorn'"),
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


def test_a_rerun_into_the_source_folder_changes_nothing(detect):
    save_pictures(*PHOTOS, "photos/drawn/original.jpg")
    save_pictures(*(f"photos/a.{suffix}" for suffix in ("png", "webp", "tif", "gif")))
    words = ("photos", "--output", "photos/drawn", "--labels", "photos", "--json", "photos/r.jsonl")
    detect(*words)
    first = contents()
    assert detect(*words) == 0
    assert detect.seen == 11 and contents() == first


def test_a_copy_of_another_picture_is_replaced_only_on_request(detect):
    save_pictures("a/1.jpg", "b/1.jpg")
    detect("a", "--output", "o")
    first = contents("o")
    with pytest.raises(InputError, match="--overwrite"):
        detect("b", "--output", "o")
    detect("b", "--output", "o", "--overwrite")
    assert contents("o") != first


def test_earlier_results_and_corrected_labels_survive(detect, caplog):
    save_pictures(*PHOTOS)
    detect("photos", "--json", "r.jsonl")
    long_job = Path("r.jsonl").read_bytes()
    Path("photos/0.txt").write_text("1 0.5 0.5 0.1 0.1\n")
    Path("photos/1.txt").touch()  # says that the picture shows nothing
    for count in (2, 3):
        detect(*PHOTOS[:count], "--json", "r.jsonl", "--labels", "photos")
    assert Path("r.jsonl.old1").read_bytes() == long_job
    assert (len(json_lines("r.jsonl.old2")), len(json_lines("r.jsonl"))) == (2, 3)
    assert Path("photos/0.txt").read_text() == "1 0.5 0.5 0.1 0.1\n"
    assert not Path("photos/1.txt").read_text() and "2 differ" in caplog.text
    detect("photos", "--json", "r.jsonl", "--labels", "photos", "--overwrite")
    assert Path("photos/1.txt").read_text() and not Path("r.jsonl.old3").exists()


def test_resume_after_ctrl_c_gives_the_files_of_one_run(detect):
    save_pictures(*PHOTOS)
    detect("photos", *ALL_OUTPUTS)
    Path("o").rename("whole")
    detect.stop_at = 4
    with pytest.raises(KeyboardInterrupt):
        detect("photos", *ALL_OUTPUTS, "--resume")
    assert len(json_lines("o/r.jsonl")) == 4
    detect("photos", *ALL_OUTPUTS, "--resume")
    assert detect.seen == 3  # CSV does its last picture again
    assert contents("o") == contents("whole")


@pytest.mark.parametrize("flag", ["--json", "--csv"])
def test_resume_from_a_file_cut_anywhere(detect, flag):
    save_pictures('p/=a,"b".jpg', "p/line\nbreak.jpg", os.fsdecode(b"p/\xff.jpg"), "p/图.jpg")
    detect("p", flag, "r")
    whole = Path("r").read_bytes()
    inside_a_name = whole.index(b"break")
    cuts = [0, 1, 5, inside_a_name, whole.index(b"\n") + 1, whole.index(b"\n"), len(whole) - 1]
    for length in (*cuts, *np.random.default_rng(0).integers(0, len(whole), 12)):
        Path("r").write_bytes(whole[:length])
        detect("p", flag, "r", "--resume")
        assert Path("r").read_bytes() == whole, length


@pytest.mark.parametrize("flag", ["--json", "--csv", "--labels", "--output"])
def test_resume_does_only_new_pictures_even_if_the_others_were_empty(detect, flag):
    save_pictures(*PHOTOS[1:])
    detect("photos", flag, "r", "--score", 1)
    save_pictures(PHOTOS[0])
    detect(Path("photos").absolute(), flag, "r", "--score", 1, "--resume")
    assert detect.seen == 1


def test_resume_refuses_to_mix_jobs(detect, monkeypatch):
    save_pictures(*PHOTOS[:2])
    detect(PHOTOS[0], "--json", "r.jsonl")
    with pytest.raises(InputError, match="different --score"):
        detect("photos", "--json", "r.jsonl", "--resume", "--score", 0.7)
    monkeypatch.chdir("photos")
    with pytest.raises(InputError, match="folder where the job began"):
        detect(".", "--json", "../r.jsonl", "--resume")


def test_a_full_disk_leaves_whole_lines(detect, capsys):
    save_pictures(*PHOTOS)
    detect("photos", "--json", "whole.jsonl")
    lines = Path("whole.jsonl").read_bytes().splitlines(keepends=True)
    room = len(lines[0] + lines[1]) + 20
    with disk_full_at(room), pytest.raises(InputError, match="could not be written"):
        detect("photos", "--json", "r.jsonl")
    assert Path("r.jsonl").read_bytes() == lines[0] + lines[1]


def test_a_running_jobs_results_are_left_alone(detect):
    save_pictures("a.jpg")
    with open("r.jsonl", "w") as running:
        fcntl.flock(running, fcntl.LOCK_EX)
        with pytest.raises(InputError, match="another job"):
            detect("a.jpg", "--json", "r.jsonl", "--resume")


def test_a_one_channel_model_sees_a_colour_picture_as_its_grey_copy():
    model = seeded_model(cfg_text().replace("channels=3", "channels=1"))
    colour = Image.fromarray(picture(80, 60))
    with Detector(model, score=0.1) as detector:
        from_colour, from_grey = detector.stream([colour, colour.convert("L")])
    np.testing.assert_allclose(from_colour.scores[:3], from_grey.scores[:3], atol=0.01)
    assert len(from_grey) >= 3
