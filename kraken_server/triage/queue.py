"""The crash queue, which triages one build's faults as they arrive, beside the fuzzing."""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from kraken_server.errors import KrakenError
from kraken_server.health import TRIAGE_FAILING
from kraken_server.ipc.option_input import OptionInput
from kraken_server.ipc.protocol import Outcome
from kraken_server.ipc.records import Fault, Target
from kraken_server.ipc.shared_corpus import SharedCorpusReader
from kraken_server.models import Bug, Notice
from kraken_server.store.recorder import Recorder
from kraken_server.triage import warnings
from kraken_server.triage.background import BackgroundTriage, SanitizerReplay
from kraken_server.triage.backlog import Backlog, PendingFault, retry_delay_s
from kraken_server.triage.bisection import Bisector
from kraken_server.triage.bugs import BugTracker, Origin
from kraken_server.triage.commands import BugCommands
from kraken_server.triage.crash import Crash, symbolise_fault
from kraken_server.triage.dedup import latest_corruption_bug
from kraken_server.triage.hangs import SuspectedHangs
from kraken_server.triage.minimise import with_needed_options
from kraken_server.triage.origins import KeptBuilds, Origins
from kraken_server.triage.other_build import CurrentBuild
from kraken_server.triage.recheck import Recheck
from kraken_server.triage.stacks import BuildSources
from kraken_server.triage.verify import CrashVerifier, Replayer, VerifiedCrash
from kraken_server.triage.waiting_options import WaitingOptions
from kraken_server.util.threads import in_thread
from kraken_server.worker.messages import Report

_IDLE_S = 0.2
# A crash that does not recur waits this long for a sanitized build to find its cause.
_UNREPRODUCED_WAIT_S = 5
_MOST_EXITS = 5  # At most this many places that call exit() get a warning.


class _UnfinishedError(Exception):
    """Raised when time is up or the target has changed. The input is kept for the next start."""


class _Unreproduced(NamedTuple):
    """A crash that did not recur, and is held back while its cause may still be found."""

    since: float
    verified: VerifiedCrash
    waiting: PendingFault


