"""Inputs with several parts, packed into one string of bytes. executor/engine/parts.h mirrors this.

The parts come end to end, followed by the 32-bit size of each, their number, and a mark. The first
part is the plain file. An input without that ending is a plain file, so any file is a valid input.
"""

import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise

from kraken_server.ipc.protocol import MAX_INPUT, MAX_PARTS

_MARK = b"\xf7\0parts\1"
_END = struct.Struct("I8s")


def split(data: bytes) -> list[bytes]:
    """Returns an input's parts. A plain file has one."""
    if len(data) >= _END.size and data.endswith(_MARK):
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
    parts = [parts[0][: max(0, room)], *parts[1:]]
    sizes = struct.pack(f"{len(parts)}I", *map(len, parts))
    return b"".join([*parts, sizes, _END.pack(len(parts), _MARK)])


def plain(data: bytes) -> bytes:
    """Returns an input's first part, which is a file that can be used without Kraken."""
    return split(data)[0]


def shorten(data: bytes, longest: int) -> bytes:
    """Cuts an input's first part to that length, and keeps the others."""
    if len(data) <= longest:
        return data
    first, *others = split(data)
    return join([first[:longest], *others])
