"""The words that name a dataset's splits."""

import re
from collections.abc import Collection
from typing import Literal

Purpose = Literal["train", "eval"]
EVERYTHING = "all"
TRAINING = ("train", "trainval")

_SPLIT_WORD = re.compile(
    r"(?<![a-z])(?:(?P<trainval>train_?val)|(?P<train>train(?:ing)?)"
    r"|(?P<val>val(?:id(?:ation)?)?)|(?P<test>test(?:ing)?))(?:_?set)?(?![a-z])",
    re.IGNORECASE,
)


def split_kind(name: str) -> str | None:
    """train, trainval, val or test, for a name such as `valid`, `val2017` or `2007_test`."""
    match = _SPLIT_WORD.search(name)
    return match.lastgroup if match else None


def is_split_folder(name: str) -> bool:
    """Stricter than `split_kind`: `val2017` is a split, and `train_station` is not."""
    rest = _SPLIT_WORD.sub("", name, count=1)
    return rest != name and bool(re.fullmatch(r"(?i)([\W\d_]|images?|data|obj|dev)*", rest))


def find_split(splits: Collection[str], wanted: str) -> str | None:
    """The one split that `wanted` names, as `val` names `valid` and `val2017`."""
    fits = [name for name in splits if name.casefold() == wanted.casefold()]
    if not fits and _SPLIT_WORD.fullmatch(wanted):
        fits = [name for name in splits if split_kind(name) == split_kind(wanted)]
    return fits[0] if len(fits) == 1 else None
