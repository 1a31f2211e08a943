"""The model files that the contenders run, each made once and kept in a work folder."""

import argparse
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

from benchmarks import peer_int8
from core.support.outputs import write_whole
from core.support.size import Size

YOLOV3 = (sys.executable, "-m", "core")
_EXPORT_FLAGS = {
    "default.pb": (),
    "heads.pb": ("--kind", "heads"),
    "tuned.pb": ("--kind", "heads", "--tuned"),
    "float32.onnx": (),
    "float32.tflite": (),
    "bfloat16.pb": ("--precision", "bfloat16"),
    "int8.tflite": ("--precision", "int8"),
}
_PEERS_OWN = {
    "peer-int8.tflite": ("heads.pb", peer_int8.litert),
    "peer-int8.onnx": ("float32.onnx", peer_int8.onnxruntime),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", type=Path, required=True, help="a Darknet .weights file")
    parser.add_argument("--cfg", type=Path, required=True, help="its .cfg")
    parser.add_argument("--photos", type=Path, required=True, help="a folder of .jpg files")
    parser.add_argument("--work", type=Path, required=True, help="keeps the exported files")
    parser.add_argument("--size", type=Size.parse, nargs="+", default=[Size(416, 416)])
    parser.add_argument("--rounds", type=int, default=9, help="turns that each contender takes")


@dataclass(frozen=True)
class Files:
    weights: Path
    cfg: Path
    folder_of_photos: Path
    work: Path
    size: Size

    @classmethod
    def for_each_size(cls, arguments: argparse.Namespace) -> list["Files"]:
        given = arguments.weights, arguments.cfg, arguments.photos, arguments.work
        return [cls(*given, size) for size in arguments.size]

    @property
    def photos(self) -> list[Path]:
        if photos := sorted(self.folder_of_photos.glob("*.jpg")):
            return photos
        raise SystemExit(f"{self.folder_of_photos} holds no .jpg file")

    def get(self, kind: str) -> Path:
        if kind == "weights":
            return self.weights
        path = self.work / f"{self.weights.stem}-{self.size}-{kind}"
        if not path.exists():
            self._make(kind, path)
        return path

    def _make(self, kind: str, path: Path) -> None:
        # In other processes: a child's peak memory starts from its parent's.
        if kind in _PEERS_OWN:
            source, quantise = _PEERS_OWN[kind]
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                write_whole(path, pool.submit(quantise, self.get(source), self.size).result())
            return
        flags = [*_EXPORT_FLAGS[kind], "--size", str(self.size), "--cfg", str(self.cfg)]
        if "--precision" in flags:
            flags += ["--data", str(self.folder_of_photos)]
        command = [*YOLOV3, "export", "--model", str(self.weights), "--output", str(path)]
        subprocess.run([*command, *flags], check=True, stdout=sys.stderr)
