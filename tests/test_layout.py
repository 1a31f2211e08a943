"""Imports go one way, and TensorFlow stays out of the packages that must start without it."""

import ast
import subprocess
import sys

from tests.helpers import ROOT

# Each may import only those before it. docs/architecture.md has the same order.
ORDER = [
    *("support", "darknet", "detection", "media", "datasets", "models", "sample"),
    *("slim", "common", "heads", "yolov3", "graph", "runtimes", "detector", "timing", "utils"),
    *("jobs", "evaluation", "export", "training", "cli", "__main__"),
]
WITH_TENSORFLOW = {"slim", "common", "heads", "yolov3", "utils", "graph", "export", "training"}
READS_OR_RUNS_TENSORFLOW = {"checkpoint_reader.py", "tensorflow.py"}


def modules():
    """Each source file, the part of `core` that it belongs to, and its syntax tree."""
    for path in (ROOT / "core").rglob("*.py"):
        part = path.relative_to(ROOT / "core").parts[0].removesuffix(".py")
        if part != "__init__":
            yield path, part, ast.parse(path.read_text(encoding="utf-8"))


def imported(path, tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            home = path.relative_to(ROOT).parts[: -node.level] if node.level else ()
            module = node.module.split(".") if node.module else []
            assert module[:1] not in (["core"], ["yolov3_slim"]), f"{path}: must be relative"
            yield from ([*home, *module, alias.name] for alias in node.names)


def test_imports_go_one_way():
    for path, part, tree in modules():
        for name in imported(path, tree):
            if name[0] == "core" and name[1] != "__version__":
                assert ORDER.index(name[1]) <= ORDER.index(part), f"{path}: {name}"


def test_tensorflow_is_public_and_in_its_place():
    for path, part, tree in modules():
        for name in imported(path, tree):
            if name[0] == "tensorflow":
                assert part in WITH_TENSORFLOW or path.name in READS_OR_RUNS_TENSORFLOW, path
                assert "python" not in name, path


def test_only_the_commands_print_or_exit():
    for path, part, tree in modules():
        calls = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        if part not in ("cli", "__main__"):
            assert not calls & {"print", "sys.exit", "exit", "SystemExit"}, path


def test_importing_changes_no_global_tensorflow_state():
    script = (
        "import sys; from core import Detector; assert 'tensorflow' not in sys.modules;"
        "from core import yolov3; import tensorflow as tf; assert tf.executing_eagerly()"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr
