from pathlib import Path

from kraken_server.ipc.executor import Executor
from kraken_server.ipc.parts import join_messages
from kraken_server.ipc.records import ExecMode, Target
from kraken_server.ipc.server_report import read_replies
from kraken_server.store.input_files import write_input
from tests.support import bugs_in

TCP = "tcp:7070"
SOCKETS = {"udp": "udp:7070", "unix": "unix:shop.sock"}
STEPS = [b"LOGIN", b"ORDER", b"REFUND"]


def replay(program, style, *conversations, socket=TCP, **fields):
    """Returns the outcome and the replies of each conversation, from one start of the server."""
    target = Target(command=[str(program), style], socket=socket, **fields)
    found = []
    with Executor(target, ExecMode.REPLAY) as executor:
        for messages in conversations:
            (outcome,) = executor.measure([join_messages(messages)]).outcomes
            found.append((outcome, read_replies(executor.channel.raw.server, socket, True).by_turn))
    return found


def seed_folder(folder, messages):
    folder.mkdir()
    write_input(folder / "seed", join_messages(messages), Path.write_bytes)
    return folder


def messages_of(folder):
    (bug,) = bugs_in(folder)
    return [turn["text"] for turn in bug["conversation"]["turns"] if turn["sender"] == "client"]
