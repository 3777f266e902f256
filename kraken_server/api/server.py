"""Serves the application with uvicorn, until a signal."""

import signal
import socket

import uvicorn

from kraken_server.api.app import create_app
from kraken_server.daemon.daemon import Daemon
from kraken_server.daemon.tokens import Tokens

_SHUTDOWN_LIMIT_S = 5  # for requests in progress


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, daemon: Daemon) -> None:
        super().__init__(config)
        self._daemon = daemon

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._daemon.interrupt()  # a request may be waiting for a slow target to start
        await super().shutdown(sockets)


def run_server(daemon: Daemon, tokens: Tokens, listener: socket.socket) -> None:
    config = uvicorn.Config(
        create_app(daemon, tokens),
        loop="asyncio",
        log_config=None,
        timeout_graceful_shutdown=_SHUTDOWN_LIMIT_S,
    )
    server = _Server(config, daemon)
    # Once it has shut down, uvicorn raises the signal again. That must be a clean exit.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    server.run([listener])
