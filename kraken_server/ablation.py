"""Parts of the search that tests and benchmarks turn off, to show what each is worth.

They are no settings: `KRAKEN_WITHOUT` lists them, with commas between, and its names may change.
"""

import os
from enum import IntEnum

from kraken_server.errors import KrakenError
from kraken_server.ipc.protocol import Technique

_VARIABLE = "KRAKEN_WITHOUT"


class Scheduling(IntEnum):
    """Bits above those of the engine's techniques."""

    COLONY = 1 << 24  # a favoured set chooses instead
    REGIONS = 1 << 25  # only finds earn pheromone
    SEED_SCORE = 1 << 26  # the heuristic term is the paper's


_TECHNIQUES = {member.name.lower(): member.value for member in (*Technique, *Scheduling)}


def techniques_off() -> int:
    names = set(filter(None, os.environ.get(_VARIABLE, "").split(",")))
    if unknown := names - set(_TECHNIQUES):
        cause = f"{_VARIABLE} names {', '.join(sorted(unknown))}."
        raise KrakenError(cause, f"It may name {', '.join(_TECHNIQUES)}.")
    return sum(_TECHNIQUES[name] for name in names)
