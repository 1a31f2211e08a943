"""Which runtime a job gets, and what a Detector takes."""

import io
import multiprocessing

import numpy as np
import pytest
from PIL import Image

from core import Detector, InputError, benchmark, make_sample_data
from core.cli import run_command
from core.darknet.stock import stock_network
from core.detection.placement import trimmed_size
from core.models.formats import ONNX, PB, TFLITE, WEIGHTS, ModelFile
from core.models.model import NO_OPTIONS, describe_network
from core.runtimes import table
from core.runtimes.base import Request
from core.sample import WEIGHTS as WEIGHTS_FILE
from core.support import errors
from core.support.size import Size
from tests.exports import assert_same_records
from tests.helpers import ROOT, picture

EVERYTHING = {"tensorflow", "openvino", "onnxruntime", "ai_edge_litert"}


@pytest.fixture
def choose(monkeypatch):
    def first(
        format, pictures, installed=EVERYTHING, name="yolov3", gpu=False, threads=None, **stored
    ):
        monkeypatch.setattr(errors, "is_installed", installed.__contains__)
        monkeypatch.setattr(table, "_tensorflow_has_gpu", lambda: gpu)
        description = describe_network(stock_network(name))
        description = type(description)(**{**vars(description), **stored})
        request = Request(ModelFile(format, None), NO_OPTIONS, description, threads, True, False, 1)
        return table._candidates(request, None, pictures)[0].name

    return first


@pytest.mark.parametrize("name", ["yolov3", "yolov3-tiny"])
@pytest.mark.parametrize("format", [PB, WEIGHTS])
def test_short_jobs_get_numpy_and_long_ones_the_fastest_installed(choose, format, name):
    assert choose(format, 1, {"tensorflow"}, name) == "numpy"
    assert choose(format, 1, {"tensorflow"}, name, gpu=True) == "numpy"
    assert choose(format, 5000, {"tensorflow"}, name) == "tensorflow"
    assert choose(format, 5000, name=name) == "openvino"
    assert choose(format, 5000, name=name, gpu=True) == "tensorflow"
    assert choose(format, 5000, set(), name) == "numpy"


def test_numpy_is_the_last_choice_where_cores_are_to_stay_free(choose, monkeypatch):
    monkeypatch.setattr(table, "usable_cores", lambda: 4)
    assert choose(PB, 1, {"tensorflow"}, threads=4) == "numpy"
    assert choose(PB, 1, {"tensorflow"}, threads=3) == "tensorflow"
    assert choose(PB, 1, set(), threads=3) == "numpy"


def test_a_file_runs_at_its_own_precision_or_not_at_all(choose):
    assert choose(PB, 1, {"tensorflow"}, precision="bfloat16") == "tensorflow"
    assert choose(PB, 1, {"tensorflow"}, tuned=True) == "tensorflow"
    assert choose(TFLITE, 5000, precision="int8") == "litert"
    assert choose(ONNX, 5000, gpu=True) == "openvino"
    assert choose(ONNX, 5000, {"onnxruntime"}) == "onnxruntime"
    with pytest.raises(InputError, match=r"\[onnxruntime\]"):
        choose(ONNX, 1, {"tensorflow"})


def test_a_long_lived_numpy_detector_needs_its_file_no_more(small_files, tmp_path):
    (path := tmp_path / "m.weights").write_bytes(small_files[0].read_bytes())
    detector = Detector(path, cfg=small_files[1], runtime="numpy")
    before = detector.detect(picture(80, 60)).records()
    path.write_bytes(b"")
    assert before and detector.detect(picture(80, 60)).records() == before


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("runtime", ["tensorflow", "openvino"])
def test_a_forked_child_is_told_to_spawn(small_pb, runtime):
    detector, context = Detector(small_pb, runtime=runtime), multiprocessing.get_context("fork")
    messages = context.SimpleQueue()

    def child():
        for attempt in (
            lambda: detector.detect(picture(80, 60)),
            lambda: Detector(small_pb, runtime=runtime),
        ):
            with pytest.raises(InputError) as error:
                attempt()
            messages.put(str(error.value))

    process = context.Process(target=child, daemon=True)
    process.start()
    process.join(30)
    process.kill()
    assert process.exitcode == 0
    assert "spawn" in messages.get() and "spawn" in messages.get()


