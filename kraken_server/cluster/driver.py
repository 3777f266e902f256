"""The Ray driver, which keeps an actor on each node and relays the daemon's messages to it.

Ray ends a driver that loses its head, and its calls can block. So the driver is a process of its
own, run as `python -m kraken_server.cluster.driver SOCKET_FD ADDRESS`.
"""

import asyncio
import ctypes
import logging
import math
import os
import secrets
import signal
import socket
import sys
import time
from contextlib import suppress
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from kraken_server.cluster import messages
from kraken_server.cluster.messages import Envelope, Failure, NodeStatus, NodeStatuses
from kraken_server.resources import NodeState
from kraken_server.util.framing import Message, frame, read_frame
from kraken_server.util.threads import in_thread

_PR_SET_PDEATHSIG = 1
_POLL_S = 2
_ACTOR_START_LIMIT_S = 120
_REFUSAL_S = 300  # A node that was refused is tried again after this long.
_BUSY_S = 10  # A node that had no free CPU is tried again after this long.
_RESERVATION_LIMIT_S = 10  # Ray's head usually decides in milliseconds.
_RESERVATION_POLL_S = 0.02


class KrakenNode:
    """The Ray actor on each node, which hands the daemon's messages to a `NodeAgent`.

    Ray sends a class of `__main__` whole, so the actor starts even on a node without Kraken.
    """

    async def describe(self) -> str:
        """Starts the agent, and returns the node's release or the reason that it has none."""
        try:
            from kraken_server.cluster.messages import describe_release
            from kraken_server.util.system import load_numpy

            load_numpy()
            from kraken_server.cluster.agent import NodeAgent

            self.agent = NodeAgent()
        except Exception as error:
            return f"no Kraken that works ({error})"
        return describe_release()

    async def exchange(self, body: bytes) -> bytes:
        """Returns the agent's reply to a poll."""
        return await self.agent.exchange(body)


def reserve_free_cpus(node_id: str, most: int) -> tuple[int, list[Any]]:
    """Returns how many CPUs it got on the node, and the placement groups that hold them.

    Ray has no public way to ask what is free on one node, so this asks for less until it succeeds.
    """
    groups, reserved, amount = [], 0, most
    while amount := min(amount, most - reserved):
        place = [{"ray.io/node-id": node_id}]
        group = ray.util.placement_group([{"CPU": amount}], bundle_label_selector=place)
        if _is_granted(group):
            groups.append(group)
            reserved += amount
        else:
            ray.util.remove_placement_group(group)
            amount //= 2
    return reserved, groups


def _is_granted(group: Any) -> bool:
    deadline = time.monotonic() + _RESERVATION_LIMIT_S
    while time.monotonic() < deadline:
        row = ray.util.placement_group_table(group)
        if row["state"] == "CREATED":
            return True
        if row["stats"]["scheduling_state"] in ("NO_RESOURCES", "INFEASIBLE"):
            return False
        time.sleep(_RESERVATION_POLL_S)
    return False


