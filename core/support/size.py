"""A width and a height that cannot be mistaken for each other."""

import re
from typing import NamedTuple

from .errors import InputError


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"

    @classmethod
    def parse(cls, value: str | int | tuple[int, int]) -> "Size":
        """Read `416`, `608x352` or `(608, 352)`, width first."""
        match = re.fullmatch(
            r"\s*([1-9]\d{0,5})\s*(?:[xX×*,]\s*([1-9]\d{0,5})\s*)?", str(value).strip("()[]")
        )
        if not match:
            raise InputError(f"{value!r} is not a size; expected 416, or WIDTHxHEIGHT as 608x352")
        return cls(int(match[1]), int(match[2] or match[1]))
