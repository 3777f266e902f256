"""Inputs with several parts, packed into one string of bytes. executor/engine/parts.h mirrors this.

The parts come end to end, followed by the 32-bit size of each, their number, and a mark. An input
without that ending is a plain file, so any file is a valid input.

The mark says which of two kinds the input is. In one with options, the first part is the plain
file. In a server's conversation, each part is a message, and the plain file is all of them.
"""

import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise

from kraken_server.ipc.protocol import MAX_INPUT, MAX_PARTS

_MARK = b"\xf7\0parts\1"
_MESSAGES_MARK = b"\xf7\0parts\2"
_END = struct.Struct("I8s")


def split(data: bytes) -> list[bytes]:
    """Returns the parts of an input with options. Any other input has one."""
    return _split(data, _MARK)


def split_messages(data: bytes) -> list[bytes]:
    """Returns the messages of a conversation. Any other input is one message."""
    return _split(data, _MESSAGES_MARK)


def _split(data: bytes, mark: bytes) -> list[bytes]:
    if len(data) >= _END.size and data.endswith(mark):
        count, _ = _END.unpack(data[-_END.size :])
        sizes_at = len(data) - _END.size - 4 * count
        if 2 <= count <= MAX_PARTS and sizes_at >= 0:
            sizes = struct.unpack_from(f"{count}I", data, sizes_at)
            if sum(sizes) == sizes_at:
                return [data[start:end] for start, end in pairwise([0, *accumulate(sizes)])]
    return [data]


def join(parts: Sequence[bytes]) -> bytes:
    """Packs parts into an input. The first is cut short if the input would be too long."""
    if len(parts) == 1:
        return parts[0]
    room = MAX_INPUT - sum(map(len, parts[1:])) - 4 * len(parts) - _END.size
    return _pack([parts[0][: max(0, room)], *parts[1:]], _MARK)


def join_messages(messages: Sequence[bytes]) -> bytes:
    """Packs messages into a conversation. It keeps as many of the first as fit."""
    ends = accumulate(len(message) + 4 for message in messages[:MAX_PARTS])
    count = sum(end + _END.size <= MAX_INPUT for end in ends)
    return _pack(messages[:count], _MESSAGES_MARK) if count > 1 else messages[0][:MAX_INPUT]


def _pack(parts: Sequence[bytes], mark: bytes) -> bytes:
    sizes = struct.pack(f"{len(parts)}I", *map(len, parts))
    return b"".join([*parts, sizes, _END.pack(len(parts), mark)])


def plain(data: bytes) -> bytes:
    """Returns an input's plain file, which can be used without Kraken."""
    return b"".join(split_messages(split(data)[0]))


def detach(data: bytes) -> tuple[bytes, bytes]:
    """Returns an input's plain file, and all else that it has, if anything."""
    file, *others = split(data)
    return (file, join([b"", *others])) if others else (file := plain(data), data[len(file) :])


def attach(file: bytes, rest: bytes) -> bytes:
    """Reverses `detach`. A conversation whose file has changed in length becomes one message."""
    if split_messages(whole := file + rest)[1:]:
        return whole
    return join([file, *split(rest)[1:]])


def shorten(data: bytes, longest: int) -> bytes:
    """Cuts an input's plain file, or each of its messages, to that length."""
    if len(data) <= longest:
        return data
    if (messages := split_messages(data))[1:]:
        return join_messages([message[:longest] for message in messages])
    first, *others = split(data)
    return join([first[:longest], *others])
