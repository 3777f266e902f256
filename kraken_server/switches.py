"""Parts of the search that tests and benchmarks turn off, to show what each is worth.

They are no settings: `KRAKEN_WITHOUT` lists them, with commas between, and its names may change.
"""

import os

from kraken_server.errors import KrakenError
from kraken_server.executor.wire import Technique

_VARIABLE = "KRAKEN_WITHOUT"
_TECHNIQUES = {technique.name.lower(): technique.value for technique in Technique}


def techniques_off() -> int:
    names = set(filter(None, os.environ.get(_VARIABLE, "").split(",")))
    if unknown := names - set(_TECHNIQUES):
        cause = f"{_VARIABLE} names {', '.join(sorted(unknown))}."
        raise KrakenError(cause, f"It may name {', '.join(_TECHNIQUES)}.")
    return sum(_TECHNIQUES[name] for name in names)
