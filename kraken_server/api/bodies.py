"""Reads request bodies within limits, and sends response bodies that are not JSON."""

import asyncio
import logging
import re
import socket
from collections.abc import AsyncIterator
from itertools import accumulate, islice
from typing import Annotated, Self

from fastapi import HTTPException, Query, Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from kraken_server.errors import KrakenError, TooLargeError
from kraken_server.store.packing import Filling, pack
from kraken_server.util.threads import in_thread

Packed = Annotated[
    bool,
    Query(description="Whether to keep the input's options, or the boundaries of its messages."),
]

LARGEST_JSON = 1 << 20
DEEPEST_JSON = 32
# No route takes more than a few lists and objects, and parsing makes each forty times as large.
MOST_CONTAINERS = 1000
_SILENCE_S = 30  # the longest wait for the next part of a body
_CHUNK = 256 << 10

_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([\[\]{}])', re.DOTALL)

log = logging.getLogger(__name__)


async def stream_body(request: Request, limit: int) -> AsyncIterator[bytes]:
    """Yields the body in chunks, and raises if it stalls or is larger than `limit` bytes."""
    refusal = TooLargeError(f"The body is larger than {limit >> 20:,} MiB.", "Send less at once.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    chunks, size = request.stream(), 0
    while True:
        try:
            async with asyncio.timeout(_SILENCE_S):
                chunk = await anext(chunks, None)
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "The rest of the body did not arrive.") from None
        if chunk is None:
            return
        if (size := size + len(chunk)) > limit:
            raise refusal
        yield chunk


async def read_json_body(request: Request) -> tuple[Request, bytes]:
    """Reads a JSON body, and refuses one that would be costly to parse.

    Returns a copy of the request from which the body can be read again, and the body itself.
    """
    body = b"".join([chunk async for chunk in stream_body(request, LARGEST_JSON)])
    if body and "json" not in request.headers.get("content-type", ""):
        raise HTTPException(415, "Send JSON, with `Content-Type: application/json`.")
    found = (match[1] for match in _STRING_OR_BRACKET.finditer(body) if match[1])
    brackets = list(islice(found, 2 * MOST_CONTAINERS + 1))
    depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
    if any(depth > DEEPEST_JSON for depth in depths):
        raise HTTPException(422, f"The body is nested more than {DEEPEST_JSON} deep.")
    if len(brackets) > 2 * MOST_CONTAINERS:
        raise HTTPException(422, f"The body has more than {MOST_CONTAINERS:,} lists and objects.")

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return Request(request.scope, receive), body


class Bytes(Response):
    """A response whose body is binary data."""

    media_type = "application/octet-stream"


class Text(Response):
    """A response whose body is plain text."""

    media_type = "text/plain"


class Tarball(Response):
    """A .tar.gz that a thread packs while it is sent. The thread ends when the request does."""

    media_type = "application/gzip"
    _fill: Filling

    @classmethod
    def of(cls, name: str, fill: Filling) -> Self:
        """Makes the response that offers what `fill` packs as NAME.tar.gz."""
        response = cls(headers={"Content-Disposition": f'attachment; filename="{name}.tar.gz"'})
        del response.headers["content-length"]
        response._fill = fill
        return response

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Packs and sends the archive, until it is complete or the client has gone."""
        read_end, write_end = socket.socketpair()
        read_end.setblocking(False)
        packing = asyncio.create_task(in_thread(self._pack, write_end))
        sending = asyncio.create_task(self._send(read_end, packing, send))
        disconnect = asyncio.create_task(wait_for_disconnect(receive))
        try:
            await asyncio.wait([sending, disconnect], return_when=asyncio.FIRST_COMPLETED)
        finally:
            sending.cancel()
            disconnect.cancel()
            read_end.shutdown(socket.SHUT_RDWR)  # The thread's next write fails, which ends it.
            with read_end:
                await asyncio.gather(packing, sending, disconnect, return_exceptions=True)
        if not sending.cancelled():
            sending.result()

    def _pack(self, write_end: socket.socket) -> None:
        with write_end, write_end.makefile("wb") as file:
            pack(self._fill, file)

    async def _send(self, read_end: socket.socket, packing: asyncio.Task[None], send: Send) -> None:
        """Sends the archive. An early failure gives an error response; a later one disconnects."""
        loop, chunk = asyncio.get_running_loop(), b""
        while len(chunk) < _CHUNK and (more := await loop.sock_recv(read_end, _CHUNK)):
            chunk += more
        if len(chunk) < _CHUNK:
            await asyncio.shield(packing)
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        while chunk:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await asyncio.sleep(0)  # Neither call yields to other requests while data is ready.
            chunk = await loop.sock_recv(read_end, _CHUNK)
        try:
            await asyncio.shield(packing)
        except KrakenError as error:
            log.warning("download.failed", extra={"error": str(error)})
        else:
            await send({"type": "http.response.body"})


async def wait_for_disconnect(receive: Receive) -> None:
    """Returns once an HTTP or WebSocket client has gone. It discards what the client sends."""
    while not (await receive())["type"].endswith(".disconnect"):
        pass
