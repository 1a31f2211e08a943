"""The format version of everything that we store."""

from .errors import InputError
from .files import PathName

FORMAT_VERSION = 2


def check_format_version(version: int, file: PathName, newest: int = FORMAT_VERSION) -> None:
    if version > newest:
        raise InputError(
            f"has format version {version}, and this release reads up to {newest}; "
            "upgrade yolov3-slim",
            file,
        )
