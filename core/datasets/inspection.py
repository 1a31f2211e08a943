"""What a dataset holds, and what looks wrong with it: all that `yolov3 inspect --data` says."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..support.errors import InputError
from ..support.files import PathName
from ..support.outputs import OutputGuard, check_folder, staged_files
from .accounting import find_unused
from .annotations import WHOLE
from .classes import name_key
from .duplicates import find_duplicates
from .layout import find_layout
from .read import dataset_files, read_split
from .record import Dataset, Unused
from .sheet import draw_sheet
from .splits import EVERYTHING, split_kind

FORMAT_VERSION = 1
SHEET, FIGURES = "sheet.jpg", "dataset.json"
PERCENTILES = (0, 5, 50, 95, 100)
_SIZE_RANGES = {"small": 0, "medium": 32**2, "large": 96**2}  # COCO's, by their least area
_MOST_SIMILAR = 100


class ClassCount(NamedTuple):
    images: int
    boxes: int


class Duplicates(NamedTuple):
    """Files that hold the same picture, or one file that two splits share."""

    splits: tuple[str, ...]
    paths: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class DatasetReport:
    source: Path
    splits: Mapping[str, Dataset]  # data that is not split has one, called "all"
    unreadable: Mapping[str, str]  # the other splits, each with the reason
    classes: Mapping[str, Mapping[str, ClassCount]] = field(repr=False)  # by name, then by split
    box_sizes: Mapping[str, Any] = field(repr=False)
    duplicates: tuple[Duplicates, ...] = field(repr=False)
    similar_names: tuple[tuple[str, str], ...]
    unused: Unused = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON, with every list in full."""
        return {
            "format_version": FORMAT_VERSION,
            "data": str(self.source),
            "splits": {
                name: {
                    "format": data.format,
                    "images": len(data),
                    "boxes": data.box_count,
                    "dropped_boxes": data.dropped,
                    "clipped_boxes": data.clipped,
                    "without_label_file": data.unlabelled,
                    "turned_by_exif": data.turned + data.maybe_turned,
                }
                for name, data in self.splits.items()
            },
            "unreadable_splits": dict(self.unreadable),
            "classes": {
                name: {split: count._asdict() for split, count in counts.items()}
                for name, counts in self.classes.items()
            },
            "box_sizes": dict(self.box_sizes),
            "duplicates": [group._asdict() for group in self.duplicates],
            "similar_names": self.similar_names,
            "left_out": {"pictures": self.unused.pictures, "label_files": self.unused.label_files},
        }


def inspect_dataset(
    path: PathName,
    split: str | None = None,
    *,
    stored_pixels: bool = False,
    output: PathName | None = None,
    overwrite: bool = False,
) -> DatasetReport:
    """Read every split, or just one. The folder `output` gets this and a sheet of pictures."""
    layout = find_layout(path)
    if output is not None:
        check_folder(output)
        OutputGuard(dataset_files(path), overwrite).check(
            Path(output, SHEET), Path(output, FIGURES)
        )
    chosen = layout.splits
    if split is not None and split.casefold() != EVERYTHING:
        name, only = layout.choose(split, "train")
        chosen = {name or WHOLE: only}
    splits, read, errors = {}, {}, {}
    for name in sorted(chosen, key=_usual_order):
        try:
            read[name], splits[name or EVERYTHING] = read_split(
                layout, name or None, chosen[name], stored_pixels
            )
        except InputError as error:
            errors[name] = error
    if not splits:
        raise next(iter(errors.values()))
    classes = _class_counts(splits)
    respelt = [pair for data in splits.values() for pair in data.respelt.items()]
    report = DatasetReport(
        Path(path),
        splits,
        {name: str(error) for name, error in errors.items()},
        classes,
        _box_sizes(splits.values()),
        _duplicates(splits),
        tuple(dict.fromkeys([*respelt, *similar_names(classes)])),
        find_unused(layout, list(read.values()), [it for it in layout.splits if it not in read]),
    )
    if output is not None:
        sheet = draw_sheet(list(splits.values()), list(classes))
        with staged_files(Path(output, FIGURES), replaceable=True) as stage:
            stage.write_text(json.dumps(report.to_dict(), indent=2) + "\n", encoding="utf-8")
            sheet.save(stage.with_name(SHEET), quality=90)
    return report


