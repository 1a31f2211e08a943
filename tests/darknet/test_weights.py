"""Reading .weights files, recognising them, and downloading the official ones."""

import hashlib
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from core.darknet import download
from core.darknet.cfg import parse_cfg
from core.darknet.identify import identify
from core.darknet.stock import COCO_NAMES, STOCK_MODELS, TINY_ANCHORS, stock_network
from core.darknet.weights import open_weights, write_weights
from core.models.loading import load_model
from core.models.model import ModelOptions
from core.support.errors import InputError
from tests.helpers import read_weights

HEADER = struct.pack("<3iq", 0, 2, 5, 64)
TWO_FILTERS = parse_cfg("[net]\nchannels=3\n[convolutional]\nbatch_normalize=1\nfilters=2\nsize=2")
FLOATS = np.arange(32, dtype="<f4").tobytes()


def zeros_file(path, floats):
    with path.open("wb") as file:
        file.write(HEADER)
        file.truncate(len(HEADER) + 4 * floats)
    return path


@pytest.mark.parametrize("header", [HEADER, struct.pack("<4i", 0, 1, 0, 64)])
def test_layout_by_hand(tmp_path, header):
    (tmp_path / "m").write_bytes(header + FLOATS)
    file = open_weights(tmp_path / "m")
    (conv,) = read_weights(tmp_path / "m", TWO_FILTERS)
    assert file.images_seen == 64
    assert np.concatenate([conv.bias, *conv.batch_norm]).tolist() == list(range(8))
    row, column, channel, output = 1, 0, 2, 1
    assert (
        conv.kernel[row, column, channel, output]
        == 8 + output * 12 + channel * 4 + row * 2 + column
    )
    write_weights(tmp_path / "again", [conv])
    assert (tmp_path / "again").read_bytes()[20:] == FLOATS


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (b"", "is empty"),
        (b"\n<!DOCTYPE html><html>", "HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab", "Git LFS pointer"),
        (b"PK\3\4" + bytes(144), "Darknet header"),
        (HEADER[:9], "cut short"),
        (HEADER + FLOATS[:-1], "cut short"),
        (HEADER + FLOATS[:-4], "31 floats where the cfg needs 32: it is cut short"),
        (HEADER + FLOATS + bytes(4), "too long"),
        (HEADER + FLOATS[:-4] + struct.pack("<f", np.nan), "layer 0 holds non-finite"),
        (HEADER + (-np.arange(32, dtype="<f4")).tobytes(), "negative variances"),
    ],
    ids=range(10),
)
def test_bad_files(tmp_path, content, phrase):
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(InputError, match=phrase):
        read_weights(tmp_path / "m", TWO_FILTERS)


def test_an_unfinished_download_of_the_right_length(small_files, tmp_path):
    content = small_files[0].read_bytes()
    (tmp_path / "m").write_bytes(content[:20_000].ljust(len(content), b"\0"))
    with pytest.raises(InputError, match="nothing but zeros"):
        load_model(tmp_path / "m", ModelOptions(cfg=small_files[1]))


def test_damaged_files_are_refused_or_finite(tmp_path):
    rng = np.random.default_rng(0)
    accepted = 0
    for _ in range(500):
        content = np.frombuffer(HEADER + FLOATS, np.uint8).copy()
        content[rng.integers(0, len(content), 3)] = rng.choice([0, 1, 127, 128, 255], 3)
        (tmp_path / "m").write_bytes(content[: rng.choice([148, rng.integers(148)])].tobytes())
        try:
            (conv,) = read_weights(tmp_path / "m", TWO_FILTERS)
        except InputError:
            continue
        accepted += 1
        assert all(np.isfinite(array).all() for array in conv.arrays)
    assert 50 < accepted < 450


@pytest.mark.parametrize(
    ("name", "floats", "per_class"),
    [
        ("yolov3", 62_001_757, 5385),
        ("yolov3-spp", 63_052_381, 5385),
        ("yolov3-tiny", 8_858_734, 2310),
    ],
)
def test_the_size_tells_model_and_classes(tmp_path, name, floats, per_class):
    for classes in (1, 3, 80, 601):
        path = zeros_file(tmp_path / "m", floats + (classes - 80) * per_class)
        network = identify(path).network
        assert (network.source, network.classes) == (name, classes)


def test_other_class_counts_need_anchors(tmp_path):
    path = zeros_file(tmp_path / "m.weights", 8_858_734 - 77 * 2310)
    with pytest.raises(InputError, match="fits yolov3-tiny with 3 classes; the cfg has 80"):
        read_weights(path, stock_network("yolov3-tiny"))
    with pytest.raises(InputError, match="--cfg or the --anchors"):
        load_model(path, ModelOptions())
    with pytest.raises(InputError, match="takes 6 pairs"):
        load_model(path, ModelOptions(anchors="30,40"))
    model = load_model(path, ModelOptions(anchors=range(20, 32)))
    assert model.description.network.heads[0].layer.own_anchors == ((26, 27), (28, 29), (30, 31))
    assert model.description.names == ("class_0", "class_1", "class_2")


def test_80_classes_mean_coco_and_only_the_official_tiny_changes_its_mask(tmp_path):
    description = load_model(zeros_file(tmp_path / "m", 8_858_734), ModelOptions()).description
    assert description.names == COCO_NAMES
    assert description.network.heads[1].layer.own_anchors == TINY_ANCHORS[:3]


