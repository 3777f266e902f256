"""What the sandbox refused a traced run, and the flags that would allow it."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from kraken_server.ipc import protocol
from kraken_server.util.text import printable

_WORDS = {
    protocol.RefusalKind.NETWORK_SOCKET: ("a network socket", "--network"),
    protocol.RefusalKind.LOCAL_SOCKET: ("a Unix socket", "--network"),
    protocol.RefusalKind.SHARED_MEMORY: ("shared memory or a message queue", "--no-confinement"),
}


class Refusal(NamedTuple):
    """Something that the sandbox refused, and the flag that allows it."""

    what: str
    flag: str
    # The C library tries a Unix socket for logging and for looking up users, and does without.
    is_routine: bool = False


def read_refusals(trace: protocol.SyscallTrace) -> list[Refusal]:
    """Returns the refusals that the host has written in the channel."""
    refusals = []
    for row in trace.refusals[: trace.refusal_count]:
        if words := _WORDS.get(row.kind):
            refusals.append(Refusal(*words, row.kind == protocol.RefusalKind.LOCAL_SOCKET))
        else:
            path = printable(row.path)
            folder = os.path.dirname(path) if os.path.isabs(path) else "FOLDER"
            refusals.append(Refusal(f"a write to {path}", f"--writable {folder}"))
    return refusals


def describe_refusals(refusals: Sequence[Refusal]) -> tuple[str, str]:
    """Returns a sentence that names the refusals, and one that says how to allow them."""
    things = " and ".join(refusal.what for refusal in refusals)
    flags = " and ".join(dict.fromkeys(refusal.flag for refusal in refusals))
    return f"The sandbox refused it {things}.", f"If it needs that, allow it with {flags}."
