"""Keeps the daemon's background tasks running."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from kraken_server.errors import KrakenError

log = logging.getLogger(__name__)

RESTART_DELAYS_S = (0.1, 0.5, 1, 2, 5, 10, 30)  # the delay after each failure in a row
_STEADY_S = 5  # A task that has run for this long has recovered.


class Supervisor:
    """Runs named tasks. One that raises is logged, and started again after a growing delay."""

    def __init__(self) -> None:
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._failing_until: dict[str, float] = {}

    def start(self, name: str, job: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        """Runs a job in a task, which ends when the job returns or the task is cancelled."""
        self._tasks[name] = asyncio.create_task(self._keep_running(name, job))
        return self._tasks[name]

    def cancel(self, name: str) -> None:
        """Cancels the task of that name, if there is one."""
        self._failing_until.pop(name, None)
        if task := self._tasks.pop(name, None):
            task.cancel()

    def failing(self) -> list[str]:
        """Names the tasks that failed again after a restart and have not recovered."""
        return [name for name, until in self._failing_until.items() if time.monotonic() < until]

    async def close(self) -> None:
        """Cancels every task, and waits for them to end."""
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _keep_running(self, name: str, job: Callable[[], Awaitable[None]]) -> None:
        failures = 0
        while True:
            started = time.monotonic()
            try:
                return await job()
            except Exception as error:
                failures = 1 if time.monotonic() - started > _STEADY_S else failures + 1
                delay_s = RESTART_DELAYS_S[:failures][-1]
                facts = {"task": name, "error": str(error), "restart_in_s": delay_s}
                log.error("task.failed", extra=facts, exc_info=not isinstance(error, KrakenError))
            if failures > 1:
                self._failing_until[name] = time.monotonic() + delay_s + _STEADY_S
            await asyncio.sleep(delay_s)
