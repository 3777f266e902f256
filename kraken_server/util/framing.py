"""Frames the messages between Kraken's processes: a 4-byte length, and then MessagePack."""

import struct
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:  # Workers do not load asyncio.
    import asyncio

HEADER = struct.Struct("<I")


class Message(msgspec.Struct, tag=True):
    """The base of all messages. Each is tagged with the name of its class."""


def frame(message: Message) -> bytes:
    """Encodes a message, with its length in front."""
    body = msgspec.msgpack.encode(message)
    return HEADER.pack(len(body)) + body


async def read_frame(reader: "asyncio.StreamReader") -> bytes | None:
    """Returns the body of the next message, or None if the other end has closed the connection."""
    try:
        (size,) = HEADER.unpack(await reader.readexactly(HEADER.size))
        return await reader.readexactly(size)
    except (EOFError, ConnectionError):
        return None
