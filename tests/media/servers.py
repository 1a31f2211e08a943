"""Cameras on 127.0.0.1 whose frames show when they were taken."""

import base64
import io
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, path = self.server, self.path.split("?")[0]
        site.requests.append((time.monotonic(), path))
        expected = "Basic " + base64.b64encode((site.login or "").encode()).decode()
        with suppress(OSError):
            if site.login and self.headers["Authorization"] != expected:
                self.begin(401, {"WWW-Authenticate": 'Basic realm="camera"', "Content-Length": 0})
            elif site.state == "down":
                self.send_error(503)
            elif site.state == "silent":
                site.closing.wait()
            elif path in site.files:
                content = site.files[path]
                self.begin(200, {"Content-Length": len(content)} if site.states_length else {})
                self.wfile.write(content[: site.cut_at])
            elif path == "/camera":
                self.film()
            else:
                self.send_error(404)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def film(self):
        site = self.server
        self.begin(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
        while site.state == "up" and not site.closing.wait(1 / site.rate):
            Image.fromarray(clock_picture()).save(jpeg := io.BytesIO(), "JPEG")
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
            self.wfile.write(head.encode() + jpeg.getvalue() + b"\r\n")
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
        site.files, site.states_length, site.cut_at, site.requests = {}, True, None, []
        user = f"{login}@" if login else ""
        site.address = f"http{'s' if tls else ''}://{user}127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield site
        finally:
            site.closing.set()
            site.shutdown()
