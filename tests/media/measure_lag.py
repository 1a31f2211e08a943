"""How old a camera's frame is when a slow model has finished with it, and whether memory grows.

python -m tests.media.measure_lag {rtsp,mjpeg} SECONDS [MODEL]

With a model, `yolov3 detect` does the reading. Half way, the camera is off for five seconds.
"""

import os
import signal
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from core import Detector, read_video
from core.cli import run_command
from tests.media.servers import LOGIN, age, free_port, rtsp_camera, web_camera

WORK, OUTAGE = 0.5, 5  # seconds


def megabytes():
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def main(folder, cameras, kind, seconds, model=None):
    port, site = free_port(), None
    if kind == "rtsp":
        address = cameras.enter_context(rtsp_camera(folder, port))
    else:
        site = cameras.enter_context(web_camera(25, LOGIN))
        address = site.address + "/camera"
    taken, rows, results, real_detect = [], [], folder / "found.jsonl", Detector.detect

    def switch_off_and_on():
        time.sleep(float(seconds) / 2)
        if site:
            site.state = "down"
            time.sleep(OUTAGE)
            site.state = "up"
        else:
            cameras.close()
            time.sleep(OUTAGE)
            cameras.enter_context(rtsp_camera(folder, port))
        time.sleep(float(seconds) / 2)
        os.kill(os.getpid(), signal.SIGINT)

    def slow_detect(detector, pixels):
        began = time.monotonic()
        taken.append(began - age(pixels))
        found = real_detect(detector, pixels)
        time.sleep(max(0, began + WORK - time.monotonic()))
        return found

    def watch_results():
        while not results.exists():
            time.sleep(0.005)
        with results.open() as lines:
            while True:
                if lines.readline().endswith("\n"):
                    rows.append((time.monotonic() - taken[len(rows)], megabytes()))
                else:
                    time.sleep(0.005)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=switch_off_and_on, daemon=True).start()
    with suppress(KeyboardInterrupt):
        if model:
            Detector.detect = slow_detect
            threading.Thread(target=watch_results, daemon=True).start()
            outputs = ["--json", str(results), "--output", str(folder / "drawn")]
            run_command(["detect", address, "--model", model, *outputs])
        else:
            for pixels, _ in read_video(address):
                time.sleep(WORK)
                rows.append((age(pixels), megabytes()))
    print("frames, then the median, 99th percentile and largest lag, then MB; for each quarter")
    for lags, memory in (quarter.T for quarter in np.array_split(np.array(rows), 4)):
        print(len(lags), np.percentile(lags, [50, 99, 100]).round(2), round(memory[-1], 1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        main(Path(scratch), stack, *sys.argv[1:])
