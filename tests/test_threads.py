"""Blocking calls never wait for each other, and their threads are used again."""

import asyncio
import threading

from kraken_server.util.threads import in_thread


def test_many_calls_block_at_once_and_later_calls_reuse_their_threads():
    barrier = threading.Barrier(40)  # Python's default pool has at most 32 threads.

    def meet():
        barrier.wait(timeout=60)
        return threading.current_thread()

    async def threads():
        first = await asyncio.gather(*(in_thread(meet) for _ in range(barrier.parties)))
        return first, [await in_thread(threading.current_thread) for _ in range(200)]

    first, later = asyncio.run(threads())
    assert len(set(first)) == barrier.parties
    assert set(first) & set(later)
