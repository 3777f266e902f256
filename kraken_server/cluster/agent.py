"""The node's side of a cluster: it fuzzes the builds that the daemon sends, and reports back."""

import asyncio
import os
import time
from contextlib import suppress

import numpy as np
from msgspec import msgpack

from kraken_server.cluster import messages
from kraken_server.cluster.build_files import Checkout, FileCache, PathMap
from kraken_server.cluster.corpus_sync import CorpusSync
from kraken_server.cluster.messages import SessionReport, SessionRequest, SessionStart
from kraken_server.corpus.corpus import Corpus, free_closed_corpora_soon
from kraken_server.errors import KrakenError
from kraken_server.ipc import coverage_map
from kraken_server.ipc.coverage_map import ModuleMap
from kraken_server.ipc.executor import Executor, StoppedError
from kraken_server.ipc.records import FAULT_LISTS, BatchResult, ExecMode, Target
from kraken_server.node.autoscaler import Autoscaler
from kraken_server.node.pool import WorkerPool
from kraken_server.node.run_budget import RunBudget
from kraken_server.strategy.controller import Decision
from kraken_server.strategy.core_sharing import Grant
from kraken_server.target.sandbox import describe_confinement
from kraken_server.util.threads import in_thread
from kraken_server.worker.messages import Guidance, Report

_TICK_S = 0.25
_RAMP_S = 6  # For this long, a new session's controller may still be trying more workers.
_WORKER_LIST_GAP_S = 5
_LONGEST_SILENCE_S = 40  # After this long without a poll, the daemon has given the node up.


class _ReplicaCorpus(Corpus):
    """A node's copy of the corpus.

    Only the daemon gives modules their places in the coverage map, so that all nodes number edges
    alike.
    """

    _loaded: ModuleMap | None = None

    def add_modules(self, modules: ModuleMap) -> None:
        """Keeps newly loaded modules to report to the daemon, without placing them."""
        self._loaded = coverage_map.extend_modules(self._loaded or self.modules, modules)

    def take_loaded(self) -> ModuleMap | None:
        """Returns the modules that workers have loaded since the last call, if there are any."""
        loaded, self._loaded = self._loaded, None
        return loaded


