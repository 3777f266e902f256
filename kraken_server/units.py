"""Durations and sizes as people write them."""

import re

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


def parse_duration(text: str) -> float:
    """Seconds, from forms such as `90`, `250ms`, `10 min`, `1h30m` and `1:30:00`."""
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
    """Bytes, from forms such as `512M`, `2G` and `1.5 GiB`. Every unit is a power of 1024."""
    match = re.fullmatch(
        rf"{_NUMBER}\s*(?:([kmgt])(?:i|ilo|ega|iga|era|[ie]bi)?)?(?:b|bytes?)?",
        text.strip().lower(),
    )
    if not match:
        raise ValueError(f"{text!r} is not a size; write it like 512M or 2G")
    return int(float(match[1]) * (1 << 10 * " kmgt".index(match[2] or " ")))


def format_duration(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}"
