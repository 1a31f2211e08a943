"""Plain-text tables that stay aligned in any script."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence


def _printable(cell: object) -> str:
    """Control characters in a user's text must not reach the terminal."""
    return "".join("?" if unicodedata.category(letter) == "Cc" else letter for letter in str(cell))


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(letter) else 1 + (unicodedata.east_asian_width(letter) in "WF")
        for letter in text
    )


def format_table(
    titles: Sequence[str], rows: Iterable[Sequence[object]], right: Collection[int] = ()
) -> str:
    """`right` lists the columns to align on the right. With no titles there is no title line."""
    table = [[_printable(cell) for cell in row] for row in (titles, *rows) if row]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]

    def padded(column: int, text: str) -> str:
        space = " " * (widths[column] - _width(text))
        return space + text if column in right else text + space

    return "\n".join("  ".join(map(padded, range(len(row)), row)).rstrip() for row in table)
