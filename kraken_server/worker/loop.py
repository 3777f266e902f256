"""A worker's main loop: it picks inputs, has the engine fuzz them, and reports what it found."""

from contextlib import closing

import numpy as np
from msgspec.structs import replace

from kraken_server.errors import KrakenError
from kraken_server.ipc import coverage_map
from kraken_server.ipc.executor import Executor
from kraken_server.ipc.records import BatchResult, ExecMode, Fault
from kraken_server.ipc.shared_corpus import SharedCorpusReader
from kraken_server.strategy.directed import DirectedPicker
from kraken_server.strategy.seed_scheduler import SeedPicker
from kraken_server.worker.connection import Connection, ReportBuffer
from kraken_server.worker.messages import Faults, Guidance, Learnt, ModulesLoaded, Restarted, Start
from kraken_server.worker.sanitizers import SanitizerRunner

# Short jobs spread a batch over many inputs; a long batch keeps Python's share of the time small.
JOB_NS = 2_000_000
JOBS_PER_BATCH = 40
_UNLIMITED = 2**32
# The wait before a start grows with the number of starts in a row that did no work.
_RESTART_DELAYS_S = (0, 0, 0.05, 0.1, 0.2, 0.5, 1, 2)


class FuzzLoop:
    """Fuzzes batch after batch, and restarts the target whenever its forkserver is lost."""

    def __init__(self, connection: Connection, start: Start) -> None:
        self._connection = connection
        self._start = start
        self._rng = np.random.default_rng(start.seed)
        self._corpus = SharedCorpusReader(start.shared_corpus)
        self._seed_picker = SeedPicker(self._corpus, start.slot, self._rng, start.target.without)
        learnt = start.learnt or Learnt(b"", b"")
        self._learnt_by_engine = learnt.search
        self._seed_picker.colony.pheromones = np.frombuffer(learnt.pheromones).copy()
        self._directed: DirectedPicker | None = None
        self._is_directed_turn = False
        self._report_buffer = ReportBuffer()
        self._target = start.target
        self._guidance: Guidance | None = None
        self._imported = 0
        self._unmeasured: list[bytes] = []  # These finds must be run again to learn their coverage.
        self._sanitizers = SanitizerRunner(
            start, self._rng, connection.should_stop, self._send_faults
        )

    def run(self) -> None:
        """Fuzzes until the pool says to stop."""
        with closing(self._sanitizers):
            self._keep_fuzzing()
        self._connection.send(
            Learnt(self._learnt_by_engine, self._seed_picker.colony.pheromones.tobytes())
        )

    def _keep_fuzzing(self) -> None:
        futile_starts = 0
        while not self._connection.should_stop():
            if futile_starts == len(_RESTART_DELAYS_S):
                raise KrakenError(
                    "The target keeps killing its forkserver, or writing over the fuzzer's memory.",
                    "Build it with -fsanitize=address, and keep it from signalling its parent.",
                )
            self._connection.sleep(_RESTART_DELAYS_S[futile_starts])
            with self._start_executor() as executor:
                futile_starts += 1
                self._imported = 0
                self._set_sites(executor)
                executor.channel.set_learnt(self._learnt_by_engine)
                self._report_buffer.restart_clock()
                while executor.alive and self._await_turn():
                    self._run_batch(executor)
                    if executor.alive:
                        futile_starts = 0
            self._learnt_by_engine = executor.channel.read_learnt()
            self._flush()
            if executor.was_lost and not self._connection.should_stop():
                self._connection.send(Restarted())

    def _start_executor(self) -> Executor:
        return Executor(
            self._target,
            ExecMode.FUZZ,
            modules=self._connection.modules,
            shared_corpus=self._start.shared_corpus,
            seed=int(self._rng.integers(2**63)),
            should_stop=self._connection.should_stop,
        )

    def _await_turn(self) -> bool:
        connection = self._connection
        while not connection.should_stop():
            if self._is_paused():
                self._flush()
                connection.wait_until(lambda: not self._is_paused())
                self._report_buffer.restart_clock()
            elif self._start.leased and not connection.lease:
                connection.wait_until(lambda: connection.lease or self._is_paused())
            else:
                return True
        return False

    def _is_paused(self) -> bool:
        return self._start.slot >= self._connection.degree

    def _flush(self) -> None:
        """Reports what was held back, and returns an unused lease."""
        if self._report_buffer.held.runs or self._connection.lease:
            self._send([], BatchResult())

    def _send(self, entries: list[int], result: BatchResult) -> None:
        self._connection.lease = 0
        self._connection.send(self._report_buffer.report(entries, result, self._imported))

    def _send_faults(self, faults: list[Fault]) -> None:
        """Sends faults ahead of the batch's report, which waits for the sanitized builds."""
        if faults:
            self._connection.send(Faults(faults))

    def _run_batch(self, executor: Executor) -> None:
        connection = self._connection
        if not coverage_map.starts_with(executor.channel.modules, connection.modules):
            executor.close()  # Another worker has loaded a plug-in, which needs a place here too.
            return
        self._apply_guidance(executor)
        entry_count = self._corpus.length
        self._import_entries(executor, entry_count)
        if self._unmeasured:
            result = executor.measure(self._unmeasured)
            del self._unmeasured[: max(1, len(result.outcomes))]
            self._report(executor, [], replace(result, runs=0, work=0))
            return
        self._fuzz(executor, entry_count)

    def _fuzz(self, executor: Executor, entry_count: int) -> None:
        connection = self._connection
        aimed = self._pick_directed(entry_count)
        degree = connection.degree
        picked = None if aimed else self._seed_picker.pick(entry_count, JOBS_PER_BATCH, degree)
        entries = aimed if picked is None else picked.tolist()
        max_runs = connection.lease if self._start.leased else _UNLIMITED
        executor.run_limit_ms = self._corpus.run_limit_ms(self._target)
        quota = self._sanitizers.quota
        result = executor.fuzz(entries, entry_count, JOB_NS, max_runs, quota, bool(aimed))
        if picked is not None:
            self._seed_picker.learn(picked, result, degree)
        if self._target.twins:
            self._sanitizers.set_run_limit(executor.run_limit_ms)
            paths = executor.channel.read_paths()
            self._unmeasured += self._sanitizers.run_after(result, paths, entries, entry_count)
            if aimed:
                self._unmeasured += self._sanitizers.fuzz_directed(result, aimed, entry_count)
        self._report(executor, entries, result)

    def _pick_directed(self, entry_count: int) -> list[int]:
        """Returns inputs that aim at the diff for every other batch, and none in between."""
        self._is_directed_turn = not self._is_directed_turn
        if not (self._directed and self._is_directed_turn):
            return []
        # Sanitized builds get the other half of such a batch's time.
        return self._directed.pick(entry_count, JOBS_PER_BATCH // (2 if self._target.twins else 1))

    def _apply_guidance(self, executor: Executor) -> None:
        if (guidance := self._connection.guidance) and guidance is not self._guidance:
            self._guidance = guidance
            self._target = replace(self._target, dictionary=guidance.tokens)
            executor.set_dictionary(guidance.tokens)
            self._sanitizers.guide(guidance)
            self._set_sites(executor)
            goals = guidance.goals
            self._directed = DirectedPicker(self._corpus, goals, self._rng) if goals else None

    def _set_sites(self, executor: Executor) -> None:
        if self._guidance and self._guidance.sites:
            executor.channel.set_sites(self._guidance.sites[0])

    def _import_entries(self, executor: Executor, entry_count: int) -> None:
        """Marks the features of other workers' finds as seen, without running those again."""
        if self._imported < entry_count:
            added = self._corpus.own_features(self._imported, entry_count)
            coverage_map.mark_seen(executor.channel.seen, added)
        self._imported = entry_count

    def _report(self, executor: Executor, entries: list[int], result: BatchResult) -> None:
        connection, ours = self._connection, executor.channel.modules
        if not coverage_map.starts_with(connection.modules, ours):
            connection.send(ModulesLoaded(ours))
            connection.wait_until(
                lambda: coverage_map.extend_modules(connection.modules, ours) == connection.modules
            )
        if not coverage_map.starts_with(connection.modules, ours):
            # Two workers loaded plug-ins in different orders, so our edge numbers are wrong.
            self._unmeasured += (find.data for find in result.finds)
            result.finds = []
            executor.close()
        if self._start.leased or not self._report_buffer.hold(result, connection.degree):
            self._send(entries, result)
