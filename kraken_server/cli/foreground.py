"""Runs campaigns in this process, until they end or a signal stops them."""

import asyncio
import math
import signal
import time
from collections import deque
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from importlib import import_module

from kraken_server.campaign.campaign import Campaign, new_id
from kraken_server.campaign.cores import SEATS_PER_CORE, CorePool, Cores, OwnCores
from kraken_server.campaign.dossier import Dossier
from kraken_server.cli import STARTED
from kraken_server.cli.progress import View
from kraken_server.clock import Stopwatch
from kraken_server.errors import KrakenError
from kraken_server.executor.executor import StoppedError
from kraken_server.models import DISK_FULL, State, Summary
from kraken_server.settings import Settings
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.text import printable
from kraken_server.threads import in_thread

_CLOSING_S = 0.25  # kept back from the duration, for the last commit and the interpreter's exit
_START_GRACE_S = 3  # so that a very short duration is no failure
# With time enough, several campaigns to a core run at once, and the cores go where they pay.
_SHORTEST_SHARED_TURN_S = 30
_TURN_S = 120
_SHORTEST_TURN_S = 2


@dataclass
class Member:
    dossier: Dossier
    view: View
    first_execs: int
    has_run: bool = False
    error: KrakenError | None = None  # why it could not start

    @property
    def summary(self) -> Summary:
        failure = {"state": State.FAILED, "error": printable(str(self.error))} if self.error else {}
        return self.dossier.journal.draft.model_copy(update=failure)


def enlist(store: CampaignWriter, settings: Settings, view: View) -> Member:
    dossier = Dossier(store, settings, new_id(), view.show)
    if not dossier.committed.wants_to_run:  # limits apply anew, unless a kill cut the last run off
        dossier.journal.update(plateau_spent_s=0)
    return Member(dossier, view, dossier.committed.execs)


class Foreground:
    """The members have one duration and one limit on cores between them."""

    def __init__(self, members: Sequence[Member], dashboard: bool) -> None:
        settings = members[0].dossier.settings
        duration_s, cores = settings.duration_s or math.inf, settings.max_cores or 1
        # Most of a very short duration would otherwise go on starting up.
        overhead_s = min(
            time.monotonic() - STARTED + _CLOSING_S, max(duration_s / 4, duration_s - 3)
        )
        self._duration_s = duration_s - overhead_s
        self._clock = Stopwatch()
        self._members = members
        self._queue = deque(members)
        self._pool = CorePool(cores)
        seats = min(len(members), cores * SEATS_PER_CORE)
        is_roomy = duration_s * seats / len(members) >= _SHORTEST_SHARED_TURN_S
        self._seats = seats if is_roomy else min(seats, cores)
        self._running: set[Campaign] = set()
        self._is_stopped = False
        self._wants_dashboard = dashboard
        self._started = asyncio.Queue[Member | None]()

    def run(self) -> None:
        asyncio.run(self._run())

    async def _run(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                asyncio.get_running_loop().add_signal_handler(number, self.stop)
        showing = asyncio.create_task(self._show())
        try:
            await asyncio.gather(*(self._fill_seat() for _ in range(self._seats)))
        finally:
            self._started.put_nowait(None)
            await showing
        for member in self._queue:
            member.error = None if member.has_run else self._too_late()

    def stop(self) -> None:
        """Any thread may call it."""
        self._is_stopped = True
        for campaign in list(self._running):
            campaign.stop()

    def _time_left(self) -> float:
        return self._duration_s - self._clock.peek()

    def _too_late(self) -> KrakenError:
        if self._is_stopped:
            return KrakenError("Stopped before the target had started.", "Nothing was stored.")
        return KrakenError("The time was up before the target had started.", "Allow it more.")

    async def _fill_seat(self) -> None:
        while self._queue and not self._is_stopped:
            if self._time_left() < _SHORTEST_TURN_S * self._queue[0].has_run:
                return
            newcomers = sum(not member.has_run for member in self._queue)
            turn_s = min(_TURN_S, self._time_left() / max(1, math.ceil(newcomers / self._seats)))
            member = self._queue.popleft()
            try:
                if await self._take_turn(member, turn_s):
                    self._queue.append(member)
            except StoppedError:
                member.error = None if member.has_run else self._too_late()
            except KrakenError as error:
                member.error = error

    async def _take_turn(self, member: Member, turn_s: float) -> bool:
        """Returns true if it had to give way to others."""
        dossier, later = member.dossier, asyncio.get_running_loop().call_later
        is_alone = len(self._members) == 1
        cores: Cores = OwnCores() if is_alone else self._pool.share(dossier.committed.id)
        duration_s = dossier.settings.duration_s
        campaign = Campaign(
            dossier,
            cores=cores,
            from_s=dossier.committed.elapsed_s + self._time_left() - duration_s
            if duration_s
            else 0,
            from_execs=member.first_execs,
            on_hold=lambda: member.view.warn(DISK_FULL),
        )
        self._running.add(campaign)
        turn_ends = self._clock.peek() + turn_s
        timer = later(self._time_left() + _START_GRACE_S, campaign.stop) if duration_s else None
        try:
            plan = await campaign.prepare()
            if timer:
                timer.cancel()
            await dossier.set_state(State.STARTING)
            if not member.has_run:
                member.has_run = True
                self._started.put_nowait(member)
            running = asyncio.create_task(campaign.run(plan))
            await asyncio.wait([running], timeout=max(0, turn_ends - self._clock.peek()))
            if gives_way := bool(self._queue) and not running.done():
                campaign.stop(State.FINISHED)
            await running
            return gives_way and not campaign.has_plateaued
        finally:
            self._running.discard(campaign)

    async def _show(self) -> None:
        if not self._wants_dashboard or not (member := await self._started.get()):
            return
        sidecar = await in_thread(import_module, "kraken_server.api.sidecar")  # which is slow
        async with AsyncExitStack() as stack:
            try:
                link, cabinet = await stack.enter_async_context(sidecar.serve(self._pool.count()))
            except (KrakenError, OSError) as error:
                member.view.say(f"warning: there is no dashboard. {error}")
                return
            await cabinet.take_in(member.dossier)
            member.view.say(f"dashboard: {link}")
            while member := await self._started.get():
                await cabinet.take_in(member.dossier)
