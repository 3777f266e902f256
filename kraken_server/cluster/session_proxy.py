"""The daemon's side of one build's session on one node."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from kraken_server.cluster.corpus_sync import CorpusSync
from kraken_server.cluster.messages import SessionReport, SessionRequest, SessionStart
from kraken_server.errors import KrakenError
from kraken_server.models import Worker
from kraken_server.node.pool import WorkerPool
from kraken_server.settings import Parallelism
from kraken_server.store.recorder import Recorder
from kraken_server.worker.messages import Guidance, Report

_LONGEST_IDLE_S = 60  # After this long with no core, a node's session ends, to free its memory.


class SessionProxy:
    """Makes the requests for a node's session, and applies its reports to the campaign.

    `worker_id` turns the node's number for a worker into the campaign's. `on_degree` is told why
    the number of workers has changed, or None if the node was lost. Runs, finds and collisions are
    added to `counts`.
    """

    def __init__(
        self,
        local: WorkerPool,
        recorder: Recorder,
        start: SessionStart,
        sources: dict[str, Path],
        *,
        worker_id: Callable[[int], int],
        on_degree: Callable[[str | None], None],
        counts: Counter[str],
    ) -> None:
        self.key = secrets.token_hex(8)
        self.sources = sources  # This has each file's path, by its digest.
        self._local = local
        self._recorder = recorder
        self._start: SessionStart | None = start
        self._corpus_sync = CorpusSync(local.corpus)
        self._worker_id = worker_id
        self._on_degree = on_degree
        self._counts = counts
        self._modules_sent = self._lease = 0
        self.ended = asyncio.Event()
        self._parallelism, self._ceiling, self._cores = Parallelism.ADAPTIVE, 1, 0
        self._guidance_sent: Guidance | None = None
        self.is_leaving = False  # Once this is set, the next request is the last one.
        self._used_at = time.monotonic()
        # The rest comes from the session's latest report.
        self.want: int | None = None
        self.degree = 0
        self.workers: list[Worker] = []
        self.error: str | None = None
        self.is_behind = False

    @property
    def is_over(self) -> bool:
        """Whether the session has ended."""
        return self.ended.is_set()

    def grant(self, cores: int, ceiling: int = 0, parallelism: Parallelism | None = None) -> bool:
        """Sets what the node may use, and returns whether its cores have changed."""
        has_changed, self._cores = cores != self._cores, cores
        self._ceiling = ceiling or self._ceiling
        self._parallelism = parallelism or self._parallelism
        if cores:
            self._used_at = time.monotonic()
        self.is_leaving |= time.monotonic() - self._used_at > _LONGEST_IDLE_S
        return has_changed

    def request(self) -> SessionRequest:
        """Returns the next request, with whatever the node has not yet been sent."""
        local, request = self._local, SessionRequest(self._parallelism, self._ceiling, self._cores)
        if self.is_leaving or self.is_over:
            request.is_last, self.is_behind = True, False
            return request
        request.start, self._start = self._start, None
        if local.guidance is not self._guidance_sent:
            request.guidance = self._guidance_sent = local.guidance
        if len(local.corpus.modules) > self._modules_sent:
            request.modules, self._modules_sent = local.corpus.modules, len(local.corpus.modules)
        request.entries = self._corpus_sync.outgoing()
        self.is_behind = request.is_behind = self._corpus_sync.is_behind
        if local.budget and self.degree and not self._lease:
            self._lease = request.lease = local.budget.lease(0, self.degree)
        return request

    def on_report(self, report: SessionReport, is_last: bool) -> None:
        """Applies a report. `is_last` says whether its request told the session to stop."""
        if self.is_over:
            return
        try:
            self._apply(report)
        except KrakenError as error:
            report.error = str(error)
        self.want = report.want
        self.is_behind |= report.is_behind
        if report.workers is not None:
            workers = map(Worker.model_validate, report.workers)
            self.workers = [w.model_copy(update={"id": self._worker_id(w.id)}) for w in workers]
        if report.error or report.is_gone or (is_last and not report.is_behind):
            self.error = report.error
            self.end("it cannot run the target" if report.error else "it is no longer needed")
        elif report.degree != self.degree:
            self.degree = report.degree
            self._on_degree(report.reason)

    def end(self, reason: str | None) -> None:
        """Marks the session as over, and takes back its lease. None means that the node is lost."""
        self.ended.set()
        self._end_lease(self._lease, 0)
        if self.degree:
            self.degree = 0
            self._on_degree(reason)

    def _apply(self, report: SessionReport) -> None:
        if report.loaded:
            self._local.corpus.add_modules(report.loaded)
        if result := report.result:
            self._local.notify(Report([], result, report.seconds))
            self._end_lease(result.runs, result.runs)
            self._counts["runs"] += result.runs
        self._end_lease(report.returned, 0)
        new, collisions = self._corpus_sync.incoming(report.entries, self._worker_id)
        self._counts.update(new=new, collisions=collisions + report.collisions)
        for slot, cause in report.restarts:
            self._recorder.note_restart(self._worker_id(slot), cause)

    def _end_lease(self, leased: int, used: int) -> None:
        if self._local.budget:
            self._local.budget.end_lease(leased, used)
            self._lease -= leased
