"""Detect objects in pictures and video: the same as `yolov3 detect`."""

from core.cli import main

if __name__ == "__main__":
    raise SystemExit(main(command="detect"))
