"""Runs the application in uvicorn, with limits on connections and on the time to shut down.

This module and `embedded.py` rely on uvicorn's internals, as they are in version 0.58.
After an upgrade, run `tests/api/test_refusals.py`, `tests/api/test_damage.py` and `tests/web`.

The public settings cannot give the same behaviour. No timeout covers a connection's first request,
and `limit_concurrency` keeps silent connections open and refuses health checks. The lifespan's
shutdown comes only after requests have ended, which is too late to wake those that wait.
"""

import asyncio
import logging
import os
import re
import resource
import signal
import socket
import ssl
import threading
from types import FrameType
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from kraken_server.api.problems import MEDIA_TYPE, respond
from kraken_server.daemon.daemon import Daemon
from kraken_server.errors import KrakenError
from kraken_server.models import State
from kraken_server.store.files import explain_os_errors

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 1000
_DESCRIPTORS = 8192  # This is enough open files for those connections and for the campaigns.
_HEADER_LIMIT_S = 10  # A connection is closed if it sends no request for this long.
_UNREAD_LIMIT_S = 30  # The kernel drops a client that reads nothing for this long.
_SHUTDOWN_LIMIT_S = 5  # Requests in progress get this long to finish.
_EXIT_LIMIT_S = 9  # This long after a signal, the process ends whatever it is doing.
_SURPLUS_LIMIT_S = 2  # A connection past the limit gets this long to send a health check.
_HEALTH_CHECK = re.compile(rb"GET \S*/healthz[ ?]")
_LARGEST_MESSAGE = 4096  # A WebSocket's client has no reason to send anything.


def listen(host: str, port: int) -> socket.socket:
    """Returns a socket that listens on the host and port."""
    failure = f"Cannot listen on {host}, port {port}"
    with explain_os_errors("Choose another --host or --port.", failure):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNREAD_LIMIT_S * 1000)
    return listener


class _Connection(H11Protocol):
    """An HTTP connection that is closed if it stays silent, and refused if there are too many.

    uvicorn itself would keep any number of connections that never finish a request. This class uses
    `H11Protocol`'s `on_response_complete`, `connections`, `cycle`, `loop` and `transport`.
    """

    _deadline: asyncio.TimerHandle | None = None
    _refusal: asyncio.TimerHandle | None = None  # This is set if the connection is past the limit.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_request()
        if len(self.connections) > MOST_CONNECTIONS:
            self._refusal = self.loop.call_later(_SURPLUS_LIMIT_S, self._refuse)

    def data_received(self, data: bytes) -> None:
        """Passes data on to uvicorn. A connection past the limit may make only one health check."""
        if self._refusal and (self.cycle or not _HEALTH_CHECK.match(data)):
            self._refuse()
        else:
            super().data_received(data)

    def on_response_complete(self) -> None:
        if self._refusal:
            self.transport.close()
        self._expect_request()
        super().on_response_complete()

    def _refuse(self) -> None:
        if self.cycle or not self.transport.is_reading():
            return
        body = bytes(respond(429, f"The limit is {MOST_CONNECTIONS} connections at once.").body)
        head = f"HTTP/1.1 429 \r\ncontent-type: {MEDIA_TYPE}\r\ncontent-length: {len(body)}"
        self.transport.write(f"{head}\r\nconnection: close\r\n\r\n".encode() + body)
        self.transport.pause_reading()
        self.loop.call_later(0.5, self.transport.close)  # Closing now could lose the response.

    def _expect_request(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(_HEADER_LIMIT_S, self._close_unless_new, self.cycle)

    def _close_unless_new(self, cycle: object) -> None:
        if self.cycle is cycle and self in self.connections:  # A WebSocket is not among them.
            self.transport.close()


class Server(uvicorn.Server):
    """The daemon's uvicorn server, which exits promptly after a signal."""

    def __init__(self, app: ASGIApp, daemon: Daemon, tls: dict[str, Any]) -> None:
        config = uvicorn.Config(
            app,
            loop="asyncio",
            http=_Connection,
            lifespan="on",
            log_config=None,
            access_log=False,
            server_header=False,
            ws_max_size=_LARGEST_MESSAGE,
            ws_per_message_deflate=False,  # Each event would be compressed once for every client.
            timeout_graceful_shutdown=_SHUTDOWN_LIMIT_S,
            **tls,
        )
        try:
            config.load()
        except (OSError, ssl.SSLError) as error:
            cause = f"Cannot load the TLS certificate or its key: {error}."
            raise KrakenError(cause, "Check --ssl-certfile and --ssl-keyfile.") from None
        super().__init__(config)
        self._daemon = daemon

    def serve_until_signal(self, listener: socket.socket) -> None:
        """Serves requests until SIGINT or SIGTERM arrives."""
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _DESCRIPTORS)), hard))
        # Once it has shut down, uvicorn raises the signal again. That must be a clean exit.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)
        self.run([listener])

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Handles a signal by starting the shutdown, and a timer that forces the exit."""
        if not self.should_exit:
            deadline = threading.Timer(_EXIT_LIMIT_S, _exit_now)
            deadline.daemon = True
            deadline.start()
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Wakes requests that wait for a slow target to start or for an event, and shuts down."""
        self._daemon.scheduler.stop_all(State.INTERRUPTED)
        self._daemon.feed.notify()
        await super().shutdown(sockets)


def _exit_now() -> None:
    """Ends the process as a kill would, which loses nothing that the daemon has reported."""
    signal.setitimer(signal.ITIMER_REAL, 0.5)  # This ends the process if the log is stuck.
    log.warning("shutdown.forced", extra={"after_s": _EXIT_LIMIT_S})
    os._exit(0)
