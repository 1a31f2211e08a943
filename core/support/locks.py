"""Keeping two processes from writing the same results."""

import sys
from typing import IO, Any

from .errors import InputError


def lock(file: IO[Any], when_busy: InputError) -> None:
    """Hold an open file until it is closed or the process dies, where the system has locks."""
    if sys.platform == "win32":
        return
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise when_busy from None
    except OSError:
        pass  # some network folders have no locks
