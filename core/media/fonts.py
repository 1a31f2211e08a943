"""Finding a font that has every letter of a class name."""

import shutil
import subprocess
from collections.abc import Iterator
from functools import lru_cache

from PIL import ImageFont

from ..support.errors import InputError
from ..support.files import PathName, existing_file

Font = ImageFont.FreeTypeFont

# For Windows and macOS, which have no fontconfig. Pillow looks for them in the system's folders.
_WIDE_FONTS = ("arial.ttf", "msyh.ttc", "malgun.ttf", "Nirmala.ttf", "Arial Unicode.ttf")
_NOT_A_LETTER = "\U0010ffff"  # no font has it, so it shows what a missing letter looks like
_PROBE_SIZE = 24


def open_font(path: PathName) -> Font:
    what = "a .ttf, .otf or .ttc font"
    try:
        return Font(str(existing_file(path, what)), _PROBE_SIZE)
    except OSError:
        raise InputError(f"not a font that can be scaled; expected {what}", path) from None


def _has_letters(font: Font, text: str) -> bool:
    # Shaping would add a dotted circle to a lone accent, and hide that the accent is missing.
    plain = font.font_variant(layout_engine=ImageFont.Layout.BASIC)
    missing = bytes(plain.getmask(_NOT_A_LETTER))
    letters = {letter for letter in text if letter.isprintable() and not letter.isspace()}
    return all(bytes(plain.getmask(letter)) != missing for letter in letters)


def _system_fonts(text: str) -> Iterator[str]:
    if matcher := shutil.which("fc-match"):
        letters = " ".join(f"{ord(letter):x}" for letter in set(text))
        command = [matcher, "--format=%{file}", f"sans:charset={letters}"]
        yield subprocess.run(command, capture_output=True, text=True, check=False).stdout
    yield from _WIDE_FONTS


def _candidates(text: str, preferred: str | None) -> Iterator[Font]:
    if preferred is not None:
        yield open_font(preferred)
    if isinstance(built_in := ImageFont.load_default(_PROBE_SIZE), Font):
        yield built_in
    for name in _system_fonts(text):
        try:
            yield ImageFont.truetype(name, _PROBE_SIZE)
        except OSError:
            continue


@lru_cache(maxsize=1024)
def font_for(text: str, preferred: str | None = None) -> Font | None:
    """The first that can write `text` of: `preferred`, Pillow's own font, the system's fonts."""
    return next((font for font in _candidates(text, preferred) if _has_letters(font, text)), None)
