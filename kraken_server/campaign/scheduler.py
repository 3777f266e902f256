"""Decides which campaigns are loaded, when there are more than fit at once.

A loaded campaign holds processes and memory, so there is a limited number of slots. The other
campaigns wait in a queue. While any waits, those that have had their turn go to the back of it.
How the loaded campaigns share the cores is decided in `strategy/core_sharing.py`.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

from kraken_server.campaign.campaign import Campaign
from kraken_server.models import State, Worker
from kraken_server.util.clock import Stopwatch
from kraken_server.util.threads import NamedLocks

SLOTS_PER_CORE = 4
_TICK_S = 0.1


@dataclass
class CampaignSlot:
    """A campaign that is loaded, and the task that runs it."""

    campaign: Campaign
    task: asyncio.Task[None]
    age: Stopwatch = field(default_factory=Stopwatch)
    turn_s: float | None = None  # This is the age at which it gives way, once that is known.
    is_leaving: bool = False


class CampaignScheduler(ABC):
    """Runs campaigns in turns, for both `kraken fuzz` and the daemon.

    A campaign's lock is held while it enters or leaves a slot. `between_turns` is the state of a
    campaign that has given way.
    """

    def __init__(self, locks: NamedLocks, between_turns: State) -> None:
        self._lock = locks.get
        self._between_turns = between_turns
        self._slots: dict[str, CampaignSlot] = {}
        self._queue: dict[str, None] = {}  # This is an ordered set of campaign ids.
        self.is_closing = False

    async def run(self) -> None:
        """Returns once no campaign is loaded and none can come."""
        while True:
            for campaign_id in list(self._slots):
                if not (lock := self._lock(campaign_id)).locked():
                    async with lock:
                        await self._free_slot(campaign_id)
            self._end_turns()
            for campaign_id in self._queued_in_order():
                if self._has_room() and not (lock := self._lock(campaign_id)).locked():
                    async with lock:
                        if campaign_id in self._queue:
                            await self._start_queued(campaign_id)
            if not self._slots and (self.is_closing or not self._expects_more()):
                return
            if tasks := [slot.task for slot in self._slots.values() if not slot.task.done()]:
                await asyncio.wait(tasks, timeout=_TICK_S, return_when=asyncio.FIRST_COMPLETED)
            else:
                await asyncio.sleep(_TICK_S)

    def stop_all(self, state: State) -> None:
        """Ends every loaded campaign in that state, and starts no more. Any thread may call it."""
        self.is_closing = True
        for slot in list(self._slots.values()):
            slot.campaign.stop(state)

    def workers(self, campaign_id: str) -> list[Worker]:
        """Describes the workers of a campaign. It has none unless it is loaded."""
        return slot.campaign.workers() if (slot := self._slots.get(campaign_id)) else []

    @abstractmethod
    def _capacity(self) -> int:
        """Returns the number of slots."""

    @abstractmethod
    def _expects_more(self) -> bool:
        """Returns whether any campaign may yet need a slot."""

    @abstractmethod
    async def _start_queued(self, campaign_id: str) -> None:
        """Takes a campaign off the queue and gives it a slot, if it should still run."""

    @abstractmethod
    def _turn_length(self, campaign_id: str, slot: CampaignSlot) -> float | None:
        """Returns the age at which a slot must be given up, or None while the campaign starts."""

    @abstractmethod
    async def _after_turn(self, campaign_id: str, slot: CampaignSlot) -> bool:
        """Tidies up after a campaign has left its slot. It returns whether to queue it again."""

    def _queued_in_order(self) -> Iterator[str]:
        """Yields the waiting campaigns, in the order in which they are to get slots."""
        yield from list(self._queue)

    def _has_room(self) -> bool:
        return len(self._slots) < self._capacity() and not self.is_closing

    async def _free_slot(self, campaign_id: str) -> None:
        if (slot := self._slots.get(campaign_id)) and slot.task.done():
            del self._slots[campaign_id]
            if await self._after_turn(campaign_id, slot):
                self._queue[campaign_id] = None

    def _end_turns(self) -> None:
        free = self._capacity() - sum(not slot.is_leaving for slot in self._slots.values())
        for campaign_id, slot in self._slots.items():
            if slot.turn_s is None:
                slot.turn_s = self._turn_length(campaign_id, slot)
            is_over = slot.turn_s is not None and slot.age.peek() > slot.turn_s
            if is_over and not slot.is_leaving and free < len(self._queue):
                slot.campaign.stop(self._between_turns)
                slot.is_leaving = True
                free += 1
