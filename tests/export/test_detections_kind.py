"""Kind `detections` as .onnx and .tflite: run whole by their own engines, and by our commands."""

import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from core import Detector, InputError, export_model, verify
from core.cli import run_command
from core.darknet.layers import NMS_KINDS
from core.evaluation.consumers import WholeInLiteRT
from tests.exports import assert_same_records
from tests.helpers import cfg_text, picture, seeded_model

RESULTS = ["classes", "scores", "boxes", "num_detections"]


def records(classes, scores, boxes, counts):
    for values in (classes, scores, boxes):
        assert not any(rows[count:].any() for rows, count in zip(values, counts, strict=True))
    return [
        [
            {"class_id": classes[at, n], "score": scores[at, n], "box": boxes[at, n]}
            for n in range(count)
        ]
        for at, count in enumerate(counts)
    ]


def run_tflite(path, pixels):
    results = Interpreter(str(path)).get_signature_runner()(images=pixels[None])
    return records(*map(results.get, RESULTS))[0]


@pytest.fixture(scope="module")
def files(small_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return {
        suffix: export_model(small_model, folder / f"m.{suffix}", kind="detections", score=0.5).path
        for suffix in ("onnx", "tflite")
    }


@pytest.mark.parametrize(
    ("nms", "resize"), [*zip(NMS_KINDS, ["letterbox", "stretch", "letterbox"], strict=True)]
)
@pytest.mark.slow
def test_onnx_gives_detects_results(small_model, tmp_path, nms, resize):
    options = {"nms": nms, "resize": resize}
    export_model(small_model, tmp_path / "m.onnx", kind="detections", score=0.4, **options)
    onnx.checker.check_model(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    with Detector(small_model, score=0.4, runtime="numpy", **options) as detector:
        flat = ((1, 1), {"iou": 1})  # its scores tie, so rounding would choose what NMS keeps
        for size, given in [((131, 50), {}), ((20, 300), {"score": 0.3, "iou": 0.2}), flat]:
            batch = np.stack([picture(*size, seed) for seed in (0, 1)])
            feeds = {f"{name}_threshold": np.array(given[name], np.float32) for name in given}
            found = records(*session.run(RESULTS, {"images": batch, **feeds}))
            for rows, pixels in zip(found, batch, strict=True):
                assert rows
                assert_same_records(rows, detector.detect(pixels, **given).records())


def test_onnx_when_nothing_is_found(files):
    feeds = {"images": picture(9, 9)[None], "score_threshold": np.array(1, np.float32)}
    boxes, scores, classes, counts, names = onnxruntime.InferenceSession(files["onnx"]).run(
        None, feeds
    )
    assert (boxes.shape, scores.shape, classes.dtype) == ((1, 0, 4), (1, 0), np.int32)
    assert (counts.tolist(), names.tolist()) == ([0], ["class_0", "class_1", "class_2"])


@pytest.mark.parametrize(
    ("nms", "score", "iou", "most"),
    [
        ("default", 0.25, 0.45, 7),
        ("greedynms", 0.25, 0.45, 1000),  # more room than candidates
        ("diounms", 1, 0.45, 5),  # nothing
        ("default", 0, 0.02, 100),  # so many are suppressed that NMS must fetch more
        ("default", 0, 1, 1000),  # none are
    ],
)
def test_tflite_gives_the_best_of_detects_results(small_model, tmp_path, nms, score, iou, most):
    options, pixels = {"nms": nms, "score": score, "iou": iou}, picture(96, 64)
    path = tmp_path / "m.tflite"
    export_model(small_model, path, kind="detections", max_detections=most, **options)
    with Detector(small_model, runtime="numpy", **options) as detector:
        assert_same_records(run_tflite(path, pixels), detector.detect(pixels)[:most].records())


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_tflite_keeps_the_network_on_xnnpack(tmp_path, precision):
    model, pixels = seeded_model(cfg_text().replace("channels=3", "channels=1")), picture(96, 64)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    path, data = tmp_path / "m.tflite", tmp_path if precision == "int8" else None
    export_model(model, path, kind="detections", precision=precision, data=data)
    with Detector(path) as detector:
        expected = detector.detect(pixels)[:100]
    if precision == "float32":
        assert_same_records(run_tflite(path, pixels), expected.records())
    else:  # whole steps make ties, and a grey level may fall either side of one
        scores = [row["score"] for row in run_tflite(path, pixels)]
        assert scores == pytest.approx(expected.scores, abs=0.02)

    codes = schema.ModelT.InitFromPackedBuf(path.read_bytes()).operatorCodes
    assert schema.BuiltinOperator.CUSTOM not in {code.builtinCode for code in codes}
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    operators = interpreter._get_ops_details()
    delegated = {i for op in operators if op["op_name"] == "DELEGATE" for i in op["inputs"]}
    kernels = {op["inputs"][1] for op in operators if op["op_name"] == "CONV_2D"}
    assert len(kernels) == len(model.weights)
    assert kernels <= delegated


@pytest.mark.parametrize("suffix", ["onnx", "tflite"])
@pytest.mark.parametrize("runtime", [None, "openvino"])
def test_detect_applies_its_own_settings(files, small_model, suffix, runtime):
    settings = {"score": 0.005, "iou": 0.7, "classes": [0, 2], "nms": "diounms"}
    with Detector(files[suffix], runtime=runtime, **settings) as detector:
        found = detector.detect(picture(131, 50))
    with Detector(small_model, runtime="numpy", **settings) as detector:
        assert_same_records(found.records(), detector.detect(picture(131, 50)).records())
    assert len(found) > 100
    assert found.scores.min() < 0.25


def test_verify_runs_the_whole_file(files, small_model, tmp_path):
    assert all(verify(path, small_model).passed for path in files.values())
    # A fault behind the feature maps, which `detect` would never meet.
    model = onnx.load(files["onnx"])
    (last,) = (node for node in model.graph.node if "scores" in node.output)
    last.output[0] = "right"
    model.graph.node.append(onnx.helper.make_node("Sqrt", ["right"], ["scores"]))
    onnx.save(model, tmp_path / "m.onnx")
    assert "detections differ" in verify(tmp_path / "m.onnx", small_model).faults[0]


def test_verify_checks_every_row_of_a_full_list(small_model, tmp_path, monkeypatch):
    path = export_model(
        small_model, tmp_path / "m.tflite", kind="detections", max_detections=1
    ).path
    report = verify(path, small_model, [picture(96, 64, seed) for seed in range(4)])
    assert (report.passed, report.detections.kept, report.detections.total) == (True, 4, 4)
    right = WholeInLiteRT._results
    for name, fault in (("boxes", 200), ("scores", 0.2)):

        def wrong(*arguments, name=name, fault=fault):
            results = right(*arguments)
            return {**results, name: results[name] + fault}

        monkeypatch.setattr(WholeInLiteRT, "_results", wrong)
        assert "detections differ" in verify(path, small_model).faults[0]


def test_a_file_that_has_lost_its_feature_maps_is_refused(files, tmp_path):
    model = onnx.load(files["onnx"])
    del model.graph.value_info[:]
    onnx.save(model, tmp_path / "m.onnx")
    with pytest.raises(InputError, match="changed since its export"):
        Detector(tmp_path / "m.onnx")


def test_inspect_shows_the_fixed_shapes(files, capsys):
    assert run_command(["inspect", str(files["tflite"])]) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("[1, 64, 96, 3]", "[1, 100, 4]", "above 0.5"))
