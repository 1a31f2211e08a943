"""The readers of .cfg, .names and anchor files."""

import random

import numpy as np
import pytest

from core.darknet import layers
from core.darknet.cfg import parse_cfg, read_cfg
from core.darknet.cfg_writer import format_cfg
from core.darknet.stock import STOCK_MODELS, stock_name, stock_network
from core.darknet.text import read_anchors, read_names
from core.support.errors import InputError
from core.support.size import Size
from tests.helpers import cfg_text

CLEAN = cfg_text()
NET = "[net]\nwidth=32\nheight=32\n[convolutional]\nfilters=6\n"  # five lines


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.upper().encode(),
        CLEAN.replace("\n", "  # note, with commas\n\n").encode(),
        CLEAN.replace("\n", " ; note\n").encode(),
        CLEAN.replace("=", " \t= ").replace("\n", " \n  ").encode(),
        CLEAN.replace("60,48", "60,48,").replace("0,1,2", "0, 1, 2,").encode(),
        CLEAN.replace(", ", " ").encode(),
        CLEAN.replace("14,22, ", "14,22,\n  ").encode(),
        CLEAN.replace("[convolutional]", "[conv]").replace("stride=2", "stride=2.0").encode(),
        f"My model\n# 我的模型\n{CLEAN}".encode("gbk"),
    ],
    ids=range(11),
)
def test_cfg_as_people_save_it(tmp_path, saved):
    (tmp_path / "m.cfg").write_bytes(saved)
    assert read_cfg(tmp_path / "m.cfg") == parse_cfg(CLEAN)


def test_darknets_defaults():
    network = parse_cfg(
        f"{NET}filters=9\npadding=3\npad=1\nsize=\n[maxpool]\nstride=2\npad=1\n[upsample]"
    )
    assert network.layers == (
        layers.Convolutional(6, 1, 1, 0, 1, False, "logistic"),
        layers.Maxpool(2, 2, 1),
        layers.Upsample(2),
    )


@pytest.mark.parametrize(
    ("rest", "line", "phrase"),
    [
        ("[lstm]", 6, r"\[lstm\] is not supported"),
        ("[connected]\noutput=3", 6, "not supported"),
        ("size=3\ndilation=2", 4, "dilation needs"),
        ("xnor=1", 6, "xnor"),
        ("share_index=0", 6, "share_index"),
        ("stride_x=2", 6, "stride_x"),
        ("activation=hardtan", 6, "hardtan"),
        ("stride=1,5", 6, "one number"),
        ("stride=1.5", 6, "whole number"),
        ("stride=0", 6, "at least 1"),
        ("size=nan", 6, "finite"),
        ("groups=2", 4, "must divide"),
        ("size=33", 4, "does not fit"),
        ("size 3", 6, "key=value"),
        ("[upsample]\nstride=-2", 7, "stride=-2"),
        ("[maxpool]\nmaxpool_depth=1", 7, "maxpool_depth"),
        ("[shortcut]\nfrom=-1\nweights_type=per_feature", 8, "weights_type"),
        ("[shortcut]\nfrom=-2", 7, "no earlier layer"),
        ("[route]\nlayers=1", 7, "no earlier layer"),
        ("[route]", 6, "layers="),
        ("[upsample]\n[route]\nlayers=0,1", 7, "cannot join"),
        ("[scale_channels]\nfrom=0", 6, "1x1x6"),
        ("[softmax]\n[dropout]", 7, "reading the output"),
        ("[yolo]\nclasses=1\nanchors=9,9\n[route]\nlayers=-1", 9, "reading the output"),
        ("[upsample]\nscale=1e308", 7, "0 to 1000"),
        ("[yolo]\nclasses=2\nanchors=9,9", 6, "needs filters=7"),
        ("[yolo]\nclasses=1", 6, "anchors="),
        ("[yolo]\nanchors=9,9,9", 7, "pairs"),
        ("[yolo]\nanchors=.1,.2", 7, "fractions"),
        ("[yolo]\nanchors=9,9\nmask=1", 8, "mask"),
        ("[yolo]\nanchors=9,9\nnum=999999999", 6, "mask"),
        ("[convolutional]\nfilters=999999999", 6, "too much memory"),
        ("[upsample]\nstride=999999", 6, "too much memory"),
        ("[maxpool]\nsize=999999999", 6, "limit"),
    ],
)
def test_refusals_name_the_line(rest, line, phrase):
    with pytest.raises(InputError, match=f"^m.cfg, line {line}: .*{phrase}"):
        parse_cfg(NET + rest, "m.cfg")


