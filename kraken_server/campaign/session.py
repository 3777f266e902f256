"""The fuzzing of one build: its corpus, its workers and its crash queue."""

import asyncio
import os
from collections.abc import Callable

import numpy as np

from kraken_server.ablation import Guiding
from kraken_server.campaign.core_pool import Cores, RemoteWorkers
from kraken_server.campaign.steering import DiffTracker
from kraken_server.campaign.table_tokens import TableTokens
from kraken_server.corpus.corpus import Corpus
from kraken_server.corpus.edge_counts import EdgeCounts
from kraken_server.corpus.load import CorpusLoader
from kraken_server.corpus.option_edges import OptionEdges
from kraken_server.corpus.seed_files import SeedFile
from kraken_server.errors import KrakenError
from kraken_server.health import NOTHING_FUZZED
from kraken_server.ipc.coverage_map import map_size
from kraken_server.ipc.protocol import STAGE_NAMES, Fallback, RunnerKind
from kraken_server.models import Notice, Outcomes, Scaling, ScalingPoint, Worker
from kraken_server.node.autoscaler import Autoscaler
from kraken_server.node.pool import WorkerPool
from kraken_server.node.run_budget import RunBudget
from kraken_server.settings import Runner, Settings
from kraken_server.store.recorder import Recorder
from kraken_server.strategy.controller import Decision
from kraken_server.strategy.core_sharing import CoreRequest, CoverageForecast, Grant
from kraken_server.target import run_warnings
from kraken_server.target.preflight import CheckedTarget
from kraken_server.target.saved_builds import remove_other_builds, save_build
from kraken_server.target.servers import explain_notes
from kraken_server.target.start_check import SANDBOX_REFUSED, StartCheck
from kraken_server.triage.bugs import BugTracker
from kraken_server.triage.origins import KeptBuilds
from kraken_server.triage.queue import CrashQueue
from kraken_server.util.clock import Stopwatch
from kraken_server.util.text import printable
from kraken_server.util.threads import in_thread
from kraken_server.worker.messages import Guidance, Report

MOST_REPLACED_BYTES = 64 << 20

_NO_LEAK_CHECK = Notice(
    code="no-leak-check",
    message="LeakSanitizer cannot run here, so leaks are not found.",
    remedy="It needs ptrace: allow that in the container, and run Kraken under no debugger.",
)


def _build_not_saved(error: KrakenError) -> Notice:
    message = (
        f"No copy of the build is kept, so later builds cannot be compared with it. {error.cause}"
    )
    return Notice(code="build-not-saved", message=printable(message), remedy=error.remedy)


