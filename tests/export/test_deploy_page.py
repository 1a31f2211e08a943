"""The commands and snippets of docs/deploy.md, on a small model."""

import re

import numpy as np
import pytest
from PIL import Image

from core import Detector
from core.cli import run_command
from tests.exports import snippets
from tests.helpers import ROOT, picture

PAGE = (ROOT / "docs" / "deploy.md").read_text("utf-8")
SNIPPETS = snippets("deploy.md")


def run_snippet(title):
    (snippet,), scope = SNIPPETS[title], {}
    exec(snippet, scope)
    return scope


def test_the_snippets_import_nothing_of_ours():
    sections = [*SNIPPETS.values(), *snippets("graph.md").values()]
    code = "".join(snippet for section in sections for snippet in section)
    assert code.count("import") > 10
    assert not re.search(r"(from|import) (core|yolov3_slim)", code)


@pytest.mark.slow
def test_each_snippet_finds_what_the_detector_does(small_pb, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    for path in ("photo.jpg", "photos/a.jpg"):
        Image.fromarray(picture(96, 40)).save(path)  # needs a letterbox, and no interpolation
    for line in re.findall(r"^yolov3 (.*)", PAGE, re.MULTILINE):
        assert run_command([str(small_pb) if w == "yolov3-tiny" else w for w in line.split()]) == 0
    with Detector(small_pb) as detector:
        expected = detector.detect("photo.jpg")

    scope = run_snippet("Deploying")
    np.testing.assert_allclose(scope["scores"][0], expected.scores, atol=1e-4)
    np.testing.assert_allclose(scope["boxes"][0, 0], expected.boxes[0], atol=0.01)
    scope = run_snippet("TensorFlow Serving")
    np.testing.assert_allclose(scope["result"]["scores"][0], expected.scores, atol=1e-4)
    scope = run_snippet("LiteRT")  # whose border is 128 / 255, and not a half
    np.testing.assert_allclose(scope["result"]["scores"][0], expected.scores[:50], atol=0.01)
    np.testing.assert_allclose(scope["boxes"][0].clip(0, [96, 40] * 2), expected.boxes[0], atol=1)


def test_the_graph_pages_snippets(small_pb, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/my.pb").write_bytes(small_pb.read_bytes())
    Image.fromarray(picture(131, 50)).save("photo.jpg")
    scope = {}
    for section in snippets("graph.md").values():
        exec("".join(section), scope)
    with Detector(small_pb, score=0.3) as detector:
        expected = detector.detect("photo.jpg")
    np.testing.assert_allclose(scope["scores"][0], expected.scores, atol=1e-4)
    documented = re.findall(r"`(\w+)`", (ROOT / "docs/graph.md").read_text("utf-8"))
    assert {*scope["description"], *scope["description"]["heads"][0]} <= {*documented}
