"""Masks what a webhook's error reply repeats of the request, which its readers must not see."""

import html
import re
from collections.abc import Iterable
from urllib.parse import unquote

MAX_CHARACTERS = 500
MASK = "***"

_WORD = re.compile(r"[^\W_]+")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")
# A shorter word is part of too many others to be masked for that alone.
_SHORTEST_PART = 4


def excerpt(reply: bytes, sent: Iterable[str], payload: bytes) -> str:
    """Masks each word of the reply that the request holds too.

    Servers echo a request escaped, reformatted or cut short, so looking for whole values would
    miss most echoes. Words survive all three.
    """
    text = _unescape(reply[: 8 * MAX_CHARACTERS].decode(errors="replace"))
    text = "".join(c if c.isprintable() else " " for c in " ".join(text.split())[:MAX_CHARACTERS])
    if not text:
        return ""
    values, body = " ".join(sent), payload.decode(errors="replace")
    # Only the start of a payload is unescaped and split, so that a large one costs little.
    start = f"{values} {_unescape(values)} {_unescape(body[: 8 * MAX_CHARACTERS])}".lower()
    words, whole = set(_WORD.findall(start)), f"{start} {body.lower()}"

    def masked(match: re.Match[str]) -> str:
        word = match[0].lower()
        echoed = word in words or (len(word) >= _SHORTEST_PART and word in whole)
        return MASK if echoed else match[0]

    return _WORD.sub(masked, text)


def _unescape(text: str) -> str:
    """Undoes the escapes of JSON, HTML and URLs."""
    text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)) if match[1] else " ", text)
    return unquote(html.unescape(text))
