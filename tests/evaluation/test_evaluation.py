import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from core import evaluate_model, find_anchors, make_sample_data
from core.cli import run_command
from core.darknet.stock import COCO_NAMES
from core.datasets.classes import match_classes
from core.datasets.read import read_dataset
from core.datasets.record import Dataset, LabelledImage
from core.detection.result import Detections
from core.detector import Detector
from core.evaluation.coco import write_results
from core.evaluation.folder import worst_pictures, write_folder
from core.evaluation.report import EVAL_SCORE, evaluate, score_detections
from core.evaluation.voc import mean_ap
from core.sample import WEIGHTS
from core.support.errors import InputError
from core.support.size import Size
from tests import labelled
from tests.helpers import assert_refused, yolov3
from tests.labelled import FORMATS, NAMES, write

SIZE = Size(1000, 100)


def square(slot):
    return [100 * slot, 0, 100 * slot + 50, 50]


def truth(boxes, difficult=(), crowd=()):
    rows = np.arange(len(boxes))
    flags = np.isin(rows, difficult), np.isin(rows, crowd)
    boxes = np.float32(boxes).reshape(-1, 4)
    return LabelledImage("", SIZE, boxes, np.int32(rows * 0), *flags, np.full(len(rows), 2500.0))


def found(rows, names=NAMES, size=SIZE):
    """`rows` are x0, y0, x1, y1, score, class."""
    rows = np.float32(rows).reshape(-1, 6)
    rows = rows[np.argsort(-rows[:, 4], kind="stable")]
    return Detections(rows[:, :4], rows[:, 4], np.int32(rows[:, 5]), size, names)


def claims(*pairs):
    return found([[*square(slot), score, 0] for slot, score in pairs])


def figures(images, detections):
    return score_detections(Dataset(images, NAMES, Path(), "test"), detections).to_dict()


def test_voc_ap_and_f1_by_hand():
    image = truth([square(slot) for slot in range(4)])
    # Hit, repeat, hit, hit, false: precision 1, 1/2, 2/3, 3/4, 3/5.
    detections = claims((0, 0.9), (0, 0.8), (1, 0.7), (2, 0.6), (9, 0.5))
    result = figures([image], [detections])
    assert result["voc_ap50"] == mean_ap([image], [detections]) == (1 + 0.75 + 0.75) / 4
    assert result["voc11_ap50"] == pytest.approx((3 * 1 + 5 * 0.75) / 11)
    assert result["best_f1"] == {"score": 0.55, "f1": 0.75, "precision": 0.75, "recall": 0.75}


def test_a_recall_of_exactly_three_tenths_counts():
    image = truth([square(slot) for slot in range(10)])
    result = figures([image], [claims((0, 0.9), (1, 0.8), (2, 0.7))])
    assert result["voc11_ap50"] == pytest.approx(4 / 11)


def test_the_iou_that_a_hit_needs_can_be_set():
    image, detections = truth([square(0)]), found([[0, 0, 50, 30, 0.9, 0]])
    assert [mean_ap([image], [detections], least) for least in (0.5, 0.75)] == [1, 0]


def test_no_threshold_is_put_between_equal_scores():
    best = figures([truth([square(0)])], [claims((0, 0.5), (1, 0.5), (2, 0.5))])["best_f1"]
    assert best["f1"] == 0.5
    assert best["score"] < 0.5


def test_difficult_boxes_and_crowds_count_neither_way():
    image = truth([square(0), square(1), square(2), [300, 0, 700, 100]], [1, 2], [3])
    result = figures([image], [claims((1, 0.9), (4, 0.8), (5, 0.7), (0, 0.6))])
    assert [result["ap"], result["voc_ap50"], result["best_f1"]["f1"]] == pytest.approx([1, 1, 1])


def test_false_alarms_on_an_empty_image_count():
    result = figures([truth([square(0)]), truth([])], [claims((0, 0.5)), claims((0, 0.9))])
    assert [result["ap50"], result["voc_ap50"]] == pytest.approx([0.5, 0.5])


def test_no_detections_score_zero_and_no_boxes_is_an_error():
    result = figures([truth([square(0)])], [claims()])
    assert (result["ap"], result["voc11_ap50"], result["ap_small"]) == (0, 0, None)
    with pytest.raises(InputError, match="no box to find"):
        figures([truth([])], [claims()])


