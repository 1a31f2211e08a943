"""COCO's JSON: one file of images, annotations and categories."""

import json
import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from ..darknet.text import refuse_stand_in
from ..support.errors import InputError
from ..support.files import MEGABYTE, read_text
from ..support.size import Size
from .classes import name_key
from .listing import WHOLE, Box, Entry, Listing, Parts
from .paths import IMAGE_FOLDERS, PathFinder, child_named, files_in, subfolders
from .problems import Problems
from .splits import find_split, split_kind

_OTHER_TASKS = ("captions_", "person_keypoints_", "image_info_", "panoptic_", "stuff_")
_SECTIONS = ("images", "annotations", "categories")
_WRONG_FIELD = (KeyError, TypeError, ValueError, AttributeError, OverflowError)


def annotation_files(folder: Path) -> Parts:
    files = [
        file
        for place in (folder, child_named(folder, "annotations"))
        if place
        for file in files_in(place, [".json"])
        if not file.name.startswith(_OTHER_TASKS) and _looks_like_coco(file)
    ]
    if len(files) == 1 and not split_kind(files[0].stem):
        return {WHOLE: partial(read_coco, files[0])}
    return {_split_name(file): partial(read_coco, file) for file in files}


def _looks_like_coco(file: Path) -> bool:
    if file.name.startswith("instances_") or file.name.endswith(".coco.json"):
        return True
    with file.open("rb") as opened:
        return bool(re.search(rb'"(images|annotations|categories)"\s*:\s*\[', opened.read(1 << 16)))


def _split_name(file: Path) -> str:
    return file.stem.removeprefix("instances_")


def read_coco(file: Path, problems: Problems) -> Listing:
    images, annotations, categories = _load(file)
    names = _category_names(categories, annotations, file)
    class_ids = {category: class_id for class_id, category in enumerate(names)}
    boxes: defaultdict[str, list[Box]] = defaultdict(list)
    for index, annotation in enumerate(annotations):
        title = f"annotation {annotation.get('id', f'number {index + 1}')}"
        try:
            if (category := int(annotation["category_id"])) in class_ids:
                box = _box(annotation, class_ids[category], title)
                boxes[str(_as_id(annotation["image_id"]))].append(box)
            else:
                problems.add(f"{title} has category_id {category}, which is no category's", file)
        except _WRONG_FIELD:
            problems.add(
                f"{title} needs image_id, category_id and bbox [x, y, width, height]", file
            )
    entries, seen = [], set()
    paths = _image_finder(file).find_all(str(image.get("file_name")) for image in images)
    for index, image in enumerate(images):
        image_id, written = _as_id(image.get("id")), image.get("file_name")
        if not isinstance(image_id, int | str) or not isinstance(written, str):
            problems.add(f"image number {index + 1} needs an id and a file_name", file)
        elif str(image_id) in seen:
            problems.add(f"two images have the id {image_id}", file)
        elif path := paths.get(written):
            own = boxes.get(str(image_id), ())
            entries.append(Entry(path, str(file), own, False, _stated_size(image), image_id))
        else:
            problems.add(f"no such image: {written} (id {image_id})", file)
        seen.add(str(image_id))
    for image_id in sorted(boxes.keys() - seen):
        problems.add(
            f"{boxes[image_id][0].title} has image_id {image_id}, which is no image's", file
        )
    return Listing("COCO", entries, tuple(names.values()), category_ids=tuple(names))


def _as_id(value: Any) -> Any:
    """Data frames write 7 as 7.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _load(file: Path) -> list[list[dict[str, Any]]]:
    text = read_text(file, "COCO annotations", 2048 * MEGABYTE)
    refuse_stand_in(text[:512].encode(), file)
    try:
        document = json.loads(text, object_hook=_without_mask)
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg}", file, error.lineno) from None
    except (RecursionError, ValueError):
        raise InputError("not valid JSON", file) from None
    if not isinstance(document, dict):
        raise InputError("this is a list, as COCO results are; expected COCO annotations", file)
    for section in _SECTIONS:
        items = document.get(section)
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise InputError(f'has no "{section}" list of objects; expected COCO annotations', file)
    return [document[section] for section in _SECTIONS]


def _without_mask(item: dict[str, Any]) -> dict[str, Any]:
    item.pop("segmentation", None)  # most of a file's memory
    return item


def _category_names(
    categories: list[dict[str, Any]], annotations: list[dict[str, Any]], file: Path
) -> dict[int, str]:
    """By rising id. Roboflow lists the parent of all classes as a category, and it is no class."""
    try:
        by_id = {int(category["id"]): category for category in categories}
        names = {number: str(by_id[number]["name"]).strip() for number in sorted(by_id)}
    except _WRONG_FIELD:
        raise InputError("every category needs a whole-number id and a name", file) from None
    if any(category["name"] in (None, "") for category in categories):
        raise InputError("a category has an empty name", file)
    if len(names) < len(categories):
        raise InputError("two categories have the same id", file)
    parents = {name_key(str(by_id[number].get("supercategory"))) for number in names if number}
    is_parent = 0 in names and parents == {name_key(names[0])}
    if is_parent and not any(item.get("category_id") in (0, "0") for item in annotations):
        del names[0]
    return names


def _box(annotation: dict[str, Any], class_id: int, title: str) -> Box:
    x, y, width, height = map(float, annotation["bbox"])
    crowd, area = int(annotation.get("iscrowd") or 0), float(annotation.get("area") or 0)
    corners = (x, y, x + width, y + height)
    return Box(corners, class_id, None, False, bool(crowd), area if area > 0 else None, title)


def _stated_size(image: dict[str, Any]) -> Size | None:
    try:
        return Size(int(image["width"]), int(image["height"]))
    except _WRONG_FIELD:
        return None


def _image_finder(file: Path) -> PathFinder:
    """COCO does not say where its pictures are. A folder named as the split is the best sign."""
    roots = [file.parent, file.parent.parent]
    holders = [child_named(root, *IMAGE_FOLDERS, "data") or root for root in roots]
    own = []
    for holder in dict.fromkeys([roots[0], *holders, roots[1]]):
        names = [folder.name for folder in subfolders(holder)]
        for wanted in (_split_name(file), split_kind(file.stem)):
            if wanted and (name := find_split(names, wanted)):
                own += [holder / name, child_named(holder / name, *IMAGE_FOLDERS) or holder / name]
    return PathFinder.around(file, *own, roots[0], *holders)
