"""Puts the cores that campaigns are granted on machines, and moves as few as it can."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass
class Party:
    """A campaign, with its workers by machine."""

    granted: int = 0
    wants: Mapping[str, int] = field(default_factory=dict)  # the most that pay on each
    settled: frozenset[str] = frozenset()  # where its corpus is already
    seats: Counter[str] = field(default_factory=Counter)

    def room_on(self, machine: str) -> int:
        return self.wants.get(machine, 0) - self.seats[machine]


def seat(parties: list[Party], machines: Mapping[str, int]) -> None:
    """`machines` has the cores of each."""
    free = Counter(machines)
    for party in parties:
        kept, left = Counter[str](), party.granted
        for machine, count in party.seats.most_common():
            kept[machine] = min(count, left, party.wants.get(machine, 0), free[machine])
            left -= kept[machine]
        party.seats = +kept
        free.subtract(party.seats)
    for party in parties:
        while (lacking := party.granted - party.seats.total()) > 0:
            wanted = [machine for machine in machines if party.room_on(machine) > 0]
            if vacant := [machine for machine in wanted if free[machine]]:
                best = max(vacant, key=lambda machine: (machine in party.settled, free[machine]))
                count = min(lacking, free[best], party.room_on(best))
                party.seats[best] += count
                free[best] -= count
            elif not _make_room(wanted, parties, free):
                break


def _make_room(wanted: list[str], parties: list[Party], free: Counter[str]) -> bool:
    """Moves one worker of a campaign that can use a core that is free elsewhere."""
    for vacant in +free:
        for other in (party for party in parties if party.room_on(vacant) > 0):
            for machine in (machine for machine in wanted if other.seats[machine]):
                move = {machine: -1, vacant: 1}
                other.seats.update(move)
                free.subtract(move)
                return True
    return False
