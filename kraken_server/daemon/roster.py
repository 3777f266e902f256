"""Which of a daemon's campaigns run.

Each that runs holds processes and memory, so only so many have a seat. The rest wait in a queue,
and while any waits, those that have had their turn go to the back of it.
"""

import asyncio
import logging
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field

from kraken_server.campaign.campaign import Campaign
from kraken_server.campaign.cores import SEATS_PER_CORE, CorePool
from kraken_server.campaign.dossier import Dossier
from kraken_server.campaign.preflight import Plan, prepare
from kraken_server.daemon.cabinet import Cabinet
from kraken_server.daemon.catalog import Catalog
from kraken_server.daemon.paths import PathPolicy
from kraken_server.errors import ConflictError, DamagedError, DiskFullError, KrakenError
from kraken_server.executor.executor import StoppedError
from kraken_server.models import DISK_FULL, Build, State
from kraken_server.settings import Settings
from kraken_server.text import printable
from kraken_server.threads import in_thread

log = logging.getLogger(__name__)

_FEWEST_SEATS = 8
SHORTEST_TURN_S = 60
_TURN_FACTOR = 10  # a turn is at least so many times as long as the campaign took to start
_TICK_S = 0.2


@dataclass
class _Seat:
    campaign: Campaign
    task: asyncio.Task[None]
    taken: float = field(default_factory=time.monotonic)
    turn_ends: float | None = None  # known once it runs
    is_leaving: bool = False


