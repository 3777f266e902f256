"""What the daemon and its Ray driver say to each other."""

import msgspec

from kraken_server.framing import Message
from kraken_server.resources import NodeState


class Member(msgspec.Struct):
    """A node of the cluster."""

    name: str
    address: str
    state: NodeState = NodeState.WAITING
    cores: int = 0
    actor: str | None = None  # if it is ready; another one has none of the last one's stations
    error: str | None = None


class Roll(Message):
    """Also shows that the head is answering."""

    members: list[Member]


class Parcel(Message):
    """To an actor, or its answer. None ends it, or says that it has ended."""

    actor: str
    body: bytes | None


class Failure(Message):
    cause: str


decode_for_daemon = msgspec.msgpack.Decoder(Roll | Parcel | Failure).decode
decode_for_driver = msgspec.msgpack.Decoder(Parcel).decode
