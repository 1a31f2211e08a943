"""Running a job again: what is kept, replaced, done again and refused."""

import fcntl
import logging
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from core import InputError, read_dataset
from tests.detect_support import (
    ALL_OUTPUTS,
    PHOTOS,
    contents,
    disk_full_at,
    json_lines,
    save_pictures,
)
from tests.helpers import picture, write_darknet
from tests.media.test_video import frame_times, save_video

pytest_plugins = ["tests.detect_support"]

FEW_OF_ALL = (*ALL_OUTPUTS, "--score", 0.7)
FLAGS = ["--json", "--csv", "--labels", "--output", "--crops"]


def in_any_order(folder):
    return {name: sorted(content.splitlines()) for name, content in contents(folder).items()}


def test_a_rerun_into_the_source_folder_changes_nothing(detect, caplog):
    caplog.set_level(logging.INFO, "core")
    save_pictures(*PHOTOS, "photos/drawn/original.jpg")
    save_pictures(*(f"photos/a.{suffix}" for suffix in ("png", "webp", "tif", "gif")))
    words = ("photos", "--output", "photos/drawn", "--labels", "photos", "--json", "photos/r.jsonl")
    words += ("--crops", "photos/crops", "--score", 0.7)
    detect(*words)
    first = contents()
    assert detect(*words) == 0
    assert detect.seen == 11 and contents() == first and "old1" not in caplog.text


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
    for count in (3, 2):
        detect(*PHOTOS[:count], "--json", "r.jsonl", "--labels", "photos")
    assert Path("r.jsonl.old1").read_bytes() == long_job
    assert (len(json_lines("r.jsonl.old2")), len(json_lines("r.jsonl"))) == (3, 2)
    assert Path("photos/0.txt").read_text() == "1 0.5 0.5 0.1 0.1\n"
    assert not Path("photos/1.txt").read_text() and "2 differ" in caplog.text
    detect("photos", "--json", "r.jsonl", "--labels", "photos", "--overwrite")
    assert Path("photos/1.txt").read_text() and not Path("r.jsonl.old3").exists()


def test_resume_after_ctrl_c_gives_the_files_of_one_run(detect):
    save_pictures(*PHOTOS)
    detect("photos", *FEW_OF_ALL)
    Path("o").rename("whole")
    detect.stop_at = 4
    with pytest.raises(KeyboardInterrupt):
        detect("photos", *FEW_OF_ALL, "--resume")
    assert len(json_lines("o/r.jsonl")) == 4
    detect("photos", *FEW_OF_ALL, "--resume")
    assert detect.seen == 2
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


@pytest.mark.parametrize("flag", ["--json", "--csv", "--labels", "--output", "--crops"])
def test_resume_does_only_new_pictures_even_if_the_others_were_empty(detect, flag):
    save_pictures(*PHOTOS[1:])
    detect("photos", flag, "r", "--score", 1)
    save_pictures(PHOTOS[0])
    detect(Path("photos").absolute(), flag, "r", "--score", 1, "--resume")
    assert detect.seen == 1


def test_a_full_disk_leaves_whole_lines(detect, capsys):
    save_pictures(*PHOTOS)
    detect("photos", "--json", "whole.jsonl")
    lines = Path("whole.jsonl").read_bytes().splitlines(keepends=True)
    room = len(lines[0] + lines[1]) + 20
    with disk_full_at(room), pytest.raises(InputError, match="could not be written"):
        detect("photos", "--json", "r.jsonl")
    assert Path("r.jsonl").read_bytes() == lines[0] + lines[1]
    detect("photos", "--json", "r.jsonl", "--resume")
    assert Path("r.jsonl").read_bytes() == b"".join(lines)


def test_a_running_jobs_results_are_left_alone(detect):
    save_pictures("a.jpg")
    with open("r.jsonl", "w") as running:
        fcntl.flock(running, fcntl.LOCK_EX)
        with pytest.raises(InputError, match="another job"):
            detect("a.jpg", "--json", "r.jsonl", "--resume")


