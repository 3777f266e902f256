"""The daemon's side of the exchange with one node."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from msgspec import msgpack

from kraken_server.cluster.messages import FileChunk, NodeStatus, PollReply, PollRequest
from kraken_server.cluster.session_proxy import SessionProxy
from kraken_server.target.files import read_portably
from kraken_server.util.threads import in_thread

log = logging.getLogger(__name__)

_GAP_S = 0.5
_REPLY_LIMIT_S = 30
_CHUNK_BYTES = 1 << 20
_CHUNKS_AT_ONCE = 16


class NodeClient:
    """Polls a node's actor, one call at a time, for all the sessions on that node.

    It also sends the files that the node asks for. Passing None to `send` ends the actor.
    """

    def __init__(self, status: NodeStatus, send: Callable[[bytes | None], None]) -> None:
        self.name = status.name
        self.actor = status.actor
        self.cores = status.cores  # This is 0 once the node is lost.
        self._proxies: dict[str, SessionProxy] = {}
        self._replies = asyncio.Queue[bytes | None]()
        self._send = send
        self._wake = asyncio.Event()
        self._chunks: Iterator[FileChunk] | None = None
        self._sent = self._received = 0
        self._task = asyncio.create_task(self._run())

    def usage(self) -> dict[str, int]:
        """Returns the node's number of workers and its traffic, as fields of the API's `Node`."""
        degree = sum(each.degree for each in self._proxies.values())
        return {"degree": degree, "bytes_sent": self._sent, "bytes_received": self._received}

    def add_session(self, proxy: SessionProxy) -> None:
        """Includes a session in every poll, until it is over."""
        self._proxies[proxy.key] = proxy

    def receive(self, body: bytes | None) -> None:
        """Takes the actor's reply, or None if the actor has ended."""
        self._replies.put_nowait(body)

    def poll_now(self) -> None:
        """Makes the next poll start without the usual wait."""
        self._wake.set()

    def close(self) -> None:
        """Stops polling, and ends the node's sessions as lost."""
        self._task.cancel()
        self._end_sessions()

    def _end_sessions(self) -> None:
        self.cores = 0
        while self._proxies:
            self._proxies.popitem()[1].end(None)

    async def _run(self) -> None:
        try:
            while await self._exchange():
                pass
        except TimeoutError:
            self._send(None)
        except Exception:
            log.exception("The exchange with a node failed")
            self._send(None)
        self._end_sessions()

    async def _exchange(self) -> bool:
        self._wake.clear()
        chunks = await self._next_chunks()
        requests = {key: each.request() for key, each in self._proxies.items()}
        self._send(body := msgpack.encode(PollRequest(requests, chunks)))
        if not (raw := await asyncio.wait_for(self._replies.get(), _REPLY_LIMIT_S)):
            return False
        self._sent, self._received = self._sent + len(body), self._received + len(raw)
        reply = msgpack.decode(raw, type=PollReply)
        for key, report in reply.reports.items():
            if proxy := self._proxies.get(key):
                proxy.on_report(report, requests[key].is_last)
        self._proxies = {key: each for key, each in self._proxies.items() if not each.is_over}
        if reply.missing and not chunks:
            sources = {k: v for each in self._proxies.values() for k, v in each.sources.items()}
            wanted = [(digest, sources[digest]) for digest in reply.missing if digest in sources]
            self._chunks = chain.from_iterable(_read_chunks(*file) for file in wanted)
        elif not chunks and not any(each.is_behind for each in self._proxies.values()):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), _GAP_S)
        return True

    async def _next_chunks(self) -> list[FileChunk]:
        if self._chunks and (batch := await in_thread(list, islice(self._chunks, _CHUNKS_AT_ONCE))):
            return batch
        self._chunks = None
        return []


def _read_chunks(digest: str, path: Path) -> Iterator[FileChunk]:
    """Yields a file in parts. If it has changed or gone, the node reports the wrong digest."""
    data = b""
    with suppress(OSError):
        data = read_portably(path)
    for start in range(0, len(data) or 1, _CHUNK_BYTES):
        end = start + _CHUNK_BYTES
        yield FileChunk(digest, data[start:end], is_last=end >= len(data))
