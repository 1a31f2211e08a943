"""Freeze a checkpoint into an inference graph: the same as `yolov3 freeze`."""

from core.cli import main

if __name__ == "__main__":
    raise SystemExit(main(command="freeze"))
