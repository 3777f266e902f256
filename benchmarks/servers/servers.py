"""The servers, with their commands and their seeds."""

import os
import struct
from pathlib import Path
from typing import NamedTuple

from benchmarks.programs import RECIPES
from benchmarks.work import WORK, digest, run, update

HERE = Path(__file__).parent
FOLDER = WORK / "servers"


class Server(NamedTuple):
    """A server, which runs in the folder of its name here."""

    name: str
    socket: str
    arguments: list[str]
    seeds: list[list[bytes]]

    @property
    def command(self) -> list[str]:
        """The command that starts it."""
        return [os.path.realpath(FOLDER / self.name / "server"), *self.arguments]

    def build(self) -> None:
        """Builds it with kraken-cc, unless that has been done."""
        run(["bash", RECIPES / "fetch.sh", HERE / "SHA256SUMS"])
        command = ["bash", str(HERE / "build.sh"), self.name, str(FOLDER / self.name)]
        inputs = digest([HERE / "build.sh", HERE / "SHA256SUMS"])
        update(FOLDER / f"{self.name}.built", inputs, self.name, lambda: run(command))


def _query(name: str, kind: int) -> bytes:
    labels = b"".join(bytes([len(each)]) + each.encode() for each in [*name.split("."), ""])
    return struct.pack("!6H", 0x1234, 0x0100, 1, 0, 0, 0) + labels + struct.pack("!2H", kind, 1)


def _packet(kind: int, *fields: bytes | str) -> bytes:
    """Returns a short MQTT packet. A string goes after its length."""
    body = b"".join(
        struct.pack("!H", len(each)) + each.encode() if isinstance(each, str) else each
        for each in fields
    )
    return bytes([kind, len(body)]) + body


def _get(path: str) -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n".encode()


_CONNECT = _packet(0x10, "MQTT", b"\x04\x02\x00\x3c", "client")
_SUBSCRIBE = _packet(0x82, b"\x00\x01", "room/+", b"\x00")
# dnsmasq gets one query for an address for each name in its configuration, and for one other.
_NAMES = (
    *(
        f"{host}example.test"
        for host in ("www.", "", "alias.", "self.", "_sip._udp.", "_http._tcp.")
    ),
    *("a.wild.test", "a.local.test", "host-192-0-2-7.pool.test", "elsewhere.test"),
)
_MODULES = str(FOLDER / "lighttpd/source/build/build")

# Each has its default start: dnsmasq and lighttpd daemonise, and two of them drop privileges.
SERVERS = {
    each.name: each
    for each in (
        Server(
            "dnsmasq",
            "udp:5353",
            ["-C", "server.conf", "--pid-file="],
            [[_query(name, 1)] for name in _NAMES] + [[_query("1.2.0.192.in-addr.arpa", 12)]],
        ),
        Server(
            "lighttpd",
            "tcp:8080",
            ["-f", "server.conf", "-m", _MODULES],
            [[_get("/")], [_get("/files/notes.txt"), _get("/missing")]],
        ),
        Server(
            "mosquitto",
            "tcp:1883",
            ["-c", "server.conf"],
            [[_CONNECT, _SUBSCRIBE, _packet(0x30, "room/1", b"21.5"), _packet(0xE0)]],
        ),
    )
}
