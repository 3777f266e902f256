"""One end of the flow of entries between the daemon's arena and a node's."""

from collections.abc import Callable

from kraken_server.cluster.messages import SharedEntry
from kraken_server.corpus.corpus import Corpus

_BYTES_AT_ONCE = 2 << 20


class CorpusSync:
    def __init__(self, corpus: Corpus) -> None:
        self._shared = corpus.shared
        self._corpus = corpus
        self._next = 0
        self._theirs: set[int] = set()

    @property
    def is_behind(self) -> bool:
        return self._shared.length - self._next > len(self._theirs)

    def outgoing(self) -> list[SharedEntry]:
        """What the other end has not had, less what a smaller input has replaced since."""
        batch, room = [], _BYTES_AT_ONCE
        while self._next < self._shared.length and room > 0:
            index, self._next = self._next, self._next + 1
            entry = self._corpus.entries[index]
            if index in self._theirs:
                self._theirs.remove(index)
            elif (is_seed := bool(self._shared.entries[index]["is_seed"])) or entry.own:
                find = self._shared.find(index)
                batch.append(SharedEntry(find, entry.parent, entry.worker, is_seed))
                room -= len(find.data) + len(find.features) + len(find.regions)
        return batch

    def incoming(
        self, batch: list[SharedEntry], name: Callable[[int], int | None]
    ) -> tuple[int, int]:
        """Returns how many were new, and how many collisions. `name` renumbers their workers."""
        new = collisions = 0
        for shared in batch:
            worker = None if shared.worker is None else name(shared.worker)
            if kept := self._corpus.import_input(
                shared.find, shared.parent, worker, shared.is_seed
            ):
                self._theirs.add(self._shared.length - 1)
            new += bool(kept and kept.replaces is None)
            collisions += not kept
        return new, collisions
