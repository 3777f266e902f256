"""Starts a server, and replays a conversation with it through a real socket.

Usage: python3 send_messages.py SOCKET FOLDER COMMAND [ARGUMENT]...

FOLDER has the numbered messages. Bugs' bundles include this file, so it needs only Python 3.6. It
talks to no server but the one that it starts, and where it may, it gives that a network of its own.
"""

import contextlib
import ctypes
import fcntl
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path
from typing import Iterator, List, Sequence  # noqa: UP035

PAUSE_S = 0.3  # A reply is taken to be whole after this much silence.

_NEW_USER, _NEW_NETWORK, _SUBREAPER = 0x10000000, 0x40000000, 36
_SET_INTERFACE_FLAGS, _UP = 0x8914, 0x1
_LISTENING = {"tcp": "0A", "udp": "07"}  # as /proc/net shows it
_LIBC = ctypes.CDLL(None)


def enter_private_network() -> bool:
    """Gives this process a network with only a loopback, and returns whether that was allowed."""
    user, group = os.geteuid(), os.getegid()
    if _LIBC.unshare(_NEW_NETWORK) != 0:
        if _LIBC.unshare(_NEW_USER | _NEW_NETWORK) != 0:
            return False
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    with contextlib.suppress(OSError):
        Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
    return True


def loopback_of(name: str) -> str:
    """Returns the address at which something listens on a socket, or nothing."""
    kind, _, place = name.partition(":")
    if kind == "unix":
        lines = Path("/proc/net/unix").read_text(errors="replace").splitlines()
        return place if any(line.endswith(f" {place}") for line in lines) else ""
    for table, address in ((kind, "127.0.0.1"), (f"{kind}6", "::1")):
        with contextlib.suppress(OSError):
            for row in map(str.split, Path("/proc/net", table).read_text().splitlines()):
                if row[1].endswith(f":{int(place):04X}") and row[3] == _LISTENING[kind]:
                    return address
    return ""


def connect(name: str) -> socket.socket:
    """Connects to a socket that is listening."""
    kind, _, place = name.partition(":")
    if kind != "unix":
        address = loopback_of(name)
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        client = socket.socket(family, socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM)
        client.connect((address, int(place)))
        return client
    for form in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET, socket.SOCK_DGRAM):
        client = socket.socket(socket.AF_UNIX, form)
        client.bind("")  # A datagram's reply needs an address to go to.
        if client.connect_ex("\0" + place[1:] if place[0] == "@" else place) == 0:
            return client
        client.close()
    raise ConnectionRefusedError(name)


def converse(client: socket.socket, messages: Sequence[bytes], pause_s: float) -> Iterator[bytes]:
    """Yields what the server says before any message, after each one, and after the hang-up."""
    yield _read_reply(client, pause_s)
    for message in messages:
        with contextlib.suppress(OSError):
            client.sendall(message)
        yield _read_reply(client, pause_s)
    if client.type != socket.SOCK_DGRAM:
        with contextlib.suppress(OSError):
            client.shutdown(socket.SHUT_WR)
        yield _read_reply(client, pause_s)


def _read_reply(client: socket.socket, pause_s: float) -> bytes:
    reply = b""
    with contextlib.suppress(OSError):
        while select.select([client], [], [], pause_s)[0]:
            piece = client.recv(1 << 16)
            reply += piece
            if not piece:
                break
    return reply


def adopt_orphans() -> None:
    """Makes a server that daemonises stay a child of this process."""
    _LIBC.prctl(_SUBREAPER, 1, 0, 0, 0)


def children() -> List[int]:  # noqa: UP006
    """Returns the ids of this process's children."""
    return list(map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()))


def _reap() -> int:
    """Collects the processes that have ended, and returns a shell's status for the worst."""
    worst = 0
    for child in children():
        status = os.waitpid(child, os.WNOHANG)[1]
        code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        worst = max(worst, code)
    return worst


def main(name: str, folder: str, *command: str) -> int:
    """Returns the server's exit status if it has failed, or else ends it and returns 0."""
    paths = sorted(Path(folder).iterdir(), key=lambda path: int(path.name))
    messages = [path.read_bytes() for path in paths]
    is_private = not name.startswith("unix:") and enter_private_network()
    if not is_private and loopback_of(name):
        sys.exit(f"Something already listens on {name}. Stop it first.")
    adopt_orphans()
    is_debugged, status = Path(command[0]).name == "gdb", 0
    started = subprocess.Popen(command)
    if is_debugged:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the debugger.
    try:
        while children() and not loopback_of(name):
            time.sleep(0.01)
            status = max(status, _reap())
        if not children():
            sys.stderr.write(f"The server ended before it listened on {name}.\n")
            return status
        for number, reply in enumerate(converse(connect(name), messages, PAUSE_S)):
            lines = [f"< {reply!r}"] if reply else []
            lines += [f"> {message!r}" for message in messages[number : number + 1]]
            sys.stderr.write("".join(f"{line}\n" for line in lines))
        if is_debugged:
            return started.wait()
        time.sleep(3 * PAUSE_S)  # A sanitizer needs time for its report.
        return max(status, _reap())
    finally:
        while children():
            for child in children():
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
