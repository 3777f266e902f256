"""Keeps the daemon's corpus and a node's in step, by sending new entries both ways."""

from collections.abc import Callable

from kraken_server.cluster.messages import SharedEntry
from kraken_server.corpus.corpus import Corpus

_BYTES_AT_ONCE = 2 << 20


class CorpusSync:
    """One end of the exchange. It tracks which entries of its corpus the other end has."""

    def __init__(self, corpus: Corpus) -> None:
        self._shared = corpus.shared
        self._corpus = corpus
        self._next = 0
        self._received: set[int] = set()

    @property
    def is_behind(self) -> bool:
        """Whether entries are still waiting to be sent."""
        return self._shared.length - self._next > len(self._received)

    def outgoing(self) -> list[SharedEntry]:
        """Returns the next entries to send. It skips finds that a smaller input has replaced."""
        batch, room = [], _BYTES_AT_ONCE
        while self._next < self._shared.length and room > 0:
            index, self._next = self._next, self._next + 1
            entry = self._corpus.entries[index]
            if index in self._received:
                self._received.remove(index)
            elif (is_seed := bool(self._shared.entries[index]["is_seed"])) or entry.own:
                find = self._shared.find(index)
                batch.append(SharedEntry(find, entry.parent, entry.worker, is_seed))
                room -= len(find.data) + len(find.features) + len(find.regions)
        return batch

    def incoming(
        self, batch: list[SharedEntry], worker_id: Callable[[int], int | None]
    ) -> tuple[int, int]:
        """Imports entries, and returns how many were new and how many were collisions.

        `worker_id` turns the other end's number for a worker into this end's.
        """
        new = collisions = 0
        for shared in batch:
            worker = None if shared.worker is None else worker_id(shared.worker)
            kept = self._corpus.import_input(shared.find, shared.parent, worker, shared.is_seed)
            if kept:
                self._received.add(self._shared.length - 1)
            new += bool(kept and kept.replaces is None)
            collisions += not kept
        return new, collisions
