"""A build's station on one node, from the daemon's side."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from kraken_server.campaign.cores import Base
from kraken_server.cluster.messages import News, Opening, Orders
from kraken_server.cluster.sharing import Sharing
from kraken_server.errors import KrakenError
from kraken_server.models import Worker
from kraken_server.settings import Parallelism
from kraken_server.worker.messages import Report


class Detachment:
    def __init__(
        self,
        base: Base,
        opening: Opening,
        sources: dict[str, Path],
        *,
        name_worker: Callable[[int], int],
        on_degree: Callable[[str | None], None],
        counts: Counter[str],
    ) -> None:
        """`on_degree` gets the reason for a change, or None if the node was lost."""
        self.key = secrets.token_hex(8)
        self.sources = sources  # by digest
        self._base = base
        self._opening: Opening | None = opening
        self._sharing = Sharing(base.arena, base.manager)
        self._name_worker = name_worker
        self._on_degree = on_degree
        self._counts = counts
        self._modules = self._lease = 0
        self._ended = asyncio.Event()
        # What it is to be told:
        self.parallelism, self.ceiling, self.cores = Parallelism.ADAPTIVE, 1, 0
        self.dictionary: list[bytes] | None = None
        self.is_leaving = False
        self.used_at = time.monotonic()
        # What it has said:
        self.want: int | None = None
        self.degree = 0
        self.workers: list[Worker] = []
        self.error: str | None = None
        self.is_behind = False

    @property
    def is_over(self) -> bool:
        return self._ended.is_set()

    async def wait(self) -> None:
        await self._ended.wait()

    def orders(self) -> Orders:
        base, orders = self._base, Orders(self.parallelism, self.ceiling, self.cores)
        if self.is_leaving or self.is_over:
            orders.is_last, self.is_behind = True, False
            return orders
        orders.opening, self._opening = self._opening, None
        orders.dictionary, self.dictionary = self.dictionary, None
        if len(base.manager.layout) > self._modules:
            orders.layout, self._modules = base.manager.layout, len(base.manager.layout)
        orders.entries = self._sharing.give()
        self.is_behind = orders.is_behind = self._sharing.is_behind
        if base.budget and self.degree and not self._lease:
            self._lease = orders.lease = base.budget.lease(0, self.degree)
        return orders

    def hear(self, news: News, is_last: bool) -> None:
        if self.is_over:
            return
        try:
            self._take_in(news)
        except KrakenError as error:
            news.error = str(error)
        self.want = news.want
        self.is_behind |= news.is_behind
        if news.workers is not None:
            workers = map(Worker.model_validate, news.workers)
            self.workers = [w.model_copy(update={"id": self._name_worker(w.id)}) for w in workers]
        if news.error or news.is_gone or (is_last and not news.is_behind):
            self.error = news.error
            self.end("it cannot run the target" if news.error else "it is no longer needed")
        elif news.degree != self.degree:
            self.degree = news.degree
            self._on_degree(news.reason)

    def end(self, reason: str | None) -> None:
        self._ended.set()
        self._settle(self._lease, 0)
        if self.degree:
            self.degree = 0
            self._on_degree(reason)

    def _take_in(self, news: News) -> None:
        manager = self._base.manager
        if news.loaded:
            manager.adopt(news.loaded)
        if result := news.result:
            manager.receive(Report([], result, news.seconds))
            self._settle(result.runs, result.runs)
            self._counts["runs"] += result.runs
        self._settle(news.returned, 0)
        new, collisions = self._sharing.take(news.entries, self._name_worker)
        self._counts.update(new=new, collisions=collisions + news.collisions)
        for slot, cause in news.restarts:
            manager.note_restart(self._name_worker(slot), cause)

    def _settle(self, leased: int, used: int) -> None:
        if self._base.budget:
            self._base.budget.settle(leased, used)
            self._lease -= leased
