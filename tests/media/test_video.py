import json
import os
import signal
import subprocess
import sys
import threading
import time
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from core import InputError
from core.media.decoding import read_packets
from core.media.video import opened_video, read_video
from tests.detect_support import contents, disk_full_at, json_lines
from tests.helpers import ROOT, picture

pytest_plugins = ["tests.detect_support"]


def count_frames(path):
    with opened_video(path) as container:
        packets = (packet for packet in read_packets(container) if packet.stream.type == "video")
        return sum(1 for packet in packets if packet.size and not packet.is_discard)


UNEVEN = [0, 40, 80, 200, 233, 600, 640, 680]  # milliseconds


def save_video(path, times=UNEVEN, size=(96, 64), codec="libx264", turn=None, **options):
    with av.open(f"file:{path}", "w", options=options) as container:
        stream = container.add_stream(codec, 25)
        stream.width, stream.height = size
        stream.pix_fmt = "yuv444p" if size[0] % 2 else "yuv420p"
        stream.codec_context.time_base = Fraction(1, 25 if str(path).endswith(".avi") else 1000)
        if turn:
            stream.set_display_rotation(*turn)
        for number, stamp in enumerate(times):
            frame = av.VideoFrame.from_ndarray(np.roll(picture(*size), number, 1), "rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def frame_times(path):
    with av.open(f"file:{path}") as container:
        return [round(frame.time * 1000) for frame in container.decode(video=0)]


def played(path):
    """The frames as OpenCV shows them, which honours rotation."""
    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame[..., ::-1])
    return np.array(frames, int)


