"""Replays what older builds failed on, to see which bugs a new one has fixed or brought back."""

from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from kraken_server.corpus.option_filter import NEEDS_FOR_OPTIONS
from kraken_server.ipc.option_input import OptionInput
from kraken_server.ipc.records import Fault
from kraken_server.ipc.server_report import AUTO
from kraken_server.models import Bug, BugStatus
from kraken_server.triage import kinds
from kraken_server.triage.bugs import BugTracker
from kraken_server.triage.verify import Replayer
from kraken_server.util.threads import in_thread

CLEAN_REPLAYS = 5  # A reproducer must pass this many times for its bug to count as fixed.

Triage = Callable[[Fault], Awaitable[None]]  # a function that records a fault as a bug


class _CutShortError(Exception):
    """Raised when a replay could not be run. The bug is then checked at the next start."""


class Recheck:
    """Replays the inputs of the campaign's bugs, and then the baseline's, on a new build."""

    def __init__(self, replayer: Replayer, tracker: BugTracker, add: Triage) -> None:
        self._replayer = replayer
        self._tracker = tracker
        self._build = build = tracker.build
        self._variants = build.variants
        self._triage = add
        self._bugs = deque(
            bug.id
            for bug in tracker.all()
            if (bug.checked_in or bug.found_in) != build.id and bug.status is not BugStatus.IGNORED
        )
        self._baseline_inputs = deque(tracker.baseline.inputs if tracker.baseline else ())
        # What an earlier run found in this build must be compared with this run's baseline.
        self._unjudged = deque(
            bug
            for bug in tracker.all()
            if tracker.baseline and bug.id not in self._bugs and bug.status is BugStatus.OPEN
        )

    @property
    def has_work(self) -> bool:
        """Whether a bug or a baseline's input has yet to be replayed."""
        return bool(self._bugs or self._unjudged or self._baseline_inputs)

    async def step(self) -> None:
        """Checks one bug or baseline input. After an error, the next call tries the same one."""
        queue = self._bugs or self._unjudged or self._baseline_inputs
        with suppress(_CutShortError):
            if self._bugs:
                bug = self._tracker[self._bugs[0]]
                self._tracker.finish_check(bug.id, await self._check(bug))
            elif self._unjudged:
                for data in (await in_thread(self._tracker.inputs_of, self._unjudged[0]))[:2]:
                    await self._replay_on_all(data)
            else:
                await self._replay_on_all(self._baseline_inputs[0])
        queue.popleft()

    async def _check(self, bug: Bug) -> str | None:
        """Replays a bug's inputs. Returns a reason to keep it open although it was not hit."""
        if not (inputs := await in_thread(self._tracker.inputs_of, bug)):
            return "Its reproducer is missing."
        if bug.fix_verified:
            await self._replay_on_all(inputs[0])
            return None
        needed = kinds.sanitizers_needed(bug.kind, bug.sanitizers)
        variants = [i for i, each in enumerate(self._variants) if needed <= {*each.sanitizers}]
        if not variants:
            return f"Replaying it needs a twin with the {' and '.join(sorted(needed))} sanitizer."
        if reason := await self._why_options_fail(bug, inputs[0], variants[0]):
            return reason
        for data in inputs[:1] * CLEAN_REPLAYS + inputs[1:]:
            has_crashed = await self._replay(variants[0], data)
            if self._tracker[bug.id].last_seen_in == self._build.id:
                return None
            if has_crashed:
                return "Its input now fails in another way, which may hide it."
        socket = self._replayer.variants[0].socket
        if bug.conversation and socket not in (AUTO, bug.conversation.socket):
            return f"It was found on {bug.conversation.socket}, which is no longer fuzzed."
        if bug.kind == kinds.LEAK and not self._replayer.can_check_leaks:
            return "Leaks are not being checked."
        if bug.flaky or not bug.reproduction.crashes:
            return "It is flaky, so clean replays do not show that it is fixed."
        return None

    async def _why_options_fail(self, bug: Bug, reproducer: bytes, variant: int) -> str | None:
        """Returns the reason that the options which a bug needs cannot be replayed, if any."""
        if not OptionInput.parse(reproducer).options:
            return "The options of its reproducer are missing." if bug.options else None
        if (applies := await in_thread(self._replayer.applies_options, variant)) is None:
            raise _CutShortError
        return None if applies else f"Replaying its options needs {NEEDS_FOR_OPTIONS}."

    async def _replay_on_all(self, data: bytes) -> None:
        for variant in range(len(self._variants)):
            if await self._replay(variant, data):
                return

    async def _replay(self, variant: int, data: bytes) -> bool:
        """Replays an input and triages its fault. Returns whether the run ended early.

        A leak does not count, since it cannot hide another bug.
        """
        if (seen := await in_thread(self._replayer.replay, variant, data)) is None:
            raise _CutShortError
        if seen:
            await self._triage(seen[0].fault)
        return any(crash.kind != kinds.LEAK for crash in seen)
