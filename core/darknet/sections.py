"""The syntax of a .cfg file: sections of `key=value` lines, each remembering its line number."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from ..support.errors import InputError
from ..support.files import numbered_lines
from .text import NUMBER_SEPARATORS, parse_numbers, refuse_stand_in

# A semicolon before a number separates; anywhere else it opens a comment.
_COMMENT = re.compile(r"#.*|^;.*|;(?!\s*[-.\d]).*")
_LARGEST_INTEGER = 10**9
_LARGEST_FACTOR = 1000


@dataclass
class Section:
    """Reading a key removes it from `unread`, which leaves the keys that nobody knows."""

    name: str
    line: int
    file: str
    unread: dict[str, str] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    notes: list[tuple[str, int]] = field(default_factory=list)  # each with its line

    def note(self, text: str, key: str = "") -> None:
        self.notes.append((text, self.lines.get(key, self.line)))

    def error(self, problem: str, key: str = "") -> InputError:
        return InputError(problem, self.file, self.lines.get(key, self.line))

    def numbers(self, key: str) -> list[float]:
        if key not in self.unread:
            raise self.error(f"[{self.name}] needs a line `{key}=...`")
        try:
            return parse_numbers(self.unread.pop(key))
        except ValueError as error:
            raise self.error(f"{key}: {error}", key) from None

    def integers(self, key: str) -> list[int]:
        values = self.numbers(key)
        for value in values:
            if not value.is_integer() or abs(value) > _LARGEST_INTEGER:
                raise self.error(f"{key}: expected a whole number below 10^9, not {value:g}", key)
        return [int(value) for value in values]

    def factor(self, key: str, default: float) -> float:
        value = self.numbers(self._single(key))[0] if key in self.unread else default
        if not 0 <= value <= _LARGEST_FACTOR:
            raise self.error(f"{key}={value:g}: expected 0 to {_LARGEST_FACTOR}", key)
        return value

    def integer(self, key: str, default: int | None = None, least: int = 1) -> int:
        if key not in self.unread and default is not None:
            return default
        value = self.integers(self._single(key))[0]
        if value < least:
            raise self.error(f"{key}={value} is not supported; expected at least {least}", key)
        return value

    def flag(self, key: str) -> bool:
        return self.integer(key, 0, least=0) != 0

    def choice(self, key: str, default: str, allowed: Collection[str]) -> str:
        value = self.unread.pop(key, default).lower().rstrip(", ")
        if value not in allowed:
            raise self.error(f"{key}={value} is not supported; expected {', '.join(allowed)}", key)
        return value

    def _single(self, key: str) -> str:
        text = self.unread.get(key, "")
        if len([word for word in NUMBER_SEPARATORS.split(text) if word]) > 1:
            raise self.error(f"{key}={text[:40]}: expected one number, with . for decimals", key)
        return key


def read_sections(text: str, file: str) -> list[Section]:
    refuse_stand_in(text[:512].encode(errors="replace"), file)
    sections: list[Section] = []
    last_key = ""
    for number, written in numbered_lines(text):
        line = _COMMENT.sub("", written).strip()
        key, equals, value = (part.strip() for part in line.partition("="))
        if line.startswith("["):
            if not line.endswith("]"):
                raise InputError(f"expected [section], not {line[:40]!r}", file, number)
            sections.append(Section("".join(line[1:-1].lower().split()), number, file))
            last_key = ""
        elif not line or not (sections or equals):
            continue  # a comment, or a title above [net]
        elif not sections:
            raise InputError(
                f"{key[:40]!r} stands before [net]; expected a .cfg file", file, number
            )
        elif equals:
            section, last_key = sections[-1], "".join(key.lower().split())
            # As in Darknet, the first of two equal keys wins and an empty value is no value.
            if value.strip(",") and last_key not in section.unread:
                section.unread[last_key], section.lines[last_key] = value, number
        elif last_key == "anchors" and line[0] in ",.0123456789":
            unread = sections[-1].unread
            unread[last_key] = f"{unread.get(last_key, '')},{line}"
        else:
            raise InputError(
                f"expected key=value, not {line[:40]!r}; start a comment with #", file, number
            )
    return sections
