import shutil
import signal
import ssl
import subprocess
import sys
import threading
import time
import traceback
from contextlib import closing
from itertools import islice, pairwise, product
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from core import InputError, read_video, redact_address
from core.media import streams
from tests.helpers import ROOT
from tests.media.servers import LOGIN, free_port, rtsp_camera, web_camera

FRAMES = 60


@pytest.fixture(autouse=True)
def direct_and_quick(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(streams, "FIRST_PAUSE", 0.02)


@pytest.fixture
def site():
    with web_camera(login=LOGIN) as site:
        yield site


def noise_video(path, **options):
    """Noise makes the file larger than FFmpeg's buffers."""
    rng = np.random.default_rng(0)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", 25, {"preset": "ultrafast", "crf": "9", "g": "9"})
        stream.width, stream.height = 128, 96
        for pixels in rng.integers(0, 256, (FRAMES, 96, 128, 3), np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path


def failure(address):
    with pytest.raises(InputError) as caught:
        list(read_video(address))
    assert caught.value.__context__ is None
    assert "hunter" not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://admin:abc@cam:554/1", "rtsp://admin:***@cam:554/1"),
        ("RTSP://me@site.org:a@b/c?d#e@cam/1", "RTSP://me@site.org:***"),
        ("https://token@cam/1", "https://***@cam/1"),
        ("http://cam/v?user=me&p=a;b#c&channel=2", "http://cam/v?user=me&p=***&channel=2"),
        ("http://cam/v?YWRtaW46MTE=", "http://cam/v?***"),
        ("http://cam:80/v?pwd=a@b&c", "http://cam:***&***"),
        ("rtsp://cam/user=me&password=abc&channel=1", "rtsp://cam/user=me&password=***&channel=1"),
        (" rtsp:/admin:abc@cam", " rtsp:/admin:***@cam"),
        ("rtsp://[::1]:554/live?channel=1&subtype=0", None),
        ("rtsps://nvr:7441/qHxBvkTzWmRcLpsa?enableSrtp", "rtsps://nvr:7441/***?***"),
        ("rtsp://me:a=b@nvr/5a3f09c2e4b0d1a2b3c4d5e6_0", "rtsp://me:***@nvr/***_0"),
        ("https://nvr/1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed.m3u8", "https://nvr/***.m3u8"),
        ("https://nvr/hls/Zk3_pQ9x-Lm2Vb7_Rt5Yw1/live.m3u8", "https://nvr/hls/***/live.m3u8"),
        ("rtsp://cam/user=admin_password=x_channel=1.sdp?real", "rtsp://cam/user=***"),
        ("rtsp://cam/live/pin=1234&channel=1", "rtsp://cam/live/pin=***&channel=1"),
        ("rtsp://averylongcameraname1/h264Preview_01_main", None),
        ("rtsp://averylongcameraname1", None),
        ("http://nvr/Streaming/Channels/101/Yard_20260101_120000123.mp4", None),
        ("clips/me:12@home?key=1.mp4", None),
    ],
)
def test_redaction(address, shown):
    assert redact_address(address) == (shown or address)


def test_no_password_survives_redaction():
    rng = np.random.default_rng(0)
    for _ in range(500):
        password = "".join(rng.choice([*"XYZ@:/?#&=;% "], rng.integers(1, 9)))
        in_query = password.replace("&", "")
        for address in (f"rtsp://me:{password}@cam/1", f"http://cam:80/v?id=1&pin={in_query}"):
            assert not set("XYZ") & set(redact_address(address)), address


@pytest.mark.parametrize("path", ["/camera", "/camera.ts"])
def test_a_slow_reader_gets_the_newest_frame(site, path):
    threads, timings = threading.active_count(), []
    with closing(read_video(site.address + path, every=2)) as frames:
        while len(timings) < 2 or timings[-1].number - timings[-2].number <= 2:
            assert len(timings) < 30
            timings.append(next(frames)[1])
            time.sleep(0.2)
    assert all(timing.number % 2 == 0 for timing in timings)
    assert all(early.time < late.time for early, late in pairwise(timings))
    wait_until(lambda: threading.active_count() <= threads)


