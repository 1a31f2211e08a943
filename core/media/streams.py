"""Video over the network: a recording is read once, and a live stream is kept connected."""

import logging
import ssl
import time
from collections.abc import Generator
from contextlib import closing
from fractions import Fraction
from typing import Any
from urllib.parse import urlsplit

import av

from ..support.errors import InputError
from .addresses import SCHEMES, redact_address
from .decoding import Decoded, decode, read_packets, video_stream
from .relay import Relay

TIMEOUT = 15.0  # seconds of silence, which must outlast the longest segment of a live playlist
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 8.0  # seconds between tries to reconnect
_MILLISECOND = Fraction(1, 1000)

log = logging.getLogger(__name__)


class _Lost(Exception):
    """Why a connection failed, in words that hold no part of the address."""


def _checked(address: str) -> str:
    scheme, rest = address.split("://", 1)
    if scheme.lower() not in SCHEMES:
        problem = f"expected an address that starts with {'://, '.join(SCHEMES)}://"
        raise InputError(f"{problem}; pipe other streams in", redact_address(address))
    try:
        is_valid = bool(urlsplit(address).hostname) and urlsplit(address).port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        problem = "has no valid host and port; in a password, write / as %2F, ? as %3F and # as %23"
        raise InputError(problem, redact_address(address))
    return f"{scheme.lower()}://{rest}"


def _options(address: str) -> dict[str, str]:
    # With no `file` among them, a playlist cannot name this machine's files.
    protocols = "tcp,tls,rtp,udp" if address.startswith("rtsp") else "http,https,tcp,tls,crypto"
    options = {
        "protocol_whitelist": f"{protocols},httpproxy",
        "rtsp_flags": "prefer_tcp",  # UDP loses parts of frames whenever the machine is busy
        "allowed_media_types": "video",
        "fpsprobesize": "0",
        "tls_verify": "1",
    }
    if authorities := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = authorities
    return options


def _is_live(container: Any, stream: Any) -> bool:
    kind = container.format.name
    if kind == "mpjpeg":
        return True
    if kind not in ("hls", "dash", "rtsp") and (container.size or 0) > 0:
        return False
    # An MP4 sent in fragments states the length of its first one.
    return not (stream.frames if kind.startswith("mov") else container.duration)


def _connection(address: str, name: str, relay: Relay) -> Generator[Decoded, None, None]:
    """Yield one connection's frames. FFmpeg's errors and log quote the password, so stay here."""
    try:
        with (
            av.logging.Capture() as messages,
            av.open(
                address,
                container_options=_options(address),
                timeout=TIMEOUT,
                metadata_errors="replace",
            ) as container,
        ):
            relay.live = relay.live or _is_live(container, video_stream(container, name))
            has_clock, opened = container.format.name != "mpjpeg", time.monotonic()
            for frame in decode(container, read_packets(container), name, relay.live):
                messages.clear()
                if not has_clock:
                    arrival = round((time.monotonic() - opened) * 1000) * _MILLISECOND
                    timing = frame.timing._replace(time=arrival, time_base=_MILLISECOND)
                    frame = frame._replace(timing=timing)
                yield frame
        return
    except (av.HTTPUnauthorizedError, av.HTTPForbiddenError):
        failure: Exception = InputError("access was refused; check the user and password", name)
    except av.ExitError:
        failure = _Lost(f"no answer for {TIMEOUT:g} seconds")
    except av.FFmpegError as error:
        failure = _Lost(error.strerror)
    except InputError as error:
        failure = _Lost("the stream broke off") if relay.live else error
    raise failure


def stream_frames(address: str, relay: Relay) -> Generator[Decoded, None, None]:
    """Frames are numbered on across connections, and their times show how long a break lasted."""
    name, address = redact_address(address), _checked(address)
    number, began, latest, pause = 0, 0.0, Fraction(0), FIRST_PAUSE
    while True:
        offset, reason = None, "the stream ended"
        try:
            with closing(_connection(address, name, relay)) as frames:
                for frame in frames:
                    if offset is None and number:
                        log.warning("%s: connected again", name)
                        elapsed = round((time.monotonic() - began) * 1000) * _MILLISECOND
                        offset = max(elapsed, latest + frame.timing.duration) - frame.timing.time
                    elif offset is None:
                        began, offset = time.monotonic(), -frame.timing.time
                    latest = frame.timing.time + offset
                    yield frame._replace(timing=frame.timing._replace(number=number, time=latest))
                    number += 1
            if not relay.live:
                return
        except _Lost as lost:
            reason = str(lost)
        if not (number and relay.live):
            after = f" after {number} frames" if number else ""
            raise InputError(f"could not be read{after}: {reason}", name)
        if relay.stopped.is_set():
            return
        if offset is not None:
            log.warning("%s: %s; reconnecting", name, reason)
            pause = FIRST_PAUSE
        if relay.stopped.wait(pause):
            return
        pause = min(2 * pause, LONGEST_PAUSE)
