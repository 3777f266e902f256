"""Talks to real copies of a server, in a network of this process's own."""

import contextlib
import os
import re
import select
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.servers.servers import HERE, Server
from kraken_server.ipc.executor import Executor
from kraken_server.ipc.parts import split_messages
from kraken_server.ipc.records import ExecMode, Target
from kraken_server.ipc.server_report import read_replies
from kraken_server.triage import send_messages
from kraken_server.util.system import native_path

_PAUSE_S = 0.01
_LONGER_PAUSE_S = 0.2  # A conversation that differs is tried once more, in case of a slow reply.
# These are times, and values that a server draws by chance or from the time.
_VARYING = re.compile(
    rb"\w{3}, \d\d \w{3} \d{4} [\d:]{8} GMT|auto-[0-9A-F-]{36}|(?<=ptime: )\d+|\d+ seconds?"
)


class Comparison(NamedTuple):
    """How many conversations were compared, and the numbers of those whose replies differed."""

    compared: int
    with_replies: int
    different: list[int]


@contextlib.contextmanager
def _started(server: Server, **variables: str) -> Iterator[socket.socket]:
    """Starts a server, and yields a client of it. Every process of the server is then ended."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        server.command, cwd=HERE / server.name, env=variables, stdout=quiet, stderr=quiet
    ):
        try:
            while not send_messages.loopback_of(server.socket):
                os.sched_yield()
            with send_messages.connect(server.socket) as client:
                yield client
        finally:
            while children := send_messages.children():
                for child in children:
                    os.kill(child, signal.SIGKILL)
                    os.waitpid(child, 0)


def measure_baseline(server: Server, seconds: float) -> float:
    """Returns the conversations per second of starting the server anew for its first seed.

    It waits for no timeout and no sleep: only for the first reply, or for the server to hang up.
    """
    count, started = 0, time.monotonic()
    while time.monotonic() < started + seconds:
        with _started(server) as client:
            for message in server.seeds[0]:
                client.sendall(message)
            if not select.select([client], [], [], 5)[0]:
                raise SystemExit(f"{server.name} does not answer its seed.")
        count += 1
    return count / (time.monotonic() - started)


def compare(server: Server, inputs: Sequence[bytes]) -> Comparison:
    """Runs each conversation with an emulated socket, and with a real one."""
    target = Target(command=server.command, socket=server.socket, cwd=str(HERE / server.name))
    emulated = []
    with Executor(target, ExecMode.REPLAY) as executor:
        for data in inputs:
            executor.measure([data])
            said = read_replies(executor.channel.raw.server, server.socket, has_replies=True)
            emulated.append(_VARYING.sub(b"", b"".join(said.by_turn)))
    different = [
        number
        for number, (data, replies) in enumerate(zip(inputs, emulated, strict=True))
        if all(_real_replies(server, data, s) != replies for s in (_PAUSE_S, _LONGER_PAUSE_S))
    ]
    return Comparison(len(inputs), sum(map(bool, emulated)), different)


def _real_replies(server: Server, data: bytes, pause_s: float) -> bytes:
    # With Kraken's clock and random bytes, even a date that is compressed comes out the same.
    with _started(server, LD_PRELOAD=native_path("libkraken-pin.so")) as client:
        return _VARYING.sub(
            b"", b"".join(send_messages.converse(client, split_messages(data), pause_s))
        )