@pytest.mark.parametrize(
    ("path", "head"),
    [
        ("/camera", "--frame\r\nContent-Type: image/jpeg\r\n\r\n"),
        ("/camera.jpg", "\r\n--frame\r\ncontent-length: {}\r\ncontent-type: image/jpeg\r\n\r\n"),
        ("/camera.mjpg", "--other\nContent-type: image/jpeg\nX-Timestamp: 1\n\n"),
    ],
)
def test_cameras_write_mjpeg_in_many_ways(site, caplog, path, head):
    site.part_head = head
    with closing(read_video(site.address + path, start=5)) as frames:
        assert next(frames)[0].shape == (64, 256, 3)
    assert not caplog.text


@pytest.mark.parametrize("outage", ["down", "silent"])
def test_a_camera_that_fails_is_reconnected(site, caplog, monkeypatch, outage):
    monkeypatch.setattr(streams, "TIMEOUT", 1)
    with closing(read_video(site.address + "/camera")) as frames:
        _, before = next(frames)
        site.state = outage
        wait_until(lambda: "reconnecting" in caplog.text)
        time.sleep(0.3)
        site.state = "up"
        wait_until(lambda: "connected again" in caplog.text)
        _, after = next(islice(frames, 1, None))
    assert after.number > before.number and after.time > before.time + 0.3
    assert "hunter" not in caplog.text


def test_tries_come_ever_more_slowly_and_end_with_the_reader(site):
    threads = threading.active_count()
    with closing(read_video(site.address + "/camera")) as frames:
        next(frames)
        site.state, site.requests = "down", []
        wait_until(lambda: len(site.requests) > 4)
    gaps = np.diff(site.requests[:5])
    assert (gaps >= [0.04, 0.08, 0.16, 0.32]).all()
    wait_until(lambda: threading.active_count() <= threads)


def test_a_wrong_password_is_an_error_even_later(site):
    assert "check the user and password" in failure(site.address.replace("r2", "r3") + "/camera")
    frames = read_video(site.address + "/camera")
    next(frames)
    site.login, site.state = "admin:changed", "down"
    with pytest.raises(InputError, match="check the user and password"):
        list(frames)


@pytest.mark.parametrize("kind", ["plain", "chunks", "no length"])
def test_a_cameras_snapshot_is_one_frame_and_its_page_is_refused(site, tmp_path, kind):
    Image.new("RGB", (48, 32), (200, 100, 0)).save(tmp_path / "a.jpg")
    page = b"<html>Sign in</html>"
    site.kind = kind
    site.files = {"/a.jpg": (tmp_path / "a.jpg").read_bytes(), "/": page, "/page.jpg": page}
    ((pixels, _),) = islice(read_video(site.address + "/a.jpg"), 2)
    assert pixels.shape == (32, 48, 3) and np.allclose(pixels, (200, 100, 0), atol=4)
    assert "not of a page" in failure(site.address + "/?token=hunter")
    failure(site.address + "/page.jpg")


def test_an_address_that_never_worked_is_an_error(site, monkeypatch):
    assert failure(site.address + "/other").endswith("404 Not Found")
    assert "expected an address" in failure(site.address.replace("http", "ftp"))
    assert "%23" in failure(site.address.replace("r2", "r#2"))
    assert "no such file" in failure(Path(site.address))
    monkeypatch.setattr(streams, "TIMEOUT", 0.2)
    site.state = "silent"
    assert "no answer" in failure(site.address + "/camera")
    site.shutdown(), site.server_close()
    for scheme in ("http", "rtsp"):
        assert "refused" in failure(site.address.replace("http", scheme))


