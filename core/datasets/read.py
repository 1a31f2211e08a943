"""One way in for every dataset format."""

import logging
from pathlib import Path

from ..support.errors import InputError
from ..support.files import PathName
from .checks import check
from .layout import find_parts
from .listing import WHOLE
from .problems import Problems
from .record import Dataset
from .splits import Purpose, choose

log = logging.getLogger(__name__)


def find_splits(path: PathName) -> tuple[str, ...]:
    """The data's own names for its splits; none where it is not split."""
    return tuple(name for name in find_parts(path) if name != WHOLE)


def read_dataset(
    path: PathName, split: str | None = None, *, purpose: Purpose = "train"
) -> Dataset:
    """Read and check every label. `purpose` chooses the split where `split` does not."""
    name, read = choose(find_parts(path), split, purpose, path)
    problems = Problems(path)
    dataset = check(read(problems), Path(path), name, problems)
    log.info("%s", dataset.summary())
    return dataset


def image_paths(path: PathName, split: str | None = None) -> list[str]:
    """The pictures alone, of a dataset's training split or of a folder that has no labels."""
    _, read = choose(find_parts(path), split, "train", path)
    problems = Problems(path)
    images = [entry.image for entry in read(problems).entries]
    problems.raise_any()
    if not images:
        raise InputError("found no images", path)
    return images
