"""COCO's average precision, by faster-coco-eval, and COCO's results file."""

import gc
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..darknet.stock import COCO_NAMES
from ..datasets.classes import name_key
from ..datasets.record import Dataset, LabelledImage
from ..detection.result import Detections
from ..support.errors import require_extra

# COCO numbers its 80 classes from 1 to 90.
COCO_IDS = tuple(sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}))
COCO_CAP = 100  # the detections of one class in one picture that COCO reads
# COCO has no `difficult`, but it ignores a box whose area is outside every size range.
_IGNORED_AREA = -1.0

Columns = dict[str, NDArray[Any]]  # by COCO's names for an annotation's fields
Annotations = list[dict[str, Any]]


class CocoScores(NamedTuple):
    """In 0..1, or None where there is no box to find."""

    ap: float | None
    ap50: float | None
    ap75: float | None
    ap_small: float | None
    ap_medium: float | None
    ap_large: float | None
    ar100: float | None
    ar: float | None  # with as many detections as AP has

    @classmethod
    def mean(cls, classes: Sequence["CocoScores"]) -> "CocoScores":
        columns = ([v for v in column if v is not None] for column in zip(*classes, strict=True))
        return cls(*(sum(column) / len(column) if column else None for column in columns))


def require_scorer() -> None:
    require_extra("eval", "evaluation", "faster_coco_eval")


def _corner_and_size(boxes: NDArray[np.float32]) -> NDArray[np.float64]:
    wide = boxes.astype(np.float64)
    wide[:, 2:] -= wide[:, :2]
    return wide


def most_of_one_class(class_ids: Iterable[NDArray[np.int32]]) -> int:
    """In any one of these pictures, if that is above COCO's cap; else the cap."""
    counts = (int(np.bincount(ids).max()) for ids in class_ids if len(ids) > COCO_CAP)
    return max([COCO_CAP, *counts])


def class_scores(
    images: Sequence[LabelledImage],
    detections: Sequence[Detections],
    class_ids: Sequence[int],
    cap: int,
) -> dict[int, CocoScores]:
    """Classes are scored one at a time, on just their own pictures, which keeps memory low."""
    truths = _columns(images)
    difficult = np.concatenate([image.difficult for image in images])
    areas = np.concatenate([image.areas for image in images])
    truths["area"] = np.where(difficult, _IGNORED_AREA, areas)
    truths["iscrowd"] = np.concatenate([image.crowd for image in images]).astype(np.int8)
    claims = _columns(detections)
    claims["area"] = claims["bbox"][:, 2] * claims["bbox"][:, 3]
    claims["score"] = np.concatenate([found.scores for found in detections])
    scores = {}
    for class_id in class_ids:
        with _collector_paused():
            scores[class_id] = _score(
                class_id, _rows_of(class_id, truths, cap), _rows_of(class_id, claims, cap), cap
            )
    return scores


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Making this many dicts would set off a walk of the whole heap, again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _columns(pictures: Sequence[LabelledImage] | Sequence[Detections]) -> Columns:
    counts = [len(one.boxes) for one in pictures]
    return {
        "id": np.arange(1, sum(counts) + 1),
        "image_id": np.repeat(np.arange(len(pictures)), counts),
        "category_id": np.concatenate([one.class_ids for one in pictures]),
        "bbox": _corner_and_size(np.concatenate([one.boxes for one in pictures])),
    }


def _rows_of(class_id: int, columns: Columns, cap: int) -> Annotations:
    rows = np.flatnonzero(columns["category_id"] == class_id)
    # Detections come best first, and COCO reads only so many.
    if "score" in columns:
        pictures = columns["image_id"][rows]
        rows = rows[np.arange(len(rows)) - np.searchsorted(pictures, pictures) < cap]
    values = zip(*(column[rows].tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=False)) for row in values]


def _score(class_id: int, truths: Annotations, claims: Annotations, cap: int) -> CocoScores:
    from faster_coco_eval import COCO, COCOeval_faster

    pictures = [{"id": number} for number in {row["image_id"] for row in truths + claims}]

    def indexed(rows: Annotations) -> Any:
        index = COCO()
        index.dataset = {"images": pictures, "categories": [{"id": class_id}], "annotations": rows}
        index.createIndex()
        return index

    scorer = COCOeval_faster(indexed(truths), indexed(claims), "bbox")
    scorer.params.maxDets = sorted({COCO_CAP, cap})
    scorer.evaluate()
    scorer.accumulate()
    # By IoU, recall and size range; -1 where a range has no box.
    precision = np.asarray(scorer.eval["precision"])[:, :, 0, :, -1]
    recall = np.asarray(scorer.eval["recall"])[:, 0, 0]
    whole, small, medium, large = np.moveaxis(precision, -1, 0)
    parts = (whole, whole[0], whole[5], small, medium, large, recall[:, 0], recall[:, -1])
    return CocoScores(*(float(part.mean()) if part.min() >= 0 else None for part in parts))


def write_results(path: Path, dataset: Dataset, detections: Sequence[Detections]) -> None:
    """Write the file that COCO's server and `pycocotools.COCO.loadRes` take."""
    categories = _category_ids(dataset)
    with path.open("w", encoding="utf-8") as file:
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
