"""Reduces a corpus to a small set of inputs with the same coverage. Calls block."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from kraken_server.campaign.seeder import Seeder
from kraken_server.campaign.seeds import SeedFile
from kraken_server.executor.features import joined, numbers
from kraken_server.executor.records import Find, Target
from kraken_server.executor.wire import Outcome
from kraken_server.strategy.set_cover import choose_cover


class Distillate(NamedTuple):
    inputs: list[bytes]
    edges: int
    outcomes: Counter[Outcome]


def distil(target: Target, files: Sequence[SeedFile], with_counts: bool) -> Distillate:
    """The files come smallest first, so only the smallest input for some feature is a candidate."""
    finds: list[Find] = []
    outcomes = Counter[Outcome]()
    with closing(Seeder(target, [], lambda: False)) as seeder:
        for result in seeder.measure(file.read() for file in files):
            finds += result.finds
            outcomes.update(result.outcomes)
    sets = [numbers(find.features) >> np.uint32(0 if with_counts else 3) for find in finds]
    chosen = [finds[index] for index in choose_cover(sets)]
    edges = len(np.unique(joined(find.features for find in chosen) >> 3))
    return Distillate([find.data for find in chosen], edges, outcomes)
