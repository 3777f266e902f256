"""A build's part on a node: an arena, a manager and workers, as the daemon has for its own."""

import asyncio
import os
import time
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from kraken_server.campaign.confinement import describe_confinement
from kraken_server.campaign.manager import Manager
from kraken_server.cluster.depot import Depot, Tree
from kraken_server.cluster.messages import News, Opening, Orders
from kraken_server.cluster.mirror import Mirror
from kraken_server.cluster.outbox import Outbox
from kraken_server.cluster.sharing import Sharing
from kraken_server.errors import KrakenError
from kraken_server.executor import layout as layouts
from kraken_server.executor.arena import Arena
from kraken_server.executor.executor import Executor, StoppedError
from kraken_server.executor.layout import Layout
from kraken_server.executor.records import FAULT_LISTS, Role, Target
from kraken_server.node.budget import RunBudget
from kraken_server.node.helm import Helm
from kraken_server.node.node import Node
from kraken_server.strategy.controller import Decision
from kraken_server.strategy.core_budget import Grant
from kraken_server.threads import in_thread

_TICK_S = 0.25
_RAMP_S = 6  # until which its controller may still be trying more workers
_ROLL_GAP_S = 5


class _Deputy(Manager):
    """Only the daemon gives modules their places, so that all nodes number edges alike."""

    loaded: Layout | None = None

    def adopt(self, layout: Layout) -> None:
        self.loaded = layouts.extend(self.loaded or self.layout, layout)


class Station:
    def __init__(self, opening: Opening, orders: Orders, depot: Depot) -> None:
        self._opening = opening
        self._orders = orders
        self._depot = depot
        self._tokens = opening.consignment.target.dictionary
        self._outbox = Outbox()
        self._arena = Arena()
        self._manager = _Deputy([], self._outbox, self._outbox.hear)
        self._sharing = Sharing(self._arena, self._manager)
        self._budget = RunBudget(0) if opening.is_leased else None
        self._node: Node | None = None
        self._mirror: Mirror | None = None
        self._decision = Decision(0, "")
        self._want: int | None = None
        self._collisions = 0
        self._roll_due = 0.0
        self._error: str | None = None
        self._is_closing = False
        self.missing = set(opening.consignment.files.values())
        self._task = asyncio.create_task(self._run())

    def obey(self, orders: Orders) -> None:
        self._orders = orders
        self._manager.layout = orders.layout or self._manager.layout
        self._sharing.take(orders.entries, lambda _: None)
        self._manager.take_new_regions()
        if self._budget:
            self._budget.add(orders.lease)
        if orders.dictionary is not None:
            self._tokens = orders.dictionary
            if self._node:
                self._node.set_dictionary(orders.dictionary)
        self.missing = set(filter(self._depot.lacks, self.missing))
        for digest in self.missing & self._depot.faults.keys():
            self._error = str(self._depot.faults.pop(digest))

    def report(self) -> News:
        news, node, mirror = self._outbox.take(), self._node, self._mirror
        news.error, news.want = self._error, self._want
        if not node or not mirror:
            return news
        for name in FAULT_LISTS if news.result else ():
            setattr(news.result, name, list(map(mirror.fault_at_home, getattr(news.result, name))))
        if loaded := self._manager.loaded:
            news.loaded, self._manager.loaded = mirror.layout_at_home(loaded), None
        news.degree, news.reason = self._decision.degree, self._decision.reason
        news.entries, news.is_behind = self._sharing.give(), self._sharing.is_behind
        before, self._collisions = self._collisions, node.outcomes().collisions
        news.collisions = self._collisions - before
        if self._budget and not news.degree:
            news.returned = self._budget.give_up()
        if time.monotonic() >= self._roll_due:
            self._roll_due = time.monotonic() + _ROLL_GAP_S
            news.workers = [worker.model_dump(mode="json") for worker in node.workers()]
        return news

    async def stop(self) -> None:
        """What it has found can still be reported."""
        self._is_closing = True
        await self._task

    async def _run(self) -> None:
        tree: Tree | None = None
        consignment = self._opening.consignment
        try:
            while (self.missing or self._orders.is_behind) and not self._is_closing:  # noqa: ASYNC110
                await asyncio.sleep(_TICK_S)
            if not self._is_closing:
                folders = list(filter(None, [consignment.target.cwd]))
                tree = await in_thread(self._depot.plant, consignment.files, folders)
                self._mirror = Mirror(consignment, tree.root)
                target = self._mirror.target(self._depot.folder)
                with suppress(StoppedError):
                    await in_thread(self._try_out, target)
                    await self._fuzz(replace(target, dictionary=self._tokens))
        except Exception as error:
            self._error = str(error) if isinstance(error, KrakenError) else repr(error)
        finally:
            self._arena.close()
            if tree:
                await in_thread(tree.remove)

    def _try_out(self, target: Target) -> None:
        if missing := [path for path in target.fence.writable if not os.path.exists(path)]:
            raise KrakenError(f"The writable path {missing[0]} does not exist.", "Create it.")
        with Executor(target, Role.SEED, should_stop=lambda: self._is_closing) as executor:
            known = {module.identity for module in self._manager.layout}
            if any(module.identity not in known for module in executor.channel.layout):
                raise KrakenError("It loads other instrumented code there.", "Upload all of it.")
            for gap in describe_confinement(target.fence, executor.protections)[1]:
                if gap.code not in self._opening.consignment.gaps:
                    raise KrakenError(gap.message, gap.remedy)

    async def _fuzz(self, target: Target) -> None:
        if not self._arena.length:
            self._arena.append(self._manager.blank_entry())
        rng = np.random.default_rng(self._opening.seed)
        self._node = node = Node(target, self._arena, self._manager, rng=rng, budget=self._budget)
        helm, started = Helm(node, rng.spawn(1)[0], self._note), time.monotonic()
        try:
            while not self._is_closing:
                orders = self._orders
                want = helm.consult(orders.parallelism, orders.ceiling)
                self._want = want if time.monotonic() - started > _RAMP_S else None
                node.catch_up()
                helm.follow(Grant(orders.cores, orders.cores))
                await asyncio.sleep(_TICK_S)
        finally:
            helm.set_degree(Decision(0, "it is no longer needed"))
            await node.crew.close()

    def _note(self, decision: Decision) -> None:
        self._decision, self._roll_due = decision, 0
