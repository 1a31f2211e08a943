"""Streams: order, latency, errors, and the sharing of cores."""

import itertools
import json
import subprocess
import sys
import threading

import pytest

from core import Detector, InputError
from core.cli import run_command
from core.support.parallel import ordered_map
from tests.helpers import ROOT, picture

PATIENCE = 20  # seconds after which a wait that should end at once has failed


def test_results_keep_their_order_when_a_later_one_finishes_first():
    second_is_done = threading.Event()

    def work(number):
        if number == 0:
            assert second_is_done.wait(PATIENCE)
        second_is_done.set()
        return number * 10

    assert list(ordered_map(work, range(5), workers=2)) == [0, 10, 20, 30, 40]
    assert list(ordered_map(work, [], workers=2)) == []


def test_no_result_waits_for_the_next_frame():
    seen = threading.Semaphore(0)

    def camera():
        for number in range(4):
            yield number
            assert seen.acquire(timeout=PATIENCE)

    for expected, result in enumerate(ordered_map(abs, camera(), workers=2)):
        assert result == expected
        seen.release()
    assert result == 3


def test_an_endless_source_is_read_only_a_little_ahead_and_stops():
    before, source = set(threading.enumerate()), itertools.count()
    results = ordered_map(abs, source, workers=2)
    assert list(itertools.islice(results, 5)) == [0, 1, 2, 3, 4]
    results.close()
    assert next(source) <= 7
    assert set(threading.enumerate()) <= before


def test_errors_come_after_the_results_before_them():
    def failing_source():
        yield from (1, 2)
        raise ZeroDivisionError

    for items in (failing_source(), [1, 2, 0, 4]):
        results = ordered_map(lambda number: 4 // number, items, workers=2)
        assert (next(results), next(results)) == (4, 2)
        with pytest.raises(ZeroDivisionError):
            next(results)


@pytest.mark.parametrize("runtime", ["tensorflow", "openvino", "numpy"])
@pytest.mark.parametrize("job", [None, 100])
def test_a_stream_gives_what_single_pictures_do(small_pb, runtime, job):
    pictures = [picture(90 + seed, 70, seed) for seed in range(12)]
    with Detector(small_pb, runtime=runtime, pictures=job) as detector:
        for pixels, found in zip(pictures, detector.stream(pictures), strict=True):
            expected = detector.detect(pixels)
            assert len(expected)
            assert found.scores == pytest.approx(expected.scores, abs=1e-5)


def test_a_source_may_refill_one_array(small_pb):
    pictures = [picture(90, 70, seed) for seed in range(8)]

    def refilled():
        frame = pictures[0].copy()
        for pixels in pictures:
            frame[:] = pixels
            yield frame
            frame[:] = 0

    with Detector(small_pb) as detector:
        for pixels, found in zip(pictures, detector.stream(refilled()), strict=True):
            assert found.scores == pytest.approx(detector.detect(pixels).scores, abs=1e-5)


def test_a_misused_detector_says_so(small_pb):
    pixels = picture(90, 70)
    with Detector(small_pb, runtime="openvino") as detector:
        for one in (pixels, "photos", small_pb, None):
            with pytest.raises(InputError, match="iterable of pictures"):
                detector.stream(one)
        assert len(list(detector.stream(pixels[None].repeat(3, axis=0)))) == 3
    with pytest.raises(InputError, match="closed"):
        detector.detect(pixels)


def test_openvino_needs_no_tensorflow_and_starts_no_telemetry(small_pb):
    code = (
        "import sys, numpy, core\n"
        "core.Detector(sys.argv[1], runtime='openvino').detect(numpy.zeros((9, 9, 3), 'uint8'))\n"
        "print([name for name in ('tensorflow', 'openvino_telemetry') if name in sys.modules])"
    )
    command = [sys.executable, "-c", code, small_pb]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.stdout == "[]\n", process.stderr


def test_bench_reports_each_stage(small_pb, capsys):
    words = ["bench", "--model", str(small_pb), "--runs", "2", "--runtime", "openvino"]
    assert run_command([*words, "--json", "-", "--threads", "1"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["runtime"], report["precision"], report["threads"]) == ("openvino", "float32", 1)
    assert all(
        report[f"{stage}_ms"] > 0 for stage in ("load", "first", "steady", "network", "stream")
    )
    assert run_command(words) == 0
    assert "first picture" in capsys.readouterr().out
