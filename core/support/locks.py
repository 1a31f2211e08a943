"""Keeping two processes from writing the same results."""

import sys
from typing import IO, Any

from .errors import InputError


def try_lock(file: IO[Any], wait: bool = False) -> bool | None:
    """Hold an open file until it is closed or the process dies.

    False if someone else holds it, and None where the system has no locks.
    """
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    except OSError:
        return None  # as in some network folders
    return True


def lock(file: IO[Any], when_busy: InputError) -> None:
    """As `try_lock`, but close the file and raise if someone else holds it."""
    if try_lock(file) is False:
        file.close()
        raise when_busy