def test_a_replaced_photo_and_clip_are_done_again(detect):
    save_pictures(*PHOTOS[:3])
    save_video("photos/1.mp4", range(0, 320, 40))
    detect.stop_at = 8
    with pytest.raises(KeyboardInterrupt):
        detect("photos", *FEW_OF_ALL)
    Image.fromarray(picture(50, 90, 9)).save(PHOTOS[0])
    save_video("photos/1.mp4", range(0, 120, 40), size=(64, 96))
    detect("photos", *FEW_OF_ALL, "--resume")
    assert detect.seen == 1 + 3 + 1
    Path("o").rename("resumed")
    detect("photos", *FEW_OF_ALL)
    assert in_any_order("resumed") == in_any_order("o")


def test_a_deleted_output_is_made_again_and_an_edited_one_stays(detect):
    save_pictures(*PHOTOS[:3])
    detect("photos", *FEW_OF_ALL)
    Path("o/drawn/1.jpg").write_text("retouched")
    before = contents()
    os.remove("o/drawn/0.jpg")
    detect("photos", *FEW_OF_ALL, "--resume")
    assert detect.seen == 1 and contents() == before
    with pytest.raises(InputError, match=r"1\.jpg: exists.*--overwrite"):
        detect("photos", *FEW_OF_ALL)


@pytest.mark.parametrize("flag", FLAGS)
def test_changed_settings_are_refused(detect, flag):
    save_pictures(*PHOTOS[:2])
    detect(PHOTOS[0], flag, "r")
    before = contents()
    for words in ("--score 0.7", "--iou 0.1", "--classes 0", "--every 2", "--size 96"):
        with pytest.raises(InputError, match=f"different .*{words.split()[0]}; resume with"):
            detect("photos", flag, "r", "--resume", *words.split())
        assert not detect.loaded and contents() == before
    detect("photos", flag, "r", "--resume", "--threads", 1, "--no-tune", "--runtime", "tensorflow")
    assert detect.seen == 1


def test_a_model_is_known_by_its_content_and_description(detect, small_model):
    save_pictures("a.jpg")
    weights, cfg = write_darknet(small_model, Path())
    Path("n.names").write_text("a\nb\nc\n")
    words = ("a.jpg", "--cfg", cfg, "--names", "n.names", "--labels", "l", "--resume")
    detect(*words, "--model", weights)
    changed = bytearray(weights.read_bytes())
    changed[40] ^= 1
    for file, content, phrase in [
        (weights, changed, "--model"),
        (cfg, cfg.read_bytes().replace(b"leaky", b"relu", 1), "network"),
        (Path("n.names"), b"a\nc\nb\n", "list of class names"),
    ]:
        original = file.read_bytes()
        file.write_bytes(content)
        with pytest.raises(InputError, match=f"different {phrase}"):
            detect(*words, "--model", weights)
        file.write_bytes(original)
    assert detect(*words, "--model", weights.rename("moved.weights")) == 0 == detect.seen


def test_unedited_labels_and_crops_follow_a_new_run_even_if_it_is_stopped(detect):
    save_pictures(*PHOTOS[:3])
    words = ("photos", "--labels", "o", "--crops", "o")
    detect(*words)
    assert len(contents("o")) > 6
    Path("o/2.txt").write_text("corrected")
    detect.stop_at = 1
    with pytest.raises(KeyboardInterrupt):
        detect(*words, "--score", 1)
    detect(*words, "--score", 1, "--resume")
    assert detect.seen == 2 and contents("o") == {"0.txt": b"", "1.txt": b"", "2.txt": b"corrected"}