@pytest.mark.parametrize("seed", range(3))
def test_scores_and_results_agree_with_pycocotools(tmp_path, seed):
    rng, scenes = np.random.default_rng(seed), labelled.random_scenes(seed, 40)
    document = labelled.coco_document(scenes)
    for annotation in document["annotations"]:
        annotation.update(iscrowd=int(rng.random() < 0.15), area=annotation["area"] * 0.9)
    labelled.write_images(tmp_path, scenes)
    file = write(tmp_path / "labels.json", json.dumps(document))
    names = ("dog", "cow", "traffic light", "cat")
    dataset = match_classes(read_dataset(file), names)
    detections = []
    for index, image in enumerate(dataset.images):
        picks = np.repeat(np.arange(len(image.boxes)), 3 if index else 120)
        corners = image.boxes[picks] + rng.normal(0, 3, (len(picks), 4))
        boxes = np.sort(corners.reshape(-1, 2, 2), axis=1).reshape(-1, 4).round(3)
        classes = np.where(rng.random(len(picks)) < 0.9, image.class_ids[picks], index % 4)
        detections.append(found(np.column_stack([boxes, rng.random(len(picks)), classes]), names))
    write_results(tmp_path / "results.json", dataset, detections)
    labels = COCO(file)
    reference = COCOeval(labels, labels.loadRes(str(tmp_path / "results.json")), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    ours = [-1 if score is None else score for score in score_detections(dataset, detections).coco]
    assert 0.05 < ours[0] < 0.9
    np.testing.assert_allclose(ours, reference.stats[[0, 1, 2, 3, 4, 5, 8, 8]], atol=1e-9)


def test_a_crowded_picture_gets_its_true_ap(tmp_path, caplog):
    rng = np.random.default_rng(0)
    boxes = [(x, y, x + 8, y + 8, 0) for x in range(0, 200, 10) for y in range(0, 120, 10)]
    scenes = [("crowd", (200, 120), boxes)]
    labelled.write_images(tmp_path, scenes)
    file = write(tmp_path / "labels.json", json.dumps(labelled.coco_document(scenes)))
    dataset = read_dataset(file)
    corners = (np.repeat(dataset.images[0].boxes, 2, 0) + rng.normal(0, 0.5, (480, 4))).round(3)
    detections = [found(np.column_stack([corners, rng.random(480), np.zeros(480)]))]
    write_results(tmp_path / "results.json", dataset, detections)
    labels = COCO(file)
    reference = COCOeval(labels, labels.loadRes(str(tmp_path / "results.json")), "bbox")
    reference.params.maxDets = [100, 10_000]
    reference.evaluate()
    reference.accumulate()
    precision, recall = reference.eval["precision"][:, :, 0, 0], reference.eval["recall"][:, 0, 0]
    result = score_detections(dataset, detections).to_dict()
    np.testing.assert_allclose(
        [result[key] for key in ("ap", "ap50", "ar100", "ar")],
        [precision[..., 1].mean(), precision[0, :, 1].mean(), *recall.mean(axis=0)],
        atol=1e-9,
    )
    assert precision[0, :, 0].mean() < 0.45 < 0.7 < result["ap50"]
    assert result["max_detections"] == 480 and "240 objects of one class" in caplog.text


def test_results_of_a_coco_model_take_cocos_numbers(tmp_path):
    image = replace(truth([]), path="val/COCO_val2014_000000000139.jpg")
    detections = found([[1, 2, 4, 8, 0.5, 11], [1, 2, 4, 8, 0.25, 79]], COCO_NAMES)
    write_results(tmp_path / "r.json", Dataset([image], COCO_NAMES, Path(), ""), [detections])
    assert json.loads((tmp_path / "r.json").read_text()) == [
        {"image_id": 139, "category_id": 13, "bbox": [1, 2, 3, 6], "score": 0.5},
        {"image_id": 139, "category_id": 90, "bbox": [1, 2, 3, 6], "score": 0.25},
    ]


def test_the_folder_shows_the_worst_pictures_and_no_stale_ones(tmp_path):
    names = ("猫", "$\\bad{$", "dog")
    dataset = read_dataset(labelled.beside(tmp_path / "data", names=names))
    rows = [[], [8, 16, 24, 120, 0.8, 1], [0, 0, 9, 9, 0.9, 1]]
    report = score_detections(dataset, [found(row, names) for row in rows])
    assert [Path(one.image.path).stem for one in worst_pictures(report)] == ["a", "empty"]
    output = write(tmp_path / "report/worst_05.jpg", "the user's own").parent
    write_folder(output, score_detections(dataset, [found(rows[2], names)] * 3))
    assert (output / "worst_03.jpg").exists()
    write_folder(output, report)
    assert sorted(file.name for file in output.glob("[!.]*")) == [
        *("classes.png", "coco_results.json", "precision_recall.png", "report.json"),
        *("worst_01.jpg", "worst_02.jpg", "worst_05.jpg"),
    ]
    with Image.open(output / "worst_01.jpg") as worst:
        # The missed box's left edge is at x = 10 of 100.
        np.testing.assert_allclose(worst.getpixel((102, 400)), (255, 190, 0), atol=70)


@pytest.fixture(scope="module")
def own_boxes(small_pb, tmp_path_factory):
    """Scenes labelled with some of what the small model finds, and names for its classes."""
    folder = tmp_path_factory.mktemp("own")
    scenes = [(f"{index}", (120 + 10 * index, 100), []) for index in range(3)]
    labelled.write_images(folder, scenes)
    with Detector(small_pb, score=0.1) as detector:
        for name, _, boxes in scenes:
            result = detector.detect(folder / f"{name}.png")
            result = result[(result.boxes[:, 2:] - result.boxes[:, :2]).min(axis=1) > 5][:20:2]
            boxes += np.column_stack([np.int32(result.boxes.round()), result.class_ids]).tolist()
        names = [f"kind {index}" for index in range(len(detector.names))]
    return scenes, names, write(folder / "model.names", "\n".join(names))


def test_every_format_gives_the_same_score(small_pb, own_boxes, tmp_path):
    scenes, names, names_file = own_boxes
    scores = []
    with Detector(small_pb, score=0.1, names=names_file) as detector:
        for layout, writer in FORMATS.items():
            dataset = read_dataset(writer(tmp_path / layout, scenes, names), purpose="eval")
            result = evaluate(detector, dataset).to_dict()
            scores.append([result[key] for key in ("ap", "ap50", "voc_ap50", "voc11_ap50")])
    assert 0.05 < scores[0][1] < 1
    np.testing.assert_allclose(scores, [scores[0]] * len(FORMATS), atol=1e-9)


def test_the_command_prints_and_writes_the_same_figures(small_pb, own_boxes, tmp_path, capsys):
    scenes, names, names_file = own_boxes
    data = labelled.voc(tmp_path / "data", scenes, names)
    words = ["eval", "--model", small_pb, "--names", names_file, "--data", data]

    def run(*more):
        assert run_command([str(word) for word in (*words, *more)]) == 0
        return capsys.readouterr().out

    printed = json.loads(run("--json", "-"))
    assert (printed["split"], printed["settings"]["score"]) == ("val", 0.005)
    table = run("--json", tmp_path / "a.json", "--results", tmp_path / "b.json")
    assert json.loads((tmp_path / "a.json").read_text()) == printed
    assert len(json.loads((tmp_path / "b.json").read_text())) == printed["detections"]
    assert f"AP50 {100 * printed['ap50']:.2f}" in table
    assert all(row["name"] in table for row in printed["classes"])
    # Typing the advised threshold keeps exactly the detections that gave the best F1.
    again = json.loads(run("--json", "-", "--score", re.search(r"--score (\S+)", table)[1]))
    assert again["best_f1"]["f1"] == printed["best_f1"]["f1"]


def test_a_trimmed_letterbox_is_on_record(tmp_path):
    data = make_sample_data(tmp_path / "shapes", count=4)
    assert evaluate_model(WEIGHTS, data, size="auto").settings["size"] == "auto"


def test_outputs_never_replace_inputs_or_each_other(small_pb, tmp_path):
    data = labelled.roboflow_coco(tmp_path)
    words = ["eval", "--model", str(small_pb), "--data", str(data)]
    for taken in (data / "valid/_annotations.coco.json", data / "valid/a.png", small_pb):
        with pytest.raises(InputError, match="also an input"):
            run_command([*words, "--json", str(taken)])
    with pytest.raises(InputError, match="need different names"):
        run_command([*words, "--json", f"{tmp_path}/a", "--results", f"{tmp_path}/a"])


@pytest.mark.parametrize(
    ("layout", "data", "taken"),
    [
        ("coco", "", "annotations/instances_train2017.json"),
        ("coco", "", "train2017/a.png"),
        ("coco", "annotations/instances_val2017.json", "annotations/instances_train2017.json"),
        ("roboflow", "data.yaml", "train/labels/a.txt"),
        ("roboflow", "valid/images", "train/images/a.png"),
        (
            "voc",
            "VOCdevkit/VOC2007/ImageSets/Main/val.txt",
            "VOCdevkit/VOC2007/ImageSets/Main/train.txt",
        ),
    ],
)
def test_no_file_of_any_split_is_ever_replaced(small_pb, tmp_path, layout, data, taken):
    FORMATS[layout](tmp_path)
    given = ["--data", str(tmp_path / data), "--overwrite"]
    commands = [
        ["eval", "--model", str(small_pb), *given, flag] for flag in ("--results", "--json")
    ]
    commands += [["anchors", *given, "--plot"]] * taken.endswith(".png")
    for words in commands:
        with pytest.raises(InputError, match="also an input"):
            run_command([*words, str(tmp_path / taken)])


def test_a_users_own_files_stay(small_pb, own_boxes, tmp_path):
    scenes, names, names_file = own_boxes
    data, mine = labelled.beside(tmp_path / "data", scenes, names), tmp_path / "out/worst_05.jpg"
    write(mine, "mine")
    for outputs in ({"output": mine.parent}, {"results": mine}):
        with pytest.raises(InputError, match="add --overwrite"):
            evaluate_model(small_pb, data, names=names_file, **outputs)
    with pytest.raises(InputError, match="add --overwrite"):
        find_anchors(data, 2, plot=mine)
    evaluate_model(small_pb, data, names=names_file, output=mine.parent, overwrite=True)
    assert mine.read_text() == "mine"  # three pictures fill only worst_01 to worst_03
    for _ in range(2):  # our own chart is replaced, and is no picture of the data
        find_anchors(data, 2, plot=data / "anchors.png")
    assert len(read_dataset(data)) == len(scenes)


def test_a_class_mismatch_is_reported_before_a_runtime_loads(
    small_pb, own_boxes, tmp_path, monkeypatch
):
    monkeypatch.setattr(Detector, "__init__", lambda *_, **__: pytest.fail("a runtime was loaded"))
    with pytest.raises(InputError, match="the model has no class 'cat'"):
        evaluate_model(small_pb, labelled.beside(tmp_path), names=own_boxes[2])


def test_bad_data_is_one_line(small_pb, tmp_path):
    write(labelled.beside(tmp_path) / "a.txt", "0 50 40 20 20")
    assert_refused(yolov3("eval", "--model", small_pb, "--data", tmp_path), "a.txt, line 1")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "with_cfg", "resize", "darknet"),
    [
        ("yolov3-tiny", False, None, (24.69, 45.36)),
        ("yolov3-tiny", True, "stretch", (16.14, 28.95)),
        ("yolo-fastest-1.1", True, None, (16.42, 36.29)),
        ("yolo-fastest-1.1", True, "letterbox", (16.17, 35.31)),
    ],
)
def test_darknets_accuracy_is_reproduced(shared, model, with_cfg, resize, darknet):
    weights, cfg = (shared / "models" / f"{model}.{suffix}" for suffix in ("weights", "cfg"))
    with Detector(weights, cfg=cfg if with_cfg else None, resize=resize, score=EVAL_SCORE) as net:
        scores = evaluate(net, read_dataset(shared / "datasets/coco-val128")).coco
    np.testing.assert_allclose([100 * scores.ap, 100 * scores.ap50], darknet, atol=0.05)
