"""A worker's life: plan a batch, have the engine run it, report, and take in others' finds."""

from contextlib import closing

import numpy as np
from msgspec.structs import replace

from kraken_server.errors import KrakenError
from kraken_server.executor import features
from kraken_server.executor import layout as layouts
from kraken_server.executor.arena import ArenaReader
from kraken_server.executor.executor import Executor
from kraken_server.executor.records import BatchResult, Fault, Role
from kraken_server.worker.link import Link
from kraken_server.worker.messages import Faults, Loaded, Restarted, Start
from kraken_server.worker.planner import Planner
from kraken_server.worker.tally import Tally
from kraken_server.worker.twins import Twins

# Short jobs spread a batch over many inputs; a long batch keeps Python's share of the time small.
JOB_NS = 2_000_000
JOBS_PER_BATCH = 40
_UNLIMITED = 2**32
_RESTART_DELAYS_S = (0, 0, 0.05, 0.1, 0.2, 0.5, 1, 2)  # by how many starts in a row did no work


class Worker:
    def __init__(self, link: Link, start: Start) -> None:
        self._link = link
        self._start = start
        self._rng = np.random.default_rng(start.seed)
        self._arena = ArenaReader(start.arena)
        self._planner = Planner(self._arena, start.slot, self._rng, start.target.without)
        self._tally = Tally()
        self._imported = 0
        self._unmeasured: list[bytes] = []  # finds whose coverage is in other numbers than ours
        self._twins = Twins(start, self._rng, link.should_stop, self._send_faults)

    def run(self) -> None:
        with closing(self._twins):
            self._keep_fuzzing()

    def _keep_fuzzing(self) -> None:
        futile_starts = 0
        while not self._link.should_stop():
            if futile_starts == len(_RESTART_DELAYS_S):
                raise KrakenError(
                    "The target keeps killing its forkserver, or writing over the fuzzer's memory.",
                    "Build it with -fsanitize=address, and keep it from signalling its parent.",
                )
            self._link.sleep(_RESTART_DELAYS_S[futile_starts])
            with self._start_executor() as executor:
                futile_starts += 1
                self._imported = 0
                self._tally.restart_clock()
                while executor.alive and self._await_turn():
                    self._run_batch(executor)
                    if executor.alive:
                        futile_starts = 0
            self._flush()
            if executor.was_lost and not self._link.should_stop():
                self._link.send(Restarted())

    def _start_executor(self) -> Executor:
        return Executor(
            self._start.target,
            Role.FUZZ,
            layout=self._link.layout,
            arena=self._start.arena,
            seed=int(self._rng.integers(2**63)),
            should_stop=self._link.should_stop,
        )

    def _await_turn(self) -> bool:
        link = self._link
        while not link.should_stop():
            if self._is_paused():
                self._flush()
                link.wait_until(lambda: not self._is_paused())
                self._tally.restart_clock()
            elif self._start.leased and not link.lease:
                link.wait_until(lambda: link.lease or self._is_paused())
            else:
                return True
        return False

    def _is_paused(self) -> bool:
        return self._start.slot >= self._link.degree

    def _flush(self) -> None:
        """Reports what was held back, and returns an unused lease."""
        if self._tally.held["runs"] or self._link.lease:
            self._send([], BatchResult())

    def _send(self, entries: list[int], result: BatchResult) -> None:
        self._link.lease = 0
        self._link.send(self._tally.report(entries, result, self._imported))

    def _send_faults(self, faults: list[Fault]) -> None:
        """They go ahead of the batch's report, which waits for the twins."""
        if faults:
            self._link.send(Faults(faults))

    def _run_batch(self, executor: Executor) -> None:
        link = self._link
        if not layouts.starts_with(executor.channel.layout, link.layout):
            executor.close()  # another worker met a plug-in; start again with a place for it
            return
        entry_count = self._arena.length
        self._import_entries(executor, entry_count)
        if self._unmeasured:
            result = executor.measure(self._unmeasured)
            del self._unmeasured[: max(1, len(result.outcomes))]
            self._report(executor, [], replace(result, runs=0, work=0))
            return
        entries = self._planner.plan(entry_count, JOBS_PER_BATCH)
        max_runs = link.lease if self._start.leased else _UNLIMITED
        executor.run_limit_ms = self._arena.run_limit_ms(self._start.target)
        result = executor.fuzz(entries.tolist(), entry_count, JOB_NS, max_runs, self._twins.quota)
        self._planner.learn(entries, result, link.degree)
        if self._start.target.twins:
            self._twins.set_run_limit(executor.run_limit_ms)
            paths = executor.channel.read_paths()
            self._unmeasured += self._twins.follow(result, paths, entries.tolist(), entry_count)
        self._report(executor, entries.tolist(), result)

    def _import_entries(self, executor: Executor, entry_count: int) -> None:
        """Finds carry their coverage, so they need not be run again."""
        if self._imported < entry_count:
            added = self._arena.own_features(self._imported, entry_count)
            features.mark(executor.channel.seen, added)
        self._imported = entry_count

    def _report(self, executor: Executor, entries: list[int], result: BatchResult) -> None:
        link, ours = self._link, executor.channel.layout
        if not layouts.starts_with(link.layout, ours):
            link.send(Loaded(ours))
            link.wait_until(lambda: layouts.extend(link.layout, ours) == link.layout)
        if not layouts.starts_with(link.layout, ours):
            # Two workers met plug-ins in different orders, and ours has moved.
            self._unmeasured += (find.data for find in result.finds)
            result.finds = []
            executor.close()
        if self._start.leased or not self._tally.hold(result, link.degree):
            self._send(entries, result)
