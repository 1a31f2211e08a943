"""A model's file as memory, so that reading its description touches none of its weights."""

import mmap
from pathlib import Path

from ..darknet.text import refuse_stand_in
from ..support.errors import InputError


def map_file(path: Path) -> memoryview:
    with path.open("rb") as stream:
        if not (start := stream.read(512)):
            raise InputError("is empty; make or copy it again", path)
        refuse_stand_in(start, path)
        return memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))


def undescribed(path: Path) -> InputError:
    return InputError(
        "holds no yolov3-slim description, so its anchors and classes are unknown; "
        "run `yolov3 export` on the checkpoint or .weights that it came from",
        path,
    )
