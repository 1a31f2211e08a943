"""Cameras on 127.0.0.1 whose frames show when they were taken."""

import base64
import io
import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import av
import numpy as np
from PIL import Image

LOGIN = "admin:hunter2"
BITS, CELL = 32, 8


def clock_picture():
    """The time in milliseconds, as black and white bars."""
    bits = (int(time.monotonic() * 1000) >> np.arange(BITS)) & 1
    return np.tile((bits * 255).astype(np.uint8).repeat(CELL)[None, :, None], (64, 1, 3))


def age(pixels):
    """Seconds since a `clock_picture` was taken."""
    bits = pixels[32, CELL // 2 :: CELL, 1] > 127
    return (int(time.monotonic() * 1000) - int(bits @ (1 << np.arange(BITS)))) % 2**BITS / 1000


def broadcast(target, format, rate, stop, **options):
    """Send H.264 in real time until `stop` is set."""
    with av.open(target, "w", format, options={"flush_packets": "1", **options}) as container:
        stream = container.add_stream("libx264", rate, {"tune": "zerolatency", "g": "10"})
        stream.width, stream.height, began = BITS * CELL, 64, time.monotonic()
        for number in count():
            if stop.wait(began + number / rate - time.monotonic()):
                return
            frame = av.VideoFrame.from_ndarray(clock_picture(), "rgb24")
            frame.pts = number
            container.mux(stream.encode(frame))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, path = self.server, self.path.split("?")[0]
        if self.headers["Authorization"]:
            site.requests.append(time.monotonic())
        expected = "Basic " + base64.b64encode((site.login or "").encode()).decode()
        with suppress(OSError, av.FFmpegError):
            if site.login and self.headers["Authorization"] != expected:
                self.begin(401, {"WWW-Authenticate": 'Basic realm="camera"', "Content-Length": 0})
            elif site.state == "down":
                self.send_error(503)
            elif site.state == "silent":
                site.closing.wait()
            elif path in site.files:
                self.send_file(site.files[path])
            elif path in ("/camera", "/camera.jpg", "/camera.mjpg"):
                self.film()
            elif path == "/camera.ts":
                self.begin(200, {})
                broadcast(self.wfile, "mpegts", site.rate, site.closing)
            else:
                self.send_error(404)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def send_file(self, content):
        site, start, status = self.server, 0, 200
        headers = {"Content-Length": len(content)} if site.kind == "plain" else {}
        if site.kind == "chunks":
            headers = {"Transfer-Encoding": "chunked"}
            content = b"%x\r\n%b\r\n0\r\n\r\n" % (len(content), content)
        if site.kind == "ranges":
            start, status = int(self.headers["Range"].split("=")[1].split("-")[0]), 206
            span = f"bytes {start}-{len(content) - 1}/{len(content)}"
            headers = {"Content-Length": len(content) - start, "Content-Range": span}
        self.begin(status, headers)
        self.wfile.write(content[start:][: site.cut_at])

    def film(self):
        site = self.server
        self.begin(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
        while site.state == "up" and not site.closing.wait(1 / site.rate):
            Image.fromarray(clock_picture()).save(jpeg := io.BytesIO(), "JPEG")
            head = site.part_head.format(jpeg.tell()).encode()
            self.wfile.write(head + jpeg.getvalue() + b"\r\n")
        if site.state == "silent":
            site.closing.wait()

    def log_message(self, *message):
        pass


@contextmanager
def web_camera(rate=50, login=None, tls=None):
    """Serves MJPEG at /camera, and whatever is put in `files`. `state` is up, down or silent."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        if tls:
            site.socket = tls.wrap_socket(site.socket, server_side=True)
        site.rate, site.login, site.state, site.closing = rate, login, "up", threading.Event()
        site.files, site.kind, site.cut_at, site.requests = {}, "plain", None, []
        site.part_head = "--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n"
        user = f"{login}@" if login else ""
        site.address = f"http{'s' if tls else ''}://{user}127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield site
        finally:
            site.closing.set()
            site.shutdown()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def rtsp_camera(folder, port, rate=25):
    """Run mediamtx with one listener, on loopback, and publish to it. Yields the address."""
    user, password = LOGIN.split(":")
    others = ("api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt")
    rights = [{"action": "publish"}, {"action": "read"}]
    settings = dict.fromkeys(others, False) | {
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "authInternalUsers": [{"user": user, "pass": password, "permissions": rights}],
        "paths": {"camera": {}},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    address, stop = f"rtsp://{LOGIN}@127.0.0.1:{port}/camera", threading.Event()

    def publish():
        with suppress(av.FFmpegError):  # the server goes first, as in a power cut
            broadcast(address, "rtsp", rate, stop, rtsp_transport="tcp")

    def wait_for(*phrases):
        assert any(phrase in line for line in server.stdout for phrase in phrases)

    with subprocess.Popen(["mediamtx"], cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        publisher = threading.Thread(target=publish, daemon=True)
        try:
            wait_for("[RTSP]")
            publisher.start()
            wait_for("is publishing")
            yield address
        finally:
            server.kill()
            stop.set()
    publisher.join()
