"""Starts, stops and resumes a daemon's campaigns.

The slots, the queue and the taking of turns are in the base class, in `campaign/scheduler.py`.
"""

import asyncio
import logging
import os
from collections import Counter, defaultdict, deque
from collections.abc import Iterator

from kraken_server.campaign.campaign import Campaign
from kraken_server.campaign.core_pool import CorePool
from kraken_server.campaign.open_campaign import OpenCampaign
from kraken_server.campaign.scheduler import SLOTS_PER_CORE, CampaignScheduler, CampaignSlot
from kraken_server.daemon.campaign_folders import CampaignFolders
from kraken_server.daemon.campaign_index import CampaignIndex
from kraken_server.daemon.paths import PathPolicy
from kraken_server.errors import ConflictError, DamagedError, DiskFullError, KrakenError
from kraken_server.ipc.executor import StoppedError
from kraken_server.models import DISK_FULL, State
from kraken_server.settings import Settings
from kraken_server.strategy.core_sharing import Group
from kraken_server.target.preflight import CheckedTarget, prepare
from kraken_server.util.text import printable
from kraken_server.util.threads import in_thread

log = logging.getLogger(__name__)

_FEWEST_SLOTS = 8
STEERING_S = 600  # A diff steers a campaign for this long after its push.
SHORTEST_TURN_S = 60
_TURN_FACTOR = 10  # A turn is at least this many times as long as the campaign took to start.


