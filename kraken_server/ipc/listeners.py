"""Finds out where a program listens, by starting it with its sockets emulated."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from kraken_server.errors import KrakenError
from kraken_server.ipc.binary_info import binary_info_of
from kraken_server.ipc.executor import Executor, StoppedError
from kraken_server.ipc.protocol import RunnerKind
from kraken_server.ipc.records import ExecMode, Target
from kraken_server.ipc.server_report import AUTO, read_server_report
from kraken_server.ipc.startup import StartupError

_LIMIT_S = 3


def find_listeners(target: Target, should_stop: Callable[[], bool] = lambda: False) -> list[str]:
    """Returns the sockets on which a program listens, if it is a server with no `socket` yet."""
    binary = binary_info_of(target.command[0])
    if target.socket or binary.is_harness or binary.is_afl:
        return []
    server = replace(
        target, socket=AUTO, runner=RunnerKind.FORK, option_index=0, options=[], leaks=False
    )
    deadline = time.monotonic() + _LIMIT_S

    def is_late() -> bool:
        return should_stop() or time.monotonic() > deadline

    try:
        with Executor(server, ExecMode.CHECK, should_stop=is_late) as executor:
            executor.measure([b""])  # One that starts threads finishes its start-up in a run.
            return read_server_report(executor.channel.raw.server).listeners
    except StartupError as error:
        return error.listeners
    except (KrakenError, StoppedError):
        return []


def describe_listeners(listeners: list[str]) -> tuple[str, str]:
    """Returns a sentence that says that a target is a server, and one that says how to fuzz it."""
    which = "" if len(listeners) == 1 else ", or with another of those"
    return (
        f"It is a server, which listens on {' and '.join(listeners)}.",
        f"Fuzz it with --socket {listeners[0]}{which} (`socket` in the API). No port is opened.",
    )