class Driver:
    """Reserves each node's free CPUs, starts an actor there, and relays messages both ways."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._release = messages.describe_release()
        self._class = ray.remote(KrakenNode)
        self._actors: dict[str, Any] = {}
        # The key of the next three is Ray's id for the node.
        self._statuses: dict[str, NodeStatus] = {}
        self._reservations: dict[str, list[Any]] = {}
        self._next_try: dict[str, float] = {}
        self._tasks = asyncio.TaskGroup()

    async def run(self, reader: asyncio.StreamReader) -> None:
        """Serves the daemon, and exits the process when the daemon closes the socket."""
        async with self._tasks:
            self._tasks.create_task(self._poll())
            while raw := await read_frame(reader):
                self._tasks.create_task(self._forward(messages.decode_for_driver(raw)))
            os._exit(0)  # Ray then ends the actors.

    def _send(self, message: Message) -> None:
        self._writer.write(frame(message))

    async def _poll(self) -> None:
        while True:
            nodes = await in_thread(ray.nodes)
            free = int((await in_thread(ray.available_resources)).get("CPU", 0))
            alive = {n["NodeID"]: n for n in nodes if n["Alive"] and n["Resources"].get("CPU")}
            for node_id in self._statuses.keys() - alive.keys():
                self._stop_actor(self._statuses.pop(node_id).actor)
                self._next_try.pop(node_id, None)
                await self._give_back_cpus(node_id)
            for node_id, node in alive.items():
                name = f"{node['NodeManagerHostname']}-{node_id[:6]}"
                address = node["NodeManagerAddress"]
                status = self._statuses.setdefault(node_id, NodeStatus(name, address))
                if status.state not in (NodeState.WAITING, NodeState.REFUSED):
                    continue
                if node_id in self._reservations:  # The node's actor is gone.
                    await self._give_back_cpus(node_id)
                elif free and time.monotonic() > self._next_try.get(node_id, 0):
                    self._next_try[node_id] = math.inf  # Only one attempt runs at a time.
                    self._tasks.create_task(self._join(node_id, status, node["Resources"]["CPU"]))
            self._send(NodeStatuses(list(self._statuses.values())))
            await asyncio.sleep(_POLL_S)

    async def _join(self, node_id: str, status: NodeStatus, cpus: float) -> None:
        cores, groups = await in_thread(reserve_free_cpus, node_id, int(cpus))
        if not cores:
            self._next_try[node_id] = time.monotonic() + _BUSY_S
            return
        self._reservations[node_id] = groups
        self._next_try.pop(node_id, None)
        if node_id not in self._statuses:  # The node was lost in the meantime.
            await self._give_back_cpus(node_id)
            return
        status.state, status.cores = NodeState.JOINING, cores
        await self._add_node(node_id, status)

    async def _give_back_cpus(self, node_id: str) -> None:
        for group in self._reservations.pop(node_id, []):
            await in_thread(ray.util.remove_placement_group, group)

    async def _add_node(self, node_id: str, status: NodeStatus) -> None:
        place = NodeAffinitySchedulingStrategy(node_id, soft=False)
        # The node's placement groups hold its CPUs.
        actor = self._class.options(num_cpus=0, scheduling_strategy=place).remote()
        try:
            release = await asyncio.wait_for(actor.describe.remote(), _ACTOR_START_LIMIT_S)
        except (ray.exceptions.RayError, TimeoutError) as error:
            status.state, status.cores = NodeState.WAITING, 0
            status.error = f"Kraken did not start on this node: {_first_line(error)}"
        else:
            if release == self._release:
                status.state, status.error = NodeState.READY, None
                status.actor = secrets.token_hex(8)
                self._actors[status.actor] = actor
                return
            status.state, status.cores = NodeState.REFUSED, 0
            cause = f"This node has {release}, but the daemon has {self._release}."
            status.error = f"{cause} Install the same release on both."
            self._next_try[node_id] = time.monotonic() + _REFUSAL_S
        ray.kill(actor)

    async def _forward(self, envelope: Envelope) -> None:
        body, cause = None, "It stopped answering."
        if envelope.body is not None and (actor := self._actors.get(envelope.actor)):
            try:
                body = await actor.exchange.remote(envelope.body)
            except ray.exceptions.RayError as error:
                cause = _first_line(getattr(error, "cause", error))
        if body is None:
            self._stop_actor(envelope.actor)
            for status in self._statuses.values():
                if status.actor == envelope.actor:
                    status.state, status.cores, status.actor = NodeState.WAITING, 0, None
                    status.error = f"Kraken's process on this node was lost: {cause}"
        self._send(Envelope(envelope.actor, body))

    def _stop_actor(self, name: str | None) -> None:
        if actor := self._actors.pop(name or "", None):
            with suppress(ray.exceptions.RayError):
                ray.kill(actor)


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


async def _drive(connection: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=connection, limit=1 << 22)
    await Driver(writer).run(reader)


def main() -> None:
    """Connects to Ray and runs the driver. The process is killed if the daemon dies."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    connection = socket.socket(fileno=int(sys.argv[1]))
    try:
        ray.init(sys.argv[2], logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:
        connection.sendall(frame(Failure(" ".join(str(error).split())[:1000])))
        os._exit(1)
    asyncio.run(_drive(connection))


if __name__ == "__main__":
    main()
