"""Decides on which machines each campaign's cores are, and moves as few as it can."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass
class Demand:
    """The cores that one campaign was granted, and the machines that they are placed on."""

    granted: int = 0
    wants: Mapping[str, int] = field(default_factory=dict)  # the most useful cores, by machine
    settled: frozenset[str] = frozenset()  # the machines that have its corpus already
    placed: Counter[str] = field(default_factory=Counter)

    def room_on(self, machine: str) -> int:
        """Returns how many more cores the campaign could use on that machine."""
        return self.wants.get(machine, 0) - self.placed[machine]


def place_cores(demands: list[Demand], machines: Mapping[str, int]) -> None:
    """Updates `placed` in each demand. `machines` gives each machine's number of cores."""
    free = Counter(machines)
    for demand in demands:
        kept, left = Counter[str](), demand.granted
        for machine, count in demand.placed.most_common():
            kept[machine] = min(count, left, demand.wants.get(machine, 0), free[machine])
            left -= kept[machine]
        demand.placed = +kept
        free.subtract(demand.placed)
    for demand in demands:
        while (lacking := demand.granted - demand.placed.total()) > 0:
            wanted = [machine for machine in machines if demand.room_on(machine) > 0]
            if vacant := [machine for machine in wanted if free[machine]]:
                best = max(vacant, key=lambda machine: (machine in demand.settled, free[machine]))
                count = min(lacking, free[best], demand.room_on(best))
                demand.placed[best] += count
                free[best] -= count
            elif not _make_room(wanted, demands, free):
                break


def _make_room(wanted: list[str], demands: list[Demand], free: Counter[str]) -> bool:
    """Frees a core on a wanted machine, by moving a worker that can use a free core elsewhere."""
    for vacant in +free:
        for other in (demand for demand in demands if demand.room_on(vacant) > 0):
            for machine in (machine for machine in wanted if other.placed[machine]):
                move = {machine: -1, vacant: 1}
                other.placed.update(move)
                free.subtract(move)
                return True
    return False
