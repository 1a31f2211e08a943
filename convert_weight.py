"""Convert Darknet weights to a TensorFlow checkpoint: the same as `yolov3 convert`."""

from core.cli import main

if __name__ == "__main__":
    raise SystemExit(main(command="convert"))
