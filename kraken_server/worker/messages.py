"""What a node and its workers say to each other."""

from collections.abc import Callable

import msgspec

from kraken_server.ipc.coverage_map import ModuleMap
from kraken_server.ipc.records import BatchResult, Fault, Target
from kraken_server.util.framing import Message


class Update(Message):
    """The state of the campaign, sent whenever it changes."""

    degree: int  # workers in slots from this one on are paused
    modules: ModuleMap | None = None  # if it has changed, or was asked for


class Guidance(Message):
    """What steers the search, and can change while a worker runs."""

    tokens: list[bytes]  # This is the whole dictionary.
    # This has a 32-bit float for each edge. An input is chosen that many times more often, by the
    # heaviest edge that it takes. No weight counts as less than 1, and edges past the end have 1.
    edge_weights: bytes = b""


class Lease(Message):
    """Where runs are budgeted, each batch needs one; unused runs go back with its report."""

    runs: int


class Stop(Message):
    pass


class Start(Message):
    target: Target
    slot: int
    seed: int
    shared_corpus: int  # an inherited descriptor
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


class ModulesLoaded(Message):
    """The target loaded modules that the campaign may not know. The answer has the layout."""

    modules: ModuleMap


class Alive(Message):
    """Sent when there has been nothing else to say for a while."""


class Restarted(Message):
    """The target's forkserver was lost, and is being replaced."""


class Failed(Message):
    cause: str
    remedy: str
    stderr: str


ToWorker = Start | Update | Guidance | Lease | Stop
Observer = Callable[[Report], None]
ToPool = Report | Faults | ModulesLoaded | Alive | Restarted | Failed

decode_for_worker = msgspec.msgpack.Decoder(ToWorker).decode
decode_for_pool = msgspec.msgpack.Decoder(ToPool).decode
