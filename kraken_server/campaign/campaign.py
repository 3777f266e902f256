"""A campaign's life, the same under `kraken fuzz` and under the daemon."""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from kraken_server.campaign.build_run import BuildRun
from kraken_server.campaign.cores import Cores
from kraken_server.campaign.dossier import Dossier
from kraken_server.campaign.preflight import Plan, prepare
from kraken_server.campaign.watch import FileWatch
from kraken_server.campaign.workforce import Workforce
from kraken_server.errors import DiskFullError, KrakenError
from kraken_server.executor.executor import StoppedError
from kraken_server.executor.records import Fence
from kraken_server.health import NOTHING_FUZZED
from kraken_server.models import DISK_FULL, Notice, State, Summary, Worker
from kraken_server.node.budget import RunBudget
from kraken_server.store.space import has_room
from kraken_server.text import printable
from kraken_server.threads import in_thread
from kraken_server.units import format_duration

log = logging.getLogger(__name__)

_TICK_S = 0.1
_COMMIT_S = 0.5
_IDLE_COMMIT_S = 2.0  # while it waits for a core
_SETTLE_S = 1.0  # for which a changed target must be left alone before it is run
_MISSING_S = 2.0  # for which a build may remove the target without a warning
# How long triage may go on for at the end, when time is short and when it is not.
_HASTY_TRIAGE_S = 0.3
_CALM_TRIAGE_S = 30
_GATE_TRIAGE_S = 10

_TARGET_MISSING = "target-missing"
_ONLY_SEEDS_RAN = Notice(
    code=NOTHING_FUZZED,
    message="Nothing was fuzzed: the campaign ended before its corpus and seeds had all been run.",
    remedy="Allow it more time, or make the corpus smaller with `kraken cmin`.",
)
_NO_WORKER_RAN = Notice(
    code=NOTHING_FUZZED,
    message="Nothing was fuzzed: the campaign ended before a worker had run a mutated input.",
    remedy="Allow it more time, or more cores.",
)


def _missing(paths: list[str]) -> Notice:
    return Notice(
        code=_TARGET_MISSING,
        message=printable(f"Nothing is being fuzzed, because {', '.join(paths)} has been deleted."),
        remedy="Build it again, and the campaign goes on by itself.",
    )


def new_id() -> str:
    return secrets.token_hex(6)


