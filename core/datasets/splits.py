"""The names of a dataset's parts, and which part a job takes when nobody says."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import Literal

from ..support.errors import InputError
from ..support.files import PathName
from .classes import list_some
from .listing import WHOLE, Entry, Listing, Parts, Reader
from .problems import Problems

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


def choose(
    parts: Parts, split: str | None, purpose: Purpose, source: PathName
) -> tuple[str | None, Reader]:
    if WHOLE in parts:
        if split is not None and split.casefold() != EVERYTHING:
            raise InputError(f"has no splits, so none called {split!r}; drop --split", source)
        return None, parts[WHOLE]
    choices = list_some([*parts, EVERYTHING], 12)
    if split is not None:
        if name := find_split(parts, split):
            return name, parts[name]
        if split.casefold() == EVERYTHING:
            return EVERYTHING, partial(join, list(parts.values()))
        raise InputError(f"has no single split called {split!r}; choose from {choices}", source)
    for wanted in _usual_splits(parts, purpose):
        if name := find_split(parts, wanted):
            return name, parts[name]
    if len(parts) == 1 and not (purpose == "eval" and split_kind(*parts) in TRAINING):
        return next(iter(parts.items()))
    kind = "training" if purpose == "train" else "validation or test"
    raise InputError(f"has no single {kind} split; give --split, one of {choices}", source)


def _usual_splits(splits: Collection[str], purpose: Purpose) -> tuple[str, ...]:
    if purpose == "train":
        return TRAINING
    # Where there is a trainval, models are often trained on it, and so on val.
    return ("test", "val") if find_split(splits, "trainval") else ("val", "test")


def join(readers: Iterable[Reader], problems: Problems) -> Listing:
    """Several parts as one. A picture that is in two of them is taken from the first."""
    first, *others = listings = [read(problems) for read in readers]
    if not others:
        return first
    if any(other.names != first.names for other in others):
        raise InputError("its parts list different classes; give one part", problems.source)

    def entries() -> Iterator[Entry]:
        seen: set[str] = set()
        for listing in listings:
            fresh = [entry for entry in listing.entries if entry.image not in seen]
            seen.update(entry.image for entry in fresh)
            yield from fresh

    files = tuple(file for listing in listings for file in listing.files)
    same_ids = all(other.category_ids == first.category_ids for other in others)
    return first._replace(
        entries=entries(), files=files, category_ids=first.category_ids if same_ids else None
    )
