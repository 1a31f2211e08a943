"""Addresses as sources, against cameras on 127.0.0.1."""

import logging
import math
import threading
import time
from pathlib import Path

import pytest

from core import InputError, detect_files
from core.jobs.sources import find_sources
from tests.detect_support import ALL_OUTPUTS, json_lines, save_pictures
from tests.media.servers import LOGIN, age, web_camera
from tests.media.test_video import frame_times, save_video

pytest_plugins = ["tests.detect_support"]

SECRETS = (LOGIN.split(":")[1], "s3cr3t")


class Enough(Exception):
    pass


def everything_written():
    """Names and contents, of hidden files too."""
    files = [path for path in Path().rglob("*") if path.is_file() and path.name != "list.txt"]
    return "".join(f"{path} {path.read_bytes()}" for path in files)


def test_a_slow_network_starts_on_a_frame_that_has_not_waited(detect, small_pb):
    work, ages = 0.4, []

    def slow(pixels):
        ages.append(age(pixels))
        time.sleep(work)

    def count(*result):
        if len(ages) >= 5:
            raise Enough

    detect.before = slow
    with web_camera() as site, pytest.raises(Enough):
        detect_files(f"{site.address}/camera", small_pb, json="r", output="o", on_result=count)
    # A frame that had waited in any queue would be at least one frame's work old.
    assert len(ages) == 5 and sorted(ages)[2] < work / 2
    assert json_lines("r")[-1]["frame"] > 20


def test_listed_cameras_run_at_once_and_show_no_secret(detect, caplog, capsys):
    caplog.set_level(logging.INFO, "core")
    save_pictures("a.jpg")
    threads = threading.active_count()

    def stop_once_all_have_answered(pixels):
        lines = Path("o/r.jsonl").read_text() if detect.seen else ""
        if ("/gone" in caplog.text and "l=1" in lines and "l=2" in lines) or detect.seen > 500:
            detect.stop_at = detect.stop_at or detect.seen + 2

    detect.before = stop_once_all_have_answered
    with web_camera(login=LOGIN) as site:
        one, two = (f"{site.address}/camera?channel={n}&token=s3cr3t" for n in (1, 2))
        lines = [f'"{one}",', f"{two}  # the yard", "a.jpg", f"# {one}", f"{site.address}/gone"]
        lines += [one.replace("://", ":/"), one.removeprefix("http://"), f"door, {one}"]
        Path("list.txt").write_text("\r\n".join(lines))
        with pytest.raises(KeyboardInterrupt):
            detect("list.txt", one.replace("://", "//"), *ALL_OUTPUTS)
    shown = site.address.replace(SECRETS[0], "***")
    cameras = {f"{shown}/camera?channel={n}&token=***" for n in (1, 2)}
    assert {line["image"] for line in json_lines("o/r.jsonl")} == {"a.jpg", *cameras}
    recordings = list(Path("o/drawn").glob("127.0.0.1-*.mp4"))
    assert len(recordings) == 2
    assert sum(len(frame_times(it)) for it in recordings) == detect.seen - 1
    assert caplog.text.count("skipped") == 5
    said = caplog.text + "".join(capsys.readouterr()) + everything_written()
    assert not [secret for secret in SECRETS if secret in said]
    for _ in range(100):
        if threading.active_count() > threads:
            time.sleep(0.05)
    assert threading.active_count() <= threads


def test_a_recording_at_an_address_loses_no_frame_and_is_not_replaced(detect):
    with web_camera() as site:
        site.files["/a.mkv"] = Path(save_video("a.mkv", range(0, 400, 40))).read_bytes()
        assert detect(f"{site.address}/a.mkv", "--output", "kept.mp4", "--every", 2) == 0
        assert frame_times("kept.mp4") == [0, 80, 160, 240, 320]
        with pytest.raises(InputError, match="--overwrite"):
            detect(f"{site.address}/a.mkv", "--output", "kept.mp4")


def test_an_unexpected_error_does_not_quote_the_address(detect, caplog, monkeypatch):
    def fail(address, *options):
        raise ValueError(f"bad {address}")

    monkeypatch.setattr("core.jobs.pipeline.relayed_frames", fail)
    address = f"rtsp://{LOGIN}@127.0.0.1/a"
    assert detect(address) == 1
    assert "skipped rtsp://admin:***@127.0.0.1/a: failed with ValueError\n" in caplog.text
    with pytest.raises(InputError, match=r"took rtsp://admin:\*\*\*@"):
        detect("--classes", "dog", address)
    with pytest.raises(InputError, match="at most 32"):
        detect(*[address] * 33)


def test_addresses_that_look_alike_without_their_secrets_are_told_apart():
    found = find_sources([f"rtsp://127.0.0.1/a?token={token}" for token in "xy"], pytest.fail, ())
    assert [source.name[17:] for source in found] == ["a?token=***", "a?token=*** (2)"]


def test_a_recording_at_an_address_resumes_and_another_there_is_added(detect):
    def frames():
        return [line["frame"] for line in json_lines("r")]

    with web_camera(login=LOGIN) as site:
        words = (f"{site.address}/a.mkv", "--json", "r", "--labels", "l", "--resume")
        site.files["/a.mkv"] = Path(save_video("a.mkv", range(0, 200, 40))).read_bytes()
        detect.stop_at = 2
        with pytest.raises(KeyboardInterrupt):
            detect(*words)
        for left in (3, 0):
            assert (detect(*words), detect.seen, frames()) == (0, left, [0, 1, 2, 3, 4])
        assert len(list(Path("l").rglob("*.txt"))) == 5
        site.files["/a.mkv"] = Path(save_video("a.mkv", range(0, 80, 40))).read_bytes()
        assert (detect(*words), frames()) == (0, [0, 1, 2, 3, 4, 0, 1])
    assert SECRETS[0] not in everything_written()


def test_a_camera_that_is_down_is_let_go_when_the_job_stops(detect, small_pb, caplog):
    def result(source, *rest):
        if source.startswith(failing.address + "/"):
            failing.state = "down"
        elif "reconnecting" in caplog.text:
            raise Enough

    before = set(threading.enumerate())
    with web_camera() as failing, web_camera() as sound, pytest.raises(Enough):
        detect_files(
            [f"{it.address}/camera" for it in (failing, sound)], small_pb, on_result=result
        )
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()


def test_only_a_live_source_asks_for_low_latency(detect, monkeypatch):
    def note(model, pictures, **settings):
        raise Enough(pictures)

    monkeypatch.setattr("core.jobs.detect.Detector", note)
    counted, uncounted = (save_video(name, range(0, 120, 40)) for name in ("a.mp4", "a.mkv"))
    for source, length in ((counted, 3), (uncounted, math.inf), ("rtsp://127.0.0.1/a", None)):
        with pytest.raises(Enough) as caught:
            detect(source)
        assert caught.value.args == (length,)
