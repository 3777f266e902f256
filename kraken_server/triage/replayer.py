"""Runs inputs on a build's variants, for triage.

Calls block, and raise KrakenError if a variant will not start or the symbolizer fails.
"""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from kraken_server.executor.executor import Executor, StoppedError
from kraken_server.executor.records import BatchResult, Fault, Role, Target
from kraken_server.executor.wire import Outcome
from kraken_server.insight.symbolizer import Symbolizer
from kraken_server.triage.sanitizer import leak_check_failed
from kraken_server.triage.sighting import Sighting, sight


class Replayer:
    def __init__(self, target: Target, should_stop: Callable[[], bool] = lambda: False) -> None:
        self.variants = target.variants()
        self.symbolizer = Symbolizer()
        self.can_check_leaks = True
        self.is_paused = False  # nothing is run then
        self._should_stop = should_stop
        self._executors: dict[tuple[int, Role], Executor] = {}

    @property
    def may_go_on(self) -> bool:
        return not (self.is_paused or self._should_stop())

    def close(self) -> None:
        self.symbolizer.close()
        while self._executors:
            self._executors.popitem()[1].close()

    def replay(
        self, variant: int, data: bytes, limit_ms: int | None = None
    ) -> list[Sighting] | None:
        """What a fresh process shows. None if the input could not be run."""
        result, stderr = self._run(variant, Role.REPLAY, [data], limit_ms)
        if not result.outcomes:
            return None
        return [each for fault in result.faults for each in sight(fault, self.symbolizer, stderr)]

    def screen(self, variant: int, inputs: Sequence[bytes]) -> tuple[int, list[Fault]]:
        """Runs the first of the inputs, and some more. Returns how many, and their crashes."""
        result, _ = self._run(variant, Role.SCREEN, inputs, None)
        crashes = [fault for fault in result.faults if fault.outcome is Outcome.CRASHED]
        return max(1, len(result.outcomes)), crashes

    def _run(
        self, variant: int, role: Role, inputs: Sequence[bytes], limit_ms: int | None
    ) -> tuple[BatchResult, bytes]:
        if not self.may_go_on or not (executor := self._executor(variant, role)):
            return BatchResult(), b""
        executor.channel.take_output()
        result = executor.measure(inputs, limit_ms)
        if self.can_check_leaks and any(leak_check_failed(f.report) for f in result.faults):
            self.can_check_leaks = False
            self.close()
            return self._run(variant, role, inputs, limit_ms)
        # A sanitizer takes time and memory, so only the fast build can hang or bloat.
        result.faults = [
            replace(fault, variant=variant)
            for fault in result.faults
            if not variant or fault.outcome is Outcome.CRASHED
        ]
        return result, executor.channel.take_output()

    def _executor(self, variant: int, role: Role) -> Executor | None:
        executor = self._executors.get((variant, role))
        if not (executor and executor.alive):
            target = replace(self.variants[variant], leaks=self.can_check_leaks, repeatable=False)
            try:
                executor = Executor(target, role, should_stop=self._should_stop)
            except StoppedError:
                return None
            self._executors[variant, role] = executor
        return executor
