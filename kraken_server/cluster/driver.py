"""`python -m kraken_server.cluster.driver SOCKET_FD ADDRESS`: keeps an actor on each Ray node.

Ray ends a driver that loses its head, and its calls can block, so this is a process of its own.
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

from kraken_server.cluster.driver_messages import Failure, Member, Parcel, Roll, decode_for_driver
from kraken_server.cluster.release import describe_release
from kraken_server.framing import Message, frame, read_frame
from kraken_server.resources import NodeState

_PR_SET_PDEATHSIG = 1
_POLL_S = 2
_GREETING_LIMIT_S = 120
_REFUSAL_S = 300  # after which a node is asked again
_BUSY_S = 10  # after which a node that had no free CPU is asked again
_RESERVATION_LIMIT_S = 10  # Ray's head usually decides in milliseconds
_RESERVATION_POLL_S = 0.02


class KrakenNode:
    """The actor. As a part of `__main__` it is sent whole, so it runs without Kraken too."""

    async def greet(self) -> str:
        try:
            from kraken_server.arrays import load_numpy
            from kraken_server.cluster.release import describe_release

            load_numpy()
            from kraken_server.cluster.outpost import Outpost

            self.outpost = Outpost()
        except Exception as error:
            return f"no Kraken that works ({error})"
        return describe_release()

    async def exchange(self, body: bytes) -> bytes:
        return await self.outpost.exchange(body)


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
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._release = describe_release()
        self._class = ray.remote(KrakenNode)
        self._members: dict[str, Member] = {}  # by Ray's id
        self._actors: dict[str, Any] = {}
        self._reservations: dict[str, list[Any]] = {}  # by Ray's id
        self._next_try: dict[str, float] = {}  # likewise
        self._tasks = asyncio.TaskGroup()

    async def run(self, reader: asyncio.StreamReader) -> None:
        async with self._tasks:
            self._tasks.create_task(self._poll())
            while raw := await read_frame(reader):
                self._tasks.create_task(self._carry(decode_for_driver(raw)))
            os._exit(0)  # Ray then ends the actors

    def _send(self, message: Message) -> None:
        self._writer.write(frame(message))

    async def _poll(self) -> None:
        while True:
            nodes = await asyncio.to_thread(ray.nodes)
            free = int((await asyncio.to_thread(ray.available_resources)).get("CPU", 0))
            alive = {n["NodeID"]: n for n in nodes if n["Alive"] and n["Resources"].get("CPU")}
            for node_id in self._members.keys() - alive.keys():
                self._dismiss(self._members.pop(node_id).actor)
                self._next_try.pop(node_id, None)
                await self._give_back_cpus(node_id)
            for node_id, node in alive.items():
                name = f"{node['NodeManagerHostname']}-{node_id[:6]}"
                member = self._members.setdefault(node_id, Member(name, node["NodeManagerAddress"]))
                if member.state not in (NodeState.WAITING, NodeState.REFUSED):
                    continue
                if node_id in self._reservations:  # its actor is gone
                    await self._give_back_cpus(node_id)
                elif free and time.monotonic() > self._next_try.get(node_id, 0):
                    self._next_try[node_id] = math.inf  # one attempt at a time
                    self._tasks.create_task(self._join(node_id, member, node["Resources"]["CPU"]))
            self._send(Roll(list(self._members.values())))
            await asyncio.sleep(_POLL_S)

    async def _join(self, node_id: str, member: Member, cpus: float) -> None:
        cores, groups = await asyncio.to_thread(reserve_free_cpus, node_id, int(cpus))
        if not cores:
            self._next_try[node_id] = time.monotonic() + _BUSY_S
            return
        self._reservations[node_id] = groups
        self._next_try.pop(node_id, None)
        if node_id not in self._members:  # it was lost meanwhile
            await self._give_back_cpus(node_id)
            return
        member.state, member.cores = NodeState.JOINING, cores
        await self._enlist(node_id, member)

    async def _give_back_cpus(self, node_id: str) -> None:
        for group in self._reservations.pop(node_id, []):
            await asyncio.to_thread(ray.util.remove_placement_group, group)

    async def _enlist(self, node_id: str, member: Member) -> None:
        place = NodeAffinitySchedulingStrategy(node_id, soft=False)
        # The node's placement groups hold its CPUs.
        actor = self._class.options(num_cpus=0, scheduling_strategy=place).remote()
        try:
            release = await asyncio.wait_for(actor.greet.remote(), _GREETING_LIMIT_S)
        except (ray.exceptions.RayError, TimeoutError) as error:
            member.state, member.cores = NodeState.WAITING, 0
            member.error = f"Its actor did not start: {_first_line(error)}"
        else:
            if release == self._release:
                member.state, member.error, member.actor = (
                    NodeState.READY,
                    None,
                    secrets.token_hex(8),
                )
                self._actors[member.actor] = actor
                return
            member.state, member.cores = NodeState.REFUSED, 0
            member.error = (
                f"It has {release}, but the daemon has {self._release}. Install the same."
            )
            self._next_try[node_id] = time.monotonic() + _REFUSAL_S
        ray.kill(actor)

    async def _carry(self, parcel: Parcel) -> None:
        body, cause = None, "It stopped answering."
        if parcel.body is not None and (actor := self._actors.get(parcel.actor)):
            try:
                body = await actor.exchange.remote(parcel.body)
            except ray.exceptions.RayError as error:
                cause = _first_line(getattr(error, "cause", error))
        if body is None:
            self._dismiss(parcel.actor)
            for member in self._members.values():
                if member.actor == parcel.actor:
                    member.state, member.cores, member.actor = NodeState.WAITING, 0, None
                    member.error = f"Its actor was lost: {cause}"
        self._send(Parcel(parcel.actor, body))

    def _dismiss(self, name: str | None) -> None:
        if actor := self._actors.pop(name or "", None):
            with suppress(ray.exceptions.RayError):
                ray.kill(actor)


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


async def _drive(connection: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=connection, limit=1 << 22)
    await Driver(writer).run(reader)


def main() -> None:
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