class Session:
    """Fuzzes one build. A campaign starts a new session whenever its target changes.

    Call `load_corpus`, then `start_workers`, then `rebalance` or `hold` several times a second, and
    `close` at the end.
    """

    def __init__(
        self,
        checked: CheckedTarget,
        recorder: Recorder,
        tracker: BugTracker,
        *,
        cores: Cores,
        rng: np.random.Generator,
        budget: RunBudget | None,
        has_changed: Callable[[], bool],
        kept_builds: KeptBuilds,
    ) -> None:
        self._checked = checked
        self._recorder = recorder
        self._cores = cores
        target, runner = checked.target, checked.runner.name.lower()
        recorder.set_build(
            checked.build, runner=runner, warnings=checked.notices, confinement=checked.confinement
        )
        recorder.begin_run()
        self._run_warnings = run_warnings.RunWarnings(checked.is_harness)
        self._start_check = StartCheck(target, checked.is_harness)
        self._corpus = corpus = Corpus(checked.modules, recorder)
        self._edge_counts = EdgeCounts(corpus.shared)
        self._option_edges = OptionEdges(corpus.shared, checked.options)
        self.crash_queue = CrashQueue(
            target,
            tracker,
            recorder=recorder,
            shared_corpus=corpus.shared,
            seeds=[file.read for file in checked.inputs.seeds],
            leaks=checked.settings.leaks,
            kept_builds=kept_builds,
            has_changed=has_changed,
        )
        self._pool = WorkerPool(
            target,
            corpus,
            rng=rng,
            budget=budget,
            observers=[self.crash_queue.receive, self._run_warnings.receive, self._count],
            on_restart=recorder.note_restart,
        )
        self.loader = CorpusLoader(target, checked.inputs, corpus, recorder, self._pool.notify)
        # The controller draws random numbers by the clock, so it must not share the search's.
        self._autoscaler = Autoscaler(self._pool, rng.spawn(1)[0], self._note_local_degree)
        self._remote: RemoteWorkers | None = None
        self._earlier_outcomes = recorder.scaling.outcomes
        self._forecast = CoverageForecast(0)
        self._request, self._grant = CoreRequest(want=0), Grant(0, 0)
        self._stopwatch = Stopwatch()
        self._local_degree = 0
        self._has_workers = self._has_fallen_back = False
        self._diff = DiffTracker(checked, corpus, recorder, tracker)
        self._tokens = target.dictionary
        self._server_notes = 0  # those that have been explained
        self._tables, self._table_tokens = TableTokens(), list[bytes]()
        self._reads_tables = checked.runner is not RunnerKind.AFL and not (
            target.without & Guiding.TABLE_NAMES
        )
        self._aim: Guidance | None = None  # This is set while the diff steers the workers.
        self._saving = asyncio.create_task(self._save_build(kept_builds, has_changed))

    @property
    def wastes_memory(self) -> bool:
        """Whether replaced inputs take most of the corpus's memory, which only a reload frees."""
        replaced = self._corpus.replaced_bytes
        return replaced > max(MOST_REPLACED_BYTES, self._corpus.total_bytes - replaced)

    async def load_corpus(self, should_stop: Callable[[], bool]) -> None:
        """Runs the stored inputs and the seeds, and returns when there are enough to fuzz."""
        await self.loader.begin(should_stop, may_overlap=not self._checked.settings.execs)
        await self._diff.map_lines()
        if self._reads_tables and self._checked.target.repeatable:  # It must not go by the clock.
            corpus = self._corpus
            state = (corpus.modules, corpus.shared.length, corpus.reached_regions())
            await self._tables.look(await in_thread(EdgeCounts(corpus.shared).take, *state))
            self._use_table_tokens()
        self.crash_queue.allow_background_work()

    def start_workers(self) -> None:
        """Gets ready to fuzz. The workers start at the first call of `rebalance`."""
        self._has_workers = True
        self._remote = self._cores.remote_workers(self._pool, self._recorder, self._note_degree)
        self._forecast = CoverageForecast(self._corpus.edges)
        self._stopwatch.lap()

    def check(self) -> None:
        """Raises if triage or the loading of seeds has failed. Call it several times a second."""
        self.crash_queue.check()
        self.loader.check()
        self.loader.save_coverage_if_due()
        if self._reads_tables and not self._checked.target.repeatable:
            self._tables.look_if_due(self._diff.coverage)
            self._use_table_tokens()
        corpus, shared = self._corpus, self._corpus.shared
        if self._start_check.wants_input(corpus.feature_finds, corpus.edge_finds):
            self._start_check.trace(shared.data(shared.length - 1), corpus.edge_finds)

    def rebalance(self, settings: Settings) -> None:
        """Asks for cores and sets the number of workers. It raises if workers keep failing."""
        passed, edges, forecast = self._stopwatch.lap(), self._corpus.edges, self._forecast
        pace = self._request.speedup(self._pool.fuzzing) + self._remote_degree()
        forecast.record(passed * pace, edges)
        self._recorder.note_fuzzing(passed if pace > 0 else 0, edges)
        ceiling = max(1, self._cores.ceiling(settings.max_cores))
        self._request = CoreRequest(
            self._autoscaler.desired(settings.parallelism, ceiling),
            settings.weight,
            self._autoscaler.speedups,
            forecast.edges_per_log_effort,
            forecast.effort,
        )
        if self._remote:
            local, self._grant = self._remote.request(settings, self._request)
            self._pool.catch_up()
        else:
            local = self._grant = self._cores.request(self._request)
        self._autoscaler.apply(local)

    def hold(self, reason: str) -> None:
        """Pauses every worker. Call it in place of `rebalance` for as long as none may run."""
        self._stopwatch.lap()
        self._pool.check()
        self._cores.release()
        if self._remote:
            self._remote.hold()
        if self._local_degree:
            self._autoscaler.set_degree(Decision(0, reason))

    def add_seeds(self, files: list[SeedFile]) -> None:
        """Runs more seeds beside the fuzzing."""
        self.crash_queue.sanitizer_replay.add(file.read for file in files)
        self.loader.add(files)

    def set_dictionary(self, tokens: list[bytes]) -> None:
        """Replaces the dictionary of the running workers, on every machine."""
        self._tokens = tokens
        self._guide()

    def steer(self, is_wanted: bool) -> None:
        """Starts or stops aiming the workers at the diff, if there is one."""
        if (aim := self._diff.aim if is_wanted else None) is not self._aim:
            self._aim = aim
            self._guide()

    def _use_table_tokens(self) -> None:
        if self._tables.tokens != self._table_tokens:
            self._table_tokens = self._tables.tokens
            self._guide()

    def _guide(self) -> None:
        aim = self._aim or Guidance([])
        tokens = aim.tokens + self._tokens + self._table_tokens
        self._pool.guide(Guidance(tokens, aim.goals, aim.sites))

    def workers(self) -> list[Worker]:
        """Describes the workers of every machine."""
        return self._pool.workers() + (self._remote.workers() if self._remote else [])

    async def publish(self, is_last: bool = False) -> None:
        """Gives the recorder the figures that are worked out only once for each commit."""
        corpus, recorder = self._corpus, self._recorder
        recorder.update(untriaged=self.crash_queue.waiting_count)
        self._publish_warnings()
        if not corpus.is_published:
            return
        if self._has_workers:
            recorder.set_scaling(self._scaling())
        totals = {"regions": corpus.regions, "regions_total": corpus.regions_total}
        for path, indexes in corpus.take_new_regions():
            place = {"build": self._checked.build.id, "module": printable(os.path.basename(path))}
            recorder.emit("region.covered", place | {"indexes": indexes} | totals)
        if self._checked.runner is not RunnerKind.AFL and self._edge_counts.is_due(is_last):
            state = (corpus.modules, corpus.shared.length, corpus.reached_regions())
            self._diff.coverage = await in_thread(self._edge_counts.take, *state)
            recorder.changes.coverage[self._checked.build.id] = self._diff.coverage
            sizes = (map_size(corpus.modules)[0], corpus.shared.length)
            options = (
                await in_thread(self._option_edges.take, *sizes) if self._checked.options else []
            )
            recorder.changes.options = options
        if self.loader.is_whole or is_last:
            await self._diff.publish(is_last)

    async def close(self, reason: str) -> None:
        """Stops the workers, and lets triage finish within its deadline."""
        try:
            if self._has_workers:
                await self._stop_workers(reason)
            await self.loader.close()
            await self._start_check.close(self._corpus.edge_finds)
            await asyncio.gather(
                self.crash_queue.close(), self.loader.save_coverage(), self._tables.close()
            )
        finally:
            self._corpus.close()
            await self._saving

    async def _save_build(self, kept: KeptBuilds, has_changed: Callable[[], bool]) -> None:
        folder, build = self._recorder.store.folder, self._checked.build
        try:
            ids = {build.id, *(each.build.id for each in kept.earlier)}
            await in_thread(remove_other_builds, folder, ids)
            await in_thread(save_build, folder, build, has_changed)
        except KrakenError as error:
            if not await in_thread(has_changed):
                self._recorder.set_notice(_build_not_saved(error), True)

    async def _stop_workers(self, reason: str) -> None:
        closing = [asyncio.create_task(self._remote.close())] if self._remote else []
        await asyncio.sleep(0)  # From here on, the degree of other machines is 0.
        self._autoscaler.set_degree(Decision(0, reason))
        self._cores.release()
        self._grant = Grant(0, 0)
        await asyncio.gather(self._pool.close(), *closing)

    def _count(self, report: Report) -> None:
        result = report.result
        self._recorder.execs += result.runs
        stages = zip(
            STAGE_NAMES, result.stage_runs, result.stage_finds, result.stage_ns, strict=True
        )
        for name, runs, finds, cpu_ns in stages:
            if runs:
                self._recorder.add_stage_yield(name, runs, finds, cpu_ns)
        if result.fallback and not self._has_fallen_back:
            self._has_fallen_back = True
            if self._checked.runner is not RunnerKind.AFL:  # That name also says who built it.
                self._recorder.update(runner=Runner.FORK.value)
            # A build with MSan or TSan is always forked, so only --runner rewind gets a warning.
            expected = result.fallback.reason is Fallback.SANITIZER
            if not expected or self._checked.settings.runner is Runner.REWIND:
                self._recorder.set_notice(run_warnings.explain_fallback(result.fallback), True)
        for notice in explain_notes(result.server_notes & ~self._server_notes):
            self._recorder.set_notice(notice, True)
        self._server_notes |= result.server_notes

    def _remote_degree(self) -> int:
        return self._remote.degree if self._remote else 0

    def _note_local_degree(self, decision: Decision) -> None:
        self._local_degree = decision.degree
        self._note_degree(decision.reason)

    def _note_degree(self, reason: str) -> None:
        self._recorder.set_degree(self._local_degree + self._remote_degree(), reason)

    def _scaling(self) -> Scaling:
        parts = [self._earlier_outcomes, self._pool.outcomes()]
        if self._remote:
            parts.append(self._remote.outcomes)
        totals = {name: sum(getattr(p, name) for p in parts) for name in Outcomes.model_fields}
        return Scaling(
            ceiling=(self._remote or self._autoscaler).ceiling,
            share=round(self._grant.share, 3),
            expected_edges_per_core_s=self._grant.expected_rate,
            curve=[
                ScalingPoint(degree=degree, speedup=round(speedup, 3))
                for degree, speedup in enumerate(self._autoscaler.speedups, 1)
            ],
            outcomes=Outcomes(**totals),
        )

    def _publish_warnings(self) -> None:
        corpus, recorder = self._corpus, self._recorder
        counts = corpus.feature_finds, corpus.edge_finds
        start = self._start_check.review(*counts, has_tried=self._run_warnings.has_tried)
        for code in (NOTHING_FUZZED, SANDBOX_REFUSED):
            recorder.replace_notice(code, start if start and start.code == code else None)
        warnings = self._run_warnings.review(
            *counts,
            covered=corpus.edges / max(1, corpus.edges_total),
            run_limit_s=corpus.shared.run_limit_ms(self._checked.target) / 1000,
        )
        if start and self._start_check.blames_sandbox:  # These warnings would mislead.
            warnings |= {run_warnings.INPUT_IGNORED: False, run_warnings.INPUTS_REJECTED: False}
        warnings[_NO_LEAK_CHECK] = self.crash_queue.leak_check_failed
        for notice, applies in warnings.items():
            recorder.set_notice(notice, applies)
