"""Messages between Kraken's own processes: MessagePack, behind a 4-byte length."""

import struct
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:  # workers do without it
    import asyncio

HEADER = struct.Struct("<I")


class Message(msgspec.Struct, tag=True):
    pass


def frame(message: Message) -> bytes:
    body = msgspec.msgpack.encode(message)
    return HEADER.pack(len(body)) + body


async def read_frame(reader: "asyncio.StreamReader") -> bytes | None:
    """None once the other end has gone."""
    try:
        (size,) = HEADER.unpack(await reader.readexactly(HEADER.size))
        return await reader.readexactly(size)
    except (EOFError, ConnectionError):
        return None
