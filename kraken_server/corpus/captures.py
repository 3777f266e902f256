"""Reads what clients have sent from a packet capture, in the pcap or pcapng format."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import dpkt

Endpoint = tuple[bytes, int]  # an address and a port

_ERRORS = (dpkt.Error, ValueError, IndexError, AttributeError, struct.error, MemoryError)
_SEQUENCE_SPACE = 1 << 32


def _raw_ip(frame: bytes) -> Any:
    return (dpkt.ip6.IP6 if frame[0] >> 4 == 6 else dpkt.ip.IP)(frame)


# These decode a frame, by the number of its link type.
_LINKS: dict[int, Callable[[bytes], Any]] = {
    1: dpkt.ethernet.Ethernet,
    113: dpkt.sll.SLL,  # `tcpdump -i any` writes this one or the next.
    276: dpkt.sll2.SLL2,
    **dict.fromkeys((0, 108), lambda frame: _raw_ip(frame[4:])),  # the loopback of BSD and Windows
    **dict.fromkeys((12, 101, 228, 229), _raw_ip),
}


@dataclass
class _Flow:
    """What one client has sent on one connection, or from one port."""

    kind: str
    server: Endpoint
    first_sequence: int | None = None
    # These are the payloads, by their offset in a stream or their number. A flag says whether one
    # ends a message.
    pieces: dict[int, tuple[bytes, bool]] = field(default_factory=dict)

    def add(self, segment: Any) -> None:
        """Adds one of the client's segments or datagrams. They may be repeated or out of order."""
        if self.kind == "udp":
            self.pieces[len(self.pieces)] = bytes(segment.data), True
            return
        if self.first_sequence is None:
            self.first_sequence = segment.seq - _SEQUENCE_SPACE // 2
        offset = (segment.seq - self.first_sequence) % _SEQUENCE_SPACE
        if len(segment.data) > len(self.pieces.get(offset, [b""])[0]):
            self.pieces[offset] = bytes(segment.data), bool(segment.flags & dpkt.tcp.TH_PUSH)

    def messages(self) -> list[bytes]:
        """Returns a message for each datagram, or for each write to a stream."""
        found: list[bytes] = []
        waiting, end = bytearray(), 0
        for offset, (data, is_last) in sorted(self.pieces.items()):
            waiting += data[max(0, end - offset) :] if self.kind == "tcp" else data
            end = max(end, offset + len(data))
            if is_last:
                found.append(bytes(waiting))
                waiting.clear()
        return list(filter(None, [*found, bytes(waiting)]))


def read_capture(stream: IO[bytes], socket: str) -> tuple[list[list[bytes]], str | None]:
    """Returns the messages of each client, and what is wrong with the capture, if anything.

    If some clients talked to the socket's port, only those count. A capture may also have been
    made with the server on another port.
    """
    flows: list[_Flow] = []
    latest: dict[tuple[str, Endpoint, Endpoint], _Flow] = {}
    kind, _, port = socket.partition(":")
    problem = None
    try:
        reader = dpkt.pcap.UniversalReader(stream)
        if not (decode := _LINKS.get(reader.datalink())):
            return [], f"has the link type {reader.datalink()}, which Kraken cannot read"
        for packet, is_whole in _packets(reader, decode):
            problem = problem if is_whole else "has packets that are cut short"
            _add_packet(flows, latest, packet, port)
    except _ERRORS:
        problem = "is damaged or cut short, so only its start is used"
    flows = [flow for flow in flows if flow.pieces and kind in (flow.kind, "unix", "auto")]
    flows = [flow for flow in flows if str(flow.server[1]) == port] or flows
    if not flows:
        problem = problem or f"has nothing that a client could send to {socket}"
    return [flow.messages() for flow in flows], problem


def _packets(reader: Any, decode: Callable[[bytes], Any]) -> Iterator[tuple[Any, bool]]:
    """Yields each IP packet that holds TCP or UDP, and whether all of it was captured."""
    for _, frame in reader:
        try:
            packet = decode(frame)
        except _ERRORS:
            continue  # It is of another protocol.
        while isinstance(packet, dpkt.Packet) and not isinstance(packet, dpkt.ip.IP | dpkt.ip6.IP6):
            packet = packet.data
        if isinstance(getattr(packet, "data", None), dpkt.tcp.TCP | dpkt.udp.UDP):
            is_v4 = isinstance(packet, dpkt.ip.IP)
            yield packet, len(packet) >= (packet.len if is_v4 else packet.plen)


def _add_packet(
    flows: list[_Flow], latest: dict[tuple[str, Endpoint, Endpoint], _Flow], packet: Any, port: str
) -> None:
    segment = packet.data
    kind = "tcp" if isinstance(segment, dpkt.tcp.TCP) else "udp"
    source, destination = (packet.src, segment.sport), (packet.dst, segment.dport)
    flags = segment.flags & (dpkt.tcp.TH_SYN | dpkt.tcp.TH_ACK) if kind == "tcp" else 0
    flow = latest.get((kind, source, destination))
    if flags != dpkt.tcp.TH_SYN and not flow:
        # Without a connection's first packet, the client is whoever speaks first.
        is_reply = flags & dpkt.tcp.TH_SYN or str(source[1]) == port != str(destination[1])
        if is_reply or (kind, destination, source) in latest:
            return
    if flags == dpkt.tcp.TH_SYN or not flow:
        flows.append(flow := _Flow(kind, destination))
        latest[kind, source, destination] = flow
    if segment.data:
        flow.add(segment)
