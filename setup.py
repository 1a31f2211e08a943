import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
VERSION = re.findall(r'__version__ = "(.+)"', (HERE / "core/__init__.py").read_text("utf-8"))[0]

EXTRAS = {
    "video": ["av>=14"],
    "eval": ["faster-coco-eval>=1.6", "matplotlib>=3.8"],
    "plot": ["matplotlib>=3.8"],
    "heic": ["pillow-heif>=0.18"],
    "litert": ["ai-edge-litert>=1.2"],
    "onnx": ["tf2onnx>=1.17", "onnxruntime>=1.20"],
    "openvino": ["openvino>=2025.0"],
}
EXTRAS["all"] = sorted({package for packages in EXTRAS.values() for package in packages})
# OpenCV 4 and pycocotools are the tests' independent references.
EXTRAS["test"] = [*EXTRAS["all"], "pytest", "opencv-python-headless<5", "pycocotools"]
EXTRAS["dev"] = [*EXTRAS["test"], "ruff", "mypy", "types-tqdm", "types-PyYAML", "build"]

setup(
    name="yolov3-slim",
    version=VERSION,
    description="YOLOv3 in TF1-slim style, with Darknet's own results",
    long_description=(HERE / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    packages=find_packages(include=["core", "core.*"]),
    package_data={"": ["*.cfg", "*.weights", "*.names", "py.typed"]},
    python_requires=">=3.10",
    install_requires=[
        "tensorflow>=2.18",
        "numpy>=1.26",
        "pillow>=11",
        "tqdm>=4.60",
        "pyyaml>=6",
        "ml_dtypes>=0.4",
        "flatbuffers>=24",
    ],
    extras_require=EXTRAS,
    entry_points={"console_scripts": ["yolov3 = core.cli:main"]},
)
