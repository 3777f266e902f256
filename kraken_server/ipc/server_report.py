"""What the emulation of a server's sockets has reported. The server could have written it."""

from itertools import pairwise
from typing import NamedTuple

from kraken_server.ipc import protocol
from kraken_server.ipc.records import ServerReplies
from kraken_server.util.text import printable

AUTO = "auto"


class ServerReport(NamedTuple):
    """What a server has done so far with sockets and files."""

    listeners: list[str]  # Each is named as the setting `socket` takes it.
    is_listening: bool  # on the chosen socket
    redirected: list[str]  # These files are written in the scratch folder instead.


def read_server_report(raw: protocol.ServerReport) -> ServerReport:
    """Reads the report in a channel."""
    listeners = [printable(name.value) for name in raw.listeners[: raw.listener_count]]
    redirected = [printable(path.value) for path in raw.redirected[: raw.redirected_count]]
    return ServerReport(listeners, bool(raw.type), redirected)


def read_replies(raw: protocol.ServerReport, socket: str, has_replies: bool) -> ServerReplies:
    """Returns the socket of the last run, and its replies if those were kept."""
    if socket == AUTO:
        socket = next(iter(read_server_report(raw).listeners), socket)
    if not has_replies:
        return ServerReplies(socket)
    ends = [min(end, protocol.REPLY_BYTES) for end in raw.reply_ends[: raw.sent_count + 1]]
    replies = [bytes(memoryview(raw.replies)[start:end]) for start, end in pairwise([0, *ends])]
    return ServerReplies(socket, replies, raw.full_reads[: raw.full_read_count])
