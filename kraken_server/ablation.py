"""Lets tests and benchmarks turn off parts of the search, to show what each is worth.

These switches are not settings. `KRAKEN_WITHOUT` lists them, separated by commas, and their names
may change.
"""

import os
from enum import IntEnum

from kraken_server.errors import KrakenError
from kraken_server.ipc.protocol import Technique

_VARIABLE = "KRAKEN_WITHOUT"


class Scheduling(IntEnum):
    """The parts of seed scheduling that can be turned off. Their bits lie above the engine's."""

    COLONY = 1 << 24  # Without it, seeds are chosen from a favoured set.
    REGIONS = 1 << 25  # Without it, only finds earn pheromone.
    SEED_SCORE = 1 << 26  # Without it, the heuristic term is the paper's.
    SHARES = 1 << 27  # Without it, no worker prefers a share of the corpus.


class Guiding(IntEnum):
    """What a session tells its workers, that can be turned off."""

    TABLE_NAMES = 1 << 28  # Without it, uncalled functions' names are not added to the dictionary.


_TECHNIQUES = {each.name.lower(): each.value for each in (*Technique, *Scheduling, *Guiding)}


def techniques_off() -> int:
    """Returns the bit mask of the techniques that `KRAKEN_WITHOUT` names."""
    names = set(filter(None, os.environ.get(_VARIABLE, "").split(",")))
    if unknown := names - set(_TECHNIQUES):
        cause = f"{_VARIABLE} names {', '.join(sorted(unknown))}."
        raise KrakenError(cause, f"It may name {', '.join(_TECHNIQUES)}.")
    return sum(_TECHNIQUES[name] for name in names)
