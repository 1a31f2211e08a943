"""Progress bars that show only on a terminal, and only once the work has taken a moment."""

from collections.abc import Iterable
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item] | None, label: str, **options: Any) -> "tqdm[Item]":
    defaults: dict[str, Any] = {"disable": None, "delay": 1, "leave": False, "dynamic_ncols": True}
    bar: tqdm[Item] = tqdm(items, desc=label, **{**defaults, **options})  # type: ignore[arg-type]
    return bar
