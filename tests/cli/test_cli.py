"""What holds for every command."""

import subprocess
import sys

import pytest

from core.cli import COMMANDS
from tests.helpers import ROOT, assert_refused, yolov3

HEAVY = ("tensorflow", "matplotlib", "av", "openvino", "onnxruntime", "ai_edge_litert")


def heavy_imports(*words):
    command = [sys.executable, "-X", "importtime", "-m", "core", *map(str, words)]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=ROOT, env={"YOLOV3_DEBUG": "1"}
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "core.cli" in imported
    return done, imported.intersection(HEAVY)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_imports_nothing_heavy(command):
    done, heavy = heavy_imports(command, "--help")
    assert (done.returncode, heavy) == (0, set())
    assert f"example:\n  yolov3 {command} " in done.stdout


def test_darknet_files_need_no_tensorflow(small_files, small_pb, tmp_path):
    weights, cfg = small_files
    for words in ([weights, "--cfg", cfg], [cfg], [small_pb]):
        done, heavy = heavy_imports("inspect", *words)
        assert (done.returncode, heavy) == (0, set())
    done, heavy = heavy_imports("convert", "--weights", weights, "--output", tmp_path / "m")
    assert "add --cfg" in done.stderr
    assert not heavy


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("frieze", "invalid choice"),
        ("convert --output m", "--weights"),
        ("convert --weights missing.weights --output m", "no such file"),
        ("convert --weights yolov3-tiny --output m", "save it as"),
        ("convert --weights {cfg} --output m", "a cfg holds no weights"),
        ("convert --weights {weights} --cfg {weights} --output m", "expected a Darknet .cfg"),
        ("convert --weights {weights} --cfg {cfg} --output .", "is a folder"),
        ("convert --weights {weights} --cfg {cfg} --output {cfg}/m", "cannot write"),
        ("convert --weights {weights} --cfg {cfg} --names {cfg} --output m", "has 3 classes"),
        (
            "freeze --checkpoint {weights} --cfg {cfg} --size 100 --output m.pb",
            "96x96 or 112x112",
        ),
        ("convert --weights {weights} --cfg {cfg} --output m --tuned", "add --freeze"),
        ("bench --model {weights} --json {cfg}", "--overwrite"),
        ("freeze --checkpoint {weights} --size big --output m.pb", "not a size"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(small_files, tmp_path, line, phrase):
    weights, cfg = small_files
    assert_refused(yolov3(*line.format(weights=weights, cfg=cfg).split(), cwd=tmp_path), phrase)
    assert not list(tmp_path.iterdir())
