"""The daemon's view of its cluster. It keeps a driver running, and a machine for each actor."""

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

from kraken_server.cluster.driver_messages import Failure, Member, Parcel, decode_for_daemon
from kraken_server.cluster.machine import Machine
from kraken_server.errors import KrakenError
from kraken_server.framing import frame, read_frame
from kraken_server.resources import ClusterState, Node
from kraken_server.text import printable

log = logging.getLogger(__name__)

_CONNECTING_LIMIT_S = 45
_SILENCE_LIMIT_S = 15
_RETRY_S = (3, 20)  # if nothing listens; and otherwise, since a driver is costly to start
_ADDRESS = re.compile(r"auto|\[?([\w.:-]+?)\]?:(\d{1,5})")


class Cluster:
    def __init__(self, address: str) -> None:
        if not importlib.util.find_spec("ray"):
            remedy = "Install Kraken with its `ray` extra: pip install '.[ray]'"
            raise KrakenError("--ray needs Ray, which is not installed.", remedy)
        if not (match := _ADDRESS.fullmatch(address)) or int(match[2] or 0) > 65535:
            remedy = "Give the head's HOST:PORT, or `auto`. This machine must be one of its nodes."
            raise KrakenError(f"--ray {address} is not an address that Kraken can use.", remedy)
        self._head = (match[1], int(match[2])) if match[1] else None
        self.state = ClusterState(address=address, connected=False, error=None)
        self.machines: dict[str, Machine] = {}  # by name
        self._members: list[Member] = []

    def nodes(self) -> list[Node]:
        return [
            Node(
                name=member.name,
                address=member.address,
                state=member.state,
                cores=member.cores,
                error=member.error and printable(member.error),
                **(machine.figures() if (machine := self.machines.get(member.name)) else {}),
            )
            for member in self._members
        ]

    async def run(self) -> None:
        while True:
            wait_s = _RETRY_S[0]
            try:
                await self._knock()
                cause = await self._follow_driver()
                wait_s = _RETRY_S[not self.state.connected]
            except (OSError, TimeoutError) as error:
                cause = f"Cannot reach Ray's head: {str(error) or 'it does not answer'}."
            finally:
                self._take_roll([], None)
            self._set_state(printable(cause))
            await asyncio.sleep(wait_s)

    async def _knock(self) -> None:
        """Ray itself would try for minutes."""
        if self._head:
            _, writer = await asyncio.wait_for(asyncio.open_connection(*self._head), _RETRY_S[1])
            writer.close()

    async def _follow_driver(self) -> str:
        """Returns why it ended."""
        async with _start_driver(self.state.address) as (reader, writer):
            with suppress(TimeoutError):
                async with asyncio.timeout(_CONNECTING_LIMIT_S) as limit:
                    while raw := await read_frame(reader):
                        message = decode_for_daemon(raw)
                        if isinstance(message, Failure):
                            return f"Ray refused the daemon: {message.cause}"
                        if isinstance(message, Parcel):
                            self._deliver(message)
                        else:
                            limit.reschedule(asyncio.get_running_loop().time() + _SILENCE_LIMIT_S)
                            self._set_state(None)
                            self._take_roll(message.members, writer)
                    return "The Ray driver ended."
        return "Ray's head does not answer, or this machine is not one of its nodes."

    def _deliver(self, parcel: Parcel) -> None:
        for machine in self.machines.values():
            if machine.actor == parcel.actor:
                machine.answers.put_nowait(parcel.body)

    def _take_roll(self, members: list[Member], writer: asyncio.StreamWriter | None) -> None:
        before = {member.name: member.state for member in self._members}
        self._members = members
        actors = {member.actor for member in members}
        for name in [name for name, each in self.machines.items() if each.actor not in actors]:
            self.machines.pop(name).close()
            log.warning("node.lost", extra={"node": name})
        for member in members:
            if member.actor and writer and member.name not in self.machines:
                send = partial(_send, writer, member.actor)
                self.machines[member.name] = Machine(member.name, member.actor, member.cores, send)
            if member.state is not before.get(member.name):
                log.info(f"node.{member.state}", extra={"node": member.name, "error": member.error})

    def _set_state(self, error: str | None) -> None:
        state = ClusterState(address=self.state.address, connected=not error, error=error)
        if state != self.state:
            log.info("cluster.lost" if error else "cluster.connected", extra={"error": error})
        self.state = state


def _send(writer: asyncio.StreamWriter, actor: str, body: bytes | None) -> None:
    if not writer.is_closing():
        writer.write(frame(Parcel(actor, body)))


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
            stderr=asyncio.subprocess.DEVNULL,  # Ray keeps a log of its own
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
