"""The extension of the file behind `@@`, for programs that go by it."""

import os
import re
from collections.abc import Sequence

from kraken_server.campaign.seeds import list_seeds
from kraken_server.settings import Settings

_EXTENSION = re.compile(r"\.[A-Za-z0-9]{1,10}")
_WRITTEN = re.compile(rf"(.*@@)((?:{_EXTENSION.pattern}){{1,2}})", re.DOTALL)


def spell_input(command: Sequence[str]) -> tuple[list[str], str]:
    """Takes the extension off a lone `@@.png`. Beside a plain `@@`, that names another file."""
    marked = [word for word in command[1:] if "@@" in word]
    if len(marked) != 1 or not (match := _WRITTEN.fullmatch(marked[0])):
        return list(command), ""
    return [match[1] if word == marked[0] else word for word in command], match[2]


def extension_of_seeds(settings: Settings) -> str | None:
    if not any("@@" in word for word in settings.command[1:]):
        return None
    seeds = list_seeds(filter(os.path.exists, settings.seeds))
    found = {os.path.splitext(seed.path)[1] for seed in seeds if seed.size}
    return next(filter(_EXTENSION.fullmatch, found), None) if len(found) == 1 else None