def test_ffmpegs_log_shows_no_password(site, caplog, capfd):
    caplog.set_level(1)
    av.logging.set_level(av.logging.TRACE)
    try:
        with closing(read_video(site.address + "/camera?token=hunter")) as frames:
            next(frames)
        failure(site.address + "/other")
    finally:
        av.logging.set_level(None)
    assert "hunter" not in caplog.text + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *product(["a.mp4", "a.mkv", "a.ts", "a.avi"], ["ranges", "plain", "chunks", "no length"]),
        *product(["a.m3u8"], ["ranges", "plain", "chunks"]),
    ],
)
def test_a_file_is_read_whole_and_ends(site, tmp_path, name, kind):
    expected = list(read_video(noise_video(tmp_path / name)))
    site.kind, site.files = (
        kind,
        {f"/{file.name}": file.read_bytes() for file in tmp_path.iterdir()},
    )
    frames = read_video(f"{site.address}/{name}")
    first = next(frames)
    time.sleep(0.05)
    got = [first, *islice(frames, FRAMES)]
    assert [timing[:2] for _, timing in got] == [timing[:2] for _, timing in expected]
    assert len(got) == FRAMES and np.array_equal(got[-1][0], expected[-1][0])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_broken_download_goes_on_if_it_can_and_is_else_an_error(site, tmp_path, name):
    site.files["/a"] = noise_video(tmp_path / name, movflags="faststart").read_bytes()
    site.cut_at = len(site.files["/a"]) // 2
    assert "frames" in failure(site.address + "/a")
    site.kind = "ranges"
    assert len(list(read_video(site.address + "/a"))) == FRAMES


@pytest.mark.parametrize("prefix", ["file://", "file:", "crypto+file:", "cache:file:", ""])
def test_a_playlist_cannot_name_local_files(site, tmp_path, prefix):
    local = f"{prefix}{noise_video(tmp_path / 'private.ts')}"
    hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{local}\n#EXT-X-ENDLIST\n"
    site.files = {"/a.m3u8": hls.encode(), "/a": f"ffconcat version 1.0\nfile {local}\n".encode()}
    for path in site.files:
        with pytest.raises(InputError, match="could not be read"):
            next(read_video(site.address + path))


def test_a_live_playlist_is_played_and_not_skipped_through(site, tmp_path):
    noise_video(tmp_path / "a.m3u8", hls_time="9", hls_flags="omit_endlist")
    site.files = {f"/{file.name}": file.read_bytes() for file in tmp_path.iterdir()}
    began = time.monotonic()
    with closing(read_video(site.address + "/a.m3u8", start=20)) as frames:
        assert next(frames)[1].time <= time.monotonic() - began + 0.01


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_https_needs_a_trusted_certificate(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "camera.pem"
    request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=127.0.0.1 -addext"
    words = [*request.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", *words], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with web_camera(login=LOGIN, tls=tls) as site:
        assert "SSL_CERT_FILE" in failure(site.address + "/camera")
        assert not site.requests
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with closing(read_video(site.address + "/camera")) as frames:
            assert next(frames)[0].shape == (64, 256, 3)


def test_ctrl_c_ends_the_wait_for_a_silent_camera(site):
    site.state = "silent"
    script = (
        "import signal, sys, core.media.streams; core.media.streams.TIMEOUT = 999;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "next(core.read_video(sys.argv[1]))"
    )
    words = [sys.executable, "-c", script, site.address + "/camera"]
    with subprocess.Popen(words, cwd=ROOT, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: site.requests)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == -signal.SIGINT
        finally:
            process.kill()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs mediamtx")
def test_an_rtsp_server_is_stopped_and_started(tmp_path, caplog):
    port = free_port()
    with rtsp_camera(tmp_path, port) as address:
        assert "check the user and password" in failure(address.replace("r2", "r3"))
        frames = read_video(address)
        _, before = next(frames)
    with closing(frames):
        wait_until(lambda: "reconnecting" in caplog.text)
        time.sleep(0.5)
        with rtsp_camera(tmp_path, port):
            wait_until(lambda: "connected again" in caplog.text)
            pixels, after = next(islice(frames, 1, None))
    assert after.number > before.number and after.time > before.time + 0.5
    assert pixels.shape == (64, 256, 3) and "hunter" not in caplog.text
