"""Runs the campaigns of `kraken fuzz` in this process, until they end or a signal stops them."""

import asyncio
import math
import signal
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from importlib import import_module
from typing import TYPE_CHECKING

from kraken_server.campaign.campaign import Campaign, new_id
from kraken_server.campaign.core_pool import CorePool, OwnCores
from kraken_server.campaign.open_campaign import OpenCampaign
from kraken_server.campaign.scheduler import SLOTS_PER_CORE, CampaignScheduler, CampaignSlot
from kraken_server.campaign.steering import count_reachable_lines
from kraken_server.cli import STARTED
from kraken_server.cli.progress import View
from kraken_server.errors import KrakenError
from kraken_server.ipc.executor import StoppedError
from kraken_server.models import DISK_FULL, State, Summary
from kraken_server.settings import Settings
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.util.clock import Stopwatch
from kraken_server.util.text import format_count, printable
from kraken_server.util.threads import NamedLocks, in_thread

if TYPE_CHECKING:
    from kraken_server.cli.baselines import LoadedBaseline

_CLOSING_S = 0.15  # This is kept back from the duration, for the last commit and Python's exit.
_START_GRACE_S = 3  # A target may take this much longer to start, so a short duration still works.
# If turns can last this long, several campaigns are loaded per core, and cores go to the best.
_SHORTEST_SHARED_TURN_S = 30
_TURN_S = 120
_SHORTEST_TURN_S = 2
# A target that cannot reach the diff still runs its corpus. It gets this share of the time of the
# target that reaches most, and at least this long if an even split would give it that.
_LEAST_WEIGHT = 0.1
_SHORTEST_AIMED_TURN_S = 5


class LocalCampaign:
    """One campaign of `kraken fuzz`, with the view that shows its progress."""

    def __init__(
        self, store: CampaignWriter, settings: Settings, view: View, loaded: "LoadedBaseline | None"
    ) -> None:
        baseline, build = (loaded.baseline, loaded.build) if loaded else (None, None)
        self.opened = OpenCampaign(
            store, settings, new_id(), view.show, baseline=baseline, baseline_build=build
        )
        self.baseline = loaded
        self.view = view
        self.first_execs = self.opened.committed.execs
        self.has_run = self.has_started_turn = self.has_run_corpus = False
        self.turn_s = 0.0
        self.error: KrakenError | None = None  # the reason why it could not start
        # The --plateau clock restarts with each command, unless the last command was killed.
        if not self.opened.committed.wants_to_run:
            self.opened.recorder.update(plateau_spent_s=0)

    @property
    def summary(self) -> Summary:
        """The campaign's figures, with the failure if it could not start."""
        failure = {"state": State.FAILED, "error": printable(str(self.error))} if self.error else {}
        return self.opened.recorder.draft.model_copy(update=failure)


