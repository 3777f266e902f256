"""Bytes from targets and file names, made safe to store and show."""

import codecs
import os
import re
from collections.abc import Mapping

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# These end a line, or change the direction in which the rest of it is drawn.
_LAYOUT = re.compile(r"[\n\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_SHORTEST_SECRET = 6  # shorter values, such as "1", turn up in text by chance


def decode_text(raw: bytes) -> str:
    """A file as an editor saved it: UTF-8, or UTF-16 with its mark."""
    is_wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return raw.decode("utf-16" if is_wide else "utf-8-sig")


def is_utf8(name: str) -> bool:
    """Tells whether JSON can hold a name, which it cannot if the name's bytes are not UTF-8."""
    return not _SURROGATE.search(name)


def printable(raw: bytes | str) -> str:
    """Spells out invalid UTF-8 and control characters, which could drive a terminal."""
    try:
        text = os.fsencode(raw).decode(errors="backslashreplace")
    except UnicodeEncodeError:  # JSON can hold surrogates that stand for no byte
        text = str(raw).encode(errors="backslashreplace").decode()
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def one_line(text: str) -> str:
    """Makes text safe to show within a line: also spells out line breaks and bidi controls."""
    return _LAYOUT.sub(lambda match: match[0].encode("unicode_escape").decode(), printable(text))


def hide_values(text: str, variables: Mapping[str, str]) -> str:
    """Puts each variable's name in place of its value, which may be a secret."""
    for name, value in sorted(variables.items(), key=lambda item: -len(item[1])):
        if len(value) >= _SHORTEST_SECRET:
            text = text.replace(printable(value), f"${name}")
    return text
