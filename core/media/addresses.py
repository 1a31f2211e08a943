"""Addresses of network video, and how to show one without its secrets."""

import re
from itertools import groupby

SCHEMES = ("rtsp", "rtsps", "http", "https")

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
# Also after a stray space or quote, or with the one slash that pathlib leaves.
_ANY_SCHEME = re.compile(r"[a-z0-9]{2}://|\b(?:rtsps?|https?):/+", re.IGNORECASE)
# Up to the last @, since people leave the @, /, ? and # of a password unescaped.
_PASSWORD = re.compile(r"[^:/?#]*:(.*)@|([^:/?#]*)@", re.DOTALL)
_SECRET_IN_PATH = re.compile(r"(?:pass|pwd|token|key|secret|auth)[a-z]*=([^&]*)", re.IGNORECASE)
_FIRST_FIELD = re.compile(r"(?<=/)[^/?=]*=")
# Parts of a path that look random: a long unbroken run, groups as in a UUID, or base64.
_TOKEN = re.compile(
    r"(?=\d*[a-zA-Z])[a-zA-Z0-9]{16,}|(?=[\d-]*[a-zA-Z])[a-zA-Z0-9]{4,}(?:-[a-zA-Z0-9]{4,}){3,}"
    r"|(?<=/)(?=[\w%+-]*[a-z])(?=[\w%+-]*[A-Z])[\w%+-]{20,}(?=[/?]|$)"
)
_FIELD = re.compile(r"(?=[^&])(?:[\w.-]+=(?![=&]|$))?([^&]*)")  # a bare token may end in =
# Makers call a password anything, so only the fields that tell streams apart are shown.
_PLAIN_FIELD = re.compile(
    r"(?:action|cam|camera|ch|chn|channel|codec|fps|id|monitor|profile|quality|resolution|src"
    r"|stream|streamprofile|subtype|type|user|username|usr|videocodec)=[\w.-]*",
    re.IGNORECASE,
)


def is_address(source: object) -> bool:
    """Whether it is written as an address, even of a kind that `read_video` refuses."""
    return isinstance(source, str) and _SCHEME.match(source) is not None


def redact_address(source: str) -> str:
    """Put *** for an address's password and whatever may be a token. Files' paths stay."""
    if not (scheme := _ANY_SCHEME.search(source)):
        return source
    spans = [match.span(1) for match in _SECRET_IN_PATH.finditer(source)]
    if login := _PASSWORD.match(source, scheme.end()):
        spans.append(login.span(login.lastindex or 0))
    path = source.find("/", login.end() if login else scheme.end()) % (len(source) + 1)
    query = source.find("?") % (len(source) + 1)
    spans += [token.span() for token in _TOKEN.finditer(source, path, query)]
    # Some cameras take their fields in the path, as in /user=admin_password=x.
    first = _FIRST_FIELD.search(source, path, query)
    for start, end in ((first.start() if first else query, query), (query + 1, len(source))):
        fields = _FIELD.finditer(source, start, end)
        spans += [field.span(1) for field in fields if not _PLAIN_FIELD.fullmatch(field[0])]
    hidden = {place for span in spans for place in range(*span)}
    runs = groupby(enumerate(source), lambda letter: letter[0] in hidden)
    return "".join("***" if secret else "".join(text for _, text in run) for secret, run in runs)
