"""A build's workers on the cluster's nodes, and the cores that it asks for there."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from msgspec import structs

from kraken_server.campaign.cores import Base
from kraken_server.cluster.consignment import Load, gather_load
from kraken_server.cluster.detachment import Detachment
from kraken_server.cluster.machine import Machine
from kraken_server.cluster.messages import Opening
from kraken_server.errors import KrakenError
from kraken_server.models import LOCAL, Notice, Outcomes, Worker
from kraken_server.settings import Settings
from kraken_server.strategy.core_budget import Grant
from kraken_server.strategy.shares import Claim
from kraken_server.text import printable
from kraken_server.threads import in_thread

if TYPE_CHECKING:
    from kraken_server.cluster.pool import ClusterPool

_LONGEST_IDLE_S = 60  # after which a station gives up its memory
_REFUSAL_S = 300  # for which a node that could not run the target is left alone
_CLOSING_LIMIT_S = 10


class Expedition:
    def __init__(
        self, pool: "ClusterPool", campaign: str, base: Base, on_degree: Callable[[str], None]
    ) -> None:
        self._pool = pool
        self._campaign = campaign
        self._base = base
        self._on_degree = on_degree
        self._tokens = base.target.dictionary
        self._gathering: asyncio.Task[Load | None] | None = None
        self._detachments: dict[Machine, Detachment] = {}
        self._refusals: dict[str, tuple[float, Notice]] = {}  # by node
        self._worker_ids: dict[tuple[str, int], int] = {}
        self._first_id = pool.most_own
        self._counts = Counter[str]()
        self._is_closing = False
        self.ceiling = 0

    @property
    def degree(self) -> int:
        return 0 if self._is_closing else sum(each.degree for each in self._detachments.values())

    @property
    def outcomes(self) -> Outcomes:
        runs, new, collisions = (self._counts[name] for name in ("runs", "new", "collisions"))
        return Outcomes(new=new, old=max(0, runs - new - collisions), collisions=collisions)

    def request(self, settings: Settings, claim: Claim) -> tuple[Grant, Grant]:
        self._tidy()
        load, own = self._load(), self._pool.own()
        machines = [m for m in self._pool.machines() if load and m.name not in self._refusals]
        if not own and not machines and (not self._gathering or self._gathering.done()):
            own = self._pool.lend_core()
        total = own + sum(machine.cores for machine in machines)
        self.ceiling = most = min(settings.max_cores or total, total)
        # Each machine's controller says what pays there, and no more than that.
        wants = {LOCAL: min(claim.want, own)}
        for machine in machines:
            detachment = self._detachments.get(machine)
            wants[machine.name] = min(most, (detachment and detachment.want) or machine.cores)
        if machines:
            claim = replace(claim, speedups=())
        settled = frozenset([LOCAL, *(machine.name for machine in self._detachments)])
        claim = replace(claim, want=min(most, sum(wants.values())))
        grant, seats = self._pool.request(self._campaign, claim, wants, settled)
        for machine in machines:
            if load and seats[machine.name] and machine not in self._detachments:
                self._open(machine, load)
            if detachment := self._detachments.get(machine):
                detachment.parallelism = settings.parallelism
                detachment.ceiling = min(most, machine.cores)
                _grant(machine, detachment, seats[machine.name])
        if budget := self._base.budget:
            budget.elsewhere = seats.total() - seats[LOCAL]
        return Grant(seats[LOCAL], seats[LOCAL]) if machines else grant, grant

    def hold(self) -> None:
        for machine, detachment in self._detachments.items():
            _grant(machine, detachment, 0)

    def set_dictionary(self, tokens: list[bytes]) -> None:
        self._tokens = tokens
        for detachment in self._detachments.values():
            detachment.dictionary = tokens

    def workers(self) -> list[Worker]:
        return [
            worker.model_copy(update={"node": machine.name})
            for machine, detachment in self._detachments.items()
            for worker in detachment.workers
            if not detachment.is_over
        ]

    async def close(self) -> None:
        """Each station reports its last finds first."""
        self._is_closing = True
        for machine, detachment in self._detachments.items():
            detachment.is_leaving = True
            machine.hurry()
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_LIMIT_S):
                for detachment in self._detachments.values():
                    await detachment.wait()
        for detachment in self._detachments.values():
            detachment.end(None)

    def _load(self) -> Load | None:
        if self._base.target.repeatable:  # finds that cross a network come at no fixed time
            return None
        if not self._gathering and self._pool.machines():
            self._gathering = asyncio.create_task(self._gather())
        return self._gathering.result() if self._gathering and self._gathering.done() else None

    async def _gather(self) -> Load | None:
        base = self._base
        gaps = [notice.code for notice in base.journal.draft.warnings]
        try:
            return await in_thread(gather_load, base.target, base.manager.layout, gaps)
        except KrakenError as error:
            message = printable(f"The target cannot be sent to nodes. {error.cause}")
            notice = Notice(code="not-portable", message=message, remedy=error.remedy)
            base.journal.set_notice(notice, True)
            return None

    def _open(self, machine: Machine, load: Load) -> None:
        base, consignment = self._base, load.consignment
        target = structs.replace(consignment.target, dictionary=self._tokens)
        seed = int(base.rng.integers(2**63))
        detachment = Detachment(
            base,
            Opening(structs.replace(consignment, target=target), seed, base.budget is not None),
            load.sources,
            name_worker=partial(self._name_worker, machine.name),
            on_degree=partial(self._tell, machine.name),
            counts=self._counts,
        )
        self._detachments[machine] = machine.detachments[detachment.key] = detachment

    def _name_worker(self, node: str, slot: int) -> int:
        return self._worker_ids.setdefault((node, slot), self._first_id + len(self._worker_ids))

    def _tell(self, node: str, reason: str | None) -> None:
        if not self._is_closing:
            self._on_degree(f"on {node}, {reason}" if reason else f"{node} was lost")

    def _tidy(self) -> None:
        moment, journal = time.monotonic(), self._base.journal
        for name, (until, notice) in list(self._refusals.items()):
            if moment > until or name not in self._pool.cluster.machines:
                journal.set_notice(notice, False)
                del self._refusals[name]
        for machine, detachment in list(self._detachments.items()):
            detachment.is_leaving |= moment - detachment.used_at > _LONGEST_IDLE_S
            if detachment.is_over:
                del self._detachments[machine]
            if detachment.error:
                notice = Notice(
                    code="node-unusable",
                    message=printable(
                        f"The target cannot run on {machine.name}: {detachment.error}"
                    ),
                    remedy="It is tried there again in five minutes.",
                )
                self._refusals[machine.name] = moment + _REFUSAL_S, notice
                journal.set_notice(notice, True)


def _grant(machine: Machine, detachment: Detachment, cores: int) -> None:
    if cores != detachment.cores:
        machine.hurry()
    detachment.cores = cores
    if cores:
        detachment.used_at = time.monotonic()
