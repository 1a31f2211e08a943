"""The wall time and peak memory of a whole process."""

import os
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.report import Timings


def time_process(command: Sequence[str | Path], timings: Timings) -> None:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(map(str, command[:8]))} ...")
    timings.seconds.append(time.perf_counter() - start)
    timings.peak_memory = max(timings.peak_memory, usage.ru_maxrss)
