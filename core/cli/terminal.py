"""Keeping the terminal for our own words: results on stdout, notes on stderr."""

import faulthandler
import io
import logging
import os
import sys
import warnings


def debugging() -> bool:
    """YOLOV3_DEBUG=1 shows tracebacks and what the libraries log."""
    return os.environ.get("YOLOV3_DEBUG", "0") not in ("", "0")


class _NoteOnce(logging.Filter):
    """A file that is read twice has the same things to note each time."""

    def __init__(self) -> None:
        self._shown: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        is_new = message not in self._shown
        if record.name.split(".")[1:2] in (["darknet"], ["models"]):
            self._shown.add(message)
        return is_new


def take_over() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    if not debugging():
        _silence_libraries()
    notes = logging.getLogger(__name__.partition(".")[0])
    notes.addHandler(handler := logging.StreamHandler(sys.stderr))
    handler.addFilter(_NoteOnce())
    notes.setLevel(logging.INFO)
    notes.propagate = False


def _silence_libraries() -> None:
    # Native code writes to descriptor 2 before any log level applies, so Python moves to a copy.
    ours = os.dup(2)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    sys.stderr = os.fdopen(ours, "w", buffering=1, encoding="utf-8", errors="backslashreplace")
    faulthandler.enable(sys.stderr)  # or a native crash would say nothing
    warnings.simplefilter("ignore")
    logging.getLogger().addHandler(logging.NullHandler())
    for library in ("tensorflow", "absl"):
        logging.getLogger(library).addFilter(lambda record: False)
