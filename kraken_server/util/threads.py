"""Helpers for the event loop: blocking calls in threads, and locks by name."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar
from weakref import WeakValueDictionary

P = ParamSpec("P")
T = TypeVar("T")

# The pool has no limit, so that slow targets cannot take every thread and hold up other campaigns.
# It reuses its threads, since starting one blocks the event loop until a core is free to run it.
_POOL = ThreadPoolExecutor(max_workers=sys.maxsize)


async def in_thread(call: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs a blocking call at once, without blocking the event loop."""
    return await asyncio.wrap_future(_POOL.submit(call, *args, **kwargs))


class NamedLocks:
    """Gives out one lock for each name. A lock lasts only while someone uses it."""

    def __init__(self) -> None:
        self._locks = WeakValueDictionary[str, asyncio.Lock]()

    def get(self, name: str) -> asyncio.Lock:
        """Returns the lock of that name."""
        return self._locks.setdefault(name, asyncio.Lock())
