"""Runs every seed and find once on each variant that sees more than fuzzing does.

Those are the twins, and the fast build itself if it can check for leaks, which is too slow to do in
every run.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence

from kraken_server.executor.arena import ArenaReader
from kraken_server.executor.records import Fault
from kraken_server.triage.replayer import Replayer

_INPUTS_AT_ONCE = 64


class Screener:
    def __init__(
        self,
        replayer: Replayer,
        variants: Sequence[int],
        arena: ArenaReader,
        seeds: Iterable[Callable[[], bytes | None]],
    ) -> None:
        self._replayer = replayer
        self._arena = arena
        self._seeds = deque(seeds)  # those that add no coverage are not in the arena
        self._next_entry = 0
        self._taken: set[int] = set()
        self._waiting: dict[int, list[bytes]] = {variant: [] for variant in variants}

    @property
    def has_work(self) -> bool:
        has_more = bool(self._seeds) or self._next_entry < self._arena.length
        return bool(self._waiting) and (has_more or any(self._waiting.values()))

    def add(self, seeds: Iterable[Callable[[], bytes | None]]) -> None:
        self._seeds += seeds if self._waiting else ()

    def skip(self, data: bytes) -> None:
        """For an input that triage has in hand already."""
        self._taken.add(hash(data))

    def work(self) -> list[Fault]:
        """Screens some inputs. Blocks."""
        if not any(self._waiting.values()):
            inputs = self._take()
            self._waiting = {variant: list(inputs) for variant in self._waiting}
        variant, inputs = max(self._waiting.items(), key=lambda item: len(item[1]))
        if not inputs:
            return []
        count, crashes = self._replayer.screen(variant, inputs)
        del inputs[:count]
        return crashes

    def _take(self) -> list[bytes]:
        inputs = []
        for _ in range(_INPUTS_AT_ONCE):
            if self._seeds:
                data = self._seeds.popleft()()
            elif self._next_entry < self._arena.length:
                data = self._arena.data(self._next_entry)
                self._next_entry += 1
            else:
                break
            if data is not None and hash(data) not in self._taken:
                self.skip(data)
                inputs.append(data)
        return inputs
