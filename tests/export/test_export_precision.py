"""Quantisation's parts, the measure of drift, and the accuracy that reduced precision keeps."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

from core import Detections, Detector, verify
from core.evaluation.drift import Drift
from core.export.flatbuffer import Op
from core.export.int8.balance import balance
from core.export.int8.groups import group_labels
from core.export.int8.quantise import round_kernel
from core.export.int8.ranges import Levels
from core.export.int8.statistics import measure
from core.export.tflite import to_lite_model
from core.export.write import export_model
from core.support.size import Size
from tests.helpers import cfg_text, freeze, picture, seeded_model


def found(*rows):
    table = np.array(rows, np.float32).reshape(-1, 6)
    return Detections(table[:, 2:], table[:, 1], table[:, 0].astype(np.int32), Size(99, 99), ())


def test_drift_by_hand():
    before = found(
        (0, 0.9, 0, 0, 10, 10),  # moves by a pixel
        (0, 0.8, 0, 0, 10, 7),  # is lost, since its only partner is taken
        (1, 0.26, 20, 20, 30, 30),  # slips below the threshold
        (1, 0.15, 40, 40, 50, 50),  # counts on neither side
        (2, 0.5, 60, 60, 70, 70),  # changes its class
    )
    after = found(
        (0, 0.8, 0, 0, 10, 9),
        (1, 0.24, 20, 20, 30, 30),
        (1, 0.12, 40, 40, 50, 50),
        (3, 0.5, 60, 60, 70, 70),
    )
    drift = Drift()
    for pair in ((before, after), (found(), found())):
        drift.add(*pair, threshold=0.25, pixel=1)
    assert (drift.kept, drift.moved, drift.lost, drift.new) == (0, 2, 2, 1)
    assert drift.score_changes == pytest.approx([0.1, 0.02], abs=1e-6)
    assert drift.overlaps == pytest.approx([0.9, 1])


def test_ties_chain():
    assert group_labels(6, [(4, 5), (1, 3), (5, 3)]).tolist() == [0, 1, 2, 1, 1, 1]


def test_levels_hold_zero_exactly():
    assert Levels.spanning(-1, 4.1) == (pytest.approx(0.02), -78)
    assert Levels.spanning(2, 5.1) == (pytest.approx(0.02), -128)
    assert Levels.spanning(0, 0).step > 0


def test_rounding_errors_cancel_within_a_window():
    kernel = np.random.default_rng(0).uniform(-127, 127, (40, 3, 3, 50)).astype(np.float32)
    rounded = round_kernel(kernel)
    assert (rounded % 1 == 0).all()
    assert np.abs(rounded - kernel).max() < 1
    ours, plain = ((values - kernel).sum(axis=(1, 2)).std() for values in (rounded, kernel.round()))
    assert ours < plain / 2
    assert (round_kernel(kernel[:, :1, :1]) == kernel[:, :1, :1].round()).all()


@pytest.mark.parametrize("name", ["small", "every_layer"])
def test_balancing_changes_channels_and_not_results(name):
    model = seeded_model(cfg_text(name))
    description = model.description
    lite = to_lite_model(freeze(model, "heads"), description)
    canvases = np.random.default_rng(0).random((2, *description.network.input_shape), np.float32)
    before = measure(lite, description, canvases, 2)
    predicted = dict(before)
    balance(lite, predicted)
    after = measure(lite, description, canvases, 2)
    for index, statistics in after.items():
        np.testing.assert_allclose(statistics.sample, predicted[index].sample, atol=1e-4)
    for output in lite.graph.outputs:
        np.testing.assert_allclose(after[output].sample, before[output].sample, atol=1e-4)
    assert max(np.abs(after[n].high - before[n].high).max() for n in after) > 0.1


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("precision", "share"), [("float32", 1e-4), ("int8", 0.1)])
def test_mish_past_the_range_of_exp(tmp_path, precision, share):
    model = seeded_model(cfg_text("every_layer"))
    first, *rest = model.weights
    model = replace(model, weights=[first._replace(kernel=300 * first.kernel), *rest])
    pixels, photo = picture(64, 96), str(tmp_path / "photo.png")
    Image.fromarray(pixels).save(photo)
    export_model(model, tmp_path / "m.tflite", precision=precision, data=tmp_path)
    with Detector(model) as exact, Detector(tmp_path / "m.tflite") as lite:
        maps = [each.runtime.run(pixels[None] / np.float32(255)) for each in (exact, lite)]
    for expected, actual in zip(*maps, strict=True):
        # Int8 keeps only the range that decoding can tell apart.
        within = np.abs(expected) < 4
        assert within.any()
        assert np.abs(actual - expected)[within].mean() < share * expected.std()


def keeps_the_detections(report, score_change, overlap):
    drift = report.detections
    assert drift.total > 15
    return (
        report.passed
        and drift.lost + drift.new <= 0.05 * drift.total
        and np.median(drift.score_changes) < score_change
        and np.median(drift.overlaps) > overlap
    )


@pytest.mark.slow
def test_int8_on_pictures_that_played_no_part(shared, tmp_path, monkeypatch):
    """The quantiser's constants were chosen on coco-val128 and coco-calibration, so use neither."""
    tiny, photos = shared / "models/yolov3-tiny.weights", shared / "images"
    path, data = tmp_path / "m.tflite", shared / "datasets/coco-calibration"
    monkeypatch.setattr("core.export.write._verify", lambda *_: None)  # on the pictures it saw
    export_model(tiny, path, precision="int8", data=data)
    assert keeps_the_detections(verify(path, tiny, photos), 0.03, 0.95)
    # The control: a model that was calibrated on a dim picture must miss the same bounds.
    Image.fromarray(picture(96, 64) // 4).save(tmp_path / "dim.png")
    control = export_model(tiny, tmp_path / "control.tflite", precision="int8", data=tmp_path)
    assert not keeps_the_detections(verify(control.path, tiny, photos), 0.03, 0.95)

    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    (graph,) = model.subgraphs
    convolved = [
        graph.tensors[op.inputs[0]].type
        for op in graph.operators
        if model.operatorCodes[op.opcodeIndex].builtinCode == Op.CONV_2D
    ]
    assert convolved == [schema.TensorType.INT8] * 13
    assert path.stat().st_size < 9.2e6


@pytest.mark.slow
def test_bfloat16_keeps_tinys_detections(shared, tmp_path):
    tiny, photos = shared / "models/yolov3-tiny.weights", shared / "images"
    written = export_model(tiny, tmp_path / "m.pb", precision="bfloat16", data=photos)
    assert keeps_the_detections(written.verification, 0.01, 0.98)
