"""Replays what older builds failed on, to see which bugs a new one has fixed or brought back."""

from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from kraken_server.ipc.records import Fault
from kraken_server.models import Bug, BugStatus, Build
from kraken_server.triage import kinds
from kraken_server.triage.bugs import BugTracker
from kraken_server.triage.verify import Replayer
from kraken_server.util.threads import in_thread

CLEAN_REPLAYS = 5

File = Callable[[Fault], Awaitable[None]]


class _CutShortError(Exception):
    """The bug is then checked at the next start."""


class Recheck:
    def __init__(self, replayer: Replayer, tracker: BugTracker, build: Build, file: File) -> None:
        self._replayer = replayer
        self._tracker = tracker
        self._build = build
        self._file = file
        self._bugs = deque(
            bug.id
            for bug in tracker.all()
            if (bug.checked_in or bug.found_in) != build.id and bug.status is not BugStatus.IGNORED
        )
        self._suspects = deque(tracker.baseline.inputs if tracker.baseline else ())

    @property
    def has_work(self) -> bool:
        return bool(self._bugs or self._suspects)

    async def step(self) -> None:
        """If it raises an error, the next call tries the same again."""
        queue = self._bugs or self._suspects
        with suppress(_CutShortError):
            if self._bugs:
                bug = self._tracker[self._bugs[0]]
                self._tracker.finish_check(bug.id, await self._check(bug))
            else:
                await self._try_everywhere(self._suspects[0])
        queue.popleft()

    async def _check(self, bug: Bug) -> str | None:
        """Files whatever it meets. Returns why the bug may not be fixed, if it was not hit."""
        if not (inputs := await in_thread(self._tracker.inputs_of, bug)):
            return "Its reproducer is missing."
        if bug.status is BugStatus.FIXED:
            await self._try_everywhere(inputs[0])
            return None
        own = kinds.sanitizer_for(bug.kind)  # TSan also reports some of ASan's kinds
        needed = {own} if own and "thread" not in bug.sanitizers else set(bug.sanitizers)
        variants = [
            i for i, each in enumerate(self._build.variants) if needed <= {*each.sanitizers}
        ]
        if not variants:
            return f"Replaying it needs a twin with the {' and '.join(sorted(needed))} sanitizer."
        for data in inputs[:1] * CLEAN_REPLAYS + inputs[1:]:
            has_crashed = await self._try(variants[0], data)
            if self._tracker[bug.id].last_seen_in == self._build.id:
                return None
            if has_crashed:
                return "Its input now fails in another way, which may hide it."
        if bug.kind == kinds.LEAK and not self._replayer.can_check_leaks:
            return "Leaks are not being checked."
        if bug.flaky or not bug.reproduction.crashes:
            return "It is flaky, so clean replays do not show that it is fixed."
        return None

    async def _try_everywhere(self, data: bytes) -> None:
        for variant in range(len(self._build.variants)):
            if await self._try(variant, data):
                return

    async def _try(self, variant: int, data: bytes) -> bool:
        """Returns whether the run was cut off. A leak hides nothing."""
        if (seen := await in_thread(self._replayer.replay, variant, data)) is None:
            raise _CutShortError
        if seen:
            await self._file(seen[0].fault)
        return any(crash.kind != kinds.LEAK for crash in seen)
