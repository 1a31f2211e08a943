"""The folder that shows where a model goes wrong: charts, and its worst pictures."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from ..datasets.sheet import write_text
from ..media.images import load_image
from ..support.files import PathName
from ..support.outputs import OutputGuard, staged_files
from .coco import write_results
from .plots import class_chart, overall_chart
from .report import Report
from .voc import Matches

_WORST = tuple(f"worst_{rank:02}.jpg" for rank in range(1, 13))
FILE_NAMES = ("report.json", "coco_results.json", "precision_recall.png", "classes.png", *_WORST)
_LONG_SIDE = 1024
_CAPTION_HEIGHT = 30
_FOUND, _MISSED, _FALSE = (60, 200, 90), (255, 190, 0), (240, 50, 50)


def write_folder(output: PathName, report: Report) -> None:
    worst = worst_pictures(report)[: len(_WORST)]
    with staged_files(Path(output, "report.json"), replaceable=True) as stage:
        stage.write_text(report.to_json(), encoding="utf-8")
        write_results(stage.with_name("coco_results.json"), report.dataset, report.detections)
        overall_chart(report).savefig(stage.with_name("precision_recall.png"))
        class_chart(report).savefig(stage.with_name("classes.png"))
        for name, one in zip(_WORST, worst, strict=False):
            _draw_mistakes(one, report).save(stage.with_name(name), quality=90)
    # An earlier report's would pass for this one's. A user's own file of that name stays.
    for stale in filter(OutputGuard().is_ours, (Path(output, it) for it in _WORST[len(worst) :])):
        stale.unlink()


def _mistakes(one: Matches, report: Report) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """At the threshold with the best F1: the true boxes missed, and the false detections."""
    threshold = report.best_f1.score
    false = one.false & (one.found.scores > threshold)
    false &= np.isin(one.found.class_ids, report.class_ids)
    return one.image.counted & (one.found_at <= threshold), false


def worst_pictures(report: Report) -> list[Matches]:
    """Those that have a mistake, most mistakes first."""
    counts = np.array(
        [sum(map(np.count_nonzero, _mistakes(one, report))) for one in report.matches]
    )
    return [report.matches[index] for index in np.argsort(-counts, kind="stable") if counts[index]]


def _draw_mistakes(one: Matches, report: Report) -> Image.Image:
    """Colours say what happened to a box, where those of `draw` say its class."""
    image, found = one.image, one.found
    names = report.dataset.names or found.names
    missed, false = _mistakes(one, report)
    hit = one.hit & (found.scores > report.best_f1.score)
    scale = _LONG_SIDE / max(image.size)
    width, height = (max(1, round(side * scale)) for side in image.size)
    canvas = Image.new("RGB", (_LONG_SIDE, height + _CAPTION_HEIGHT))
    canvas.paste(load_image(image.path).resize((width, height), reducing_gap=2))
    pen, left = ImageDraw.Draw(canvas), 6.0
    for outcome, colour, boxes, class_ids in (
        ("found", _FOUND, found.boxes[hit], found.class_ids[hit]),
        ("false", _FALSE, found.boxes[false], found.class_ids[false]),
        ("missed", _MISSED, image.boxes[missed], image.class_ids[missed]),
    ):
        for box, class_id in zip((boxes * scale).tolist(), class_ids.tolist(), strict=True):
            pen.rectangle(box, outline=colour, width=2)
            if outcome != "found":
                write_text(pen, (box[0], max(box[1] - 15, 0)), names[class_id], colour, 13)
        left += 20 + write_text(pen, (left, height + 4), f"{len(boxes)} {outcome}", colour, 17)
    write_text(pen, (left, height + 4), os.path.basename(image.path), (255, 255, 255), 17)
    return canvas
