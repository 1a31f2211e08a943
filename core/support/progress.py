"""Progress bars that show only on a terminal, and only once the work has taken a moment."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm


def progress(items: Iterable[Any] | None, label: str, **options: Any) -> "tqdm[Any]":
    from tqdm import tqdm  # a job of one picture is spared the import

    defaults: dict[str, Any] = {"disable": None, "delay": 1, "leave": False, "dynamic_ncols": True}
    return tqdm(items, desc=label, **{**defaults, **options})