def _usual_order(split: str) -> int:
    return ("train", "val", "trainval", "test", None).index(split_kind(split))


def _class_counts(splits: Mapping[str, Dataset]) -> dict[str, dict[str, ClassCount]]:
    """A class that is named and has no box is there too."""
    counts: dict[str, dict[str, ClassCount]] = {}
    for split, data in splits.items():
        boxes = Counter(it for image in data.images for it in image.class_ids.tolist())
        images = Counter(it for image in data.images for it in set(image.class_ids.tolist()))
        for class_id in range(len(data.names)) if data.names else sorted(boxes):
            row = counts.setdefault(
                data.class_name(class_id), dict.fromkeys(splits, ClassCount(0, 0))
            )
            row[split] = ClassCount(
                row[split].images + images[class_id], row[split].boxes + boxes[class_id]
            )
    return counts


def _box_sizes(splits: Iterable[Dataset]) -> dict[str, Any]:
    """In the pictures' own pixels. A picture that is in two splits counts once."""
    images = {image.path: image for data in splits for image in data.images}.values()
    boxes = np.concatenate([image.boxes[~image.crowd] for image in images])
    if not len(boxes):
        return {}
    sides = (boxes[:, 2:] - boxes[:, :2]).astype(float)
    counts, _ = np.histogram(sides.prod(axis=1), [*_SIZE_RANGES.values(), np.inf])
    measures: dict[str, Any] = {
        "box_width": sides[:, 0],
        "box_height": sides[:, 1],
        "boxes_per_image": [len(image.boxes) for image in images],
        "image_width": [image.size.width for image in images],
        "image_height": [image.size.height for image in images],
    }
    spreads = {
        key: np.percentile(it, PERCENTILES).round(1).tolist() for key, it in measures.items()
    }
    ranges = dict(zip(_SIZE_RANGES, counts.tolist(), strict=True))
    return {"percentiles": PERCENTILES, "spreads": spreads, "ranges": ranges}


def _duplicates(splits: Mapping[str, Dataset]) -> tuple[Duplicates, ...]:
    homes = defaultdict(list)
    for split, data in splits.items():
        for image in data.images:
            homes[image.path].append(split)
    groups = find_duplicates(homes)
    copied = {path for group in groups for path in group}
    found = []
    for group in groups + [[path] for path in homes if path not in copied]:
        names = sorted({split for path in group for split in homes[path]}, key=list(splits).index)
        if {"train", "val"} & set(map(split_kind, names)):  # trainval is meant to hold those two
            names = [name for name in names if split_kind(name) != "trainval"]
        if len(group) > 1 or len(names) > 1:
            found.append(Duplicates(tuple(names), tuple(group)))
    return tuple(found)


def similar_names(names: Iterable[str]) -> list[tuple[str, str]]:
    """Pairs that one slip of the finger parts. Short words and numbered names often differ so."""
    by_remainder = defaultdict(list)
    for name in names:
        key = name_key(name)[:100]
        shorter = (key[:at] + key[at + 1 :] for at, it in enumerate(key) if not it.isdigit())
        for remainder in {key, *shorter} if len(key) > 2 else ():
            by_remainder[remainder].append((name, key))
    pairs = (
        (first, second)
        for remainder, alike in by_remainder.items()
        for (first, one), (second, other) in combinations(alike[:_MOST_SIMILAR], 2)
        if remainder in (one, other) or len(remainder) > 4
    )
    return list(dict.fromkeys(pairs))[:_MOST_SIMILAR]
