"""Decodes users' files, makes text safe to show, and parses durations and sizes."""

import os
import re
from collections.abc import Mapping

import webencodings

OUTPUT_HEADING = "Its output:"  # In an error, the lines after this are quoted from a build.

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# These end a line, or change the direction in which the rest of it is drawn.
_LINE_CONTROL = re.compile(r"[\n\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_SHORTEST_SECRET = 4  # Shorter values, such as "1", turn up in text by chance.
_LONGEST_WORD = 5  # A value this short is hidden only where it stands as a whole word.

_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
_SECONDS = {
    name: seconds
    for seconds, names in {
        0.001: "ms msec msecs millis millisecond milliseconds",
        1.0: "s sec secs second seconds",
        60.0: "m min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86400.0: "d day days",
        604800.0: "w wk week weeks",
    }.items()
    for name in names.split()
}


def decode_text(raw: bytes, errors: str = "strict") -> str:
    """Decodes a user's file as UTF-8, or as UTF-16 if its byte-order mark says so."""
    return webencodings.decode(raw, "utf-8", errors)[0]


def is_utf8(name: str) -> bool:
    """Tells whether a name's bytes are valid UTF-8. JSON cannot hold any other name."""
    return not _SURROGATE.search(name)


def printable(raw: bytes | str) -> str:
    """Escapes invalid UTF-8 and control characters, which could drive a terminal."""
    try:
        text = os.fsencode(raw).decode(errors="backslashreplace")
    except UnicodeEncodeError:  # JSON can hold surrogates that stand for no byte.
        text = str(raw).encode(errors="backslashreplace").decode()
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def one_line(text: str) -> str:
    """Escapes what `printable` does, and also line breaks and bidirectional controls."""
    return _LINE_CONTROL.sub(lambda m: m[0].encode("unicode_escape").decode(), printable(text))


def as_c_string(raw: bytes) -> str:
    """Writes bytes in double quotes, with the escapes that a dictionary file has."""
    escaped = re.sub(rb'["\\]', rb"\\\g<0>", raw)
    return '"{}"'.format(re.sub(rb"[^ -~]", lambda m: b"\\x%02x" % m[0][0], escaped).decode())


def hide_values(text: str, variables: Mapping[str, str]) -> str:
    """Puts each variable's name in place of its value, which may be a secret.

    A target may print one line of a value, or one option of a sanitizer's, so those are hidden too.
    """
    names: dict[str, str] = {}
    for name, value in variables.items():
        options = re.findall(r"=([^:,\s]+)", value) if name.endswith("SAN_OPTIONS") else []
        for piece in (value, *value.splitlines(), *options):
            if len(piece := printable(piece.strip())) >= _SHORTEST_SECRET:
                names[piece] = f"${name}"
    if not names:
        return text
    patterns = (
        re.escape(piece) if len(piece) > _LONGEST_WORD else rf"(?<!\w){re.escape(piece)}(?!\w)"
        for piece in sorted(names, key=len, reverse=True)
    )
    return re.sub("|".join(patterns), lambda match: names[match[0]], text)


def has_words(text: str, search: str) -> bool:
    """Tells whether the text holds every word of the search, ignoring case."""
    text = text.casefold()
    return all(word in text for word in search.casefold().split())


def parse_duration(text: str) -> float:
    """Returns the seconds in a duration such as `90`, `250ms`, `10 min`, `1h30m` or `1:30:00`."""
    spelling = text.strip().lower()
    if re.fullmatch(_NUMBER, spelling):
        return float(spelling)
    if clock := re.fullmatch(r"(\d+):([0-5]\d):([0-5]\d)", spelling):
        spelling = "{}h{}m{}s".format(*clock.groups())
    part = rf"{_NUMBER}\s*([a-z]+),?\s*"
    parts = re.findall(part, spelling)
    if not re.fullmatch(f"(?:{part})+", spelling) or any(u not in _SECONDS for _, u in parts):
        raise ValueError(f"{text!r} is not a duration; write it like 250ms, 30s, 10m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


def parse_size(text: str) -> int:
    """Returns the bytes in a size such as `512M` or `1.5 GiB`. Every unit is a power of 1024."""
    match = re.fullmatch(
        rf"{_NUMBER}\s*(?:([kmgt])(?:i|ilo|ega|iga|era|[ie]bi)?)?(?:b|bytes?)?",
        text.strip().lower(),
    )
    if not match:
        raise ValueError(f"{text!r} is not a size; write it like 512M or 2G")
    return int(float(match[1]) * (1 << 10 * " kmgt".index(match[2] or " ")))


def format_duration(seconds: float) -> str:
    """Formats seconds as H:MM:SS."""
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}"


def format_count(number: int, noun: str) -> str:
    """Formats a number with a regular noun, as in `1 byte` and `1,024 bytes`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
