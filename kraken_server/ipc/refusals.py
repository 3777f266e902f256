"""What the sandbox refused a traced run, and the flags that would allow it."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from kraken_server.ipc import protocol
from kraken_server.util.text import printable

# A refused read is not traced, so this is said whenever one may explain a failure.
ABOUT_ISOLATION = (
    "This target can read only its own uploads. If it needs another file, push that file's folder "
    "as --cwd."
)

_WORDS = {
    protocol.RefusalKind.NETWORK_SOCKET: ("a network socket", "--network"),
    protocol.RefusalKind.LOCAL_SOCKET: ("a Unix socket", "--network"),
    protocol.RefusalKind.SHARED_MEMORY: ("shared memory or a message queue", "--no-confinement"),
    protocol.RefusalKind.IO_URING: ("io_uring", "--no-confinement"),
}
_SOCKETS = (protocol.RefusalKind.NETWORK_SOCKET, protocol.RefusalKind.LOCAL_SOCKET)
# The C library tries a Unix socket for logging and for looking up users, and event loops try
# io_uring. They do without.
_ROUTINE = (protocol.RefusalKind.LOCAL_SOCKET, protocol.RefusalKind.IO_URING)


class Refusal(NamedTuple):
    """Something that the sandbox refused, and the flag that allows it."""

    what: str
    flag: str
    is_routine: bool = False

    @property
    def is_socket(self) -> bool:
        """Whether a socket was refused."""
        return self.flag == "--network"


def read_refusals(channel: protocol.Channel) -> list[Refusal]:
    """Returns the refusals that the host has written in the channel."""
    refusals, trace = [], channel.syscall_trace
    redirected = {path.value for path in channel.server.redirected} - {b""}
    for row in trace.refusals[: trace.refusal_count]:
        # A server is given other files, and only the C library's lookups ask it for real sockets.
        if row.path in redirected or (channel.setup.socket and row.kind in _SOCKETS):
            continue
        if words := _WORDS.get(row.kind):
            refusals.append(Refusal(*words, row.kind in _ROUTINE))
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
