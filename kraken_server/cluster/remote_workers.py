"""Shares a cluster's cores between campaigns, and runs each build's workers on the nodes."""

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

_REFUSAL_S = 300  # A node that could not run the target is tried again after this long.
_CLOSING_LIMIT_S = 10

_PLACING_GAP_S = 0.2
_LOAN_S = 1  # A core from `lend_core` lasts this long, unless it is asked for again.


class ClusterWorkers:
    """One build's workers on the cluster's nodes, with a session on each node that it uses."""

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
        self._refusals: dict[str, tuple[float, Notice]] = {}  # The key is the node's name.
        self._worker_ids: dict[tuple[str, int], int] = {}
        self._counts = Counter[str]()
        self._is_closing = False
        self.ceiling = 0

    @property
    def degree(self) -> int:
        """The number of workers that are running on the nodes."""
        return 0 if self._is_closing else sum(each.degree for each in self._proxies.values())

    @property
    def outcomes(self) -> Outcomes:
        """How many of their runs found something new, something just found, or nothing."""
        runs, new, collisions = (self._counts[name] for name in ("runs", "new", "collisions"))
        return Outcomes(new=new, old=max(0, runs - new - collisions), collisions=collisions)

    def request(self, settings: Settings, request: CoreRequest) -> tuple[Grant, Grant]:
        """Asks for cores, and returns the grant for this machine and that for all machines.

        Each node is told its part, and a session is started on any that had none.
        """
        self._drop_ended_sessions()
        files, local_cores = self._build_files(), self._pool.local_cores()
        nodes = [n for n in self._pool.node_clients() if files and n.name not in self._refusals]
        if not local_cores and not nodes and (not self._gathering or self._gathering.done()):
            local_cores = self._pool.lend_core()
        total = local_cores + sum(node.cores for node in nodes)
        self.ceiling = most = min(settings.max_cores or total, total)
        # Each machine's own controller says how many workers are useful there.
        wants = {LOCAL: min(request.want, local_cores)}
        for node in nodes:
            proxy = self._proxies.get(node)
            wants[node.name] = min(most, (proxy and proxy.want) or node.cores)
        if nodes:
            request = replace(request, speedups=())
        settled = frozenset([LOCAL, *(node.name for node in self._proxies)])
        request = replace(request, want=min(most, sum(wants.values())))
        grant, placed = self._pool.request_and_place(self._campaign, request, wants, settled)
        for node in nodes:
            if files and placed[node.name] and node not in self._proxies:
                self._start_session(node, files)
            if proxy := self._proxies.get(node):
                ceiling = min(most, node.cores)
                if proxy.grant(placed[node.name], ceiling, settings.parallelism):
                    node.poll_now()
        if budget := self._local.budget:
            budget.remote_workers = placed.total() - placed[LOCAL]
        return Grant(placed[LOCAL], placed[LOCAL]) if nodes else grant, grant

    def hold(self) -> None:
        """Pauses the workers until the next request."""
        for node, proxy in self._proxies.items():
            if proxy.grant(0):
                node.poll_now()

    def workers(self) -> list[Worker]:
        """Describes the workers for the API."""
        return [
            worker.model_copy(update={"node": node.name})
            for node, proxy in self._proxies.items()
            for worker in proxy.workers
            if not proxy.is_over
        ]

    async def close(self) -> None:
        """Stops the session on each node. Each reports its last finds first."""
        self._is_closing = True
        for node, proxy in self._proxies.items():
            proxy.is_leaving = True
            node.poll_now()
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_LIMIT_S):
                for proxy in self._proxies.values():
                    await proxy.ended.wait()
        for proxy in self._proxies.values():
            proxy.end(None)

    def _build_files(self) -> BuildFiles | None:
        if self._local.target.repeatable:  # Finds that cross a network come at no fixed time.
            return None
        if not self._gathering and self._pool.node_clients():
            self._gathering = asyncio.create_task(self._gather())
        return self._gathering.result() if self._gathering and self._gathering.done() else None

    async def _gather(self) -> BuildFiles | None:
        local = self._local
        warnings = [notice.code for notice in self._recorder.draft.warnings]
        try:
            return await in_thread(gather_build_files, local.target, local.corpus.modules, warnings)
        except KrakenError as error:
            message = printable(f"The target cannot be sent to nodes. {error.cause}")
            notice = Notice(code="not-portable", message=message, remedy=error.remedy)
            self._recorder.set_notice(notice, True)
            return None

    def _start_session(self, node: NodeClient, files: BuildFiles) -> None:
        local = self._local
        proxy = SessionProxy(
            local,
            self._recorder,
            SessionStart(files.manifest, int(local.rng.integers(2**63)), local.budget is not None),
            files.sources,
            worker_id=partial(self._worker_id, node.name),
            on_degree=partial(self._note_degree, node.name),
            counts=self._counts,
        )
        self._proxies[node] = proxy
        node.add_session(proxy)

    def _worker_id(self, node: str, slot: int) -> int:
        next_id = self._pool.first_remote_id + len(self._worker_ids)
        return self._worker_ids.setdefault((node, slot), next_id)

    def _note_degree(self, node: str, reason: str | None) -> None:
        if not self._is_closing:
            self._on_degree(f"on {node}, {reason}" if reason else f"{node} was lost")

    def _drop_ended_sessions(self) -> None:
        """Forgets the sessions that are over, and tracks the nodes that cannot run the target."""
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
                    remedy="Kraken tries that node again in five minutes.",
                )
                self._refusals[node.name] = moment + _REFUSAL_S, notice
                recorder.set_notice(notice, True)


