"""One end of the flow of entries between the daemon's arena and a node's."""

from collections.abc import Callable

from kraken_server.campaign.manager import Manager
from kraken_server.cluster.messages import Shared
from kraken_server.executor.arena import Arena
from kraken_server.executor.features import numbers

_BYTES_AT_ONCE = 2 << 20


class Sharing:
    def __init__(self, arena: Arena, manager: Manager) -> None:
        self._arena = arena
        self._manager = manager
        self._next = 0
        self._theirs: set[int] = set()

    @property
    def is_behind(self) -> bool:
        return self._arena.length - self._next > len(self._theirs)

    def give(self) -> list[Shared]:
        """What the other end has not had, less what a smaller input has replaced since."""
        batch, room = [], _BYTES_AT_ONCE
        while self._next < self._arena.length and room > 0:
            index, self._next = self._next, self._next + 1
            entry = self._manager.entries[index]
            if index in self._theirs:
                self._theirs.remove(index)
            elif (is_seed := bool(self._arena.entries[index]["is_seed"])) or entry.own:
                find = self._arena.find(index)
                batch.append(Shared(find, entry.parent, entry.worker, is_seed))
                room -= len(find.data) + len(find.features) + len(find.regions)
        return batch

    def take(self, batch: list[Shared], name: Callable[[int], int | None]) -> tuple[int, int]:
        """Returns how many were new, and how many collisions. `name` renumbers their workers."""
        new = collisions = 0
        for shared in batch:
            worker = None if shared.worker is None else name(shared.worker)
            self._arena.claim(numbers(shared.find.regions), None)
            if kept := self._manager.take_in(shared.find, shared.parent, worker):
                self._theirs.add(self._arena.length)
                self._arena.append(kept, shared.is_seed)
            new += bool(kept and kept.replaces is None)
            collisions += not kept
        return new, collisions
