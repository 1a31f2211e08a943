"""What the readers of JSON labels share."""

import json
from typing import Any

from ..darknet.text import refuse_stand_in
from ..support.errors import InputError
from ..support.files import MEGABYTE, PathName, read_text

WRONG_FIELD = (LookupError, TypeError, ValueError, AttributeError, OverflowError)


def read_json(file: PathName, what: str, megabytes: int) -> Any:
    text = read_text(file, what, megabytes * MEGABYTE)
    refuse_stand_in(text[:512].encode(), file)
    try:
        return json.loads(text, object_hook=_without_mask)
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg}", file, error.lineno) from None
    except (RecursionError, ValueError):
        raise InputError("not valid JSON", file) from None


def _without_mask(item: dict[str, Any]) -> dict[str, Any]:
    item.pop("segmentation", None)  # most of a COCO file's memory
    return item
