"""Helpers for the event loop: blocking calls in threads, and locks by name."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar
from weakref import WeakValueDictionary

P = ParamSpec("P")
T = TypeVar("T")


async def in_thread(call: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs a blocking call without blocking the event loop.

    Each call gets its own thread. In a shared pool, such as that of `asyncio.to_thread`, slow
    targets could take every thread and hold up other campaigns' work.
    """
    pool = ThreadPoolExecutor(1)
    try:
        return await asyncio.wrap_future(pool.submit(call, *args, **kwargs))
    finally:
        pool.shutdown(wait=False)


class NamedLocks:
    """Gives out one lock for each name. A lock lasts only while someone uses it."""

    def __init__(self) -> None:
        self._locks = WeakValueDictionary[str, asyncio.Lock]()

    def get(self, name: str) -> asyncio.Lock:
        """Returns the lock of that name."""
        return self._locks.setdefault(name, asyncio.Lock())
