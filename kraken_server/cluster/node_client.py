"""A node's actor, from the daemon's side: one call at a time, for all of its campaigns."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from msgspec import msgpack

from kraken_server.cluster.messages import FileChunk, PollReply, PollRequest
from kraken_server.cluster.session_proxy import SessionProxy
from kraken_server.target.files import read_portably
from kraken_server.util.threads import in_thread

log = logging.getLogger(__name__)

_GAP_S = 0.5
_ANSWER_LIMIT_S = 30
_CHUNK_BYTES = 1 << 20
_CHUNKS_AT_ONCE = 16


class NodeClient:
    def __init__(
        self, name: str, actor: str, cores: int, send: Callable[[bytes | None], None]
    ) -> None:
        self.name = name
        self.actor = actor
        self.cores = cores  # none once it is lost
        self.proxies: dict[str, SessionProxy] = {}
        self.answers = asyncio.Queue[bytes | None]()
        self._send = send
        self._wake = asyncio.Event()
        self._chunks: Iterator[FileChunk] | None = None
        self._sent = self._received = 0
        self._task = asyncio.create_task(self._run())

    def figures(self) -> dict[str, int]:
        degree = sum(each.degree for each in self.proxies.values())
        return {"degree": degree, "bytes_sent": self._sent, "bytes_received": self._received}

    def poll_now(self) -> None:
        self._wake.set()

    def close(self) -> None:
        self._task.cancel()
        self._lose()

    def _lose(self) -> None:
        self.cores = 0
        while self.proxies:
            self.proxies.popitem()[1].end(None)

    async def _run(self) -> None:
        try:
            while await self._exchange():
                pass
        except TimeoutError:
            self._send(None)
        except Exception:
            log.exception("The exchange with a node failed")
            self._send(None)
        self._lose()

    async def _exchange(self) -> bool:
        self._wake.clear()
        chunks = await self._next_chunks()
        request = {key: each.request() for key, each in self.proxies.items()}
        self._send(body := msgpack.encode(PollRequest(request, chunks)))
        if not (raw := await asyncio.wait_for(self.answers.get(), _ANSWER_LIMIT_S)):
            return False
        self._sent, self._received = self._sent + len(body), self._received + len(raw)
        answer = msgpack.decode(raw, type=PollReply)
        for key, report in answer.reports.items():
            if proxy := self.proxies.get(key):
                proxy.on_report(report, request[key].is_last)
        self.proxies = {key: each for key, each in self.proxies.items() if not each.is_over}
        if answer.missing and not chunks:
            sources = {k: v for each in self.proxies.values() for k, v in each.sources.items()}
            wanted = [(digest, sources[digest]) for digest in answer.missing if digest in sources]
            self._chunks = chain.from_iterable(_cut(*file) for file in wanted)
        elif not chunks and not any(each.is_behind for each in self.proxies.values()):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), _GAP_S)
        return True

    async def _next_chunks(self) -> list[FileChunk]:
        chunks = (
            await in_thread(list, islice(self._chunks, _CHUNKS_AT_ONCE)) if self._chunks else []
        )
        self._chunks = self._chunks if chunks else None
        return chunks


def _cut(digest: str, path: Path) -> Iterator[FileChunk]:
    """A file that has changed or gone has another digest, which the node then reports."""
    data = b""
    with suppress(OSError):
        data = read_portably(path)
    for start in range(0, len(data) or 1, _CHUNK_BYTES):
        end = start + _CHUNK_BYTES
        yield FileChunk(digest, data[start:end], is_last=end >= len(data))
