"""The one error type for bad files and options."""

import importlib.util
from os import PathLike


class InputError(Exception):
    """Something that the user can put right. The message names the cause and the remedy."""

    def __init__(
        self, problem: str, file: str | PathLike[str] | None = None, line: int | None = None
    ) -> None:
        place = f"{file}, line {line}" if line else file
        super().__init__(f"{place}: {problem}" if file else problem)


class CannotRun(InputError):
    """This runtime cannot run the model, though another may."""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse at once, with the install command, unless these optional modules are installed."""
    for module in modules:
        if not is_installed(module):
            stay_small = "" if is_installed("tensorflow") else "YOLOV3_SMALL=1 "
            raise InputError(
                f"{purpose} needs the package {module}; "
                f'in your yolov3-slim clone, run: {stay_small}pip install ".[{extra}]"'
            )


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def require_tensorflow(purpose: str) -> None:
    """The small install leaves it out."""
    if not is_installed("tensorflow"):
        raise InputError(f"{purpose} needs TensorFlow; in your clone, run: pip install .")
