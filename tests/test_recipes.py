"""The programs of docs/recipes.md and docs/library.md, run from the page on the sample model."""

import io
import json
import os
import re
import subprocess
import sys
import threading
from http.client import HTTPConnection
from importlib.util import find_spec
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw

import core
from core import Detector, detect_files
from core.detection.boxes import iou
from tests.helpers import ROOT

MODEL = str(ROOT / "core/sample/shapes.weights")


def programs(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8").replace("yolov3_slim", "core")
    return re.findall(r"```python\n(.*?)```", text.replace('"out/tiny.pb"', repr(MODEL)), re.DOTALL)


def recipe(word):
    (program,) = (program for program in programs("recipes.md") if word in program)
    return program


def discs(size, *corners, side=70):
    picture = Image.new("RGB", size, (120, 130, 125))
    for x, y in corners:
        ImageDraw.Draw(picture).ellipse((x, y, x + side, y + side), "red")
    return picture


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for name in ("dog.jpg", "photos/a.jpg", "photos/b.png"):
        discs((320, 240), (9 * len(name), 50)).save(name)
    discs((200, 200)).save("photos/nothing.jpg")
    with av.open("clip.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=320, height=240)
        for step in range(0, 60, 5):
            picture = discs((320, 240), (20 + step, 20), (220 - step, 140))
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())


@pytest.mark.slow
def test_the_library_page_runs_and_names_everything_public(capsys):
    variables = {}
    for program in programs("library.md"):
        exec(program, variables)
    assert "circle" in capsys.readouterr().out and Path("drawn.jpg").exists()
    page = (ROOT / "docs/library.md").read_text(encoding="utf-8")
    assert [name for name in core.__all__ if not re.search(rf"`{name}\b", page)] == []


@pytest.mark.slow
def test_tracking(capsys):
    pytest.importorskip("trackers")
    exec(recipe("ByteTrack"), {})
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert sorted(rows) == sorted([str(n), track, "circle"] for n in range(1, 12) for track in "01")


def test_slicing():
    pytest.importorskip("supervision")
    corners = np.array([(100, 100), (380, 300), (1500, 550), (2200, 900)])  # two across an edge
    discs((2400, 1100), *corners, side=60).save("large.jpg")
    exec(recipe("InferenceSlicer"), variables := {})
    found = variables["found"]
    found = found[np.array(found.class_names) == "circle"]
    assert len(found) == 4
    assert iou(np.hstack([corners, corners + 60])[:, None], found.boxes).max(axis=1).min() > 0.7


def test_the_service(monkeypatch):
    pytest.importorskip("flask")
    waitress, servers = pytest.importorskip("waitress"), []
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)  # to put it back

    def serve_on_a_free_port(app, **settings):
        servers.append(waitress.create_server(app, **settings | {"port": 0}))

    def post(content, **headers):
        connection = HTTPConnection("127.0.0.1", int(server.effective_port), timeout=60)
        connection.request("POST", "/detect", content, headers)
        with connection.getresponse() as response:
            return response.status, response.read()

    monkeypatch.setattr(waitress, "serve", serve_on_a_free_port)
    exec(recipe("waitress"), variables := {"__name__": "service"})
    (server,) = servers
    assert server.effective_host == "127.0.0.1"
    threading.Thread(target=server.run, daemon=True).start()
    try:
        with variables["detector"], Detector(MODEL) as detector:
            status, answer = post(Path("dog.jpg").read_bytes())
            assert status == 200 and b"circle" in answer
            assert json.loads(answer)["detections"] == detector.detect("dog.jpg").records()
            Image.new("1", (8000, 8000)).save(huge := io.BytesIO(), "PNG")
            for content, phrase in ((b"hello", b"not a picture"), (huge.getvalue(), b"million")):
                status, answer = post(content)
                assert status == 400 and phrase in answer
            assert post(b"", **{"Content-Length": "40000000"})[0] == 413
    finally:
        server.trigger.pull_trigger(server.close)


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("ray") or sys.platform != "linux", reason="needs Ray on Linux")
def test_ray_gives_what_detect_does():
    """Ray listens on every interface, so it gets a network of its own, with only loopback."""
    import pyarrow.parquet

    alone = ["unshare", "-n", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]
    if subprocess.run([*alone, "true"]).returncode:
        pytest.skip("cannot make a network namespace")
    Path("photos/broken.jpg").write_text("no picture")
    start = "import ray; ray.init('local', include_dashboard=False, object_store_memory=10**8)\n"
    Path("job.py").write_text(start + recipe("ray.data"))
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "PYTHONPATH": str(ROOT)}
    script = 'mount -t tmpfs none /mnt && ip link set lo up && RAY_TMPDIR=/mnt "$0" job.py'
    words = [*alone, "sh", "-c", script, sys.executable]
    subprocess.run(words, env=os.environ | settings, check=True, timeout=400)
    rows = {Path(row["image"]).name: row for row in pyarrow.parquet.read_table("found").to_pylist()}
    assert "not a picture" in rows.pop("broken.jpg")["error"]
    detect_files("photos", MODEL, json="detect.jsonl")
    expected = [json.loads(line) for line in Path("detect.jsonl").read_text().splitlines()]
    assert len(rows) == len(expected) == 3 and expected[0]["detections"]
    for line in expected:
        records = json.loads(rows[Path(line["image"]).name]["detections"])
        for record, other in zip(records, line["detections"], strict=True):
            assert record["class_name"] == other["class_name"]
            assert record["score"] == pytest.approx(other["score"], abs=1e-4)
            assert record["box"] == pytest.approx(other["box"], abs=0.01)