class LocalScheduler(CampaignScheduler):
    """Shares one duration and one limit on cores between the campaigns of a command."""

    def __init__(self, campaigns: Sequence[LocalCampaign]) -> None:
        super().__init__(NamedLocks(), between_turns=State.FINISHED)
        settings = campaigns[0].opened.settings
        duration_s, cores = settings.duration_s or math.inf, settings.max_cores or 1
        # Most of a very short duration would otherwise go on starting up.
        overhead_s = time.monotonic() - STARTED + _CLOSING_S
        self._duration_s = duration_s - min(overhead_s, max(duration_s / 4, duration_s - 3))
        self._clock = Stopwatch()
        # Copies of a campaign's folder have the same id, so these are keyed by position.
        self._campaigns = {str(number): each for number, each in enumerate(campaigns)}
        self._queue = dict.fromkeys(self._campaigns)
        self._pool = CorePool(cores)
        slots = min(len(campaigns), cores * SLOTS_PER_CORE)
        has_time = duration_s * slots / len(campaigns) >= _SHORTEST_SHARED_TURN_S
        self._slot_count = slots if has_time else min(slots, cores)
        self._started = asyncio.Queue[LocalCampaign | None]()
        self._aimed_turns: dict[str, float] = {}  # With a diff, each target has one turn this long.

    def run_to_end(self, dashboard: bool) -> None:
        """Runs the campaigns, with a dashboard if one is wanted."""
        asyncio.run(self._run_to_end(dashboard))

    async def _run_to_end(self, dashboard: bool) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                asyncio.get_running_loop().add_signal_handler(number, self.stop_all, State.STOPPED)
        showing = [asyncio.create_task(self._show_dashboard())] if dashboard else []
        try:
            await self._share_time_by_diff()
            await self.run()
        finally:
            self._started.put_nowait(None)
            await asyncio.gather(*showing)
        for local in self._campaigns.values():
            if not local.has_run and not local.error:
                local.error = self._too_late()

    async def _share_time_by_diff(self) -> None:
        """Gives each target time by the number of changed lines that its calls could lead to."""
        settings = self._campaigns["0"].opened.settings
        if not (settings.diff and settings.duration_s and len(self._campaigns) > 1):
            return
        lines = {
            key: await count_reachable_lines(local.opened, lambda: self.is_closing)
            for key, local in self._campaigns.items()
        }
        if not (most := max(lines.values())):
            return
        self._slot_count = slots = min(len(lines), self._pool.count())
        weights = {key: max(_LEAST_WEIGHT, count / most) for key, count in lines.items()}
        total_s = self._time_left() * slots
        least_s = min(_SHORTEST_AIMED_TURN_S, total_s / len(lines))
        # The shortest turns come first, so that time which is lost comes off the longest.
        self._queue = dict.fromkeys(sorted(weights, key=weights.__getitem__))
        for key in self._queue:
            turn_s = max(least_s, total_s * weights[key] / sum(weights.values()))
            total_s, self._aimed_turns[key] = total_s - turn_s, turn_s
            del weights[key]
            reach = format_count(lines[key], "changed line")
            self._campaigns[key].view.say(f"Its calls could lead to {reach}.")

    def _capacity(self) -> int:
        return self._slot_count

    def _expects_more(self) -> bool:
        return bool(self._queue)

    async def _start_queued(self, campaign_id: str) -> None:
        local, left_s = self._campaigns[campaign_id], self._time_left()
        not_yet_run = sum(not self._campaigns[each].has_run for each in self._queue)
        del self._queue[campaign_id]
        if left_s < (_SHORTEST_TURN_S if local.has_run else 0):
            return
        local.turn_s = min(_TURN_S, left_s / max(1, math.ceil(not_yet_run / self._slot_count)))
        local.has_started_turn = False
        if self._aimed_turns and self._queue:  # The last target has all the time that is left.
            left_s = min(left_s, self._aimed_turns[campaign_id])
        duration_s = local.opened.settings.duration_s
        campaign = Campaign(
            local.opened,
            cores=OwnCores() if len(self._campaigns) == 1 else self._pool.share(campaign_id),
            from_s=local.opened.committed.elapsed_s + left_s - duration_s if duration_s else 0,
            from_execs=local.first_execs,
            on_full_disk=lambda: local.view.warn(DISK_FULL),
        )
        task = asyncio.create_task(self._take_turn(local, campaign))
        self._slots[campaign_id] = CampaignSlot(campaign, task)

    def _turn_length(self, campaign_id: str, slot: CampaignSlot) -> float | None:
        local = self._campaigns[campaign_id]
        return local.turn_s if local.has_started_turn and not self._aimed_turns else None

    async def _after_turn(self, campaign_id: str, slot: CampaignSlot) -> bool:
        try:
            slot.task.result()
        except StoppedError:
            return False
        except KrakenError as error:
            self._campaigns[campaign_id].error = error
            return False
        return slot.is_leaving and not slot.campaign.has_plateaued

    async def _take_turn(self, local: LocalCampaign, campaign: Campaign) -> None:
        timer = None
        if local.opened.settings.duration_s:
            delay_s = self._time_left() + _START_GRACE_S
            timer = asyncio.get_running_loop().call_later(delay_s, campaign.stop)
        checked = await campaign.prepare()
        if timer:
            timer.cancel()
        await local.opened.set_state(State.STARTING)
        if not local.has_run:
            self._started.put_nowait(local)
        local.has_run = local.has_started_turn = True
        await campaign.run(checked)
        local.has_run_corpus |= campaign.has_measured_seeds

    def _time_left(self) -> float:
        return self._duration_s - self._clock.peek()

    def _too_late(self) -> KrakenError:
        if self.is_closing:
            return KrakenError("Stopped before the target had started.", "Nothing was stored.")
        return KrakenError("The time was up before the target had started.", "Allow more time.")

    async def _show_dashboard(self) -> None:
        if not (local := await self._started.get()):
            return
        embedded = await in_thread(import_module, "kraken_server.api.embedded")  # This is slow.
        keys = {each.opened.committed.id: key for key, each in self._campaigns.items()}
        serving = embedded.serve(self._pool.count(), lambda each: self.workers(keys[each]))
        async with AsyncExitStack() as stack:
            try:
                url, folders = await stack.enter_async_context(serving)
            except (KrakenError, OSError) as error:
                local.view.say(f"warning: there is no dashboard. {error}")
                return
            await folders.attach(local.opened)
            local.view.say(f"dashboard: {url}")
            while local := await self._started.get():
                await folders.attach(local.opened)
