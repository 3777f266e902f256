"""A build's workers on the cluster's nodes, and the cores that it asks for there."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from kraken_server.campaign.core_pool import CorePool, Cores, RemoteWorkers, SharedCores
from kraken_server.cluster.build_files import BuildFiles, gather_build_files
from kraken_server.cluster.cluster import Cluster
from kraken_server.cluster.messages import SessionStart
from kraken_server.cluster.node_client import NodeClient
from kraken_server.cluster.session_proxy import SessionProxy
from kraken_server.errors import KrakenError
from kraken_server.models import LOCAL, Notice, Outcomes, Worker
from kraken_server.node.pool import WorkerPool
from kraken_server.settings import Settings
from kraken_server.store.recorder import Recorder
from kraken_server.strategy.core_sharing import CoreRequest, Grant
from kraken_server.strategy.placement import Demand, place_cores
from kraken_server.util.text import printable
from kraken_server.util.threads import in_thread

_REFUSAL_S = 300  # for which a node that could not run the target is left alone
_CLOSING_LIMIT_S = 10

_PLACING_GAP_S = 0.2
_LOAN_S = 1


class ClusterWorkers:
    def __init__(
        self,
        pool: "ClusterPool",
        campaign: str,
        local: WorkerPool,
        recorder: Recorder,
        on_degree: Callable[[str], None],
    ) -> None:
        self._pool = pool
        self._campaign = campaign
        self._local = local
        self._recorder = recorder
        self._on_degree = on_degree
        self._gathering: asyncio.Task[BuildFiles | None] | None = None
        self._proxies: dict[NodeClient, SessionProxy] = {}
        self._refusals: dict[str, tuple[float, Notice]] = {}  # by node
        self._worker_ids: dict[tuple[str, int], int] = {}
        self._first_id = pool.most_own
        self._counts = Counter[str]()
        self._is_closing = False
        self.ceiling = 0

    @property
    def degree(self) -> int:
        return 0 if self._is_closing else sum(each.degree for each in self._proxies.values())

    @property
    def outcomes(self) -> Outcomes:
        runs, new, collisions = (self._counts[name] for name in ("runs", "new", "collisions"))
        return Outcomes(new=new, old=max(0, runs - new - collisions), collisions=collisions)

    def request(self, settings: Settings, request: CoreRequest) -> tuple[Grant, Grant]:
        self._tidy()
        files, own = self._build_files(), self._pool.own()
        nodes = [m for m in self._pool.node_clients() if files and m.name not in self._refusals]
        if not own and not nodes and (not self._gathering or self._gathering.done()):
            own = self._pool.lend_core()
        total = own + sum(node.cores for node in nodes)
        self.ceiling = most = min(settings.max_cores or total, total)
        # Each machine's controller says what pays there, and no more than that.
        wants = {LOCAL: min(request.want, own)}
        for node in nodes:
            proxy = self._proxies.get(node)
            wants[node.name] = min(most, (proxy and proxy.want) or node.cores)
        if nodes:
            request = replace(request, speedups=())
        settled = frozenset([LOCAL, *(node.name for node in self._proxies)])
        request = replace(request, want=min(most, sum(wants.values())))
        grant, placed = self._pool.request(self._campaign, request, wants, settled)
        for node in nodes:
            if files and placed[node.name] and node not in self._proxies:
                self._open(node, files)
            if proxy := self._proxies.get(node):
                ceiling = min(most, node.cores)
                if proxy.grant(placed[node.name], ceiling, settings.parallelism):
                    node.poll_now()
        if budget := self._local.budget:
            budget.elsewhere = placed.total() - placed[LOCAL]
        return Grant(placed[LOCAL], placed[LOCAL]) if nodes else grant, grant

    def hold(self) -> None:
        for node, proxy in self._proxies.items():
            if proxy.grant(0):
                node.poll_now()

    def workers(self) -> list[Worker]:
        return [
            worker.model_copy(update={"node": node.name})
            for node, proxy in self._proxies.items()
            for worker in proxy.workers
            if not proxy.is_over
        ]

    async def close(self) -> None:
        """Each station reports its last finds first."""
        self._is_closing = True
        for node, proxy in self._proxies.items():
            proxy.leave()
            node.poll_now()
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_LIMIT_S):
                for proxy in self._proxies.values():
                    await proxy.wait()
        for proxy in self._proxies.values():
            proxy.end(None)

    def _build_files(self) -> BuildFiles | None:
        if self._local.target.repeatable:  # finds that cross a network come at no fixed time
            return None
        if not self._gathering and self._pool.node_clients():
            self._gathering = asyncio.create_task(self._gather())
        return self._gathering.result() if self._gathering and self._gathering.done() else None

    async def _gather(self) -> BuildFiles | None:
        local = self._local
        sandbox_warnings = [notice.code for notice in self._recorder.draft.warnings]
        try:
            return await in_thread(
                gather_build_files, local.target, local.corpus.modules, sandbox_warnings
            )
        except KrakenError as error:
            message = printable(f"The target cannot be sent to nodes. {error.cause}")
            notice = Notice(code="not-portable", message=message, remedy=error.remedy)
            self._recorder.set_notice(notice, True)
            return None

    def _open(self, node: NodeClient, files: BuildFiles) -> None:
        local = self._local
        proxy = SessionProxy(
            local,
            self._recorder,
            SessionStart(files.manifest, int(local.rng.integers(2**63)), local.budget is not None),
            files.sources,
            name_worker=partial(self._name_worker, node.name),
            on_degree=partial(self._tell, node.name),
            counts=self._counts,
        )
        self._proxies[node] = node.proxies[proxy.key] = proxy

    def _name_worker(self, node: str, slot: int) -> int:
        return self._worker_ids.setdefault((node, slot), self._first_id + len(self._worker_ids))

    def _tell(self, node: str, reason: str | None) -> None:
        if not self._is_closing:
            self._on_degree(f"on {node}, {reason}" if reason else f"{node} was lost")

    def _tidy(self) -> None:
        moment, recorder = time.monotonic(), self._recorder
        for name, (until, notice) in list(self._refusals.items()):
            if moment > until or name not in self._pool.cluster.node_clients:
                recorder.set_notice(notice, False)
                del self._refusals[name]
        for node, proxy in list(self._proxies.items()):
            if proxy.is_over:
                del self._proxies[node]
            if proxy.error:
                notice = Notice(
                    code="node-unusable",
                    message=printable(f"The target cannot run on {node.name}: {proxy.error}"),
                    remedy="It is tried there again in five minutes.",
                )
                self._refusals[node.name] = moment + _REFUSAL_S, notice
                recorder.set_notice(notice, True)


class ClusterPool(CorePool):
    """One budget for the cores of the daemon and of all its nodes."""

    def __init__(self, cores: int | None, cluster: Cluster) -> None:
        super().__init__(cores)
        self.cluster = cluster
        self.most_own = max(1, (os.cpu_count() or 1) if cores is None else cores)
        self._demands: dict[str, Demand] = {}
        self._placed_at = self._lent_until = 0.0

    def node_clients(self) -> list[NodeClient]:
        return [node for node in self.cluster.node_clients.values() if node.cores]

    def own(self) -> int:
        return super().count()

    def count(self) -> int:
        return self.own() or int(time.monotonic() < self._lent_until)

    def lend_core(self) -> int:
        """A daemon that leaves the fuzzing to its nodes has one core for what they cannot take."""
        self._lent_until = time.monotonic() + _LOAN_S
        return 1

    def total(self) -> int:
        return self.count() + sum(node.cores for node in self.node_clients())

    def share(self, campaign: str) -> Cores:
        return _Share(self, campaign)

    def request(
        self, campaign: str, request: CoreRequest, wants: dict[str, int], settled: frozenset[str]
    ) -> tuple[Grant, Counter[str]]:
        """Also returns where the cores are."""
        self.budget.cores, moment = max(1, self.total()), time.monotonic()
        grant = self.budget.request(campaign, request, moment)
        demand = self._demands.setdefault(campaign, Demand())
        demand.granted, demand.wants, demand.settled = grant.cores, wants, settled
        if moment - self._placed_at >= _PLACING_GAP_S:
            self._placed_at = moment
            cores = {node.name: node.cores for node in self.node_clients()}
            place_cores(list(self._demands.values()), {LOCAL: self.count()} | cores)
        return grant, demand.placed

    def release(self, campaign: str) -> None:
        super().release(campaign)
        self._demands.pop(campaign, None)


@dataclass(frozen=True)
class _Share(SharedCores):
    pool: ClusterPool

    def remote_workers(
        self, local: WorkerPool, recorder: Recorder, on_degree: Callable[[str], None]
    ) -> RemoteWorkers | None:
        return ClusterWorkers(self.pool, self.campaign, local, recorder, on_degree)
