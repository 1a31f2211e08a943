"""Telling what a file holds from its first and last bytes."""

import os
import re
from contextlib import suppress

from ..media.images import IMAGE_SUFFIXES
from ..support.errors import InputError
from ..support.files import PathName

DARKNET, VOC, LABELME = "Darknet labels", "Pascal VOC", "LabelMe"  # a file for each picture
COCO, CSV, BOX_LIST = "COCO", "CSV", "list of boxes"  # one table for many
TABLES = (COCO, CSV, BOX_LIST)
IMAGE_LIST = "list of images"
IMAGE_ENDING = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))

_SAMPLE_BYTES = 1 << 16
_NUMBER = r"-?[\d.]+(?:e-?\d+)?"
_ANY_EXPORT = "convert it to COCO JSON, Pascal VOC or YOLO labels"
# Formats that we know and do not read, with what to do about them.
_FOREIGN = {
    "CVAT XML": "export it from CVAT as YOLO 1.1 or COCO 1.0",
    "LabelMe XML": "export it as Pascal VOC or COCO",
    "Label Studio's own export": "export it from Label Studio as YOLO or COCO",
    "Create ML JSON": "export it as COCO JSON or YOLO Darknet",
    "VGG Image Annotator's own export": "export it from VIA in COCO format",
    "Supervisely JSON": "export it from Supervisely as COCO or YOLO",
    "Datumaro JSON": "export it as COCO or YOLO",
    "VoTT JSON": "export it from VoTT as Pascal VOC",
    "BDD100K JSON": _ANY_EXPORT,
    "Labelbox NDJSON": _ANY_EXPORT,
    "Open Images CSV": _ANY_EXPORT,
    "KITTI": _ANY_EXPORT,
    "DOTA": "export it as YOLO oriented boxes, with the class first and fractions of the image",
    "TFRecord": "give the CSV or Pascal VOC files that it was made from, or export those",
}
_CSV_ROW = rf"(?im)^.*(?:{IMAGE_ENDING})\"?(?:[,;\t] *\"?{_NUMBER}\"?){{4}}[,;\t][^,;\t\n]+$"
# By suffix. The first row whose patterns are all found decides.
_SIGNS: dict[str, list[tuple[str, ...]]] = {
    ".json": [
        (LABELME, r'"shapes"\s*:\s*\[', r'"(imagePath|points)"'),
        ("Label Studio's own export", r"\A\s*\[", r'"(rectanglelabels|original_width)"'),
        ("Create ML JSON", r"\A\s*\[", r'"coordinates"', r'"annotations?"'),
        ("BDD100K JSON", r'"box2d"'),
        ("VGG Image Annotator's own export", r'"(shape_attributes|_via_settings)"'),
        ("Supervisely JSON", r'"classTitle"'),
        ("Datumaro JSON", r'"items"\s*:\s*\[', r'"label_id"'),
        ("VoTT JSON", r'"asset"', r'"boundingBox"'),
        (COCO, r"\A\s*\{", r'"(images|annotations)"\s*:\s*\[', r'"(file_name|bbox|categories)"'),
        (COCO, r"\A\s*\{", r'"categories"\s*:\s*\[', r'"(file_name|bbox)"'),
    ],
    ".xml": [
        ("CVAT XML", r"<annotations>", r"<(image|track)\s"),
        ("LabelMe XML", r"<imagesize>", r"<pt>"),
        (VOC, r"<annotation[\s>/]"),
    ],
    ".csv": [
        ("Open Images CSV", r"\AImageID,", r"LabelName"),
        ("VGG Image Annotator's own export", r"region_shape_attributes"),
        ("Label Studio's own export", r"rectanglelabels"),
        ("", r"(?i)\A.*\b(score|confidence)\b"),  # a model's results
        (
            CSV,
            rf"(?i){IMAGE_ENDING}|file|image",
            r"(?i)\b(x[_ -]?min|x1)\b",
            r"(?i)\b(y[_ -]?max|y1)\b",
        ),
        (CSV, _CSV_ROW),
    ],
    ".txt": [
        ("KITTI", rf"\A[A-Za-z_]+( {_NUMBER}){{14,15}}\s*(\n|\Z)"),
        ("DOTA", rf"(?m)^({_NUMBER} ){{8}}[A-Za-z][\w-]*( \d)?\s*$"),
        (IMAGE_LIST, rf"(?im)^[^#\n]*(?:{IMAGE_ENDING})\b"),
        (DARKNET, r"(?m)\A\s*\Z|^\s*\d+(\.0*)?([ \t,;]+-?[\d.][\d.e-]*){4}"),
    ],
    ".ndjson": [("Labelbox NDJSON", r'"data_row"')],
    ".record": [("TFRecord",)],
}
_SAME_AS = {".tsv": ".csv", ".tfrecord": ".record"}


def _sample(file: PathName) -> str:
    """Without zero bytes, so that a UTF-16 file is still recognised, and then refused."""
    with suppress(OSError):
        if os.path.isfile(file):
            with open(file, "rb") as opened:
                sample = opened.read(_SAMPLE_BYTES)
                opened.seek(max(len(sample), os.path.getsize(file) - _SAMPLE_BYTES))
                text = (sample + opened.read()).replace(b"\0", b"").decode("utf-8-sig", "ignore")
            return text.replace("\r", "\n")
    return "?"


def recognise(file: PathName) -> str | None:
    """The file's format, whether we read it or not. None if it holds no labels that we know."""
    name = os.path.basename(file).lower()
    if name == "_annotations.txt":  # Roboflow's name
        return BOX_LIST
    # Known by their names, so that a damaged one is refused and not passed over.
    if re.fullmatch(r"instances_.*\.json|.*\.coco\.json", name):
        return COCO
    suffix, text = os.path.splitext(name)[1], _sample(file)
    for format_name, *patterns in _SIGNS.get(_SAME_AS.get(suffix, suffix), ()):
        if all(re.search(pattern, text) for pattern in patterns):
            return format_name or None
    return None


def refuse_foreign(file: PathName) -> None:
    if (found := recognise(file)) in _FOREIGN:
        raise InputError(f"this is {found}, which is not read; {_FOREIGN[found]}", file)