class DaemonScheduler(CampaignScheduler):
    """The daemon's campaign scheduler. A campaign's folder is open while it has a slot."""

    def __init__(
        self,
        folders: CampaignFolders,
        index: CampaignIndex,
        pool: CorePool,
        paths: PathPolicy,
        history_bytes: int,
    ) -> None:
        super().__init__(folders.locks, between_turns=State.QUEUED)
        self._folders = folders
        self._index = index
        self._pool = pool
        self._paths = paths
        self._history_bytes = history_bytes
        self._preparing: set[Campaign] = set()
        self._preflights = asyncio.Semaphore(self._capacity())

    async def create(self, campaign_id: str, settings: Settings) -> None:
        """Creates a campaign and loads or queues it. Returns once its target has run an input."""
        async with self._preflights, self._lock(campaign_id):
            opened = await self._folders.open(campaign_id, settings)
            try:
                campaign = self._new_campaign(campaign_id, opened)
                checked = await self._preflight(campaign)
                await self._load_or_queue(opened, campaign, checked)
            finally:
                if campaign_id not in self._slots:
                    await self._folders.close(campaign_id)

    async def rebuild(self, campaign_id: str, settings: Settings) -> bool:
        """Checks a new build while the old one runs, and then switches the campaign to it.

        Returns whether anything has changed.
        """
        async with self._preflights, self._lock(campaign_id):
            async with self._folders.opened_locked(campaign_id) as opened:
                sandbox = self._paths.sandbox_for(settings)
                try:
                    checked = await prepare(
                        settings, opened.store, sandbox, lambda: self.is_closing
                    )
                except KrakenError as error:
                    await opened.note_push(settings, error)
                    raise
                if checked.build.id == opened.committed.build and settings.is_like(opened.settings):
                    await opened.note_push(settings, None)
                    return False
            await self._stop(campaign_id, State.QUEUED)
            async with self._folders.opened_locked(campaign_id) as opened:
                await opened.take_build(settings, checked.build, self._history_share())
                summary = opened.committed
            if summary.wants_to_run:
                self._queue = {campaign_id: None} | self._queue
                await self._start_queued(campaign_id)
            return True

    async def resume(self, campaign_id: str) -> None:
        """Loads or queues a campaign again. One that is already loaded or queued is unchanged."""
        async with self._lock(campaign_id):
            await self._free_slot(campaign_id)
            if campaign_id not in self._slots and campaign_id not in self._queue:
                await self._start(campaign_id)

    async def recover(self, campaign_id: str) -> None:
        """Loads or queues a campaign after a restart or an import, if its stored state says so."""
        async with self._lock(campaign_id):
            is_known = campaign_id in self._slots or campaign_id in self._queue
            if not is_known and not self.is_closing:
                await self._start_queued(campaign_id)

    async def halt(self, campaign_id: str, state: State) -> None:
        """Pauses or stops a campaign, as `state` says, and returns once that is done."""
        async with self._lock(campaign_id):
            await self._stop(campaign_id, state)
            summary = self._index[campaign_id]
            if summary.wants_to_run or (summary.state, state) == (State.PAUSED, State.STOPPED):
                async with self._folders.opened_locked(campaign_id) as opened:
                    await opened.set_state(state)
            elif state is State.PAUSED and summary.state is not state:
                cause = f"The campaign cannot be paused: it is {summary.state}."
                raise ConflictError(cause, "It can be resumed.")
            self._queue.pop(campaign_id, None)

    async def delete(self, campaign_id: str) -> None:
        """Stops a campaign and deletes its folder."""
        async with self._lock(campaign_id):
            await self._stop(campaign_id, State.QUEUED)  # It resumes if the deletion fails.
            await self._folders.discard(campaign_id)
            self._queue.pop(campaign_id, None)

    async def note_damage(self, error: DamagedError) -> None:
        """Stops a campaign whose folder a request found damaged, and lists it as failed."""
        campaign_id = os.path.basename(str(error.folder))
        async with self._lock(campaign_id):
            is_ours = self._folders.folder / campaign_id == error.folder
            if is_ours and campaign_id in self._index:
                await self._stop(campaign_id, State.STOPPED)
                await self._fail(campaign_id, error)

    def stop_all(self, state: State) -> None:
        """Ends every loaded campaign, and the checks of the targets of new campaigns."""
        super().stop_all(state)
        for campaign in self._preparing:
            campaign.stop(state)

    def _capacity(self) -> int:
        """Returns four slots per local core plus one per cluster core, but at least eight."""
        own = self._pool.count()
        return max(_FEWEST_SLOTS, SLOTS_PER_CORE * own + self._pool.total() - own)

    def _queued_in_order(self) -> Iterator[str]:
        """Gives each slot to the project that has fewest for its weight, and has had least time."""
        budget, waiting = self._pool.budget, defaultdict[Group, deque[str]](deque)
        for campaign_id in self._queue if self._has_room() else ():
            waiting[budget.group_of(campaign_id)].append(campaign_id)
        while waiting and self._has_room():
            loaded = Counter(map(budget.group_of, self._slots))
            group = min(waiting, key=lambda g: (loaded[g] / g.weight, budget.time_used(g)))
            yield waiting[group].popleft()
            if not waiting[group]:
                del waiting[group]

    def _expects_more(self) -> bool:
        return True

    def _turn_length(self, campaign_id: str, slot: CampaignSlot) -> float | None:
        if campaign_id in self._index and self._index[campaign_id].state is State.RUNNING:
            return slot.age.peek() + max(SHORTEST_TURN_S, _TURN_FACTOR * slot.age.peek())
        return None

    async def _after_turn(self, campaign_id: str, slot: CampaignSlot) -> bool:
        await self._folders.close(campaign_id)
        if error := slot.task.exception():
            await self._fail(campaign_id, error)
        return not error and self._index[campaign_id].wants_to_run

    def _new_campaign(self, campaign_id: str, opened: OpenCampaign) -> Campaign:
        return Campaign(
            opened,
            cores=self._pool.share(campaign_id),
            daemon_sandbox=self._paths.sandbox_for(opened.settings),
            from_s=opened.committed.limits_from_s,
            from_execs=opened.committed.limits_from_execs,
            waits_for_core=True,
            on_full_disk=lambda: self._show_full_disk(campaign_id),
            history_bytes=self._history_share(),
            steering_s=STEERING_S,
        )

    def _history_share(self) -> int:
        return self._history_bytes // max(1, len(self._index.listings()))

    async def _preflight(self, campaign: Campaign) -> CheckedTarget:
        if self.is_closing:
            raise StoppedError
        self._preparing.add(campaign)
        try:
            return await campaign.prepare()
        finally:
            self._preparing.discard(campaign)

    async def _start_queued(self, campaign_id: str) -> None:
        try:
            await self._start(campaign_id, only_if_wanted=True)
        except DiskFullError:
            self._show_full_disk(campaign_id)
            self._queue[campaign_id] = None
        except Exception as error:  # No error in one campaign may affect the others.
            await self._fail(campaign_id, error)

    async def _start(self, campaign_id: str, only_if_wanted: bool = False) -> None:
        opened = await self._folders.open(campaign_id)
        try:
            if only_if_wanted and not opened.committed.wants_to_run:
                self._queue.pop(campaign_id, None)
                return
            if not only_if_wanted:
                _check_limits(opened)
            await in_thread(self._paths.check_program, opened.settings)
            await in_thread(opened.forget_missing_files)
            campaign = self._new_campaign(campaign_id, opened)
            await self._load_or_queue(opened, campaign, None)
        finally:
            if campaign_id not in self._slots:
                await self._folders.close(campaign_id)

    async def _load_or_queue(
        self, opened: OpenCampaign, campaign: Campaign, checked: CheckedTarget | None
    ) -> None:
        campaign_id = opened.committed.id
        if not self._has_room() or (self._queue and campaign_id not in self._queue):
            if opened.committed.state is not State.QUEUED:
                await opened.set_state(State.QUEUED)
            self._queue[campaign_id] = None
            return

        async def run_once_started() -> None:
            await asyncio.wait([starting])
            if starting.exception():
                return
            try:
                await campaign.run(checked)
            except DiskFullError:  # The campaign's stored state is still `running`.
                self._show_full_disk(campaign_id)
            except KrakenError as error:
                await self._fail(campaign_id, error)

        # The slot is taken before anything is awaited, so that nobody else takes it.
        starting = asyncio.create_task(opened.set_state(State.STARTING))
        task = asyncio.create_task(run_once_started())
        self._slots[campaign_id] = CampaignSlot(campaign, task)
        try:
            await starting
        except Exception:
            del self._slots[campaign_id]
            task.cancel()
            raise
        self._queue.pop(campaign_id, None)

    async def _stop(self, campaign_id: str, state: State) -> None:
        if slot := self._slots.get(campaign_id):
            slot.campaign.stop(state)
            await asyncio.wait([slot.task])
            await self._free_slot(campaign_id)

    def _show_full_disk(self, campaign_id: str) -> None:
        self._index.override(campaign_id, state=State.PAUSED, warnings=[DISK_FULL])

    async def _fail(self, campaign_id: str, error: BaseException) -> None:
        """Logs an error, and lists the campaign as failed if it is damaged or was meant to run."""
        self._queue.pop(campaign_id, None)
        is_bug = not isinstance(error, KrakenError)
        cause = printable(f"Kraken has a bug: {error!r}" if is_bug else str(error))
        facts = {"campaign": campaign_id, "error": cause}
        log.warning("campaign.unusable", extra=facts, exc_info=error if is_bug else None)
        was_running = campaign_id in self._index and self._index[campaign_id].wants_to_run
        if was_running or isinstance(error, DamagedError):
            await self._index.fail(campaign_id, cause)


def _check_limits(opened: OpenCampaign) -> None:
    settings, spent = opened.settings, opened.committed
    if settings.duration_s and spent.elapsed_s - spent.limits_from_s >= settings.duration_s:
        remedy = "Give it more time first, by raising its duration."
        raise ConflictError("The campaign has used up its time.", remedy)
    if settings.execs and spent.execs - spent.limits_from_execs >= settings.execs:
        raise ConflictError("The campaign has used up its runs.", "Start another from its corpus.")