def test_every_nth_frame(detect):
    save_video("a.mp4", range(0, 400, 40))
    detect("a.mp4", "--labels", "l")
    words = ("a.mp4", "--every", 3, "--json", "r.jsonl", "--labels", "l")
    detect.stop_at = 2
    with pytest.raises(KeyboardInterrupt):
        detect(*words)
    detect(*words, "--resume")
    assert detect.seen == 2 and [line["frame"] for line in json_lines("r.jsonl")] == [0, 3, 6, 9]
    assert sorted(contents("l/a.mp4-frames")) == [f"00000{n}.txt" for n in (0, 3, 6, 9)]
    detect("a.mp4", "--every", 3, "--output", "result.mkv")
    assert frame_times("result.mkv") == [0, 120, 240, 360]


@pytest.mark.parametrize("flag", ["--json", "--csv"])
@pytest.mark.parametrize("resume", [(), ("--resume",)])
def test_edited_results_are_refused(detect, flag, resume):
    save_pictures(*PHOTOS[:2])
    detect("photos", flag, "r")
    whole = Path("r").read_bytes()
    lines = whole.splitlines(keepends=True)
    without_one = b"".join(lines[:-2] + lines[-1:])
    for edited in (whole.replace(b"0.jpg", b"9.jpg"), without_one, whole + b"mine\n", b"mine\n"):
        Path("r").write_bytes(edited)
        with pytest.raises(InputError, match="was edited"):
            detect("photos", flag, "r", *resume)
        assert Path("r").read_bytes() == edited


def test_results_of_the_first_release_are_refused_with_the_way_on(detect):
    save_pictures(*PHOTOS[:2])
    Path("r").write_text('{"image": "photos/0.jpg", "width": 80, "height": 60, "detections": []}\n')
    Path(".r.resume").write_text('{"format_version": 1, "score": "0.25", "classes": []}\n')
    with pytest.raises(InputError, match="--overwrite and no --resume"):
        detect("photos", "--json", "r", "--resume")
    assert detect("photos", "--json", "r", "--overwrite") == 0 and len(json_lines("r")) == 2


def test_a_job_moves_with_its_sources_but_not_without(detect):
    save_pictures(*(f"old/{name}" for name in PHOTOS[:2]))
    detect("old/photos", "--json", "old/r.jsonl")
    Path("old").rename("new")
    assert detect("new/photos", "--json", "new/r.jsonl", "--resume") == 0 == detect.seen
    shutil.move("new/photos", "photos")
    with pytest.raises(InputError, match="files that have moved"):
        detect("photos", "--json", "new/r.jsonl", "--resume")


def test_reruns_clear_leftovers_and_let_no_hidden_file_grow(detect):
    save_pictures(*PHOTOS[:2])
    sizes = []
    for _ in range(12):
        for folder in ("o", "o/drawn", "o/labels"):
            Path(folder, ".partial-abcd1234").mkdir(parents=True)
        detect("photos", "--output", "o/drawn", "--labels", "o/labels", "--csv", "o/r.csv")
        sizes.append(sum(file.stat().st_size for file in Path("o").rglob(".*")))
    assert max(sizes) < 4 * sizes[0] and not list(Path("o").rglob(".partial-*"))


def test_a_folder_inside_an_output_may_be_a_source(detect):
    save_pictures(*PHOTOS[:2])
    detect("photos", "--output", "o/first")
    assert (detect("o/first", "--output", "o"), detect.seen) == (0, 2)


def test_a_corrected_label_stays_with_its_picture_when_a_namesake_comes(detect):
    save_pictures("p/x.png")
    detect("p", "--labels", "p")
    Path("p/x.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    save_pictures("p/x.jpg")
    detect("p", "--labels", "p", "--resume")
    assert detect.seen == 1 and set(contents("p")) == {"x.png", "x.txt", "x.jpg", "x.jpg.txt"}
    (png,) = (image for image in read_dataset("p").images if str(image.path).endswith(".png"))
    assert png.boxes.tolist() == [[20, 15, 60, 45]]
