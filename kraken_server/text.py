"""Bytes from targets and file names, made safe to store and show."""

import os
import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(raw: bytes | str) -> str:
    """Spells out invalid UTF-8 and control characters, which could drive a terminal."""
    try:
        text = os.fsencode(raw).decode(errors="backslashreplace")
    except UnicodeEncodeError:  # JSON can hold surrogates that stand for no byte
        text = str(raw).encode(errors="backslashreplace").decode()
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)