@pytest.mark.parametrize(
    ("name", "copy", "codec", "times"),
    [
        ("12:30.MP4", "12:30.MP4", "libx264", UNEVEN),
        ("a.mkv", "a.mkv", "libx264", UNEVEN),
        ("a.webm", "a.webm.mp4", "libvpx", UNEVEN),
        ("a.ts", "a.ts.mp4", "libx264", UNEVEN),
        ("a.avi", "a.avi.mp4", "mpeg4", [0, 40, 80, 120]),
        ("b.avi", "b.avi.mp4", "libx264", [*range(0, 800, 40)]),
        ("a.h264", "a.h264.mp4", "libx264", [0, 40, 80, 120]),
    ],
)
def test_the_copy_keeps_frames_and_timing(detect, name, copy, codec, times):
    save_video(name, times, codec=codec)
    for _ in range(2):  # a rerun knows its own copy
        assert detect(name, "--output", "o", "--json", "r.jsonl") == 0
    records = json_lines("r.jsonl")
    assert [(line["frame"], round(line["time"] * 1000)) for line in records] == [*enumerate(times)]
    assert frame_times(f"o/{copy}") == times
    with av.open(f"file:o/{copy}") as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.pix_fmt) == ("h264", "yuv420p")


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_turned_video_is_detected_and_copied_upright(detect, degrees):
    save_video("a.mp4", turn=(degrees,))
    upright = np.rot90(picture(96, 64), degrees // 90).astype(int)
    assert np.abs(next(read_video("a.mp4"))[0] - upright).mean() < 8
    detect("a.mp4", "--output", "o", "--score", 1)
    assert np.abs(played("o/a.mp4")[0] - played("a.mp4")[0]).mean() < 12


def test_sound_that_begins_late_costs_no_frame(tmp_path):
    rng = np.random.default_rng(0)
    with av.open(str(tmp_path / "a.mpg"), "w", format="mpeg") as container:
        video = container.add_stream("mpeg2video", 25, width=96, height=96, bit_rate=4_000_000)
        sound = container.add_stream("mp2", 48000, layout="stereo")
        for number in range(900):
            noise = rng.integers(0, 255, (96, 96, 3), np.uint8)
            container.mux(video.encode(av.VideoFrame.from_ndarray(noise, "rgb24")))
            if number in range(300, 340):
                silence = av.AudioFrame.from_ndarray(np.zeros((1, 3840), np.int16), "s16", "stereo")
                silence.sample_rate, silence.time_base = 48000, Fraction(1, 48000)
                silence.pts = number * 1920
                container.mux(sound.encode(silence))
        container.mux([*video.encode(), *sound.encode()])
    with av.open(str(tmp_path / "a.mpg")) as container:
        assert not container.streams.audio
    assert sum(1 for _ in read_video(tmp_path / "a.mpg")) == count_frames(tmp_path / "a.mpg") == 900


def test_every_nth_frame_counts_from_the_first(tmp_path):
    path = save_video(tmp_path / "a.mp4")
    chosen = [(timing.number, timing.time * 1000) for _, timing in read_video(path, 1, every=3)]
    assert chosen == [(3, UNEVEN[3]), (6, UNEVEN[6])]
    for wrong in ({"every": 0}, {"every": 1.5}, {"start": -1}):
        with pytest.raises(InputError, match="expected a whole number"):
            read_video(path, **wrong)


def test_a_mirrored_video(tmp_path):
    pixels, _ = next(read_video(save_video(tmp_path / "a.mp4", turn=(0, True))))
    assert np.abs(pixels - picture(96, 64)[:, ::-1].astype(int)).mean() < 8


def test_odd_sides_gain_a_pixel_and_colours_hold(detect):
    save_video("a.mp4", size=(321, 241))
    detect("a.mp4", "--output", "o", "--score", 1)
    pixels, _ = next(read_video("o/a.mp4"))
    assert pixels.shape == (242, 322, 3)
    assert np.abs(pixels[:241, :321] - picture(321, 241).astype(int)).mean() < 4


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})])
def test_a_cut_video_gives_what_it_holds_and_fails(detect, caplog, name, options):
    whole = Path(save_video(name, range(0, 4000, 100), **options)).read_bytes()
    Path(name).write_bytes(whole[: len(whole) * 4 // 5])
    assert detect(name, "--json", "r.jsonl", "--output", "o") == 1
    assert 0 < len(json_lines("r.jsonl")) == len(frame_times(f"o/{name}")) < 40
    assert "cut short" in caplog.text


def test_a_stopped_video_plays_resumes_and_never_replaces_a_whole_one(detect):
    save_video("a.mp4")
    words = ("a.mp4", "--json", "o/r.jsonl", "--csv", "o/r.csv", "--labels", "o", "--output", "o")
    detect.stop_at = 5
    with pytest.raises(KeyboardInterrupt):
        detect(*words)
    assert frame_times("o/a.mp4") == UNEVEN[:5]
    detect(*words[:-2], "--resume")
    assert detect.seen == 3
    detect(*words, "--resume")
    assert frame_times("o/a.mp4") == UNEVEN
    assert [line["frame"] for line in json_lines("o/r.jsonl")] == [*range(8)]
    assert len(contents("o/a.mp4-frames")) == 8
    detect("a.mp4", "--json", "o/r.jsonl", "--output", "o", "--resume")
    assert detect.seen == 0
    detect.stop_at = 2
    with pytest.raises(KeyboardInterrupt):
        detect("a.mp4", "--output", "o")
    assert (frame_times("o/a.mp4"), frame_times("o/a.part1.mp4")) == (UNEVEN, UNEVEN[:2])


def test_a_full_disk_leaves_no_video_that_would_not_play(detect, capsys):
    save_video("a.mp4", range(0, 4000, 40))
    with disk_full_at(2000), pytest.raises(InputError, match=r"a\.mp4: could not be written"):
        detect("a.mp4", "--output", "o")
    assert not contents("o")


def test_a_pipe_loses_no_frame(detect):
    content = Path(save_video("a.mkv")).read_bytes()
    os.mkfifo("feed")
    threading.Thread(target=Path("feed").write_bytes, args=[content], daemon=True).start()
    assert detect("feed", "--output", "o") == 0
    (recording,) = Path("o").glob("feed-*.mp4")
    assert frame_times(recording) == UNEVEN


def test_a_camera_is_opened_as_one_and_a_slow_reader_gets_its_newest_frame(monkeypatch):
    """FFmpeg's test pattern stands in for the device."""
    formats, real_open = [], av.open

    def open_pattern(path, format, **options):
        formats.append(format)
        return real_open("testsrc=size=64x48:rate=25:duration=2", format="lavfi")

    monkeypatch.setattr(av, "open", open_pattern)
    threads = threading.active_count()
    frames = read_video(os.devnull)
    numbers = [next(frames)[1].number]
    time.sleep(0.2)
    numbers += [timing.number for _, timing in frames]
    assert formats == ["v4l2"] and threading.active_count() <= threads
    assert numbers == sorted(numbers) and numbers[-1] == 49 and len(numbers) < 50


def test_a_device_that_is_no_camera(detect):
    with pytest.raises(InputError, match="could not be read as a camera"):
        detect(os.devnull)


@pytest.mark.parametrize("ending", ["ctrl-c", "closed pipe"])
def test_a_real_interruption_leaves_valid_results(small_pb, tmp_path, ending):
    save_video(tmp_path / "a.mp4", range(0, 40_000, 40), size=(32, 32))
    words = ["a.mp4", "--model", small_pb, "--output", "o", "--json", "-", "--csv", "r.csv"]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell passes on none
    with subprocess.Popen(
        [sys.executable, ROOT / "demo.py", *words],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        lines = [process.stdout.readline()]  # the pipe then fills, so the job cannot finish
        if ending == "ctrl-c":
            process.send_signal(signal.SIGINT)
            lines += process.stdout.readlines()
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == (130 if ending == "ctrl-c" else 141)
    assert [json.loads(line)["frame"] for line in lines] == [*range(len(lines))]
    assert len(lines) <= len(played(tmp_path / "o/a.mp4")) < 1000
    assert (tmp_path / "r.csv").read_bytes().endswith(b"\r\n")
