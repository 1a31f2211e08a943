"""Reading people's text files, and writing outputs that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from core.errors import InputError

PathName = str | os.PathLike[str]
MEGABYTE = 1 << 20


def existing_file(path: PathName, what: str) -> Path:
    """Return `path`, if it is a file. `what` reads like "a Darknet .cfg file"."""
    file = Path(path)
    if not file.is_file():
        found = "this is a folder" if file.is_dir() else "no such file"
        raise InputError(f"{found}; expected {what}", path)
    return file


def read_text(path: PathName, what: str, limit: int = MEGABYTE, errors: str = "strict") -> str:
    """Return a UTF-8 file's text, without its BOM and with every line ending as a newline."""
    file = existing_file(path, what)
    if file.stat().st_size > limit:
        raise InputError(f"larger than {limit // MEGABYTE} MB; expected {what}", path)
    not_text = InputError(f"not UTF-8 text; expected {what}, saved as UTF-8", path)
    try:
        text = file.read_text(encoding="utf-8-sig", errors=errors)
    except UnicodeDecodeError:
        raise not_text from None
    if "\0" in text:
        raise not_text
    return text


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, stripped, after its number in an editor."""
    for number, line in enumerate(text.split("\n"), start=1):
        if stripped := line.strip():
            yield number, stripped


def check_output(
    output: PathName, inputs: Iterable[PathName | None] = (), *, folder: bool = False
) -> None:
    """Refuse, before any work starts, an output that cannot be written or is one of the inputs."""
    target = Path(output)
    if target.exists():
        if not (target.is_dir() if folder else target.is_file()):
            kind = "folder" if folder else "file"
            raise InputError(f"exists and is not a {kind}; choose another output", output)
        if any(source and os.path.exists(source) and target.samefile(source) for source in inputs):
            raise InputError("this is also an input; choose another output", output)
    home = target.resolve() if folder else target.resolve().parent
    nearest = next(place for place in (home, *home.parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write in {nearest}; choose another output", output)


@contextmanager
def staged_files(output: PathName) -> Iterator[Path]:
    """Yield a stand-in for `output` in a hidden folder beside it.

    Once the block ends well, all that was written in that folder moves out of it, so a prefix
    that stands for several files works as well as one file or one new folder does.
    """
    target = Path(output).resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as stage:
            yield Path(stage, target.name)
            for written in sorted(Path(stage).iterdir()):
                written.replace(target.with_name(written.name))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"could not be written: {error.strerror or error}", output) from error


def write_whole(output: PathName, content: str | bytes) -> None:
    with staged_files(output) as stage:
        stage.write_bytes(content.encode() if isinstance(content, str) else content)
