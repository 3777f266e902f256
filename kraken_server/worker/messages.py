"""What a node and its workers say to each other."""

import msgspec

from kraken_server.executor.layout import Layout
from kraken_server.executor.records import BatchResult, Fault, Target
from kraken_server.framing import Message


class Update(Message):
    """The state of the campaign, sent whenever it changes."""

    degree: int  # workers in slots from this one on are paused
    layout: Layout | None = None  # if it has changed, or was asked for


class Lease(Message):
    """Where runs are budgeted, each batch needs one; unused runs go back with its report."""

    runs: int


class Stop(Message):
    pass


class Start(Message):
    target: Target
    slot: int
    seed: int
    arena: int  # an inherited descriptor
    leased: bool
    update: Update


class Report(Message):
    entries: list[int]  # that the jobs fuzzed
    result: BatchResult
    seconds: float = 0  # that it covers
    entry_count: int = 0  # that the worker had taken in


class Faults(Message):
    """Faults that are sent ahead of their batch's report, so that they reach the disk sooner."""

    faults: list[Fault]


class Loaded(Message):
    """The target loaded modules that the campaign may not know. The answer has the layout."""

    layout: Layout


class Alive(Message):
    """Sent when there has been nothing else to say for a while."""


class Restarted(Message):
    """The target's forkserver was lost, and is being replaced."""


class Failed(Message):
    cause: str
    remedy: str
    stderr: str


ToWorker = Start | Update | Lease | Stop
Progress = Report | Faults | Loaded
ToNode = Progress | Alive | Restarted | Failed

decode_for_worker = msgspec.msgpack.Decoder(ToWorker).decode
decode_for_node = msgspec.msgpack.Decoder(ToNode).decode
