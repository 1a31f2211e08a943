"""How reading labels, inspecting them and scoring detections grow with the data.

    python benchmarks/data_scaling.py read 100000
    python benchmarks/data_scaling.py inspect 100000
    python benchmarks/data_scaling.py score 5000

Each run is one process, so that its peak memory is its own. The data is seeded and shaped like
COCO: 80 classes and 7 boxes a picture, with 100 detections a picture to score.
"""

import argparse
import io
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from core import inspect_dataset, read_dataset
from core.darknet.stock import COCO_NAMES
from core.datasets.classes import match_classes
from core.detection.result import Detections
from core.evaluation.report import score_detections

BOXES, DETECTIONS = 7, 100


def write_data(root: Path, count: int, rng: np.random.Generator) -> None:
    photo = io.BytesIO()
    Image.new("L", (640, 480)).save(photo, "JPEG", optimize=True)
    for folder in ("images", "labels"):
        (root / folder).mkdir()
    for index in range(count):
        (root / f"images/{index}.jpg").write_bytes(photo.getvalue() + b"%d" % index)  # no copies
        rows = rng.uniform([0, 0.2, 0.2, 0.02, 0.02], [80, 0.8, 0.8, 0.4, 0.4], (BOXES, 5)).tolist()
        text = "".join(f"{int(label)} {x:f} {y:f} {w:f} {h:f}\n" for label, x, y, w, h in rows)
        (root / f"labels/{index}.txt").write_text(text)


def time_reading(root: Path, rng: np.random.Generator) -> float:
    start = time.perf_counter()
    read_dataset(root)
    return time.perf_counter() - start


def time_inspecting(root: Path, rng: np.random.Generator) -> float:
    start = time.perf_counter()
    inspect_dataset(root)
    return time.perf_counter() - start


def time_scoring(root: Path, rng: np.random.Generator) -> float:
    dataset, detections = match_classes(read_dataset(root), COCO_NAMES), []
    for image in dataset.images:
        picks = rng.integers(BOXES, size=DETECTIONS)
        corners = (image.boxes[picks] + rng.normal(0, 10, (DETECTIONS, 4))).reshape(-1, 2, 2)
        boxes = np.sort(corners, axis=1).reshape(-1, 4).astype(np.float32)
        guesses = rng.integers(80, size=DETECTIONS, dtype=np.int32)
        class_ids = np.where(rng.random(DETECTIONS) < 0.8, image.class_ids[picks], guesses)
        scores = np.sort(rng.random(DETECTIONS, np.float32))[::-1]
        detections.append(Detections(boxes, scores, class_ids, image.size, COCO_NAMES))
    start = time.perf_counter()
    score_detections(dataset, detections).to_dict()
    return time.perf_counter() - start


def main() -> None:
    jobs = {"read": time_reading, "inspect": time_inspecting, "score": time_scoring}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("images", type=int)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        write_data(Path(folder), arguments.images, rng)
        seconds = jobs[arguments.job](Path(folder), rng)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{arguments.job} {arguments.images} images: {seconds:.2f} s, peak {peak:.0f} MB")


if __name__ == "__main__":
    main()
