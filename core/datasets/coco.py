"""COCO's JSON: one file of images, annotations and categories."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from ..support.errors import InputError
from .annotations import AnnotationSet, Box, ClassList, ImageAnnotation, Labels, stated_size
from .classes import name_key
from .json_files import WRONG_FIELD, read_json
from .paths import PathFinder
from .problems import Problems
from .recognise import COCO

_SECTIONS = ("images", "annotations", "categories")


def read_coco(file: Path, problems: Problems) -> AnnotationSet:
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
        except WRONG_FIELD:
            problems.add(
                f"{title} needs image_id, category_id and bbox [x, y, width, height]", file
            )
    found, seen, finder = [], set(), PathFinder.for_pictures(file)
    paths = finder.find_all({str(image.get("file_name")): None for image in images})
    for index, image in enumerate(images):
        image_id, written = _as_id(image.get("id")), image.get("file_name")
        if not isinstance(image_id, int | str) or not isinstance(written, str):
            problems.add(f"image number {index + 1} needs an id and a file_name", file)
        elif str(image_id) in seen:
            problems.add(f"two images have the id {image_id}", file)
        elif path := paths.get(written):
            size = stated_size(image.get("width"), image.get("height"))
            labels = Labels(boxes.get(str(image_id), ()), size)
            found.append(ImageAnnotation(path, str(file), labels, image_id))
        else:
            problems.add(f"no such image: {written} (id {image_id})", file)
        seen.add(str(image_id))
    for image_id in sorted(boxes.keys() - seen):
        problems.add(
            f"{boxes[image_id][0].title} has image_id {image_id}, which is no image's", file
        )
    classes = ClassList(tuple(names.values()), (str(file),))
    return AnnotationSet(COCO, found, classes, (str(file),), tuple(names), notes=finder.notes)


def _as_id(value: Any) -> Any:
    """Data frames write 7 as 7.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _load(file: Path) -> list[list[dict[str, Any]]]:
    document = read_json(file, "COCO annotations", megabytes=2048)
    if not isinstance(document, dict):
        raise InputError("this is a list, as COCO results are; expected COCO annotations", file)
    for section in _SECTIONS:
        items = document.get(section)
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise InputError(f'has no "{section}" list of objects; expected COCO annotations', file)
    return [document[section] for section in _SECTIONS]


def _category_names(
    categories: list[dict[str, Any]], annotations: list[dict[str, Any]], file: Path
) -> dict[int, str]:
    """By rising id. Roboflow lists the parent of all classes as a category, and it is no class."""
    try:
        by_id = {int(category["id"]): category for category in categories}
        names = {number: str(by_id[number]["name"]).strip() for number in sorted(by_id)}
    except WRONG_FIELD:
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
