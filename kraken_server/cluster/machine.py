"""A node's actor, from the daemon's side: one call at a time, for all of its campaigns."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from msgspec import msgpack

from kraken_server.campaign.cargo import read_portably
from kraken_server.cluster.detachment import Detachment
from kraken_server.cluster.messages import Answer, Dispatch, Piece
from kraken_server.threads import in_thread

log = logging.getLogger(__name__)

_GAP_S = 0.5
_ANSWER_LIMIT_S = 30
_PIECE_BYTES = 1 << 20
_PIECES_AT_ONCE = 16


class Machine:
    def __init__(
        self, name: str, actor: str, cores: int, send: Callable[[bytes | None], None]
    ) -> None:
        self.name = name
        self.actor = actor
        self.cores = cores  # none once it is lost
        self.detachments: dict[str, Detachment] = {}
        self.answers = asyncio.Queue[bytes | None]()
        self._send = send
        self._wake = asyncio.Event()
        self._pieces: Iterator[Piece] | None = None
        self._sent = self._received = 0
        self._task = asyncio.create_task(self._run())

    def figures(self) -> dict[str, int]:
        degree = sum(each.degree for each in self.detachments.values())
        return {"degree": degree, "bytes_sent": self._sent, "bytes_received": self._received}

    def hurry(self) -> None:
        self._wake.set()

    def close(self) -> None:
        self._task.cancel()
        self._lose()

    def _lose(self) -> None:
        self.cores = 0
        while self.detachments:
            self.detachments.popitem()[1].end(None)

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
        pieces = await self._next_pieces()
        orders = {key: each.orders() for key, each in self.detachments.items()}
        self._send(body := msgpack.encode(Dispatch(orders, pieces)))
        if not (raw := await asyncio.wait_for(self.answers.get(), _ANSWER_LIMIT_S)):
            return False
        self._sent, self._received = self._sent + len(body), self._received + len(raw)
        answer = msgpack.decode(raw, type=Answer)
        for key, news in answer.news.items():
            if detachment := self.detachments.get(key):
                detachment.hear(news, orders[key].is_last)
        self.detachments = {key: each for key, each in self.detachments.items() if not each.is_over}
        if answer.missing and not pieces:
            sources = {k: v for each in self.detachments.values() for k, v in each.sources.items()}
            wanted = [(digest, sources[digest]) for digest in answer.missing if digest in sources]
            self._pieces = chain.from_iterable(_cut(*file) for file in wanted)
        elif not pieces and not any(each.is_behind for each in self.detachments.values()):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), _GAP_S)
        return True

    async def _next_pieces(self) -> list[Piece]:
        pieces = (
            await in_thread(list, islice(self._pieces, _PIECES_AT_ONCE)) if self._pieces else []
        )
        self._pieces = self._pieces if pieces else None
        return pieces


def _cut(digest: str, path: Path) -> Iterator[Piece]:
    """A file that has changed or gone has another digest, which the node then reports."""
    data = b""
    with suppress(OSError):
        data = read_portably(path)
    for start in range(0, len(data) or 1, _PIECE_BYTES):
        end = start + _PIECE_BYTES
        yield Piece(digest, data[start:end], is_last=end >= len(data))
