"""Shapes on cluttered backgrounds: a labelled dataset that needs no download."""

import colorsys
import logging
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from ..detection.boxes import iou
from ..support.errors import InputError
from ..support.files import PathName
from ..support.outputs import check_folder, clear_leftovers, staged_files
from ..support.parallel import ordered_map, usable_cores
from ..support.progress import progress
from ..support.size import Size

SIZE = Size(384, 288)
# Each outline's corners, as distances from its centre at equal angles.
_OUTLINES = {
    "circle": [1.0] * 48,
    "square": [1.0] * 4,
    "triangle": [1.0] * 3,
    "star": [1, 0.45] * 5,
}
NAMES = tuple(_OUTLINES)
_MOST_SHAPES = 6
_MOST_OVERLAP = 0.05
_SMOOTHING = 2  # drawn this much larger, for soft edges
_MOST_IMAGES = 1_000_000

log = logging.getLogger(__name__)


class Drawing(NamedTuple):
    picture: Image.Image
    boxes: NDArray[np.float32]  # x0, y0, x1, y1 in pixels
    class_ids: list[int]


def _colour(rng: np.random.Generator, least_saturation: float) -> tuple[int, ...]:
    hue, saturation, value = rng.uniform([0, least_saturation, 0.55], 1)
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, saturation, value))


def _background(size: Size, rng: np.random.Generator) -> Image.Image:
    patches = rng.uniform(40, 200, (5, 6, 1)) + rng.uniform(-35, 35, (5, 6, 3))
    picture = Image.fromarray(patches.astype(np.uint8)).resize(size, Image.Resampling.BILINEAR)
    pen = ImageDraw.Draw(picture)
    for _ in range(rng.integers(15, 40)):
        walk = rng.uniform(0, size) + rng.normal(0, size.width / 12, (rng.integers(2, 5), 2))
        pen.line(
            walk.ravel().tolist(), _colour(rng, 0), int(rng.integers(1, size.width // 100 + 2))
        )
    return picture


def _outline(class_id: int, size: Size, rng: np.random.Generator) -> NDArray[np.float64]:
    radii = np.array(_OUTLINES[NAMES[class_id]]) * min(size) * 0.06 * 4 ** rng.random()
    angles = rng.uniform(0, 2 * math.pi) + np.linspace(0, 2 * math.pi, len(radii), endpoint=False)
    corners = radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return np.asarray(corners + rng.uniform(-corners.min(axis=0), size - corners.max(axis=0)))


def draw_shapes(rng: np.random.Generator, size: Size = SIZE, tries: int | None = None) -> Drawing:
    """Each of `tries` shapes is drawn unless it would cover another."""
    large = Size(size.width * _SMOOTHING, size.height * _SMOOTHING)
    picture, boxes, class_ids = _background(large, rng), np.zeros((0, 4)), []
    pen = ImageDraw.Draw(picture)
    for class_id in rng.integers(len(NAMES), size=tries or rng.integers(1, _MOST_SHAPES + 1)):
        corners = _outline(class_id, large, rng)
        box = np.concatenate([corners.min(axis=0), corners.max(axis=0)])
        covered = np.clip(boxes, np.tile(box[:2], 2), np.tile(box[2:], 2))
        if (np.maximum(iou(covered, box), iou(covered, boxes)) <= _MOST_OVERLAP).all():
            pen.polygon(corners.ravel().tolist(), _colour(rng, 0.6))
            boxes = np.vstack([boxes, box])
            class_ids.append(int(class_id))
    return Drawing(picture.reduce(_SMOOTHING), (boxes / _SMOOTHING).astype(np.float32), class_ids)


def _label_text(drawing: Drawing) -> str:
    corners = drawing.boxes.reshape(-1, 2, 2) / drawing.picture.size
    rows = np.hstack([corners.mean(axis=1), corners[:, 1] - corners[:, 0]])
    return "".join(
        f"{class_id} {' '.join(f'{value:.6f}' for value in row)}\n"
        for class_id, row in zip(drawing.class_ids, rows, strict=True)
    )


def make_sample_data(output: PathName = "shapes", count: int = 500, *, seed: int = 0) -> Path:
    """Draw `count` labelled pictures into a new or empty folder, a fifth of them for validation."""
    folder, val = Path(output), max(count // 5, 1)
    if not 2 <= count <= _MOST_IMAGES or seed < 0:
        raise InputError(f"expected a --count from 2 to {_MOST_IMAGES:,} and a --seed from 0 up")
    check_folder(folder)
    clear_leftovers(folder)
    # An empty folder that is there already may be somebody's working folder, so it is filled.
    if (fills := folder.exists()) and any(folder.iterdir()):
        raise InputError("is not empty; choose a new folder", folder)
    with staged_files(folder / "images" if fills else folder) as stage:
        write_sample_data(stage.parent if fills else stage, count - val, val, seed)
    log.info(
        "wrote %s: %d train and %d val pictures of %s", folder, count - val, val, ", ".join(NAMES)
    )
    return folder


def write_sample_data(folder: Path, train: int, val: int, seed: int = 0) -> None:
    """Write Darknet's layout. A picture depends only on the seed, its split and its number."""

    def write(job: tuple[int, str, int]) -> None:
        stream, split, number = job
        drawing = draw_shapes(np.random.default_rng([seed, stream, number]))
        drawing.picture.save(folder / "images" / split / f"{number:05}.jpg", quality=90)
        (folder / "labels" / split / f"{number:05}.txt").write_text(_label_text(drawing))

    splits = {"train": train, "val": val}
    for split in splits:
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
    (folder / "classes.txt").write_text("".join(f"{name}\n" for name in NAMES))
    jobs = (
        (stream, split, number)
        for stream, (split, count) in enumerate(splits.items())
        for number in range(count)
    )
    for _ in progress(ordered_map(write, jobs, usable_cores()), "drawing", total=train + val):
        pass