class ClusterPool(CorePool):
    """A pool of the daemon's cores and those of all its nodes, under one budget."""

    def __init__(self, cores: int | None, cluster: Cluster) -> None:
        super().__init__(cores)
        self.cluster = cluster
        self.first_remote_id = max(1, (os.cpu_count() or 1) if cores is None else cores)
        self._demands: dict[str, Demand] = {}
        self._placed_at = self._lent_until = 0.0

    def node_clients(self) -> list[NodeClient]:
        """Returns the clients of the nodes that can be used."""
        return [node for node in self.cluster.node_clients.values() if node.cores]

    def local_cores(self) -> int:
        """Returns the daemon's own cores, without one that `lend_core` has added."""
        return super().count()

    def count(self) -> int:
        """Returns the cores on the daemon's machine, with one that `lend_core` has added."""
        return self.local_cores() or int(time.monotonic() < self._lent_until)

    def lend_core(self) -> int:
        """Gives a daemon that has no cores one for a moment, for a build that no node can take."""
        self._lent_until = time.monotonic() + _LOAN_S
        return 1

    def total(self) -> int:
        """Returns the number of cores on all machines."""
        return self.count() + sum(node.cores for node in self.node_clients())

    def share(self, campaign: str) -> Cores:
        """Returns a campaign's handle on the pool, which also gives it remote workers."""
        return _ClusterCores(self, campaign)

    def request_and_place(
        self, campaign: str, request: CoreRequest, wants: dict[str, int], settled: frozenset[str]
    ) -> tuple[Grant, Counter[str]]:
        """Returns a campaign's grant, and how many of its cores are on each machine."""
        grant, moment = self.request(campaign, request), time.monotonic()
        demand = self._demands.setdefault(campaign, Demand())
        demand.granted, demand.wants, demand.settled = grant.cores, wants, settled
        if moment - self._placed_at >= _PLACING_GAP_S:
            self._placed_at = moment
            cores = {node.name: node.cores for node in self.node_clients()}
            place_cores(list(self._demands.values()), {LOCAL: self.count()} | cores)
        return grant, demand.placed

    def release(self, campaign: str) -> None:
        """Frees a campaign's cores on every machine."""
        super().release(campaign)
        self._demands.pop(campaign, None)


@dataclass(frozen=True)
class _ClusterCores(SharedCores):
    """The cores of a campaign that shares a cluster with others."""

    pool: ClusterPool

    def remote_workers(
        self, local: WorkerPool, recorder: Recorder, on_degree: Callable[[str], None]
    ) -> RemoteWorkers | None:
        return ClusterWorkers(self.pool, self.campaign, local, recorder, on_degree)
