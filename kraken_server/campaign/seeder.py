"""Runs stored inputs and seeds as they are, to learn their coverage."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from kraken_server.executor.executor import Executor
from kraken_server.executor.layout import Layout
from kraken_server.executor.records import BatchResult, Role, Target
from kraken_server.executor.wire import Outcome

_INPUTS_PER_BATCH = 256


class Seeder:
    """Calls block."""

    def __init__(self, target: Target, layout: Layout, should_stop: Callable[[], bool]) -> None:
        self._target = target
        self._should_stop = should_stop
        self._executor: Executor | None = None
        self.layout = layout
        self.failed: set[str] = set()  # the names of inputs that did not run to their end

    def close(self) -> None:
        if self._executor:
            self._executor.close()

    def measure(self, inputs: Iterable[bytes | None]) -> Iterator[BatchResult]:
        readable = (data for data in inputs if data is not None)
        waiting: list[bytes] = []
        was_lost = False
        while not self._should_stop():
            waiting += islice(readable, _INPUTS_PER_BATCH - len(waiting))
            if not waiting:
                return
            if not (self._executor and self._executor.alive):
                self._executor = Executor(
                    self._target, Role.SEED, layout=self.layout, should_stop=self._should_stop
                )
            result = self._executor.measure(waiting)
            self.layout = self._executor.channel.layout
            # An input that twice takes the forkserver with it has no outcome, and is skipped.
            is_guilty = was_lost and not result.outcomes and not self._executor.alive
            was_lost = not self._executor.alive and not is_guilty
            outcomes = result.outcomes + [Outcome.CRASHED] * is_guilty
            for data, outcome in zip(waiting, outcomes, strict=False):
                if outcome >= Outcome.CRASHED:
                    self.failed.add(hashlib.sha1(data).hexdigest())
            del waiting[: len(outcomes)]
            result.runs = 0  # only mutated inputs count as runs
            yield result
