"""The messages between a worker pool and its workers."""

from collections.abc import Callable

import msgspec
import numpy as np

from kraken_server.ipc.coverage_map import ModuleMap
from kraken_server.ipc.records import BatchResult, Fault, Target
from kraken_server.strategy.ant_colony import Indices
from kraken_server.strategy.directed import Goal
from kraken_server.util.framing import Message


class Update(Message):
    """The state of the campaign, sent whenever it changes."""

    degree: int  # Workers in slots from this one on are paused.
    modules: ModuleMap | None = None  # It is sent if it has changed, or was asked for.


class Guidance(Message):
    """What steers the search, and can change while a worker runs."""

    tokens: list[bytes]  # This is the whole dictionary.
    goals: tuple[Goal, ...] = ()  # If there are any, every other batch aims at them.
    sites: tuple[list[int], ...] = ()  # These are each variant's comparisons at the goals.


class Lease(Message):
    """Allows a number of runs, when runs are budgeted. Unused runs go back with the report."""

    runs: int


class Stop(Message):
    """Asks a worker to report its last batch and exit."""


class Learnt(Message):
    """What a worker has learnt about a build. It sends this as it stops, for later workers."""

    search: bytes  # Only the engine looks inside.
    pheromones: bytes  # There is a float for each of the corpus's first entries.

    def of_entries(self, kept: Indices) -> "Learnt":
        """Returns the same for a corpus that has only these entries, which are in order."""
        pheromones = np.frombuffer(self.pheromones)
        return Learnt(self.search, pheromones[kept[kept < len(pheromones)]].tobytes())


class Start(Message):
    """The first message to a worker, which says what to fuzz."""

    target: Target
    slot: int
    seed: int
    shared_corpus: int  # This is a descriptor that the worker inherits.
    leased: bool
    update: Update
    learnt: Learnt | None = None


class Report(Message):
    """What a worker's batch has run and found."""

    entries: list[int]  # These are the corpus entries that the jobs fuzzed.
    result: BatchResult
    seconds: float = 0  # This is the time that the report covers.
    entry_count: int = 0  # This is how much of the corpus the worker knew.


class Faults(Message):
    """Faults that are sent ahead of their batch's report, so that they reach the disk sooner."""

    faults: list[Fault]


class ModulesLoaded(Message):
    """Says that the target has loaded more modules. An `Update` then gives their places."""

    modules: ModuleMap


class Alive(Message):
    """Shows that a worker has not frozen, when it has had nothing else to say for a while."""


class Restarted(Message):
    """The target's forkserver was lost, and is being replaced."""


class Failed(Message):
    """Says why a worker cannot work, just before it exits."""

    cause: str
    remedy: str
    stderr: str


ToWorker = Start | Update | Guidance | Lease | Stop
Observer = Callable[[Report], None]
ToPool = Report | Faults | ModulesLoaded | Alive | Restarted | Failed | Learnt

decode_for_worker = msgspec.msgpack.Decoder(ToWorker).decode
decode_for_pool = msgspec.msgpack.Decoder(ToPool).decode
