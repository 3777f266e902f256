"""Runs a worker's sanitized builds (its twins), within their share of its time.

They replay the inputs that took new paths. When those run out, they fuzz for themselves, since an
overflow often needs only a longer input on an old path.
"""

import time
from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from kraken_server.ipc import protocol
from kraken_server.ipc.executor import Executor
from kraken_server.ipc.records import SANITIZED_SLOWDOWN, BatchResult, ExecMode, Fault, Target
from kraken_server.worker.messages import Guidance, Start

_SHARE = 0.15  # All sanitized builds together get this part of the fast build's time.
_IDLE_PRICE = 2  # Their own fuzzing is charged this many times over.
_MOST_CREDIT_NS = 100_000_000
_JOB_NS = 1_000_000
_DIRECTED_JOB_NS = 2_000_000  # They share this between them.
_LEAST_JOBS = 10
# The rest of the queue is kept for inputs that lie on the boundary of a range check.
_MOST_PATHS = protocol.MAX_JOBS * 3 // 4
_COUNTED_SLOWDOWN = 4  # Repeatable runs count edge hits, which leave out a sanitizer's work.


class SanitizerRunner:
    """Earns time from each batch of the fast build, and spends it on the sanitized builds."""

    def __init__(
        self,
        start: Start,
        rng: np.random.Generator,
        should_stop: Callable[[], bool],
        send_faults: Callable[[list[Fault]], None],
    ) -> None:
        self._start = start
        self._rng = rng
        self._should_stop = should_stop
        self._send_faults = send_faults
        self._run_limit_ms = start.target.run_limit_ms * SANITIZED_SLOWDOWN
        self._targets = dict(enumerate(map(_without_trimming, start.target.variants()[1:]), 1))
        self._executors: dict[int, Executor] = {}
        self._sites: dict[int, list[int]] = {}
        self._credit_ns = float(_MOST_CREDIT_NS)
        self._replay_ns = 200_000.0  # This is the cost of one input on every sanitized build.

    @property
    def quota(self) -> int:
        """The number of inputs that there is time to replay."""
        affordable = int(max(0, self._credit_ns) / self._replay_ns)
        return min(_MOST_PATHS, affordable) if self._targets else 0

    def set_run_limit(self, fast_limit_ms: int) -> None:
        """Sets the time limit of a run, in proportion to the fast build's."""
        self._run_limit_ms = fast_limit_ms * SANITIZED_SLOWDOWN

    def guide(self, guidance: Guidance) -> None:
        """Gives tokens and comparisons to the builds that run now or start later."""
        tokens, self._sites = guidance.tokens, dict(enumerate(guidance.sites))
        self._targets = {i: replace(each, dictionary=tokens) for i, each in self._targets.items()}
        for variant, executor in self._executors.items():
            executor.set_dictionary(tokens)
            executor.channel.set_sites(self._sites.get(variant, []))

    def close(self) -> None:
        """Ends the sanitized builds' processes."""
        for executor in self._executors.values():
            executor.close()

    def run_after(
        self, fast: BatchResult, paths: Sequence[bytes], entries: Sequence[int], entry_count: int
    ) -> list[bytes]:
        """Runs the sanitized builds after a batch, and returns the finds of their own fuzzing.

        The faults of every build are sent at once.
        """
        self._send_faults(fast.faults)
        fast.faults = []
        had_time_to_spare = len(paths) < self.quota
        self._credit_ns += _SHARE * (fast.work if self._start.target.repeatable else fast.cpu_ns)
        if paths:
            spent_ns, _ = self._run(fast, lambda build: build.measure(paths))
            self._replay_ns = (self._replay_ns + spent_ns / len(paths)) / 2
            self._credit_ns -= spent_ns
        finds: list[bytes] = []
        jobs = min(len(entries), int(self._credit_ns / _IDLE_PRICE / len(self._targets) / _JOB_NS))
        # Time piles up until there is enough for one replay, so it is not all spent here.
        if had_time_to_spare and jobs >= min(_LEAST_JOBS, len(entries)):
            # A repeatable job is charged a multiple of its length, so it is that much shorter.
            job_ns = _JOB_NS // (_COUNTED_SLOWDOWN if self._start.target.repeatable else 1)
            spent_ns, finds = self._run(
                fast, lambda build: build.fuzz(entries[:jobs], entry_count, job_ns, 2**32)
            )
            self._credit_ns -= spent_ns * _IDLE_PRICE
        self._credit_ns = min(self._credit_ns, max(_MOST_CREDIT_NS, 2 * self._replay_ns))
        return finds

    def fuzz_directed(
        self, fast: BatchResult, entries: Sequence[int], entry_count: int
    ) -> list[bytes]:
        """Fuzzes inputs that aim at a diff, outside the usual share of time, and returns the finds.

        A fault in a changed line need not add coverage, so the fast build could pass it unseen.
        """
        job_ns = _DIRECTED_JOB_NS // len(self._targets)
        return self._run(
            fast, lambda build: build.fuzz(entries, entry_count, job_ns, 2**32, is_directed=True)
        )[1]

    def _run(
        self, fast: BatchResult, batch: Callable[[Executor], BatchResult]
    ) -> tuple[int, list[bytes]]:
        spent_ns = 0
        finds: list[bytes] = []
        for variant, target in self._targets.items():
            if self._should_stop():
                break
            executor = self._executor(variant)
            # With equal limits, a slow run gets no second try.
            executor.run_limit_ms = executor.hang_limit_ms = self._run_limit_ms
            started = time.monotonic_ns()
            result = batch(executor)
            elapsed_ns = time.monotonic_ns() - started
            spent_ns += result.work * _COUNTED_SLOWDOWN if target.repeatable else elapsed_ns
            finds += (find.data for find in result.finds)
            # A sanitizer takes time and memory, so only the fast build can run out of either.
            crashes = (f for f in result.faults if f.outcome is protocol.Outcome.CRASHED)
            self._send_faults([replace(fault, variant=variant) for fault in crashes])
            fast.fault_hits |= result.fault_hits
        return spent_ns, finds

    def _executor(self, variant: int) -> Executor:
        if variant not in self._executors or not self._executors[variant].alive:
            self._executors[variant] = Executor(
                self._targets[variant],
                ExecMode.FUZZ,
                shared_corpus=self._start.shared_corpus,
                seed=int(self._rng.integers(2**63)),
                should_stop=self._should_stop,
            )
            self._executors[variant].channel.set_sites(self._sites.get(variant, []))
        return self._executors[variant]


def _without_trimming(target: Target) -> Target:
    """The corpus's features are the fast build's, so a sanitized build cannot trim its entries."""
    return replace(target, without=target.without | protocol.Technique.TRIMMING)
