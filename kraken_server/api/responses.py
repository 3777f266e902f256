"""Bodies that are not our JSON."""

import asyncio
import logging
import socket
from typing import Self

from fastapi import Response
from starlette.types import Receive, Scope, Send

from kraken_server.errors import KrakenError
from kraken_server.store.packing import Filling, pack
from kraken_server.threads import in_thread

log = logging.getLogger(__name__)

_CHUNK = 256 << 10


class Bytes(Response):
    media_type = "application/octet-stream"


class Text(Response):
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
        outlet, inlet = socket.socketpair()
        outlet.setblocking(False)
        packing = asyncio.create_task(in_thread(self._pack, inlet))
        sending = asyncio.create_task(self._send(outlet, packing, send))
        leaving = asyncio.create_task(_wait_for_disconnect(receive))
        try:
            await asyncio.wait([sending, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            sending.cancel()
            leaving.cancel()
            outlet.shutdown(socket.SHUT_RDWR)  # The thread's next write fails, which ends it.
            with outlet:
                await asyncio.gather(packing, sending, leaving, return_exceptions=True)
        if not sending.cancelled():
            sending.result()

    def _pack(self, inlet: socket.socket) -> None:
        with inlet, inlet.makefile("wb") as file:
            pack(self._fill, file)

    async def _send(self, outlet: socket.socket, packing: asyncio.Task[None], send: Send) -> None:
        """An early failure is answered as a problem. A later one breaks the connection."""
        loop, chunk = asyncio.get_running_loop(), b""
        while len(chunk) < _CHUNK and (more := await loop.sock_recv(outlet, _CHUNK)):
            chunk += more
        if len(chunk) < _CHUNK:
            await asyncio.shield(packing)
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        while chunk:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await asyncio.sleep(0)  # Neither call yields to other requests while data is ready.
            chunk = await loop.sock_recv(outlet, _CHUNK)
        try:
            await asyncio.shield(packing)
        except KrakenError as error:
            log.warning("download.failed", extra={"error": str(error)})
        else:
            await send({"type": "http.response.body"})


async def _wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
