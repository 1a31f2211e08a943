import re

import pytest

from core.cli import run_command
from core.darknet.cfg_writer import format_cfg
from core.darknet.stock import stock_network
from tests.darknet.test_weights import zeros_file


@pytest.fixture
def inspect(capsys):
    def run(*words):
        assert run_command(["inspect", *map(str, words)]) == 0
        return re.sub(" +", " ", capsys.readouterr().out)

    return run


def test_a_cfg(inspect, tmp_path):
    (tmp_path / "m.cfg").write_text(format_cfg(stock_network("yolov3")))
    text = inspect(tmp_path / "m.cfg", "--layers")
    assert "yolov3, 107 layers, 75 convolutions" in text
    assert "65.86 BFLOPs" in text
    assert "mask 6,7,8; grid 13x13; anchors 116,90, 156,198, 373,326" in text
    assert "feature_map_3 float32 [batch, 52, 52, 255]" in text
    assert "0 convolutional 3x3/1 bn leaky 416x416x32 992 0.299" in text
    assert "140.69 BFLOPs" in inspect(tmp_path / "m.cfg", "--size", 608)


def test_weights_that_cannot_run_are_still_described(inspect, tmp_path):
    text = inspect(zeros_file(tmp_path / "three.weights", 8_858_734 - 77 * 2310))
    assert all(
        part in text for part in ("yolov3-tiny", "classes 3", "anchors unknown", "64 images")
    )
    text = inspect(zeros_file(tmp_path / "tiny.conv.15", 7_743_344))
    assert "first 9 convolutions of yolov3-tiny" in text


def test_weights_checkpoint_and_graph(inspect, small_files, small_pb, tmp_path):
    weights, cfg = map(str, small_files)
    run_command(["convert", "--weights", weights, "--cfg", cfg, "--output", str(tmp_path / "m")])
    for words in ([weights, "--cfg", cfg], [tmp_path / "m"], [small_pb]):
        text = inspect(*words, "--layers")
        assert "3: class_0, class_1, class_2" in text
        assert "mask 3,4,5; grid 6x4" in text
    assert "images uint8 [batch, height, width, 3] RGB, 0..255" in text
