"""Gives a build its corpus and its seeds, and prunes what a new build has no use for."""

import asyncio
import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from kraken_server.campaign.journal import Journal
from kraken_server.campaign.manager import Manager
from kraken_server.campaign.preflight import Plan
from kraken_server.campaign.seeder import Seeder
from kraken_server.campaign.seeds import STAND_INS, SeedFile
from kraken_server.errors import KrakenError
from kraken_server.executor.arena import Arena
from kraken_server.executor.executor import StoppedError
from kraken_server.executor.features import numbers
from kraken_server.models import Notice
from kraken_server.text import printable
from kraken_server.threads import in_thread
from kraken_server.worker.messages import Report

_PATIENCE_S = 2  # then a new build is fuzzed while the rest is measured
_LEAST_KEPT_COVERAGE = 0.8
_RETRY_S = 3

_COVERAGE_DROPPED = Notice(
    code="coverage-dropped",
    message="The corpus covers far less of this build than of the last, so it was not pruned.",
    remedy="Check that the harness still reaches the code, and that the format has not changed.",
)
_SEEDS_WAITING = "seeds-waiting"


def _seeds_waiting(error: KrakenError) -> Notice:
    return Notice(
        code=_SEEDS_WAITING,
        message=printable(f"The seeds that were added cannot be run yet. {error.cause}"),
        remedy=f"{error.remedy} They are kept, and tried again.",
        stderr=error.stderr,
    )


class Intake:
    def __init__(self, plan: Plan, arena: Arena, manager: Manager, journal: Journal) -> None:
        self._plan = plan
        self._arena = arena
        self._manager = manager
        self._journal = journal
        self._before = journal.last_point
        self.is_new_build = not self._before or self._before.build != plan.build.id
        self.is_whole = False
        self._closing = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._task and not self._task.done())

    async def begin(self, should_stop: Callable[[], bool]) -> None:
        """Returns when there is enough to start fuzzing."""
        self._task = asyncio.create_task(
            self._take_all(lambda: self._closing.is_set() or should_stop())
        )
        may_overlap = self.is_new_build and not self._plan.settings.execs
        while not (await asyncio.wait([self._task], timeout=_PATIENCE_S))[0]:
            if may_overlap and self._arena.length:
                return
        await self._task

    def add(self, files: list[SeedFile]) -> None:
        """They are measured beside the fuzzing."""
        self._task = asyncio.create_task(self._take_more(files))

    def check(self) -> None:
        """Raises if measuring has failed."""
        if self._task and self._task.done():
            self._task.result()

    async def close(self) -> None:
        self._closing.set()
        if self._task:
            with suppress(StoppedError, KrakenError):
                await self._task

    async def _take_all(self, should_stop: Callable[[], bool]) -> None:
        seeder = Seeder(self._plan.target, self._plan.layout, should_stop)
        self._arena.set_seeding(True)
        try:
            await self._measure(seeder, (file.read() for file in self._plan.stored))
            if not self.is_new_build:
                self._manager.take_new_regions()  # they have been announced before
            elif not should_stop():
                self._prune(seeder.failed)
            await self._measure(seeder, (file.read() for file in self._plan.seeds))
            if not self._arena.length:
                await self._measure(seeder, STAND_INS)
        finally:
            await in_thread(seeder.close)
        self._arena.set_seeding(False)
        self.is_whole = not should_stop()
        if self.is_whole and not self._arena.length:  # a harness may reject every input so far
            self._arena.append(self._manager.blank_entry())

    async def _take_more(self, files: list[SeedFile]) -> None:
        """If the campaign ends first, they are measured when it next starts."""
        while not self._closing.is_set():
            seeder = Seeder(self._plan.target, self._manager.layout, self._closing.is_set)
            try:
                await self._measure(seeder, (file.read() for file in files))
            except KrakenError as error:
                self._journal.replace_notice(_SEEDS_WAITING, _seeds_waiting(error))
            else:
                self._journal.replace_notice(_SEEDS_WAITING, None)
                return
            finally:
                await in_thread(seeder.close)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), _RETRY_S)

    async def _measure(self, seeder: Seeder, inputs: Iterable[bytes | None]) -> None:
        results = seeder.measure(inputs)
        while result := await in_thread(lambda: next(results, None)):
            self._manager.adopt(seeder.layout)
            for find in self._manager.receive(Report([], result)):
                self._arena.claim(numbers(find.regions), None)
                self._arena.append(find, is_seed=True)

    def _prune(self, failed: set[str]) -> None:
        """Seeds stay, as does what this build fails on or cannot take whole."""
        if not self._before:
            return
        if self._manager.edges < _LEAST_KEPT_COVERAGE * self._before.edges:
            self._journal.set_notice(_COVERAGE_DROPPED, True)
            return
        fitting = (file for file in self._plan.stored if file.size <= self._plan.target.max_len)
        names = {os.path.basename(file.path) for file in fitting} & self._plan.finds
        for name in names - failed - self._manager.names():
            self._journal.remove_input(name)
