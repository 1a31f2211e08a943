"""One way in for every dataset format."""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..support.errors import InputError
from ..support.files import PathName
from ..support.outputs import OutputGuard
from .accounting import find_unused, split_paths
from .agreement import require_agreement
from .annotations import WHOLE, AnnotationSet, Split
from .checks import check
from .classes import list_some
from .folders import enclosing_folders
from .layout import Layout, find_layout
from .problems import Problems
from .recognise import recognise, refuse_foreign
from .record import Dataset
from .splits import EVERYTHING, Purpose, split_kind

log = logging.getLogger(__name__)


def find_splits(path: PathName) -> tuple[str, ...]:
    """The data's own names for its splits, but for empty ones; none where it is not split."""
    return tuple(name for name in find_layout(path).filled if name != WHOLE)


def read_dataset(
    path: PathName,
    split: str | None = None,
    *,
    purpose: Purpose = "train",
    stored_pixels: bool = False,
) -> Dataset:
    """Read and check one split's labels, or "all". `purpose` chooses where `split` does not.

    Boxes come out in the pixels of the upright picture. `stored_pixels` says that they were drawn
    on the pixels as stored, by a tool that ignores a photo's EXIF orientation.
    """
    layout = find_layout(path)
    name, chosen = layout.choose(split, purpose)
    annotations, dataset = read_split(layout, name, chosen, stored_pixels)
    others = _other_splits(layout, name)
    dataset = replace(dataset, unused=find_unused(layout, [annotations], others))
    log.info("%s", dataset.summary())
    empty = [f"split {it} is empty" for it in others if layout.splits[it].is_empty]
    for note in filter(None, (dataset.unused.note(dataset.source), *dataset.notes(), *empty)):
        log.warning("note: %s", note)
    return dataset


def _other_splits(layout: Layout, name: str | None) -> list[str]:
    return [] if name in (None, EVERYTHING) else [it for it in layout.splits if it != name]


def read_split(
    layout: Layout, name: str | None, split: Split, stored_pixels: bool
) -> tuple[AnnotationSet, Dataset]:
    problems = Problems(layout.source)
    annotations = split.read(problems)
    _require_labels(annotations, layout, name, problems)
    dataset = check(annotations, Path(layout.source), name, problems, stored_pixels)
    require_agreement(annotations, dataset, stored_pixels)
    return annotations, dataset


def _require_labels(
    annotations: AnnotationSet, layout: Layout, split: str | None, problems: Problems
) -> None:
    if any(one.label_file for one in annotations.images):
        return
    problems.raise_any()
    others = layout.inventory.others if layout.inventory else []
    for file in others[:1000]:
        refuse_foreign(file)
    where = f" in split {split}" if split else ""
    if not annotations.images:
        raise InputError(f"found no images{where}", layout.source)
    strays = [os.path.relpath(file, layout.source) for file in others if not split]
    raise InputError(
        f"found {len(annotations.images)} images{where} but no labels; expected a .txt, .xml or "
        "LabelMe .json named as each, beside it or in a parallel labels folder, or a COCO .json "
        "or a .csv" + (f", and could not use {list_some(strays, 3)}" if strays else ""),
        layout.source,
    )


def image_paths(path: PathName, split: str | None = None) -> list[str]:
    """The pictures alone, of a dataset's training split or of a folder that has no labels."""
    layout, problems = find_layout(path), Problems(path)
    name, chosen = layout.choose(split, "train")
    annotations = chosen.read(problems)
    problems.raise_any()
    if not annotations.images:
        raise InputError("found no images", path)
    if note := find_unused(layout, [annotations], _other_splits(layout, name)).note(Path(path)):
        log.warning("note: %s", note)
    return [one.image for one in annotations.images]


def dataset_files(path: PathName) -> Iterator[str]:
    """Every file that no output may replace: those of all splits, even where `path` is just one."""
    source = Path(os.path.abspath(path))
    yield str(source)
    whole = enclosing_folders(source if source.is_dir() else source.parent)[-1]
    is_part = source.is_dir() or whole != source.parent or split_kind(source.stem)
    is_ours = OutputGuard().is_ours
    for place in dict.fromkeys([source, whole] if is_part else [source]):
        with suppress(InputError):
            layout = find_layout(place)
            for split in layout.splits.values():
                yield from split_paths(split)
            if place == source and (present := layout.inventory):
                strays = (*present.pictures, *filter(recognise, present.others))
                yield from (file for file in strays if not is_ours(file))
