"""Folders and packet captures become conversations, however they were saved."""

import io
from pathlib import Path

import dpkt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kraken_server.corpus.captures import read_capture
from kraken_server.corpus.conversations import as_conversations
from kraken_server.corpus.seed_files import list_seeds
from kraken_server.errors import KrakenError
from kraken_server.ipc import parts
from tests.servers.support import STEPS, TCP

SYN, ACK, PUSH = dpkt.tcp.TH_SYN, dpkt.tcp.TH_ACK, dpkt.tcp.TH_PUSH | dpkt.tcp.TH_ACK
HOST = bytes([127, 0, 0, 1])


def tcp(source, destination, sequence, flags, data=b""):
    segment = dpkt.tcp.TCP(sport=source, dport=destination, seq=sequence % 2**32, flags=flags)
    segment.data = data
    return bytes(dpkt.ip.IP(src=HOST, dst=HOST, p=6, data=segment))


def udp(source, destination, data):
    datagram = dpkt.udp.UDP(sport=source, dport=destination, ulen=8 + len(data), data=data)
    return bytes(dpkt.ip.IP(src=HOST, dst=HOST, p=17, data=datagram))


START = 2**32 - 8  # The sequence numbers wrap around.
SESSION = [
    tcp(50000, 7070, START, SYN),
    tcp(7070, 50000, 1, SYN | ACK),
    tcp(7070, 50000, 2, PUSH, b"220 shop\r\n"),
    tcp(50000, 7070, START + 1, PUSH, b"LOGIN"),
    tcp(50000, 7070, START + 1, PUSH, b"LOGIN"),  # sent again
    tcp(50001, 22, 1, PUSH, b"of another server"),
    udp(50002, 7070, b"one"),
    udp(7070, 50002, b"reply"),
    udp(50002, 7070, b"two"),
    tcp(50000, 7070, START + 11, PUSH, b"REFUND"),  # out of order
    tcp(50000, 7070, START + 6, ACK, b"ORD"),  # one write in two segments
    tcp(50000, 7070, START + 9, PUSH, b"ER"),
]
HEADERS = {
    1: bytes(12) + b"\x08\0",
    113: bytes(14) + b"\x08\0",
    276: b"\x08\0" + bytes(18),
    0: b"\2\0\0\0",
    101: b"",
}


def capture(packets, link=1, writer=dpkt.pcap.Writer):
    stream = io.BytesIO()
    written = writer(stream, linktype=link)
    for packet in packets:
        written.writepkt(HEADERS.get(link, b"") + packet, 0)
    return stream.getvalue()


def conversations(*paths, socket=TCP):
    names = list(map(str, paths))
    files, notices = as_conversations(list_seeds(names), socket, names)
    return [parts.split_messages(file.read()) for file in files], [n.message for n in notices]


def in_capture(data, socket=TCP):
    Path("session.cap").write_bytes(data)
    return conversations("session.cap", socket=socket)


@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
@pytest.mark.parametrize("link", HEADERS)
def test_a_capture_gives_what_the_client_sent(link, writer):
    data = capture(SESSION, link, writer)
    assert in_capture(data) == ([STEPS], [])
    assert in_capture(data, "udp:7070") == ([[b"one", b"two"]], [])


def test_a_capture_may_be_from_another_port_or_start_late():
    assert in_capture(capture(SESSION), "tcp:80")[0] == [STEPS, [b"of another server"]]
    assert in_capture(capture(SESSION[2:]))[0] == [STEPS]


def test_what_is_wrong_with_a_capture_is_said():
    for data, found, words in (
        (capture(SESSION[:4])[:-70], [], "cut short"),
        (capture([*SESSION[:3], SESSION[3][:-2]]), [[b"LOG"]], "packets that are cut short"),
        (capture(SESSION, link=147), [], "link type 147"),
        (capture(SESSION[6:9]), [], "nothing that a client could send to tcp:7070"),
    ):
        listed, (warning,) = in_capture(data)
        assert (listed, words in warning) == (found, True), warning


@given(st.lists(st.tuples(st.integers(4, 2000), st.integers(0, 255)), max_size=4), st.booleans())
def test_a_damaged_capture_never_raises(changes, is_new):
    data = bytearray(capture(SESSION, writer=dpkt.pcapng.Writer if is_new else dpkt.pcap.Writer))
    for place, byte in changes:
        data[place % len(data)] = byte
    flows, problem = read_capture(io.BytesIO(data), TCP)
    assert flows or problem


@pytest.mark.parametrize("names", ["1 2 10", "01.bin 02.bin 03.bin", "msg9 msg10 msg11"])
def test_a_folder_of_numbered_messages_is_one_conversation(names):
    (folder := Path("seeds/visit")).mkdir(parents=True)
    for name, message in zip([*names.split(), ".DS_Store"], [*STEPS, b"junk"], strict=True):
        (folder / name).write_bytes(message)
    Path("seeds/plain").write_bytes(b"HELP")
    assert conversations("seeds") == ([[b"HELP"], STEPS], [])
    assert STEPS in conversations("seeds/visit/")[0]
    assert len(conversations("seeds", socket=None)[0]) == 5


def test_a_conversation_that_is_too_long_is_cut_with_a_warning():
    (folder := Path("seeds/long")).mkdir(parents=True)
    for number in range(70):
        (folder / str(number)).write_bytes(b"%d" % number)
    (found,), (warning,) = conversations("seeds")
    assert (found[-1], "at most 64 messages" in warning) == (b"63", True)


@given(st.lists(st.binary(max_size=40), min_size=1, max_size=8))
def test_a_stored_conversation_is_a_plain_file_and_the_rest(messages):
    data = parts.join_messages(messages)
    file, rest = parts.detach(data)
    assert (parts.split_messages(data), file) == (messages, b"".join(messages))
    assert parts.attach(file, rest) == data
    assert parts.attach(file + b"edited", rest) == file + b"edited"


def test_a_conversation_that_cannot_be_read_whole_is_named_and_left_out():
    (folder := Path("seeds", "order")).mkdir(parents=True)
    for number, message in enumerate(STEPS):
        (folder / str(number)).write_bytes(message)
    files = list_seeds(["seeds"])
    (folder / "1").unlink()
    seeds, (notice,) = as_conversations(files, TCP, ["seeds"])
    assert (seeds, "seeds/order is left out" in notice.message) == ([], True)
    with pytest.raises(KrakenError, match="Cannot read seeds/order/1"):
        [file.read_or_fail() for file in files]
