"""Replays a fault in fresh processes, and says what it is. Calls block."""

from collections.abc import Callable
from dataclasses import dataclass

from kraken_server.errors import KrakenError
from kraken_server.executor.executor import Executor, Role, StoppedError
from kraken_server.executor.records import Fault, Target
from kraken_server.executor.wire import Outcome
from kraken_server.models import Frame, Reproduction
from kraken_server.triage.report import write_report
from kraken_server.triage.signature import Signature, kind_of, sign
from kraken_server.triage.symbolizer import Symbolizer

REPLAYS = 3


@dataclass(frozen=True)
class Diagnosis:
    signature: Signature
    frames: list[Frame]
    reproduction: Reproduction
    data: bytes
    report: str


class Examiner:
    def __init__(
        self, target: Target, symbolizer: Symbolizer, should_stop: Callable[[], bool]
    ) -> None:
        self._target = target
        self._symbolizer = symbolizer
        self._should_stop = should_stop
        self._executor: Executor | None = None

    def close(self) -> None:
        if self._executor:
            self._executor.close()

    def stack(self, fault: Fault, whole: bool = False) -> list[Frame]:
        """The frames in instrumented code, or all those down to the outermost such frame."""
        end = max((i for i, f in enumerate(fault.frames) if f.instrumented), default=None)
        raw = fault.frames if end is None else fault.frames[: end + 1]
        addresses = [(f.path, f.offset) for f in raw if f.path and (whole or f.instrumented)]
        known = self._symbolizer.resolve((f.path, f.offset) for f in raw if f.path)
        return [frame for address in addresses for frame in known[address]]

    def examine(self, fault: Fault) -> Diagnosis | None:
        """A crash that does not recur keeps its first report. A hang that does not is no bug."""
        replays = self._replay(fault.data)
        recurred = [(again, stderr) for again, stderr in replays if again]
        if fault.outcome is not Outcome.CRASHED and not recurred:
            return None
        best, stderr = recurred[0] if recurred else (fault, b"")
        alike = [best, *(f for f, _ in [*recurred, (fault, b"")] if f.outcome is best.outcome)]
        signature = sign(kind_of(best), [self.stack(one) for one in alike])
        whole = self.stack(best, whole=True)
        return Diagnosis(
            signature=signature,
            frames=self.stack(best),
            reproduction=Reproduction(attempts=len(replays), crashes=len(recurred)),
            data=fault.data,
            report=write_report(signature.title, best, whole, stderr, self._symbolizer),
        )

    def _replay(self, data: bytes) -> list[tuple[Fault | None, bytes]]:
        replays: list[tuple[Fault | None, bytes]] = []
        for _ in range(REPLAYS):
            if self._should_stop() or not (executor := self._running_executor()):
                break
            executor.channel.take_output()
            result = executor.measure([data])
            if result.outcomes:
                replays.append((next(iter(result.faults), None), executor.channel.take_output()))
        return replays

    def _running_executor(self) -> Executor | None:
        if not (self._executor and self._executor.alive):
            try:
                self._executor = Executor(self._target, Role.REPLAY, should_stop=self._should_stop)
            except (KrakenError, StoppedError):
                return None  # the fault is then filed without its replays
        return self._executor