class Roster:
    def __init__(
        self, cabinet: Cabinet, catalog: Catalog, pool: CorePool, paths: PathPolicy
    ) -> None:
        self._cabinet = cabinet
        self._catalog = catalog
        self._pool = pool
        self._paths = paths
        self._seats: dict[str, _Seat] = {}
        self._queue: dict[str, None] = {}
        self._preparing: set[Campaign] = set()
        self._trials = asyncio.Semaphore(self._capacity())
        self.is_closing = False

    async def create(self, campaign_id: str, settings: Settings) -> None:
        """Returns once its target has run an input."""
        async with self._trials, self._cabinet.lock(campaign_id):
            dossier = await self._cabinet.open(campaign_id, settings)
            try:
                campaign = self._campaign(campaign_id, dossier)
                plan = await self._try_out(campaign)
                await self._admit(campaign_id, dossier, campaign, plan)
            finally:
                if campaign_id not in self._seats:
                    await self._cabinet.close(campaign_id)

    async def rebuild(self, campaign_id: str, settings: Settings) -> list[Build] | None:
        """Tries the new settings while the old ones run, and then swaps them.

        Returns the builds that are still needed, or None if nothing has changed.
        """
        async with self._trials, self._cabinet.lock(campaign_id):
            async with self._cabinet.borrowed(campaign_id) as dossier:
                site = self._paths.site_for(settings)
                try:
                    plan = await prepare(settings, dossier.store, site, lambda: self.is_closing)
                except KrakenError as error:
                    await dossier.note_push(settings, error)
                    raise
                if plan.build.id == dossier.committed.build and settings.is_like(dossier.settings):
                    await dossier.note_push(settings, None)
                    return None
            await self._unseat(campaign_id, State.QUEUED)
            async with self._cabinet.borrowed(campaign_id) as dossier:
                builds = await dossier.take_build(settings, plan.build)
                summary = dossier.committed
            if summary.wants_to_run:
                self._queue = {campaign_id: None} | self._queue
                await self._start_unasked(campaign_id)
            return builds

    async def resume(self, campaign_id: str) -> None:
        """One that runs or waits already is left as it is."""
        async with self._cabinet.lock(campaign_id):
            await self._clear_seat(campaign_id)
            if campaign_id not in self._seats and campaign_id not in self._queue:
                await self._start(campaign_id)

    async def recover(self, campaign_id: str) -> None:
        """Goes on with one that its daemon left, if its own folder agrees that it should."""
        async with self._cabinet.lock(campaign_id):
            is_known = campaign_id in self._seats or campaign_id in self._queue
            if not is_known and not self.is_closing:
                await self._start_unasked(campaign_id)

    async def halt(self, campaign_id: str, state: State) -> None:
        """Pauses or stops it, and returns once it has."""
        async with self._cabinet.lock(campaign_id):
            await self._unseat(campaign_id, state)
            summary = self._catalog[campaign_id]
            if summary.wants_to_run or (summary.state, state) == (State.PAUSED, State.STOPPED):
                async with self._cabinet.borrowed(campaign_id) as dossier:
                    await dossier.set_state(state)
            elif state is State.PAUSED and summary.state is not state:
                cause = f"The campaign cannot be paused: it is {summary.state}."
                raise ConflictError(cause, "It can be resumed.")
            self._queue.pop(campaign_id, None)

    async def delete(self, campaign_id: str) -> None:
        async with self._cabinet.lock(campaign_id):
            await self._unseat(campaign_id, State.QUEUED)  # so it goes on if the rest fails
            await self._cabinet.discard(campaign_id)
            self._queue.pop(campaign_id, None)

    async def note_damage(self, error: DamagedError) -> None:
        """Fails the campaign in which a request has met damage."""
        campaign_id = os.path.basename(str(error.folder))
        async with self._cabinet.lock(campaign_id):
            is_ours = self._cabinet.folder / campaign_id == error.folder
            if is_ours and campaign_id in self._catalog:
                await self._unseat(campaign_id, State.STOPPED)
                await self._fail(campaign_id, error)

    def interrupt(self) -> None:
        self.is_closing = True
        for campaign in (*self._preparing, *(seat.campaign for seat in self._seats.values())):
            campaign.stop(State.INTERRUPTED)

    async def run(self) -> None:
        """Returns once it has been interrupted, and every campaign has ended."""
        while self._seats or not self.is_closing:
            for campaign_id in list(self._seats):
                if not (lock := self._cabinet.lock(campaign_id)).locked():
                    async with lock:
                        await self._clear_seat(campaign_id)
            self._end_turns()
            for campaign_id in list(self._queue):
                if self._has_room() and not (lock := self._cabinet.lock(campaign_id)).locked():
                    async with lock:
                        if campaign_id in self._queue:
                            await self._start_unasked(campaign_id)
            await asyncio.sleep(_TICK_S)

    def _capacity(self) -> int:
        own = self._pool.count()
        return max(_FEWEST_SEATS, SEATS_PER_CORE * own + self._pool.total() - own)

    def _has_room(self) -> bool:
        return len(self._seats) < self._capacity() and not self.is_closing

    def _campaign(self, campaign_id: str, dossier: Dossier) -> Campaign:
        return Campaign(
            dossier,
            cores=self._pool.share(campaign_id),
            site=self._paths.site_for(dossier.settings),
            from_s=dossier.committed.limits_from_s,
            from_execs=dossier.committed.limits_from_execs,
            waits_for_core=True,
            on_hold=lambda: self._show_full_disk(campaign_id),
        )

    async def _try_out(self, campaign: Campaign) -> Plan:
        if self.is_closing:
            raise StoppedError
        self._preparing.add(campaign)
        try:
            return await campaign.prepare()
        finally:
            self._preparing.discard(campaign)

    async def _start_unasked(self, campaign_id: str) -> None:
        try:
            await self._start(campaign_id, only_if_it_wants=True)
        except DiskFullError:
            self._show_full_disk(campaign_id)
            self._queue[campaign_id] = None
        except Exception as error:  # whatever it is, it must not reach other campaigns
            await self._fail(campaign_id, error)

    async def _start(self, campaign_id: str, only_if_it_wants: bool = False) -> None:
        dossier = await self._cabinet.open(campaign_id)
        try:
            if only_if_it_wants and not dossier.committed.wants_to_run:
                self._queue.pop(campaign_id, None)
                return
            if not only_if_it_wants:
                _check_limits(dossier)
            await in_thread(self._paths.check_program, dossier.settings)
            await in_thread(_forget_missing_files, dossier)
            await self._admit(campaign_id, dossier, self._campaign(campaign_id, dossier), None)
        finally:
            if campaign_id not in self._seats:
                await self._cabinet.close(campaign_id)

    async def _admit(
        self, campaign_id: str, dossier: Dossier, campaign: Campaign, plan: Plan | None
    ) -> None:
        if not self._has_room() or (self._queue and campaign_id not in self._queue):
            if dossier.committed.state is not State.QUEUED:
                await dossier.set_state(State.QUEUED)
            self._queue[campaign_id] = None
            return
        # The seat is taken before anything is awaited, so that nobody else takes it.
        beginning = asyncio.create_task(dossier.set_state(State.STARTING))
        task = asyncio.create_task(self._run(campaign_id, beginning, campaign, plan))
        self._seats[campaign_id] = _Seat(campaign, task)
        try:
            await beginning
        except Exception:
            del self._seats[campaign_id]
            task.cancel()
            raise
        self._queue.pop(campaign_id, None)

    async def _run(
        self, campaign_id: str, beginning: asyncio.Task[None], campaign: Campaign, plan: Plan | None
    ) -> None:
        await asyncio.wait([beginning])
        if beginning.exception():
            return
        try:
            await campaign.run(plan)
        except DiskFullError:  # its folder says that it is still running
            self._show_full_disk(campaign_id)
        except KrakenError as error:
            await self._fail(campaign_id, error)

    async def _unseat(self, campaign_id: str, state: State) -> None:
        if seat := self._seats.get(campaign_id):
            seat.campaign.stop(state)
            await asyncio.wait([seat.task])
            await self._clear_seat(campaign_id)

    async def _clear_seat(self, campaign_id: str) -> None:
        if (seat := self._seats.get(campaign_id)) and seat.task.done():
            del self._seats[campaign_id]
            await self._cabinet.close(campaign_id)
            if error := seat.task.exception():
                await self._fail(campaign_id, error)
            elif self._catalog[campaign_id].wants_to_run:
                self._queue[campaign_id] = None

    def _end_turns(self) -> None:
        moment = time.monotonic()
        free = self._capacity() - sum(not seat.is_leaving for seat in self._seats.values())
        for campaign_id, seat in self._seats.items():
            with suppress(KrakenError):  # it may not be listed yet
                if not seat.turn_ends and self._catalog[campaign_id].state is State.RUNNING:
                    turn_s = max(SHORTEST_TURN_S, _TURN_FACTOR * (moment - seat.taken))
                    seat.turn_ends = moment + turn_s
            is_over = seat.turn_ends and moment > seat.turn_ends
            if is_over and not seat.is_leaving and free < len(self._queue):
                seat.campaign.stop(State.QUEUED)
                seat.is_leaving = True
                free += 1

    def _show_full_disk(self, campaign_id: str) -> None:
        self._catalog.show(campaign_id, state=State.PAUSED, warnings=[DISK_FULL])

    async def _fail(self, campaign_id: str, error: BaseException) -> None:
        """Damage fails a campaign in any state. Other errors fail one that was meant to run."""
        self._queue.pop(campaign_id, None)
        is_bug = not isinstance(error, KrakenError)
        cause = printable(f"Kraken has a bug: {error!r}" if is_bug else str(error))
        facts = {"campaign": campaign_id, "error": cause}
        log.warning("campaign.unusable", extra=facts, exc_info=error if is_bug else None)
        was_running = campaign_id in self._catalog and self._catalog[campaign_id].wants_to_run
        if was_running or isinstance(error, DamagedError):
            await self._catalog.fail(campaign_id, cause)


def _check_limits(dossier: Dossier) -> None:
    settings, spent = dossier.settings, dossier.committed
    if settings.duration_s and spent.elapsed_s - spent.limits_from_s >= settings.duration_s:
        raise ConflictError("The campaign has had its time.", "Raise its duration_s first.")
    if settings.execs and spent.execs - spent.limits_from_execs >= settings.execs:
        raise ConflictError("The campaign has had its runs.", "Start another from its corpus.")


def _forget_missing_files(dossier: Dossier) -> None:
    """What they added is in the corpus."""
    if dossier.committed.build:
        kept = {
            name: list(filter(os.path.exists, getattr(dossier.settings, name)))
            for name in ("seeds", "dictionaries")
        }
        dossier.settings = dossier.settings.model_copy(update=kept)
