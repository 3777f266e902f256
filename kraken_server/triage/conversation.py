"""Describes a server's crash as the messages that led to it, and the replies to them."""

from collections.abc import Mapping
from itertools import zip_longest

from kraken_server.ipc.parts import split_messages
from kraken_server.ipc.records import Fault
from kraken_server.models import Conversation, Sender, Turn
from kraken_server.util.text import hide_values

_SHOWN_BYTES = 256  # of each message and reply


def describe_conversation(fault: Fault, variables: Mapping[str, str]) -> Conversation | None:
    """Returns a fault's conversation, if it has one, with the values of `variables` hidden."""
    if not fault.server_replies:
        return None
    greeting, *replies = fault.server_replies.by_turn or [b""]
    turns = [_turn(Sender.SERVER, greeting, variables)]
    for message, reply in zip_longest(split_messages(fault.data), replies, fillvalue=b""):
        turns += [_turn(Sender.CLIENT, message, {}), _turn(Sender.SERVER, reply, variables)]
    shown = [turn for turn in turns if turn.size or turn.sender is Sender.CLIENT]
    return Conversation(socket=fault.server_replies.socket, turns=shown)


def _turn(sender: Sender, data: bytes, variables: Mapping[str, str]) -> Turn:
    # Values are hidden first, so that none is cut in two or changed by an escape.
    text = hide_values(data.decode(errors="surrogateescape"), variables)
    raw = text.encode(errors="surrogateescape")
    escaped = raw[:_SHOWN_BYTES].decode("latin-1").encode("unicode_escape").decode()
    return Turn(sender=sender, size=len(data), text=escaped, is_cut=len(raw) > _SHOWN_BYTES)