def test_the_official_tiny_mask(shared, caplog):
    def second_mask(**options):
        model = load_model(shared / "models/yolov3-tiny.weights", ModelOptions(**options))
        return model.description.network.heads[1].layer.mask

    assert second_mask() == (1, 2, 3)
    assert not caplog.messages
    assert second_mask(cfg=shared / "models/yolov3-tiny.cfg") == (0, 1, 2)
    assert "1,2,3" in caplog.text


@pytest.mark.parametrize(
    ("header", "key", "resize", "reason"),
    [
        (struct.pack("<3iq", 0, 2, 5, 64), "", "stretch", "AlexeyAB"),
        (struct.pack("<4i", 0, 1, 0, 64), "", "stretch", "AlexeyAB"),
        (struct.pack("<3iq", 0, 2, 5, 64), "letter_box=1", "letterbox", "letter_box=1"),
        (struct.pack("<3iq", 0, 2, 5, 64), "Letter_Box = 1.0 # yes", "letterbox", "letter_box=1"),
        (struct.pack("<3iq", 0, 2, 0, 64), "", "letterbox", "pjreddie"),
        (struct.pack("<3iq", 0, 2, 0, 64), "letter_box=0", "stretch", "letter_box=0"),
        (struct.pack("<5i", 0, 0, 0, 64, 0), "", "letterbox", "PyTorch"),
        (struct.pack("<4i", 0, 0, 0, 64), "", "letterbox", "PyTorch"),
    ],
)
def test_the_header_and_the_cfg_tell_the_resize_mode(
    small_model, small_files, tmp_path, header, key, resize, reason
):
    (tmp_path / "m").write_bytes(header + small_files[0].read_bytes()[20:])
    (tmp_path / "cfg").write_text(small_files[1].read_text().replace("[net]", f"[net]\n{key}"))
    model = load_model(tmp_path / "m", ModelOptions(cfg=tmp_path / "cfg"))
    assert model.description.resize == resize
    assert reason in model.resize_reason
    assert np.array_equal(model.weights[0].bias, small_model.weights[0].bias)
    given = load_model(tmp_path / "m", ModelOptions(cfg=tmp_path / "cfg", resize="stretch"))
    assert given.description.resize == "stretch"


def test_a_short_header_before_a_first_float_of_zero(tmp_path):
    (tmp_path / "m").write_bytes(struct.pack("<4i", 0, 0, 0, 64) + FLOATS)
    assert read_weights(tmp_path / "m", TWO_FILTERS)[0].bias.tolist() == [0, 1]


def test_a_backbone_is_named(tmp_path):
    with pytest.raises(InputError, match="first 52 convolutions of yolov3"):
        load_model(zeros_file(tmp_path / "m", 40_620_640), ModelOptions())


PAYLOAD = HEADER + FLOATS


@pytest.fixture
def mirrors(tmp_path, monkeypatch):
    """Points downloads at these paths of a loopback server, and returns its requests."""
    requests, finished = [], threading.Event()

    class Mirror(BaseHTTPRequestHandler):
        def do_GET(self):
            kind = self.path.split("/")[1]
            requests.append(kind)
            if kind == "silent":
                finished.wait(5)
                return
            self.send_response(403 if kind == "forbidden" else 200)
            self.end_headers()
            bodies = {"good": PAYLOAD, "cut": PAYLOAD[:50], "other": bytes(len(PAYLOAD))}
            self.wfile.write(bodies.get(kind, b"<html>"))

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Mirror)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    stock = STOCK_MODELS["yolov3"]._replace(
        bytes=len(PAYLOAD), sha256=hashlib.sha256(PAYLOAD).hexdigest()
    )
    monkeypatch.setitem(STOCK_MODELS, "yolov3", stock)
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.5)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def use(*kinds):
        urls = (f"http://127.0.0.1:{server.server_port}/{kind}" for kind in kinds)
        monkeypatch.setenv("YOLOV3_MIRRORS", " ".join(urls))
        return requests

    yield use
    finished.set()
    server.shutdown()
    server.server_close()


def test_download_goes_on_to_a_good_mirror_and_is_cached(mirrors):
    kinds = ["forbidden", "page", "cut", "other", "silent", "good"]
    requests = mirrors(*kinds)
    for _ in range(2):
        assert download.official_weights("yolov3").read_bytes() == PAYLOAD
    assert requests == kinds


def test_a_failed_download_says_where_and_leaves_nothing(mirrors, tmp_path):
    mirrors("forbidden", "other")
    with pytest.raises(
        InputError, match=r"forbidden/yolov3.weights.*wrong sha256.*save it as"
    ) as error:
        download.official_weights("yolov3")
    assert str(tmp_path / "yolov3-slim" / "yolov3.weights") in str(error.value)
    assert not list((tmp_path / "yolov3-slim").iterdir())


def test_a_wrong_file_in_the_cache_is_kept_and_refused(mirrors):
    mirrors("good")
    path = download.official_weights("yolov3")
    path.write_bytes(b"mine")
    with pytest.raises(InputError, match="sha256 differs"):
        download.official_weights("yolov3")
    assert path.read_bytes() == b"mine"
