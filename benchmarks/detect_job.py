"""Steady time per frame and peak memory of a whole `yolov3 detect` process.

    python benchmarks/detect_job.py --network 40 --repeat 3 PHOTOS --model tiny.pb

Words that this script does not know go to the command. Time is taken between its JSON lines, so
start-up is left out. `--network` also times the bare network, for the ratio of the two.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from core import Detector

WARM_UP_SHARE = 0.1


def time_command(words: list[str]) -> tuple[int, float, float]:
    """Frames, seconds per frame, and peak megabytes."""
    command = [sys.executable, "-m", "core", "detect", *words, "--json", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        arrivals = [time.perf_counter() for _ in process.stdout]
        _, status, usage = os.wait4(process.pid, 0)
    if status or len(arrivals) < 2:
        raise SystemExit("the command failed, or gave too few frames to time")
    steady = arrivals[int(len(arrivals) * WARM_UP_SHARE) :]
    return len(arrivals), (steady[-1] - steady[0]) / (len(steady) - 1), usage.ru_maxrss / 1024


def time_network(detector: Detector, runs: int, at_once: int) -> float:
    network = detector.description.network
    shape = (1, network.size.height, network.size.width, network.channels)
    batch = np.random.default_rng(0).random(shape, np.float32)

    def run(_: int) -> None:
        detector.runtime.run(batch)

    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(run, range(4)))
        start = time.perf_counter()
        list(pool.map(run, range(runs)))
        return (time.perf_counter() - start) / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("source")
    parser.add_argument("--model", required=True)
    parser.add_argument("--repeat", type=int, default=1, help="passes over the source")
    parser.add_argument("--network", type=int, default=0, metavar="RUNS")
    arguments, others = parser.parse_known_args()
    words = [*[arguments.source] * arguments.repeat, "--model", arguments.model, *others]
    frames, each, peak = time_command(words)
    print(f"{frames} frames, {each * 1000:.1f} ms each, peak memory {peak:.0f} MB")
    if arguments.network:
        with Detector(arguments.model) as detector:
            for at_once in (1, 2):
                bare = time_network(detector, arguments.network, at_once)
                print(f"network, {at_once} at once: {bare * 1000:.1f} ms, ratio {each / bare:.2f}")


if __name__ == "__main__":
    main()
