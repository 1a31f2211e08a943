import os
import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
VERSION = re.findall(r'__version__ = "(.+)"', (HERE / "core/__init__.py").read_text("utf-8"))[0]
PACKAGES = find_packages(include=["core", "core.*"])
# The small install. An extra cannot take a package away, so this is a variable.
TENSORFLOW = [] if os.environ.get("YOLOV3_SMALL") == "1" else ["tensorflow>=2.19"]

EXTRAS = {
    "video": ["av>=17.1,<19"],  # we pass metadata_errors, which 19 does not take
    "eval": ["faster-coco-eval>=1.6.5", "matplotlib>=3.9"],
    "plot": ["matplotlib>=3.9"],
    "heic": ["pillow-heif>=0.20"],
    "keras": ["h5py>=3.11"],
    "litert": ["ai-edge-litert>=2.1.2"],
    "onnx": ["tf2onnx>=1.17", "onnxruntime>=1.20"],
    "onnxruntime": ["onnxruntime>=1.20"],  # runs .onnx files, and cannot write them
    "openvino": ["openvino>=2026.0"],
}
EXTRAS["all"] = sorted({package for packages in EXTRAS.values() for package in packages})
# Not in "all": NVIDIA's libraries take gigabytes.
EXTRAS["gpu"] = ['tensorflow[and-cuda]>=2.19; sys_platform == "linux"']
# OpenCV 4 and pycocotools are the tests' independent references.
EXTRAS["test"] = [
    *EXTRAS["all"],
    *("pytest>=8", "pytest-xdist>=3.6"),
    "opencv-python-headless>=4.12,<5",
    "pycocotools>=2.0.8",
    *("supervision>=0.34", "flask>=3", "waitress>=3"),  # for docs/recipes.md
]
EXTRAS["dev"] = [*EXTRAS["test"], "ruff", "mypy", "types-tqdm", "types-PyYAML", "build"]

setup(
    name="yolov3-slim",
    version=VERSION,
    description="YOLOv3 in TF1-slim style, with Darknet's own results",
    long_description=(HERE / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    # One source under two names: the tutorials' `core`, and one that no other project has.
    packages=[*PACKAGES, *(name.replace("core", "yolov3_slim", 1) for name in PACKAGES)],
    package_dir={"core": "core", "yolov3_slim": "core"},
    package_data={"": ["*.cfg", "*.weights", "*.names", "py.typed"]},
    python_requires=">=3.10",
    install_requires=[
        *TENSORFLOW,
        "numpy>=2.0,<2.6",  # TensorFlow 2.22 cannot be imported beside NumPy 2.6
        "pillow>=11.3",
        "tqdm>=4.60",
        "pyyaml>=6.0.1",
        "ml_dtypes>=0.5.1",
        "flatbuffers>=24.3.25",
    ],
    extras_require=EXTRAS,
    entry_points={"console_scripts": ["yolov3 = yolov3_slim.cli:main"]},
)