class NodeSession:
    """Fuzzes one build on a node, with its own corpus and workers, as the daemon directs."""

    def __init__(self, start: SessionStart, request: SessionRequest, file_cache: FileCache) -> None:
        self._start = start
        self._request = request
        self._file_cache = file_cache
        self._guidance: Guidance | None = None
        self._unsent = SessionReport()
        self._corpus = _ReplicaCorpus([])
        self._corpus_sync = CorpusSync(self._corpus)
        self._budget = RunBudget(0) if start.is_leased else None
        self._pool: WorkerPool | None = None
        self._path_map: PathMap | None = None
        self._decision = Decision(0, "")
        self._want: int | None = None
        self._collisions = 0
        self._worker_list_due = 0.0
        self._error: str | None = None
        self._is_closing = False
        self.missing = set(start.manifest.files.values())  # the digests of the files that it lacks
        self._task = asyncio.create_task(self._run())

    def apply(self, request: SessionRequest) -> None:
        """Takes the daemon's latest instructions and corpus entries."""
        self._request = request
        self._corpus.modules = request.modules or self._corpus.modules  # as the daemon placed them
        self._corpus_sync.incoming(request.entries, lambda _: None)
        self._corpus.take_new_regions()
        if self._budget:
            self._budget.add(request.lease)
        if request.guidance:
            self._guidance = request.guidance
            if self._pool:
                self._pool.guide(request.guidance)
        self.missing = set(filter(self._file_cache.lacks, self.missing))
        for digest in self.missing & self._file_cache.errors.keys():
            self._error = str(self._file_cache.errors.pop(digest))

    def report(self) -> SessionReport:
        """Returns what has happened since the last call, with paths as the daemon knows them."""
        report, self._unsent = self._unsent, SessionReport()
        pool, path_map = self._pool, self._path_map
        report.error, report.want = self._error, self._want
        if not pool or not path_map:
            return report
        for name in FAULT_LISTS if report.result else ():
            faults = getattr(report.result, name)
            faults[:] = map(path_map.fault_to_daemon, faults)
        if loaded := self._corpus.take_loaded():
            report.loaded = path_map.modules_to_daemon(loaded)
        report.degree, report.reason = self._decision.degree, self._decision.reason
        report.entries, report.is_behind = self._corpus_sync.outgoing(), self._corpus_sync.is_behind
        before, self._collisions = self._collisions, pool.outcomes().collisions
        report.collisions = self._collisions - before
        if self._budget and not report.degree:
            report.returned = self._budget.take_unleased()
        if time.monotonic() >= self._worker_list_due:
            self._worker_list_due = time.monotonic() + _WORKER_LIST_GAP_S
            report.workers = [worker.model_dump(mode="json") for worker in pool.workers()]
        return report

    async def stop(self) -> None:
        """Stops the workers. What they have found can still be reported."""
        self._is_closing = True
        await self._task

    async def _run(self) -> None:
        checkout: Checkout | None = None
        manifest = self._start.manifest
        try:
            while (self.missing or self._request.is_behind) and not self._is_closing:  # noqa: ASYNC110
                await asyncio.sleep(_TICK_S)
            if not self._is_closing:
                folders = list(filter(None, [manifest.target.cwd]))
                checkout = await in_thread(self._file_cache.checkout, manifest.files, folders)
                self._path_map = PathMap(manifest, checkout.root)
                target = self._path_map.target(self._file_cache.folder)
                with suppress(StoppedError):
                    await in_thread(self._check_target, target)
                    await self._fuzz(target)
        except Exception as error:
            self._error = str(error) if isinstance(error, KrakenError) else repr(error)
        finally:
            self._corpus.close()
            if checkout:
                await in_thread(checkout.remove)

    def _check_target(self, target: Target) -> None:
        if missing := [path for path in target.sandbox.writable if not os.path.exists(path)]:
            raise KrakenError(f"The writable path {missing[0]} does not exist.", "Create it.")
        with Executor(target, ExecMode.SEED, should_stop=lambda: self._is_closing) as executor:
            known = {module.identity for module in self._corpus.modules}
            if any(module.identity not in known for module in executor.channel.modules):
                cause = "It loads instrumented code there that it does not load on the daemon."
                raise KrakenError(cause, "Upload all of its libraries.")
            for warning in describe_confinement(target.sandbox, executor.protections)[1]:
                if warning.code not in self._start.manifest.sandbox_warnings:
                    raise KrakenError(warning.message, warning.remedy)

    async def _fuzz(self, target: Target) -> None:
        if not self._corpus.entries:
            self._corpus.add_empty_input()
        rng = np.random.default_rng(self._start.seed)
        self._pool = pool = WorkerPool(
            target,
            self._corpus,
            rng=rng,
            budget=self._budget,
            observers=[self._collect],
            on_restart=lambda *restart: self._unsent.restarts.append(restart),
        )
        if self._guidance:
            pool.guide(self._guidance)
        autoscaler, started = Autoscaler(pool, rng.spawn(1)[0], self._note_degree), time.monotonic()
        try:
            while not self._is_closing:
                request = self._request
                want = autoscaler.desired(request.parallelism, request.ceiling)
                self._want = want if time.monotonic() - started > _RAMP_S else None
                pool.catch_up()
                autoscaler.apply(Grant(request.cores, request.cores))
                await asyncio.sleep(_TICK_S)
        finally:
            autoscaler.set_degree(Decision(0, "it is no longer needed"))
            await pool.close()

    def _collect(self, report: Report) -> None:
        self._unsent.result = self._unsent.result or BatchResult()
        self._unsent.result.add(report.result)
        self._unsent.seconds += report.seconds

    def _note_degree(self, decision: Decision) -> None:
        self._decision, self._worker_list_due = decision, 0


class NodeAgent:
    """Runs in a node's actor, and keeps a session for each build that the daemon sends."""

    def __init__(self) -> None:
        self._file_cache = FileCache()
        self._sessions: dict[str, NodeSession] = {}
        self._polled_at = time.monotonic()
        self._watchdog = asyncio.create_task(self._stop_when_abandoned())

    async def exchange(self, body: bytes) -> bytes:
        """Handles an encoded `PollRequest`, and returns the encoded `PollReply`."""
        self._polled_at = time.monotonic()
        poll, sessions = msgpack.decode(body, type=messages.PollRequest), self._sessions
        if poll.chunks:
            await in_thread(self._file_cache.receive, poll.chunks)
        dropped = sessions.keys() - poll.requests.keys()
        ending = [sessions.pop(key) for key in dropped]
        for key, request in poll.requests.items():
            if request.start:
                sessions[key] = NodeSession(request.start, request, self._file_cache)
            if key in sessions and request.is_last:
                ending.append(sessions[key])
            elif key in sessions:
                sessions[key].apply(request)
        await asyncio.gather(*(session.stop() for session in ending))
        if dropped:
            free_closed_corpora_soon()
        reports = {
            key: sessions[key].report() if key in sessions else SessionReport(is_gone=True)
            for key in poll.requests
        }
        missing = {digest for session in sessions.values() for digest in session.missing}
        return msgpack.encode(messages.PollReply(reports, sorted(missing)))

    async def _stop_when_abandoned(self) -> None:
        """Stops every session when the daemon no longer polls."""
        while True:
            await asyncio.sleep(1)
            while self._sessions and time.monotonic() - self._polled_at > _LONGEST_SILENCE_S:
                await self._sessions.popitem()[1].stop()
                free_closed_corpora_soon()
