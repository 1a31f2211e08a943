"""The pictures that a comparison runs on."""

import os
from collections.abc import Iterable

from ..media.folders import files_under
from ..media.images import ImageSource, image_size
from ..support.errors import InputError
from ..support.path_lists import LIST_SUFFIXES, listed_paths


def _refuse(error: InputError) -> None:
    raise error


def picture_files(pictures: ImageSource | Iterable[ImageSource]) -> list[ImageSource]:
    """Open folders and lists, and find most bad files before the slow work."""
    is_one = isinstance(pictures, str | bytes) or 1 < getattr(pictures, "ndim", 4) < 4
    found: list[ImageSource] = []
    for picture in pictures if isinstance(pictures, Iterable) and not is_one else [pictures]:
        if not isinstance(picture, str | os.PathLike):
            found.append(picture)  # type: ignore[arg-type]
        elif os.path.isdir(picture):
            if not (files := list(files_under(picture))):
                raise InputError("no pictures in this folder or below it", picture)
            found += picture_files(files)
        elif os.path.splitext(picture)[1].lower() in LIST_SUFFIXES:
            found += listed_paths(os.fspath(picture), _refuse)
        else:
            image_size(picture)
            found.append(picture)
    return found
