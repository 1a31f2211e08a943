"""COCO's average precision, by faster-coco-eval, and COCO's results file."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.darknet.stock import COCO_NAMES
from core.datasets.classes import name_key
from core.datasets.record import Dataset, LabelledImage
from core.detection.result import Detections
from core.errors import require_extra
from core.files import PathName, staged_files

# COCO numbers its 80 classes from 1 to 90.
COCO_IDS = tuple(sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}))
_MOST_DETECTIONS = 100  # of one class in one picture
# COCO has no `difficult`, but it ignores a box whose area is outside every size range.
_IGNORED_AREA = -1.0


class CocoScores(NamedTuple):
    """In 0..1, or None where there is no box to find."""

    ap: float | None
    ap50: float | None
    ap75: float | None
    ap_small: float | None
    ap_medium: float | None
    ap_large: float | None
    ar100: float | None

    @classmethod
    def mean(cls, classes: Sequence["CocoScores"]) -> "CocoScores":
        columns = ([v for v in column if v is not None] for column in zip(*classes, strict=True))
        return cls(*(sum(column) / len(column) if column else None for column in columns))


def require_scorer() -> None:
    require_extra("eval", "COCO's scores", "faster_coco_eval")


def _corner_and_size(boxes: NDArray[np.float32]) -> NDArray[np.float64]:
    wide = boxes.astype(np.float64)
    wide[:, 2:] -= wide[:, :2]
    return wide


def class_scores(
    images: Sequence[LabelledImage], detections: Sequence[Detections], class_ids: Sequence[int]
) -> dict[int, CocoScores]:
    """Classes are scored one at a time, on just their own pictures, which keeps memory low."""
    pictures = defaultdict(list)
    for image, found in zip(images, detections, strict=True):
        for class_id in {*image.class_ids.tolist(), *found.class_ids.tolist()}:
            pictures[class_id].append((image, found))
    return {class_id: _score(class_id, pictures[class_id]) for class_id in class_ids}


def _score(class_id: int, pictures: list[tuple[LabelledImage, Detections]]) -> CocoScores:
    from faster_coco_eval import COCO, COCOeval_faster

    def indexed(annotations: Iterator[dict[str, Any]]) -> Any:
        index = COCO()
        index.dataset = {
            "images": [{"id": number} for number in range(len(pictures))],
            "categories": [{"id": 1}],
            "annotations": [
                {"id": number, "category_id": 1, **annotation}
                for number, annotation in enumerate(annotations, start=1)
            ],
        }
        index.createIndex()
        return index

    images, detections = zip(*pictures, strict=True)
    scorer = COCOeval_faster(
        indexed(_truths(class_id, images)), indexed(_claims(class_id, detections)), "bbox"
    )
    scorer.evaluate()
    scorer.accumulate()
    # By IoU, recall and size range; -1 where a range has no box.
    precision = np.asarray(scorer.eval["precision"])[:, :, 0, :, -1]
    recall = np.asarray(scorer.eval["recall"])[:, 0, 0, -1]
    whole, small, medium, large = np.moveaxis(precision, -1, 0)
    parts = (whole, whole[0], whole[5], small, medium, large, recall)
    return CocoScores(*(float(part.mean()) if part.min() >= 0 else None for part in parts))


def _truths(class_id: int, images: Sequence[LabelledImage]) -> Iterator[dict[str, Any]]:
    for number, image in enumerate(images):
        for row in np.flatnonzero(image.class_ids == class_id).tolist():
            x0, y0, x1, y1 = image.boxes[row].tolist()
            yield {
                "image_id": number,
                "bbox": [x0, y0, x1 - x0, y1 - y0],
                "area": _IGNORED_AREA if image.difficult[row] else float(image.areas[row]),
                "iscrowd": int(image.crowd[row]),
            }


def _claims(class_id: int, detections: Sequence[Detections]) -> Iterator[dict[str, Any]]:
    for number, found in enumerate(detections):
        rows = np.flatnonzero(found.class_ids == class_id)
        if len(rows) > _MOST_DETECTIONS:
            rows = rows[np.argsort(-found.scores[rows], kind="stable")[:_MOST_DETECTIONS]]
        boxes, scores = found.boxes[rows].tolist(), found.scores[rows].tolist()
        for (x0, y0, x1, y1), score in zip(boxes, scores, strict=True):
            box = [x0, y0, x1 - x0, y1 - y0]
            yield {"image_id": number, "bbox": box, "area": box[2] * box[3], "score": score}


def write_results(output: PathName, dataset: Dataset, detections: Sequence[Detections]) -> None:
    """Write the file that COCO's server and `pycocotools.COCO.loadRes` take."""
    categories = _category_ids(dataset)
    with staged_files(output) as stage, stage.open("w", encoding="utf-8") as file:
        file.write("[")
        separator = "\n"
        for image_id, found in zip(_image_ids(dataset.images), detections, strict=True):
            rows = [
                {"image_id": image_id, "category_id": category, "bbox": box, "score": score}
                for class_id, box, score in zip(
                    found.class_ids.tolist(),
                    _corner_and_size(found.boxes).round(3).tolist(),
                    found.scores.astype(float).round(6).tolist(),
                    strict=True,
                )
                if (category := categories[class_id]) is not None
            ]
            if rows:
                file.write(separator + json.dumps(rows)[1:-1])
                separator = ",\n"
        file.write("\n]\n")


def _category_ids(dataset: Dataset) -> Sequence[int | None]:
    if dataset.category_ids:
        return dataset.category_ids
    is_coco = list(map(name_key, dataset.names or ())) == list(map(name_key, COCO_NAMES))
    return COCO_IDS if is_coco else range(dataset.classes)


def _image_ids(images: Sequence[LabelledImage]) -> Sequence[int | str | None]:
    """The first of these that tells all pictures apart: their ids, COCO's numbers, stems, paths."""
    stems = [Path(image.path).stem for image in images]
    numbers = [re.fullmatch(r"(?:COCO_.+_)?(\d{1,15})", stem) for stem in stems]
    choices: list[Sequence[int | str | None]] = [
        [image.image_id for image in images],
        [int(number[1]) if number else None for number in numbers],
        stems,
    ]
    distinct = (ids for ids in choices if len(set(ids) - {None}) == len(images))
    return next(distinct, [image.path for image in images])
