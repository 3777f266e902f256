"""Runs a campaign from its start to its end, for both `kraken fuzz` and the daemon."""

import asyncio
import logging
import math
import os
import secrets
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np

from kraken_server.campaign.core_pool import Cores
from kraken_server.campaign.open_campaign import OpenCampaign
from kraken_server.campaign.session import Session
from kraken_server.corpus.corpus import free_closed_corpora_soon
from kraken_server.errors import DiskFullError, KrakenError
from kraken_server.health import NOTHING_FUZZED
from kraken_server.ipc.executor import StoppedError
from kraken_server.ipc.records import Sandbox
from kraken_server.models import DISK_FULL, Notice, State, Summary, Worker
from kraken_server.node.run_budget import RunBudget
from kraken_server.store.files import has_room
from kraken_server.target.preflight import CheckedTarget, prepare
from kraken_server.triage.origins import KeptBuilds
from kraken_server.triage.other_build import KeptBuild
from kraken_server.util.text import format_duration, printable
from kraken_server.util.threads import in_thread

log = logging.getLogger(__name__)

_TICK_S = 0.1
_COMMIT_S = 0.5
_IDLE_COMMIT_S = 2.0  # A campaign that waits for a core commits less often.
_SETTLE_S = 1.0  # A changed target is run once its files have stayed the same for this long.
_MISSING_S = 2.0  # A rebuild may remove the target for this long without a warning.
# At the end, triage goes on for the short time if the campaign was interrupted or is out of time.
_SHORT_TRIAGE_S = 0.3
_LONG_TRIAGE_S = 30
_GATE_TRIAGE_S = 10  # A campaign with a baseline stops fuzzing up to this much earlier.

_TARGET_MISSING = "target-missing"
_ONLY_SEEDS_RAN = Notice(
    code=NOTHING_FUZZED,
    message="Nothing was fuzzed: the campaign ended before its corpus and seeds had all been run.",
    remedy="Allow it more time, or make the corpus smaller with `kraken cmin`.",
)
_SEEDS_NOT_RUN = Notice(
    code="seeds-not-run",
    message="The time was up before all of the corpus and seeds had been run.",
    remedy=_ONLY_SEEDS_RAN.remedy,
)
_NO_WORKER_RAN = Notice(
    code=NOTHING_FUZZED,
    message="Nothing was fuzzed: the campaign ended before a worker had run a mutated input.",
    remedy="Allow it more time, or more cores.",
)


class FileWatch:
    """Notices when a target's files change."""

    def __init__(self, paths: Iterable[str | bytes]) -> None:
        self._paths = list(paths)
        self._stamps = self._read()

    def differs(self) -> bool:
        """Returns whether the files differ from the last call of `changed`, or from the start."""
        return self._stamps != self._read()

    def missing(self) -> list[str]:
        """Returns the paths that did not exist at the last call of `changed`, or at the start."""
        stamped = zip(self._paths, self._stamps, strict=True)
        return list(dict.fromkeys(os.fsdecode(path) for path, stamp in stamped if stamp is None))

    def changed(self) -> bool:
        """Returns whether the files have changed since the last call."""
        before, self._stamps = self._stamps, self._read()
        return before != self._stamps

    def _read(self) -> list[tuple[int, int, int] | None]:
        return [_stamp(path) for path in self._paths]


def _stamp(path: str | bytes) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _missing_notice(paths: list[str]) -> Notice:
    return Notice(
        code=_TARGET_MISSING,
        message=printable(f"Nothing is being fuzzed, because {', '.join(paths)} has been deleted."),
        remedy="Build it again, and the campaign goes on by itself.",
    )


def new_id() -> str:
    """Returns a random id for a campaign."""
    return secrets.token_hex(6)