class CrashQueue:
    """Symbolises each fault, replays it on every variant, and then matches it to a bug.

    One task does the work, most urgent first: rechecking known bugs on a new build, then new
    faults, and then bisection, suspected hangs and `BackgroundTriage`.
    """

    def __init__(
        self,
        target: Target,
        tracker: BugTracker,
        *,
        recorder: Recorder,
        shared_corpus: SharedCorpusReader,
        seeds: Sequence[Callable[[], bytes | None]],
        leaks: bool,
        kept_builds: KeptBuilds,
        has_changed: Callable[[], bool],
    ) -> None:
        """Once the target `has_changed`, the addresses in this build's faults mean nothing."""
        self._build = build = tracker.build
        self._tracker = tracker
        self._recorder = recorder
        self._has_changed = has_changed
        self._replays_end = math.inf
        self._replayer = replayer = Replayer(
            target, lambda: time.monotonic() >= self._replays_end or has_changed()
        )
        replayer.can_check_leaks = self._wants_leaks = leaks
        commands = BugCommands(target, recorder.draft.command)
        sources = BuildSources(recorder.store.folder, build)
        self._verifier = CrashVerifier(
            replayer, sources, tracker.rules, target.environment, commands
        )
        self._waiting_options = WaitingOptions(replayer, seeds)
        if target.options:
            tracker.note_options_fuzzed()
        checked = [i for i, each in enumerate(build.variants) if i or "leak" in each.sanitizers]
        self.sanitizer_replay = SanitizerReplay(replayer, checked, shared_corpus, seeds)
        self._background = BackgroundTriage(
            replayer, self._verifier, self.sanitizer_replay, tracker
        )
        current = CurrentBuild(build, replayer, recorder.store.folder)
        self._origins = Origins(tracker, recorder, current, kept_builds)
        self._bisector = Bisector(replayer, tracker, self._origins)
        self._recheck = Recheck(replayer, tracker, self._triage)
        self._backlog = Backlog(recorder, build.id)
        self._unreproduced: deque[_Unreproduced] = deque()
        self._exits: list[Fault] = []
        self._exit_notices: set[Notice] = set()
        # The engine gives faults with the same stack one key, and counts their hits under it.
        self._bug_by_key: dict[int, str] = {}
        self._uncounted: Counter[int] = Counter()  # hits that no bug has been given yet
        self._suspected_hangs = SuspectedHangs(
            replayer, tracker, self._uncounted, self._waiting_options
        )
        self._errors: dict[str, KrakenError] = {}  # by the input's name, or "background"
        self._background_failures = 0
        self._background_resume_at = 0.0
        self._has_new_work = asyncio.Event()
        self._is_seeding = True
        self._is_closing = False
        self._task = asyncio.create_task(self._work())

    @property
    def leak_check_failed(self) -> bool:
        """Whether leaks should be checked, but LeakSanitizer cannot run here."""
        return self._wants_leaks and not self._replayer.can_check_leaks

    @property
    def waiting_count(self) -> int:
        """The number of failing inputs that triage has not finished with."""
        return len(self._backlog.names)

    def allow_background_work(self) -> None:
        """Lets background work begin. It waits for the seeds, since their crashes come first."""
        self._is_seeding = False

    def receive(self, report: Report) -> None:
        """Queues the faults in a worker's report, and counts the hits of known ones."""
        result = report.result
        for fault in result.faults:
            self._backlog.add(fault, fault.key)
            self.sanitizer_replay.skip(fault.data)
            self._has_new_work.set()
        for fault in result.suspected_hangs:
            self._suspected_hangs.add(fault)
        if len(self._exit_notices) < _MOST_EXITS:
            self._exits += result.exits
        self._uncounted.update(result.fault_hits)
        for key in result.fault_hits:
            self._count(key)

    def check(self) -> None:
        """Raises the error that ended the triage task, if it has failed."""
        if self._task.done():
            self._task.result()

    def set_deadline(self, seconds: float) -> None:
        """Ends replays after so long. Crashes are then recorded unverified, and the rest waits."""
        self._replays_end = min(self._replays_end, time.monotonic() + seconds)

    async def close(self) -> None:
        """Finishes the work that the deadline allows, and warns of inputs that still wait."""
        self._is_closing = True
        self._backlog.retry_now()
        self._background_resume_at = 0
        self._has_new_work.set()
        try:
            await self._task
        finally:
            await self._backlog.flush()
            await in_thread(self._replayer.close)
            await in_thread(self._origins.close)
        if self._backlog.names:
            folder = self._recorder.store.untriaged.folder
            self._recorder.set_notice(warnings.left_waiting(self._backlog.names, folder), True)

    async def _work(self) -> None:
        await self._backlog.resume()
        while True:
            self._has_new_work.clear()
            self._verifier.rules = self._tracker.rules
            self._record_unreproduced(time.monotonic() - _UNREPRODUCED_WAIT_S)
            if not await in_thread(self._has_changed) and await self._step():
                continue
            if self._is_closing and not self._has_new_work.is_set():
                self._record_unreproduced(math.inf)
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_new_work.wait(), _IDLE_S)

    async def _step(self) -> bool:
        """Does the most urgent piece of work. Returns false if there was none."""
        may_do_background = time.monotonic() >= self._background_resume_at
        if may_do_background and self._recheck.has_work and await self._may_replay():
            return await self._try_background_task(self._recheck_one)
        if waiting := await self._backlog.take():
            await self._triage_pending(waiting)
            return True
        return may_do_background and await self._try_background_task(self._next_background_task)

    async def _may_replay(self) -> bool:
        return await in_thread(lambda: self._replayer.may_go_on)

    async def _recheck_one(self) -> bool:
        await self._recheck.step()
        return True

    async def _next_background_task(self) -> bool:
        faults: list[Fault] | None = None
        if self._exits:
            await self._warn_of_exit()
            return True
        if self._bisector.has_work and await self._may_replay():
            await self._bisector.step()
            return True
        if self._suspected_hangs.has_work and await self._may_replay():
            faults = await self._suspected_hangs.step()
        elif (
            self._is_closing or (self._background.has_credit and not self._is_seeding)
        ) and await self._may_replay():
            faults = await self._background.step()
        for fault in faults or ():
            self._backlog.add(fault, None)
        return faults is not None

    async def _try_background_task(self, task: Callable[[], Awaitable[bool]]) -> bool:
        """Runs a task, and returns whether it had work. An error delays all background work."""
        try:
            did_something = await task()
        except _UnfinishedError:
            return True
        except KrakenError as error:
            delay_s = math.inf if self._is_closing else retry_delay_s(self._background_failures)
            self._background_resume_at = time.monotonic() + delay_s
            self._background_failures += 1
            self._note_error("background", error)
            return True
        if did_something:
            self._background_failures = 0
            self._note_error("background", None)
        return did_something

    async def _warn_of_exit(self) -> None:
        crash, *_ = await in_thread(symbolise_fault, self._exits[0], self._replayer.symbolizer)
        del self._exits[0]
        if len(self._exit_notices) < _MOST_EXITS:
            self._exit_notices.add(notice := warnings.harness_exits(crash, self._tracker.rules))
            self._recorder.set_notice(notice, True)

    def _note_error(self, source: str, error: KrakenError | None) -> None:
        """Sets or clears the error of one source, and keeps the warning about errors up to date."""
        if error:
            self._errors[source] = error
        else:
            self._errors.pop(source, None)
        folder = self._recorder.store.untriaged.folder
        failing = (warnings.triage_failing(each, folder) for each in self._errors.values())
        self._recorder.replace_notice(TRIAGE_FAILING, next(failing, None))

    async def _triage_pending(self, waiting: PendingFault) -> None:
        """Triages a fault from the backlog, and postpones it if that fails."""
        try:
            if fault := await self._fault_of(waiting):
                await self._triage(fault, waiting)
        except _UnfinishedError:
            return
        except KrakenError as error:
            self._note_error(waiting.name, error)
            if not waiting.failures:
                await self._record_unreplayed(waiting)
            if not self._is_closing:
                self._backlog.postpone(waiting)
            return
        self._note_error(waiting.name, None)
        if not any(unreproduced.waiting is waiting for unreproduced in self._unreproduced):
            self._backlog.finish(waiting)

    async def _fault_of(self, waiting: PendingFault) -> Fault | None:
        """Returns the fault to triage. An input that an earlier run left is replayed first.

        What that run saw counts only if the input fails on no variant now.
        """
        if not waiting.is_resumed:
            return waiting.fault
        for variant in range(len(self._build.variants)):
            if seen := await in_thread(self._replayer.replay, variant, waiting.data):
                return seen[0].fault
        if not waiting.fault:
            if not await self._may_replay():
                raise _UnfinishedError
            seed = await in_thread(self._recorder.store.add_seed, waiting.data)
            self._recorder.set_notice(warnings.no_longer_failing(seed.parent), True)
        return waiting.fault

    async def _record_unreplayed(self, waiting: PendingFault) -> None:
        """Records a crash that cannot be replayed for now. It is a bug if it can be symbolised."""
        if waiting.fault and waiting.fault.outcome is Outcome.CRASHED:
            self._replayer.is_paused = True
            with suppress(KrakenError, _UnfinishedError):
                await self._triage(waiting.fault, waiting)
            self._replayer.is_paused = False

    async def _triage(self, fault: Fault, waiting: PendingFault | None = None) -> None:
        for crash in await in_thread(symbolise_fault, fault, self._replayer.symbolizer):
            for other_bug in await self._triage_crash(crash, waiting):
                await self._triage_crash(other_bug, None)

    async def _triage_crash(self, crash: Crash, waiting: PendingFault | None) -> list[Crash]:
        """Verifies and records a crash. Returns the other bugs that its input shows elsewhere."""
        # Workers count their faults under a key. A fault that triage itself met has none.
        key = waiting.key if waiting else None
        if await in_thread(self._has_changed):
            raise _UnfinishedError
        data, is_crash = crash.fault.data, crash.fault.outcome is Outcome.CRASHED
        may_only_wait = not is_crash and self._waiting_options.without_waiting(data) != data
        if not may_only_wait and (
            bug := self._tracker.recognise(crash, self._origins.known(crash))
        ):
            self._attribute(bug, crash, key, is_new=False)
            return []
        has_options = bool(OptionInput.parse(data).options)
        if has_options and not is_crash:
            if not (screened := await self._screen(crash)):
                return []
            crash = screened
        same, other_bugs = await in_thread(self._verifier.compare_variants, crash)
        if has_options and is_crash:  # The clearest build may need fewer options than the others.
            rules = self._tracker.rules
            same[0] = await in_thread(with_needed_options, self._replayer, same[0], rules)
        verified = await in_thread(self._verifier.verify, same[0], same[1:])
        if await in_thread(self._has_changed) or not (verified or await self._may_replay()):
            raise _UnfinishedError
        if not verified:
            if crash.fault.was_killed:
                self._recorder.set_notice(warnings.RUNS_KILLED, True)
            return other_bugs
        replays = verified.evidence.reproduction
        is_unreproduced = verified.crash.suggests_corruption and not (
            replays.crashes or self._replayer.is_paused
        )
        if is_unreproduced and waiting and key and self._build.variants[1:]:
            self._unreproduced.append(_Unreproduced(time.monotonic(), verified, waiting))
        else:
            self._record(verified, crash, key, await self._origins.find(verified))
        return other_bugs

    async def _screen(self, crash: Crash) -> Crash | None:
        """Returns a hang with the options that it needs, or None if they alone are to blame."""
        screened = await in_thread(self._waiting_options.screen, crash, self._tracker.rules)
        if not screened and not await self._may_replay():
            raise _UnfinishedError
        if not screened and (names := self._waiting_options.names):
            notice = warnings.options_wait(names)
            self._recorder.replace_notice(notice.code, notice)
        return screened

    def _record_unreproduced(self, before: float) -> None:
        """Records the crashes that did not recur and have been held back since before this time.

        Damage that one run does to the fast build's memory can crash any later run, so each counts
        as a hit of a bug that does such damage, if one is known.
        """
        while self._unreproduced and self._unreproduced[0].since < before:
            _, verified, waiting = self._unreproduced.popleft()
            if bug := latest_corruption_bug(self._tracker.all()):
                self._attribute(bug, verified.crash, waiting.key, is_new=False)
            else:
                self._record(verified, verified.crash, waiting.key, None)
            self._backlog.finish(waiting)

    def _record(
        self, verified: VerifiedCrash, crash: Crash, key: int | None, origin: Origin | None
    ) -> None:
        known = len(self._tracker)
        bug = self._tracker.add_crash(verified, origin)
        self._origins.note(crash, bug)
        self._attribute(bug, crash, key, is_new=len(self._tracker) > known)

    def _attribute(self, bug: Bug, crash: Crash, key: int | None, is_new: bool) -> None:
        """Gives a bug the crash as a sample, and the hits that are counted under its key."""
        self._tracker.samples.keep(bug, crash)
        self._bug_by_key[key or crash.fault.key] = bug.id
        if key:
            if is_new:
                self._uncounted[key] -= 1  # A new bug starts with one hit.
            self._count(key)
        elif not is_new:
            self._tracker.add_hits(bug.id, 1)

    def _count(self, key: int) -> None:
        if key in self._bug_by_key and self._uncounted[key] > 0:
            self._tracker.add_hits(self._bug_by_key[key], self._uncounted.pop(key))
