"""The pictures that a comparison runs on."""

import os
from collections.abc import Iterable
from typing import Any

from ..media.folders import files_under
from ..media.images import ImageSource, image_size, is_one_picture
from ..support.errors import InputError
from ..support.path_lists import LIST_SUFFIXES, listed_paths


def _refuse(error: InputError) -> None:
    raise error


def picture_files(pictures: ImageSource | Iterable[ImageSource]) -> list[ImageSource]:
    """Open folders and lists, and find most bad files before the slow work."""
    given: Any = [pictures] if is_one_picture(pictures) else pictures
    found: list[ImageSource] = []
    for picture in given:
        if not isinstance(picture, str | os.PathLike):
            found.append(picture)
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