class Campaign:
    """Runs an open campaign once, until it reaches a limit, is stopped or fails.

    The settings' paths must be absolute, and their limits count from `from_s` and `from_execs`.
    `daemon_sandbox` says which of the daemon's files the target must not see. With
    `waits_for_core`, time does not count while the campaign has made no run and has no core.
    `on_full_disk` is called directly, because on a full disk the warning cannot be committed.
    Older builds are kept within `history_bytes`. A diff steers the search for `steering_s`.
    """

    def __init__(
        self,
        opened: OpenCampaign,
        *,
        cores: Cores,
        daemon_sandbox: Sandbox | None = None,
        from_s: float = 0,
        from_execs: int = 0,
        waits_for_core: bool = False,
        on_full_disk: Callable[[], None] = lambda: None,
        history_bytes: int = 0,
        steering_s: float = math.inf,
    ) -> None:
        self._opened = opened
        self._recorder, self._tracker = opened.recorder, opened.tracker
        self._cores = cores
        self._daemon_sandbox = daemon_sandbox or Sandbox()
        self._from_s, self._from_execs = from_s, from_execs
        self._waits_for_core = waits_for_core
        self.has_measured_seeds = False
        self._history_bytes, self._steering_s = history_bytes, steering_s
        self._on_full_disk = on_full_disk
        settings, execs = opened.settings, self._recorder.execs
        self._budget = RunBudget(from_execs + settings.execs - execs) if settings.execs else None
        # A resumed campaign must not try the same mutations again.
        self._rng = np.random.default_rng(None if settings.seed is None else [settings.seed, execs])
        self._requested: State | None = None
        self._has_failed = False
        self._session: Session | None = None
        self._committed_at = 0.0
        self._state_before_pause: State | None = None  # This is set while the disk is full.
        self._recorder.set_timing(True)
        self._first_execs = execs
        # A gate stops fuzzing early, since its verdict rests on the replays.
        has_limit = self._tracker.baseline and settings.duration_s
        self._reserve_s = min(_GATE_TRIAGE_S, self._time_left() / 8) if has_limit else 0
        if self._is_on_plateau() and not self._recorder.draft.wants_to_run:
            self._recorder.update(plateau_spent_s=0)  # A user has asked for it to go on.

    @property
    def has_plateaued(self) -> bool:
        """Whether it has fuzzed, and has gone for the settings' `plateau_s` without a new edge."""
        return self._is_on_plateau() and self._recorder.execs > self._first_execs

    def _is_on_plateau(self) -> bool:
        return self._recorder.draft.plateau_spent_s >= (self._opened.settings.plateau_s or math.inf)

    def stop(self, state: State = State.STOPPED) -> None:
        """Asks the campaign to end in that state. Only QUEUED gives way to a later request."""
        if self._requested in (None, State.QUEUED):
            self._requested = state
        if self._session:
            self._session.crash_queue.set_deadline(_SHORT_TRIAGE_S)

    def workers(self) -> list[Worker]:
        """Describes the workers that it has now."""
        return self._session.workers() if self._session else []

    async def prepare(self) -> CheckedTarget:
        """Checks the target, and stores nothing.

        It raises KrakenError if the target cannot be fuzzed, and StoppedError if it is stopped
        first.
        """
        opened = self._opened
        # These are dropped, because the check below reads them from the campaign's folder.
        opened.take_new_seeds()
        opened.take_new_tokens()
        return await prepare(
            opened.settings, opened.store, self._daemon_sandbox, lambda: self._requested is not None
        )

    async def run(self, checked: CheckedTarget | None) -> Summary:
        """Fuzzes until the campaign ends, and returns its summary, which records any failure.

        The campaign must be in the state `starting`.
        """
        state, cause = State.FAILED, None
        self._tracker.compare_with_baseline()
        try:
            with suppress(StoppedError):
                while watch := await self._fuzz_build(checked or await self.prepare()):
                    checked = None
                    if not await self._await_rebuild(watch):
                        break
            state = self._requested or State.FINISHED
            if self.has_plateaued and state is not State.STOPPED:
                state = State.FINISHED
        except KrakenError as error:
            cause = printable(str(error))
        except Exception as error:
            log.exception("The campaign failed")
            cause = printable(f"Kraken has a bug: {error!r}")
        self._tracker.compare_with_baseline()
        if state in (State.FINISHED, State.STOPPED):
            self._warn_if_nothing_ran()
        is_cut_short = self._is_time_up() and not self.has_measured_seeds
        self._recorder.set_notice(_SEEDS_NOT_RUN, is_cut_short and self._has_fuzzed())
        await self._opened.set_state(state, cause)
        return self._recorder.draft

    def _has_fuzzed(self) -> bool:
        return self._recorder.execs > self._from_execs

    def _warn_if_nothing_ran(self) -> None:
        has_its_bug = self._opened.settings.until_bug and self._tracker.open_bug_was_hit
        is_explained = any(each.code == NOTHING_FUZZED for each in self._recorder.draft.warnings)
        if not (self._has_fuzzed() or has_its_bug or is_explained):
            notice = _NO_WORKER_RAN if self.has_measured_seeds else _ONLY_SEEDS_RAN
            self._recorder.set_notice(notice, True)

    def _time_left(self) -> float:
        duration_s = self._opened.settings.duration_s or math.inf
        return self._from_s + duration_s - self._recorder.elapsed_s()

    def _is_time_up(self) -> bool:
        return self._time_left() <= self._reserve_s

    def _may_steer(self) -> bool:
        return self._recorder.elapsed_s() - self._from_s < self._steering_s

    def _reason_to_end(self) -> str | None:
        settings = self._opened.settings
        if self._requested:
            return f"the campaign was {self._requested}"
        if self._is_time_up():
            return "the time is up"
        if self._budget and self._budget.left <= 0:
            return "the runs are used up"
        if settings.until_bug and self._tracker.open_bug_was_hit:
            return "a bug was hit"
        if self.has_plateaued:
            spent = format_duration(self._recorder.draft.plateau_spent_s)
            return f"no new edge was reached in {spent} of fuzzing"
        return None

    def _should_end(self) -> bool:
        """Returns whether to stop fuzzing. Any thread may call it."""
        return self._has_failed or self._reason_to_end() is not None

    async def _fuzz_build(self, checked: CheckedTarget) -> FileWatch | None:
        """Runs one session.

        If another is needed, for a new build or for memory, it returns the watch on the target.
        """
        programs = (variant.command[0] for variant in checked.build.variants)
        modules = (module.path for module in checked.modules if module.is_code)
        watch = await in_thread(FileWatch, [*programs, *modules])
        opened = self._opened
        earlier = await opened.earlier_builds(checked.build, self._history_bytes)
        kept = [KeptBuild.in_folder(opened.store.folder, each) for each in earlier]
        self._session = session = Session(
            checked,
            self._recorder,
            self._tracker,
            cores=self._cores,
            rng=self._rng,
            budget=self._budget,
            has_changed=watch.differs,
            kept_builds=KeptBuilds(opened.baseline_build, kept),
        )
        restart: str | None = None
        try:
            await self._keep_committing(asyncio.create_task(session.load_corpus(self._should_end)))
            if not self._should_end():
                session.steer(self._may_steer())
                session.start_workers()
                self._set_state(State.RUNNING)
                self._committed_at = 0
                restart = await self._supervise(session, watch)
        finally:
            has_time = not (restart or self._requested or self._has_failed)
            triage_s = min(_LONG_TRIAGE_S, self._time_left()) if has_time else 0
            session.crash_queue.set_deadline(max(_SHORT_TRIAGE_S, triage_s))
            self.has_measured_seeds = session.loader.is_whole
            closing = session.close(self._reason_to_end() or restart or "the campaign failed")
            try:
                await self._keep_committing(asyncio.create_task(closing))
            finally:
                await session.publish(is_last=True)
                self._session = None
                free_closed_corpora_soon()
        return watch if restart else None

    async def _supervise(self, session: Session, watch: FileWatch) -> str | None:
        """Keeps a session going, and returns why it must be restarted, if it must."""
        opened = self._opened
        while not self._should_end():
            if await in_thread(watch.differs):
                return "the target changed"
            # A budget of runs bounds the memory anyway, and such a campaign must be repeatable.
            if session.wastes_memory and not self._budget:
                return "the corpus is being loaded again, to free the inputs that were replaced"
            session.check()
            session.steer(self._may_steer())
            if (tokens := opened.take_new_tokens()) is not None:
                session.set_dictionary(tokens)
            if not session.loader.is_busy and (seeds := opened.take_new_seeds()):
                session.add_seeds(seeds)
            if self._state_before_pause:
                session.hold("the disk is full")
            else:
                session.rebalance(opened.settings)
                if self._waits_for_core:
                    self._recorder.set_timing(self._has_fuzzed() or self._recorder.draft.degree > 0)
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
            notice = _missing_notice(missing) if missing and quiet_s >= _MISSING_S else None
            self._recorder.replace_notice(_TARGET_MISSING, notice)
            if not missing and quiet_s >= _SETTLE_S:
                return True
        return False

    async def _tick(self) -> None:
        await self._commit_if_due()
        await asyncio.sleep(min(_TICK_S, max(0, self._time_left())))

    async def _commit_if_due(self) -> None:
        shown = self._opened.committed
        is_idle = shown.state is State.RUNNING and not (shown.degree or self._recorder.draft.degree)
        gap_s = _IDLE_COMMIT_S if is_idle else _COMMIT_S
        if self._tracker.open_count > shown.bugs or time.monotonic() - self._committed_at >= gap_s:
            self._committed_at = time.monotonic()
            try:
                if self._session:
                    await self._session.publish()
                await self._recorder.commit()
                self._set_disk_full(not await in_thread(has_room, self._opened.store.folder))
            except DiskFullError:
                self._set_disk_full(True)
                self._on_full_disk()

    def _set_disk_full(self, is_full: bool) -> None:
        if is_full != bool(self._state_before_pause):
            state = self._state_before_pause or State.PAUSED
            self._state_before_pause = self._recorder.draft.state if is_full else None
            self._recorder.set_state(state)
        self._recorder.set_notice(DISK_FULL, is_full)

    def _set_state(self, state: State) -> None:
        if self._state_before_pause:
            self._state_before_pause = state
        else:
            self._recorder.set_state(state)