def test_unknown_keys_are_noted(caplog):
    parse_cfg(f"{NET}stopbackward=1\nbatch_normalise=1")
    (note,) = caplog.messages
    assert "line 7: 'batch_normalise'" in note


@pytest.mark.parametrize("name", ["small", "every_layer"])
def test_mutated_cfgs_are_refused_or_round_trip(name):
    rng = random.Random(0)
    words = [
        "0",
        "-1",
        "1",
        "2",
        "7",
        "1e9",
        "1e400",
        "",
        ",",
        "²",
        "9" * 400,
        "1,2",
        ".5",
        "[",
        "=",
    ]
    accepted = 0
    for _ in range(400):
        lines = cfg_text(name).splitlines()
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(lines))
            changed = f"{lines[at].partition('=')[0]}={rng.choice(words)}"
            lines[at] = rng.choice([changed, changed, "", rng.choice(lines), lines[at][:-1]])
        try:
            network = parse_cfg("\n".join(lines))
        except InputError as error:
            assert "\n" not in str(error)
        else:
            accepted += 1
            assert parse_cfg(format_cfg(network)) == network
    assert 20 < accepted < 380


def test_stock_totals_are_darknets():
    for name, flops in (("yolov3", 65.864), ("yolov3-spp", 66.218), ("yolov3-tiny", 5.565)):
        network = stock_network(name)
        assert 20 + 4 * network.floats == STOCK_MODELS[name].bytes
        assert round(network.flops / 1e9, 3) == flops
        assert stock_name(network.with_classes(3).with_size(Size(608, 352))) == name
    assert stock_name(parse_cfg(CLEAN)) is None


def test_a_size_that_the_network_cannot_take():
    with pytest.raises(InputError, match="use 384x416 or 416x416"):
        stock_network("yolov3").with_size(Size(400, 416))


@pytest.mark.parametrize(
    "text",
    [
        "10,14, 23,27.5",
        "10 14\r\n23 27.5\r\n\r\n",
        "\ufeffanchors = 10,14,  23,27.5, # k-means, 2 clusters",
        "width,height\n10;14\n23;27.5",
        "[(10, 14), (23, 27.5)]",
        "10x14 23x27.5",
    ],
)
def test_anchor_files(tmp_path, text):
    (tmp_path / "anchors.txt").write_bytes(text.encode())
    assert read_anchors(tmp_path / "anchors.txt") == ((10, 14), (23, 27.5))


def test_anchors_typed_or_passed():
    pairs = [(10, 14), (23, 27)]
    for source in (
        "10,14, 23,27,",
        "anchors=10,14,23,27",
        pairs,
        np.array(pairs),
        [10, 14, 23, 27],
    ):
        assert read_anchors(source) == tuple(pairs)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("0.024,0.031, 0.9,0.78", "fractions of the image"),
        ("1.25,1.625, 11.65625,10.1875", "grid units"),
        ("10,14,23", "pairs"),
        ("10,14,-1,30", "from 0"),
        ("10,14,23,z7", "'z7'"),
        ("missing/anchors.txt", "no such file"),
    ],
)
def test_bad_anchors(text, phrase):
    with pytest.raises(InputError, match=phrase):
        read_anchors(text)


@pytest.mark.parametrize(
    "text",
    [
        "猫\nhot dog\nC#",
        "\ufeff猫\r\n\r\n hot dog \r\nC#\r\n\r\n",
        "# my classes\n猫, # first\nhot dog,\nC#,",
        "猫, hot dog, C#\n",
    ],
)
def test_names_files(tmp_path, text):
    (tmp_path / "m.names").write_bytes(text.encode())
    assert read_names(tmp_path / "m.names", 3) == ("猫", "hot dog", "C#")


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (b"a\nb\n", "has 2 names, but the model has 3 classes"),
        (b"\n", "empty"),
        ("猫\n狗\n鸟".encode("gbk"), "UTF-8"),
        ("a\nb\nc".encode("utf-16"), "UTF-8"),
        (b"<!DOCTYPE html>\n<html>\n</html>", "HTML"),
    ],
)
def test_bad_names(tmp_path, content, phrase):
    (tmp_path / "m.names").write_bytes(content)
    with pytest.raises(InputError, match=phrase):
        read_names(tmp_path / "m.names", 3)
