"""One table of medians, ratios and peak memory."""

import statistics
import sys
from dataclasses import dataclass, field

from core.support.tables import format_table


@dataclass
class Timings:
    seconds: list[float] = field(default_factory=list)
    peak_memory: int = 0  # as getrusage gives it

    @property
    def milliseconds(self) -> float:
        return 1000 * statistics.median(self.seconds)

    @property
    def megabytes(self) -> float:
        return self.peak_memory / (2**20 if sys.platform == "darwin" else 2**10)


def print_report(title: str, results: dict[str, Timings]) -> None:
    peers = [name for name in results if not name.startswith("our")] or list(results)
    fastest = min(peers, key=lambda name: results[name].milliseconds)
    rows = [
        (
            name,
            f"{timings.milliseconds:.1f}",
            f"{1000 * min(timings.seconds):.1f}-{1000 * max(timings.seconds):.1f}",
            f"{results[fastest].milliseconds / timings.milliseconds:.2f}x",
            f"{timings.megabytes:.0f}",
        )
        for name, timings in results.items()
    ]
    titles = (title, "median ms", "range", f"against {fastest}", "peak MB")
    print(format_table(titles, rows, right=(1, 2, 3, 4)), end="\n\n", flush=True)
