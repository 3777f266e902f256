"""A campaign's life, the same under `kraken fuzz` and under the daemon."""

import asyncio
import logging
import math
import os
import secrets
import time
from contextlib import suppress

import numpy as np

from kraken_server.campaign.build_run import BuildRun
from kraken_server.campaign.cores import Cores
from kraken_server.campaign.journal import Journal, Listener
from kraken_server.campaign.preflight import Plan, prepare
from kraken_server.campaign.watch import FileWatch
from kraken_server.errors import KrakenError
from kraken_server.executor.executor import StoppedError
from kraken_server.models import Bug, BugEdit, State, Summary, Worker, now
from kraken_server.node.budget import RunBudget
from kraken_server.settings import Controls, Settings
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.text import printable
from kraken_server.triage.ledger import Ledger
from kraken_server.triage.signature import Rules
from kraken_server.units import format_duration

log = logging.getLogger(__name__)

_TICK_S = 0.1
_COMMIT_S = 0.5
_SETTLE_S = 1.0  # for which a changed target must be left alone before it is run
# How long triage may go on for at the end, when time is short and when it is not.
_HASTY_TRIAGE_S = 0.3
_CALM_TRIAGE_S = 30


def new_id() -> str:
    return secrets.token_hex(6)


class Campaign:
    """`seconds` and `runs` are what is left of the settings' limits. Paths must be absolute."""

    def __init__(
        self,
        store: CampaignWriter,
        settings: Settings,
        *,
        campaign_id: str,
        seconds: float | None,
        runs: int | None,
        cores: Cores,
        listener: Listener,
    ) -> None:
        self.settings = settings
        self._corpus = str(store.corpus)
        self._cores = cores
        self._deadline = math.inf if seconds is None else time.monotonic() + seconds
        self._budget = None if runs is None else RunBudget(runs)
        name = settings.name or printable(os.path.basename(settings.command[0]))
        summary = store.summary() or Summary(id=campaign_id, name=name, created_at=now())
        summary = summary.model_copy(update={"name": name, "degree": 0})
        # A resumed campaign must not try the same mutations again.
        self._rng = np.random.default_rng(
            None if settings.seed is None else [settings.seed, summary.execs]
        )
        self._journal = Journal(store, settings, summary, listener)
        self._ledger = Ledger(store, lambda: self._journal.changes)
        self._ledger.set_rules(Rules(settings.ignore_frames, settings.split_functions))
        self._requested: State | None = None
        self._has_failed = False
        self._run: BuildRun | None = None
        self._committed = 0.0
        self._committing = asyncio.Lock()

    def stop(self, state: State = State.STOPPED) -> None:
        self._requested = self._requested or state
        if self._run:
            self._run.desk.hurry(_HASTY_TRIAGE_S)

    async def adjust(self, controls: Controls) -> bool:
        """Takes the fields that were given, and stores them. Returns false if it has ended."""
        if not self._journal.draft.state.is_active:
            return False
        given = {name: getattr(controls, name) for name in controls.model_fields_set}
        self.settings = self.settings.model_copy(update=given)
        self._journal.set_settings(self.settings)
        self._ledger.set_rules(Rules(self.settings.ignore_frames, self.settings.split_functions))
        await self._commit()
        return True

    async def edit_bug(self, bug_id: str, edit: BugEdit) -> Bug | None:
        """Returns none if it has ended."""
        if not self._journal.draft.state.is_active:
            return None
        bug = self._ledger.edit(bug_id, edit)
        await self._commit()
        return bug

    def workers(self) -> list[Worker]:
        return self._run.workforce.workers() if self._run and self._run.workforce else []

    async def prepare(self) -> Plan:
        """Stores nothing. Raises KrakenError if the target cannot be fuzzed, or StoppedError."""
        return await prepare(self.settings, self._corpus, lambda: self._requested is not None)

    async def begin(self) -> None:
        self._journal.set_state(State.STARTING)
        await self._commit()

    async def run(self, plan: Plan | None) -> Summary:
        """Follows `begin`, and returns at the end. A failure is told in the summary."""
        try:
            with suppress(StoppedError):
                while await self._fuzz_build(plan or await self.prepare()):
                    plan = None
            self._journal.set_state(self._requested or State.FINISHED)
        except KrakenError as error:
            self._journal.set_state(State.FAILED, printable(str(error)))
        except Exception as error:
            log.exception("The campaign failed")
            self._journal.set_state(State.FAILED, printable(f"Kraken has a bug: {error!r}"))
        await self._commit()
        return self._journal.draft

    def _reason_to_end(self) -> str | None:
        if self._requested:
            return f"the campaign was {self._requested}"
        if time.monotonic() >= self._deadline:
            return "the time is up"
        if self._budget and self._budget.left <= 0:
            return "the runs are used up"
        if self.settings.until_bug and self._ledger.open_bug_was_hit:
            return "a bug was hit"
        workforce = self._run and self._run.workforce
        if workforce and workforce.barren_s >= (self.settings.plateau_s or math.inf):
            return f"no new edge was reached in {format_duration(workforce.barren_s)} of fuzzing"
        return None

    def _should_end(self) -> bool:
        return self._has_failed or self._reason_to_end() is not None

    async def _fuzz_build(self, plan: Plan) -> bool:
        """Returns true if the target has changed, and its new build is ready."""
        programs = (variant.command[0] for variant in plan.build.variants)
        watch = FileWatch([*programs, *(module.path for module in plan.layout)])
        self._run = run = BuildRun(self.settings, plan, self._journal, self._ledger)
        changed = False
        try:
            await self._keep_committing(asyncio.create_task(run.seed(self._should_end)))
            if not self._should_end():
                workforce = run.start_workers(self._cores, self._rng, self._budget)
                self._journal.set_state(State.RUNNING)
                self._committed = 0
                while not self._should_end() and not (changed := watch.changed()):
                    run.desk.check()
                    workforce.steer(self.settings)
                    await self._tick()
        finally:
            time_left = self._deadline - time.monotonic()
            calm = not (changed or self._requested or self._has_failed)
            run.desk.hurry(max(_HASTY_TRIAGE_S, min(_CALM_TRIAGE_S * calm, time_left)))
            reason = "the target changed" if changed else "the campaign failed"
            # Addresses from the old build mean nothing in the new one.
            closing = run.close(self._reason_to_end() or reason, file_waiting=not changed)
            try:
                await self._keep_committing(asyncio.create_task(closing))
            finally:
                async with self._committing:
                    await run.publish(is_last=True)
                    self._run = None
        return changed and await self._await_rebuild(watch)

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
        self._journal.set_state(State.STARTING)
        quiet_since = time.monotonic()
        while not self._should_end():
            await self._tick()
            if watch.changed() or not watch.all_exist:
                quiet_since = time.monotonic()
            elif time.monotonic() - quiet_since >= _SETTLE_S:
                return True
        return False

    async def _commit_if_due(self) -> None:
        has_new_bug = self._ledger.open_count > self._journal.draft.bugs
        if has_new_bug or time.monotonic() - self._committed >= _COMMIT_S:
            await self._commit()

    async def _tick(self) -> None:
        await self._commit_if_due()
        await asyncio.sleep(min(_TICK_S, max(0, self._deadline - time.monotonic())))

    async def _commit(self) -> None:
        async with self._committing:
            self._committed = time.monotonic()
            if self._run:
                await self._run.publish()
            self._journal.update(bugs=self._ledger.open_count)
            await self._journal.commit()
