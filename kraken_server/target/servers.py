"""Checks that a target can be fuzzed as a server, and says what its emulation leaves out."""

import os

from kraken_server.errors import KrakenError, concerning
from kraken_server.ipc.binary_info import binary_info_of
from kraken_server.ipc.protocol import ServerNote
from kraken_server.ipc.server_report import AUTO, ServerReport
from kraken_server.ipc.startup import REBUILD, not_listening
from kraken_server.models import Notice
from kraken_server.settings import Settings
from kraken_server.target.command import split_value, takes_input_file

_NOTES = {
    ServerNote.OUTGOING: (
        "server-outgoing",
        "The server contacts another one. Its connections are refused and its datagrams are "
        "dropped, so the code that handles an answer is not fuzzed.",
        "Fuzz that code with a harness. If the server needs the answer, configure it not to.",
    ),
    ServerNote.OTHER_KIND: (
        "server-other-socket",
        "The server opens a socket that is not TCP, UDP or Unix, such as a raw one. Nothing ever "
        "arrives on it.",
        "Fuzz the code that reads it with a harness.",
    ),
    ServerNote.CHROOT: (
        "server-chroot",
        "The server calls chroot(), which has no effect here, so its paths start at the real root.",
        "Turn that off in its configuration.",
    ),
    ServerNote.HELPERS: (
        "server-helpers",
        "The server starts other processes before its first client. They keep their state from "
        "run to run, and the server is forked for each run, which is slower.",
        "If it can run as one process, have it do so.",
    ),
    ServerNote.EARLY_THREAD: (
        "server-threads",
        "The server starts a thread before its first client, so each run repeats its start-up "
        "from there, which is slower.",
        "If it can run with fewer threads or none, have it do so.",
    ),
    ServerNote.TLS: (
        "server-tls",
        "The server speaks TLS on this socket, so no message gets past the handshake.",
        "Give it a socket without TLS.",
    ),
}


def check_server_settings(settings: Settings) -> None:
    """Raises KrakenError if a `socket` cannot go with the target or the other settings."""
    if not settings.socket:
        return
    binary = binary_info_of(program := settings.command[0])
    with concerning("socket"):
        if binary.is_harness:
            raise KrakenError(f"{program} is a harness, and no server.", "Leave out --socket.")
        if binary.is_afl:
            raise KrakenError(
                f"{program} was built for AFL++, so it cannot have a socket.", REBUILD
            )
        if takes_input_file(settings.command):
            raise KrakenError("A server has no input file.", "Leave out @@, or --socket.")
        if settings.fuzz_options:
            cause = "A server starts only once, so its options cannot be fuzzed."
            raise KrakenError(cause, "Give --no-fuzz-options, and a campaign for each setting.")
        if settings.network:
            cause = "A server's sockets are all emulated, so it cannot be given the network."
            raise KrakenError(cause, "Leave out --network.")


def with_server_folder(settings: Settings) -> Settings:
    """Runs a server in the current folder if its arguments name a file there, as most do."""
    values = (value for _, value in map(split_value, settings.command[1:]))
    names_file = any(os.path.exists(path) and not os.path.isabs(path) for path in values)
    if settings.socket and names_file and not settings.cwd:
        return settings.model_copy(update={"cwd": "."})
    return settings


def check_listeners(program: str, socket: str, report: ServerReport, stderr: str) -> None:
    """Raises KrakenError unless a server that has had a run listens on the one socket."""
    if not report.is_listening:
        raise not_listening(program, socket, report.listeners, stderr)
    if socket == AUTO and report.listeners[1:]:
        cause = f"{program} listens on {' and '.join(report.listeners)}."
        raise KrakenError(cause, "Name one of them with --socket. Each needs its own campaign.")


def server_warnings(socket: str, report: ServerReport) -> list[Notice]:
    """Returns warnings about a server's other sockets, and about the files that it writes."""
    found = []
    if socket != AUTO and (others := [name for name in report.listeners if name != socket]):
        message = f"The server also listens on {' and '.join(others)}, where nothing is sent."
        remedy = "Give each socket a campaign of its own."
        found.append(Notice(code="server-other-listeners", message=message, remedy=remedy))
    if report.redirected:
        message = f"The server writes {', '.join(report.redirected)}, and is given scratch copies."
        remedy = "That is fine for pid files and logs. The real files stay as they are."
        found.append(Notice(code="server-files", message=message, remedy=remedy))
    return found


def explain_notes(notes: int) -> list[Notice]:
    """Returns a warning for each way in which the emulation has differed from a real system."""
    rows = (row for note, row in _NOTES.items() if notes & note)
    return [Notice(code=code, message=message, remedy=remedy) for code, message, remedy in rows]
