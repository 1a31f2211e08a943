"""Video over the network: a recording is read once, and a live stream is kept connected."""

import errno
import logging
import ssl
import tempfile
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

import av

from ..support.errors import InputError
from .addresses import SCHEMES, redact_address
from .decoding import USUAL_RATE, Decoded, decode, read_packets, video_stream
from .relay import Relay

TIMEOUT = 15.0  # seconds of silence, which must outlast the longest segment of a live playlist
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 8.0  # seconds between tries to reconnect
_MILLISECOND = Fraction(1, 1000)
_ENCRYPTED = ("https", "rtsps")
_WITHOUT_CLOCK = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")
_PLAYLISTS = ("hls", "dash")
_LONGEST_BACKLOG = 1000  # frames that a live server might send at once to a newcomer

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


def _open(address: str, format: str | None = None) -> Any:
    # With no `file` among them, a playlist cannot name this machine's files.
    protocols = "rtp,udp" if address.startswith("rtsp") else "http,https,crypto"
    options = {
        "protocol_whitelist": f"{protocols},tcp,tls,httpproxy",
        "rtsp_flags": "prefer_tcp",  # UDP loses parts of frames whenever the machine is busy
        "allowed_media_types": "video",
        "fpsprobesize": "0",
        "live_start_index": "-1",  # a live playlist's newest segment
        "reconnect": "1",  # to the same place in a file, as servers hang up on slow readers
        "reconnect_max_retries": "2",
        "tls_verify": "1",
    }
    if authorities := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = authorities
    return av.open(
        address, "r", format, container_options=options, timeout=TIMEOUT, metadata_errors="replace"
    )


def _seconds_since(moment: float) -> Fraction:
    return round((time.monotonic() - moment) * 1000) * _MILLISECOND


def _size(container: Any) -> int:
    return max(container.size or 0, 0)  # older PyAV gives an error code for none


def _is_live(container: Any, stream: Any) -> bool | None:
    """None where the headers leave it open."""
    kind = container.format.name
    if kind == "mpjpeg":  # some cameras state a length that they will never reach
        return None if _size(container) else True
    if kind in (*_PLAYLISTS, "rtsp"):
        return not container.duration
    # An MP4 sent in fragments states the duration of its first one.
    length = stream.frames if kind.startswith("mov") else container.duration
    return False if length or _size(container) else None


def _arrives_in_real_time(packets: Iterator[Any], stream: Any, seen: list[Any]) -> bool:
    """A file comes as fast as the network allows. The packets that this takes go to `seen`."""
    rate = stream.guessed_rate or USUAL_RATE
    since, recent, total = time.monotonic(), 0, 0
    for packet in packets:
        seen.append(packet)
        recent += packet.stream is stream
        if total + recent > _LONGEST_BACKLOG:
            break
        if (elapsed := _seconds_since(since)) > 1:
            if recent < 2 * rate * elapsed:
                return True
            since, recent, total = time.monotonic(), 0, total + recent
    return False


def _until_hang_up(packets: Iterator[Any], stream: Any, name: str, relay: Relay) -> Iterator[Any]:
    """A server that states no length may end a file by hanging up, which FFmpeg calls an error."""
    try:
        yield from packets
    except av.FFmpegError as error:
        if relay.live or error.errno != errno.EIO:
            raise
        log.warning("%s: the server states no length, so a broken download would not show", name)
        flush = av.Packet()
        flush.stream, flush.time_base = stream, stream.time_base
        yield flush


def _played(container: Any, name: str, relay: Relay) -> Iterator[Decoded]:
    kind, stream = container.format.name, video_stream(container, name)
    packets, seen = read_packets(container), list[Any]()
    if kind not in (*_PLAYLISTS, "rtsp", "mpjpeg") and not _size(container):
        packets = _until_hang_up(packets, stream, name, relay)
    if not relay.live:
        stated = _is_live(container, stream)
        relay.live = _arrives_in_real_time(packets, stream, seen) if stated is None else stated
        if not relay.live and (_size(container) or container.duration):
            relay.length = f"{_size(container)} {container.duration}"
    opened = time.monotonic()
    for frame in decode(container, chain(seen, packets), name, relay.live):
        if relay.live and kind in _WITHOUT_CLOCK:
            timing = frame.timing._replace(time=_seconds_since(opened), time_base=_MILLISECOND)
            frame = frame._replace(timing=timing)
        elif relay.live and kind in _PLAYLISTS:
            # A segment arrives all at once, and would be dropped but for its last frame.
            early = float(frame.timing.time - _seconds_since(opened))
            if early > 1 + frame.timing.duration:  # a jump in its clock
                opened -= early
            else:
                relay.stopped.wait(early)
        yield frame


def _downloaded(address: str, name: str, relay: Relay) -> Iterator[Decoded]:
    with tempfile.TemporaryFile() as copy:
        with _open(address, "data") as raw:
            for packet in _until_hang_up(read_packets(raw), raw.streams[0], name, relay):
                if relay.stopped.is_set():
                    return
                copy.write(bytes(packet))
        copy.seek(0)
        with av.open(copy, "r", "mov", metadata_errors="replace") as container:
            yield from decode(container, read_packets(container), name)


def _frames(address: str, name: str, relay: Relay) -> Iterator[Decoded]:
    container = _open(address)
    if container.format.name == "image2" and not _size(container):
        container.close()  # for the .jpg in its name, FFmpeg took a camera for one picture
        try:
            container = _open(address, "mpjpeg")
        except av.InvalidDataError:  # it is one, such as a camera's snapshot
            container = _open(address, "jpeg_pipe")
    with container:
        frame, kind = None, container.format.name
        try:
            for frame in _played(container, name, relay):
                yield frame
            return
        except (av.FFmpegError, InputError):
            if frame or relay.live or not kind.startswith("mov"):
                raise
    # An MP4 whose index is at its end, from a server that cannot go back to its start.
    yield from _downloaded(address, name, relay)


def _remedy(error: av.FFmpegError | OSError, address: str) -> str:
    """For a connection that gave no frame, where FFmpeg's words name no cause."""
    is_vague = error.errno == errno.EIO
    if is_vague and address.startswith(_ENCRYPTED):
        return "; if it signs its own certificate, name that file in SSL_CERT_FILE"
    if address.startswith("http") and (is_vague or isinstance(error, av.InvalidDataError)):
        return "; check that this is the address of the video itself, not of a page that shows it"
    return ""


def _connection(address: str, name: str, relay: Relay) -> Generator[Decoded, None, None]:
    """Yield one connection's frames. FFmpeg's errors and log quote the password, so stay here."""
    frame = None
    try:
        with av.logging.Capture() as messages:
            for frame in _frames(address, name, relay):
                messages.clear()
                yield frame
        return
    except (av.HTTPUnauthorizedError, av.HTTPForbiddenError):
        failure: Exception = InputError("access was refused; check the user and password", name)
    except av.ExitError:
        failure = _Lost(f"no answer for {TIMEOUT:g} seconds")
    except (av.FFmpegError, OSError) as error:
        failure = _Lost(error.strerror if frame else f"{error.strerror}{_remedy(error, address)}")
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
                        now = max(_seconds_since(began), latest + frame.timing.duration)
                        offset = now - frame.timing.time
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
