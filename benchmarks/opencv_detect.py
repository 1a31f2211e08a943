"""The usual OpenCV 4 script: opencv_detect.py WEIGHTS CFG JSON DRAWN SOURCE...

A source is a photo or an .mp4. DRAWN names the annotated copy of the one source, or is `-`.
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

import cv2


def frames(source: str) -> Iterator[Any]:
    if not source.endswith(".mp4"):
        yield cv2.imread(source)
        return
    video = cv2.VideoCapture(source)
    while (read := video.read())[0]:
        yield read[1]


def draw(pixels: Any, rows: list[Any]) -> None:
    for class_id, score, (x, y, width, height) in rows:
        cv2.rectangle(pixels, (x, y), (x + width, y + height), (0, 255, 0), 2)
        cv2.putText(pixels, f"{class_id} {score:.2f}", (x, y), 0, 0.8, (0, 255, 0), 2)


def main(weights: str, cfg: str, results: str, drawn: str, *sources: str) -> None:
    model, writer = cv2.dnn.DetectionModel(weights, cfg), None
    model.setInputParams(1 / 255, (416, 416), swapRB=True)
    with open(results, "w") as lines:
        for pixels in (frame for source in sources for frame in frames(source)):
            found: Any = model.detect(pixels, 0.25, 0.45)
            rows = [[int(c), float(s), box.tolist()] for c, s, box in zip(*found, strict=True)]
            print(json.dumps(rows), file=lines)
            if drawn != "-":
                draw(pixels, rows)
            if drawn.endswith(".mp4"):
                codec = cv2.VideoWriter.fourcc(*"mp4v")
                writer = writer or cv2.VideoWriter(drawn, codec, 30, pixels.shape[1::-1])
                writer.write(pixels)
            elif drawn != "-":
                cv2.imwrite(drawn, pixels)
    if writer:
        writer.release()


if __name__ == "__main__":
    main(*sys.argv[1:])
