"""Plain-text tables that stay aligned in any script."""

import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence

_NO_CONTROLS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0)], "?")


def printable(cell: object) -> str:
    """Control characters in a user's text must not reach the terminal."""
    return str(cell).translate(_NO_CONTROLS)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(letter) else 1 + (unicodedata.east_asian_width(letter) in "WF")
        for letter in text
    )


def _aligned(column: Iterable[object], right: bool) -> Iterator[str]:
    """A long column has few different cells, so each is measured once."""
    cells = list(map(str, column))
    texts = {cell: printable(cell) for cell in set(cells)}
    widest = max(map(_width, texts.values()))
    for cell, text in texts.items():
        space = " " * (widest - _width(text))
        texts[cell] = space + text if right else text + space
    return map(texts.__getitem__, cells)


def format_table(
    titles: Sequence[str], rows: Iterable[Sequence[object]], right: Collection[int] = ()
) -> str:
    """`right` lists the columns to align on the right. With no titles there is no title line."""
    columns = zip(*filter(None, (titles, *rows)), strict=True)
    aligned = [_aligned(column, number in right) for number, column in enumerate(columns)]
    return "\n".join("  ".join(row).rstrip() for row in zip(*aligned, strict=True))