class Campaign:
    """One spell of running. The settings' limits count from `from_s` and `from_execs`.

    Paths must be absolute. `site` says what the target must not see of the daemon. If it
    `waits_for_core`, its time does not count while it has made no run and has no core.
    """

    def __init__(
        self,
        dossier: Dossier,
        *,
        cores: Cores,
        site: Fence | None = None,
        from_s: float = 0,
        from_execs: int = 0,
        waits_for_core: bool = False,
        on_hold: Callable[[], None] = lambda: None,
    ) -> None:
        self._dossier = dossier
        self._journal, self._ledger = dossier.journal, dossier.ledger
        self._cores = cores
        self._site = site or Fence()
        self._from_s, self._from_execs = from_s, from_execs
        self._waits_for_core = waits_for_core
        self._has_measured_seeds = False
        self._on_hold = on_hold  # a full disk may not take the news
        settings, execs = dossier.settings, self._journal.execs
        self._budget = RunBudget(from_execs + settings.execs - execs) if settings.execs else None
        # A resumed campaign must not try the same mutations again.
        self._rng = np.random.default_rng(None if settings.seed is None else [settings.seed, execs])
        self._requested: State | None = None
        self._has_failed = False
        self._run: BuildRun | None = None
        self._committed = 0.0
        self._held_from: State | None = None
        self._journal.set_timing(True)
        dossier.workers = self._workers
        self._first_execs = execs
        if self._is_on_plateau() and not self._journal.draft.wants_to_run:
            self._journal.update(plateau_spent_s=0)  # someone has asked for it to go on

    @property
    def has_plateaued(self) -> bool:
        return self._is_on_plateau() and self._journal.execs > self._first_execs

    def _is_on_plateau(self) -> bool:
        return self._journal.draft.plateau_spent_s >= (self._dossier.settings.plateau_s or math.inf)

    def stop(self, state: State = State.STOPPED) -> None:
        if self._requested in (None, State.QUEUED):
            self._requested = state
        if self._run:
            self._run.desk.hurry(_HASTY_TRIAGE_S)

    def _workers(self) -> list[Worker]:
        return self._run.workforce.workers() if self._run and self._run.workforce else []

    async def prepare(self) -> Plan:
        """Stores nothing. Raises KrakenError if the target cannot be fuzzed, or StoppedError."""
        dossier = self._dossier
        dossier.new_seeds, dossier.new_tokens = [], None  # the plan will have them
        return await prepare(
            dossier.settings, dossier.store, self._site, lambda: self._requested is not None
        )

    async def run(self, plan: Plan | None) -> Summary:
        """Follows the state `starting`, and returns at the end. The summary tells of a failure."""
        state, cause = State.FAILED, None
        self._ledger.judge_all()
        try:
            with suppress(StoppedError):
                while await self._fuzz_build(plan or await self.prepare()):
                    plan = None
            state = self._requested or State.FINISHED
            if self.has_plateaued and state is not State.STOPPED:
                state = State.FINISHED
        except KrakenError as error:
            cause = printable(str(error))
        except Exception as error:
            log.exception("The campaign failed")
            cause = printable(f"Kraken has a bug: {error!r}")
        self._ledger.judge_all()
        if state in (State.FINISHED, State.STOPPED):
            self._warn_if_nothing_ran()
        await self._dossier.set_state(state, cause)
        return self._journal.draft

    def _has_fuzzed(self) -> bool:
        return self._journal.execs > self._from_execs

    def _warn_if_nothing_ran(self) -> None:
        has_its_bug = self._dossier.settings.until_bug and self._ledger.open_bug_was_hit
        is_explained = any(each.code == NOTHING_FUZZED for each in self._journal.draft.warnings)
        if not (self._has_fuzzed() or has_its_bug or is_explained):
            notice = _NO_WORKER_RAN if self._has_measured_seeds else _ONLY_SEEDS_RAN
            self._journal.set_notice(notice, True)

    def _time_left(self) -> float:
        duration_s = self._dossier.settings.duration_s or math.inf
        return self._from_s + duration_s - self._journal.elapsed_s()

    def _reserve_s(self) -> float:
        """A gate's verdict rests on replays, so they must not be left out at the end."""
        duration_s = self._dossier.settings.duration_s or 0
        return min(_GATE_TRIAGE_S, duration_s / 8) if self._ledger.baseline else 0

    def _reason_to_end(self) -> str | None:
        settings = self._dossier.settings
        if self._requested:
            return f"the campaign was {self._requested}"
        if self._time_left() <= self._reserve_s():
            return "the time is up"
        if self._budget and self._budget.left <= 0:
            return "the runs are used up"
        if settings.until_bug and self._ledger.open_bug_was_hit:
            return "a bug was hit"
        if self.has_plateaued:
            spent = format_duration(self._journal.draft.plateau_spent_s)
            return f"no new edge was reached in {spent} of fuzzing"
        return None

    def _should_end(self) -> bool:
        """Any thread may ask."""
        return self._has_failed or self._reason_to_end() is not None

    async def _fuzz_build(self, plan: Plan) -> bool:
        """Returns true if it must start again: for a new build, or to free memory."""
        programs = (variant.command[0] for variant in plan.build.variants)
        watch = await in_thread(FileWatch, [*programs, *(module.path for module in plan.layout)])
        self._run = run = BuildRun(plan, self._journal, self._ledger, watch)
        self._dossier.publish = run.publish
        restart: str | None = None
        try:
            await self._keep_committing(asyncio.create_task(run.seed(self._should_end)))
            if not self._should_end():
                workforce = run.start_workers(self._cores, self._rng, self._budget)
                self._set_state(State.RUNNING)
                self._committed = 0
                restart = await self._steer(run, workforce, watch)
        finally:
            calm = not (restart or self._requested or self._has_failed)
            run.desk.hurry(max(_HASTY_TRIAGE_S, min(_CALM_TRIAGE_S * calm, self._time_left())))
            self._has_measured_seeds = run.intake.is_whole
            closing = run.close(self._reason_to_end() or restart or "the campaign failed")
            try:
                await self._keep_committing(asyncio.create_task(closing))
            finally:
                async with self._dossier.committing:
                    await run.publish(is_last=True)
                    self._run = self._dossier.publish = None
        return bool(restart) and await self._await_rebuild(watch)

    async def _steer(self, run: BuildRun, workforce: Workforce, watch: FileWatch) -> str | None:
        """Returns why the build must start again, if it must."""
        dossier = self._dossier
        while not self._should_end():
            if await in_thread(watch.differs):
                return "the target changed"
            # A run with a budget is bounded by that, and must be repeatable.
            if run.is_bloated and not self._budget:
                return "the corpus is being loaded again, to free the inputs that were replaced"
            run.check()
            if dossier.new_tokens is not None:
                workforce.set_dictionary(dossier.new_tokens)
                dossier.new_tokens = None
            if dossier.new_seeds and not run.intake.is_busy:
                run.add_seeds(dossier.new_seeds)
                dossier.new_seeds = []
            if self._held_from:
                workforce.hold("the disk is full")
            else:
                workforce.steer(dossier.settings)
                if self._waits_for_core:
                    self._journal.set_timing(self._has_fuzzed() or self._journal.draft.degree > 0)
            await self._tick()
        return None

    async def _keep_committing(self, task: asyncio.Task[None]) -> None:
        try:
            while not (await asyncio.wait([task], timeout=_TICK_S))[0]:
                await self._commit_if_due()
        except BaseException:
            self._has_failed = True
            raise
        finally:
            await task

    async def _await_rebuild(self, watch: FileWatch) -> bool:
        self._set_state(State.STARTING)
        quiet_since = time.monotonic()
        while not self._should_end():
            await self._tick()
            if await in_thread(watch.changed):
                quiet_since = time.monotonic()
            missing = watch.missing()
            quiet_s = time.monotonic() - quiet_since
            is_gone = bool(missing) and quiet_s >= _MISSING_S
            self._journal.replace_notice(_TARGET_MISSING, _missing(missing) if is_gone else None)
            if not missing and quiet_s >= _SETTLE_S:
                return True
        return False

    async def _tick(self) -> None:
        await self._commit_if_due()
        await asyncio.sleep(min(_TICK_S, max(0, self._time_left())))

    async def _commit_if_due(self) -> None:
        shown = self._dossier.committed
        is_idle = shown.state is State.RUNNING and not (shown.degree or self._journal.draft.degree)
        gap_s = _IDLE_COMMIT_S if is_idle else _COMMIT_S
        if self._ledger.open_count > shown.bugs or time.monotonic() - self._committed >= gap_s:
            self._committed = time.monotonic()
            try:
                await self._dossier.commit()
                self._hold(not await in_thread(has_room, self._dossier.store.folder))
            except DiskFullError:
                self._hold(True)
                self._on_hold()

    def _hold(self, is_full: bool) -> None:
        if is_full != bool(self._held_from):
            state = self._held_from or State.PAUSED
            self._held_from = self._journal.draft.state if is_full else None
            self._journal.set_state(state)
        self._journal.set_notice(DISK_FULL, is_full)

    def _set_state(self, state: State) -> None:
        if self._held_from:
            self._held_from = state
        else:
            self._journal.set_state(state)
