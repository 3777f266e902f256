"""The daemon's connection to a Ray cluster."""

import asyncio
import importlib.util
import logging
import os
import re
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from kraken_server.cluster.messages import Envelope, Failure, NodeStatus, decode_for_daemon
from kraken_server.cluster.node_client import NodeClient
from kraken_server.errors import KrakenError
from kraken_server.resources import ClusterState, Node
from kraken_server.util.framing import frame, read_frame
from kraken_server.util.text import printable

log = logging.getLogger(__name__)

_CONNECTING_LIMIT_S = 45
_SILENCE_LIMIT_S = 15
_PROBE_LIMIT_S = 20
_RETRY_S = 3
_SLOW_RETRY_S = 20  # This follows a driver that never connected, since one is costly to start.
_ADDRESS = re.compile(r"auto|\[?([\w.:-]+?)\]?:(\d{1,5})")


class Cluster:
    """Keeps a Ray driver process running, and a client for each node that is ready."""

    def __init__(self, address: str) -> None:
        if not importlib.util.find_spec("ray"):
            remedy = "Install Kraken with its `ray` extra: pip install '.[ray]'"
            raise KrakenError("--ray needs Ray, which is not installed.", remedy)
        if not (match := _ADDRESS.fullmatch(address)) or int(match[2] or 0) > 65535:
            remedy = "Give the head's HOST:PORT, or `auto`. This machine must be one of its nodes."
            raise KrakenError(f"--ray {address} is not an address that Kraken can use.", remedy)
        self._head = (match[1], int(match[2])) if match[1] else None
        self.state = ClusterState(address=address, connected=False, error=None)
        self.node_clients: dict[str, NodeClient] = {}  # The key is the node's name.
        self._statuses: list[NodeStatus] = []

    def nodes(self) -> list[Node]:
        """Describes the nodes for the API."""
        usage = {name: client.usage() for name, client in self.node_clients.items()}
        return [
            Node(
                name=status.name,
                address=status.address,
                state=status.state,
                cores=status.cores,
                error=status.error and printable(status.error),
                **usage.get(status.name, {}),
            )
            for status in self._statuses
        ]

    async def run(self) -> None:
        """Connects to the cluster, and reconnects whenever it is lost, until cancelled."""
        while True:
            wait_s = _RETRY_S
            try:
                await self._probe_head()
                cause = await self._read_driver()
                wait_s = _RETRY_S if self.state.connected else _SLOW_RETRY_S
            except (OSError, TimeoutError) as error:
                cause = f"Cannot reach Ray's head: {str(error) or 'it does not answer'}."
            finally:
                self._update_nodes([], None)
            self._set_state(printable(cause))
            await asyncio.sleep(wait_s)

    async def _probe_head(self) -> None:
        """Raises if nothing listens at the head's address. Ray itself would try for minutes."""
        if self._head:
            _, writer = await asyncio.wait_for(asyncio.open_connection(*self._head), _PROBE_LIMIT_S)
            writer.close()

    async def _read_driver(self) -> str:
        """Starts a driver and handles its messages. It returns why the driver ended."""
        async with _start_driver(self.state.address) as (reader, writer):
            with suppress(TimeoutError):
                async with asyncio.timeout(_CONNECTING_LIMIT_S) as limit:
                    while raw := await read_frame(reader):
                        message = decode_for_daemon(raw)
                        if isinstance(message, Failure):
                            return f"Ray refused the daemon: {message.cause}"
                        if isinstance(message, Envelope):
                            self._deliver(message)
                        else:
                            limit.reschedule(asyncio.get_running_loop().time() + _SILENCE_LIMIT_S)
                            self._set_state(None)
                            self._update_nodes(message.statuses, writer)
                    return "The Ray driver ended."
        return "Ray's head does not answer, or this machine is not one of its nodes."

    def _deliver(self, envelope: Envelope) -> None:
        for client in self.node_clients.values():
            if client.actor == envelope.actor:
                client.receive(envelope.body)

    def _update_nodes(
        self, statuses: list[NodeStatus], writer: asyncio.StreamWriter | None
    ) -> None:
        before = {status.name: status.state for status in self._statuses}
        self._statuses = statuses
        actors = {status.actor for status in statuses}
        for name in [name for name, each in self.node_clients.items() if each.actor not in actors]:
            self.node_clients.pop(name).close()
            log.warning("node.lost", extra={"node": name})
        for status in statuses:
            if status.actor and writer and status.name not in self.node_clients:
                send = partial(_send, writer, status.actor)
                self.node_clients[status.name] = NodeClient(status, send)
            if status.state is not before.get(status.name):
                log.info(f"node.{status.state}", extra={"node": status.name, "error": status.error})

    def _set_state(self, error: str | None) -> None:
        state = ClusterState(address=self.state.address, connected=not error, error=error)
        if state != self.state:
            log.info("cluster.lost" if error else "cluster.connected", extra={"error": error})
        self.state = state


def _send(writer: asyncio.StreamWriter, actor: str, body: bytes | None) -> None:
    if not writer.is_closing():
        writer.write(frame(Envelope(actor, body)))


@asynccontextmanager
async def _start_driver(
    address: str,
) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours, limit=1 << 22)
    with theirs:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-Pm", "kraken_server.cluster.driver", str(theirs.fileno()), address),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.DEVNULL,  # Ray keeps a log of its own.
            pass_fds=[theirs.fileno()],
            env={"RAY_USAGE_STATS_ENABLED": "0"} | os.environ,
            start_new_session=True,
        )
    try:
        yield reader, writer
    finally:
        writer.close()
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