def test_every_form_of_a_picture_and_bgr(small_pb):
    pixels, encoded = picture(80, 60), io.BytesIO()
    Image.fromarray(pixels).save(encoded, "PNG")

    class Tensor:
        def __array__(self, dtype=None, copy=None):
            return pixels[..., ::-1]

    expected = Detector(small_pb, runtime="numpy").detect(pixels).records()
    detector = Detector(small_pb, runtime="numpy", bgr=True)

    def forms():
        content = encoded.getvalue()
        return [pixels[..., ::-1], Tensor(), Image.fromarray(pixels), content, io.BytesIO(content)]

    for found in (*map(detector.detect, forms()), *detector.stream(forms())):
        assert found.records() == expected


def test_classes_names_and_one_class_per_box(small_pb):
    def find(**options):
        names = ["Cat", "dog", "hot dog"]
        return Detector(small_pb, runtime="numpy", names=names, **options).detect(picture(80, 60))

    every = find()
    assert set(every.class_ids) == {0, 1, 2}
    assert find(classes=["cat", 2]).records() == every[every.class_ids != 1].records()
    every, best = find(iou=1), find(iou=1, one_class_per_box=True)
    _, firsts = np.unique(every.boxes, axis=0, return_index=True)
    assert len(best) < len(every)
    assert set(every.scores[firsts]) <= set(best.scores)
    assert len(find(nms="greedynms")) > len(find(nms="default"))
    for options, phrase in (({"classes": "cow"}, "no class"), ({"nms": "soft"}, "expected")):
        with pytest.raises(InputError, match=phrase):
            find(**options)
    with pytest.raises(InputError, match="2 names for 3 classes"):
        Detector(small_pb, names=["a", "b"])


@pytest.mark.parametrize(
    ("photo", "network", "trimmed"),
    [
        ((1920, 1080), (416, 416), (416, 256)),
        ((480, 640), (416, 416), (352, 416)),
        ((500, 490), (416, 416), (416, 416)),
        ((1920, 1080), (608, 352), (608, 352)),
        ((9000, 1), (416, 416), (416, 32)),
    ],
)
def test_trimmed_sizes_by_hand(photo, network, trimmed):
    assert trimmed_size(Size(*photo), Size(*network), 32) == trimmed


@pytest.mark.parametrize("runtime", ["tensorflow", "openvino", "numpy"])
def test_size_auto_gives_what_the_trimmed_size_does(small_pb, runtime):
    with Detector(small_pb, size="auto", runtime=runtime) as detector:
        for photo, size in (((300, 90), "96x48"), ((60, 200), "48x64"), ((300, 90), "96x48")):
            expected = Detector(small_pb, size=size, runtime="numpy").detect(picture(*photo))
            assert len(expected)
            assert_same_records(detector.detect(picture(*photo)).records(), expected.records())
    with pytest.raises(InputError, match="this model stretches"):
        Detector(small_pb, size="auto", resize="stretch")


def test_size_auto_is_named_where_a_file_has_one_size():
    with pytest.raises(InputError, match="runs only at 32x32; drop --size auto"):
        Detector(ROOT / "tests" / "stored" / "version-2" / "model.onnx", size="auto")


def test_a_benchmark_tells_the_size_and_threads_that_ran(small_pb):
    times = benchmark(small_pb, picture(300, 90), 1, size="auto", runtime="numpy", threads=1)
    assert (times.size, times.threads) == ("96x48", table.usable_cores())


def test_every_command_that_detects_takes_size_auto(tmp_path):
    make_sample_data(data := tmp_path / "shapes", count=5)
    for words in (
        ["detect", data, "--json", tmp_path / "r.jsonl"],
        ["eval", "--data", data],
        ["bench", "--runs", 1],
    ):
        assert run_command([*map(str, words), "--model", str(WEIGHTS_FILE), "--size", "auto"]) == 0
