"""What goes to an executor and what comes back, as checked values that can cross a socket."""

from enum import StrEnum
from operator import add

from msgspec import Struct
from msgspec.structs import replace

from kraken_server.ipc.protocol import MAX_INPUT, STAGE_NAMES, Fallback, Outcome, RunnerKind

SANITIZED_SLOWDOWN = 5


class ExecMode(StrEnum):
    """What an executor runs its target for."""

    FUZZ = "fuzz"
    SEED = "seed"
    CHECK = "check"  # Every fault is reported, and coverage is of no interest.
    REPLAY = "replay"  # As for CHECK, but each input gets a fresh process, whose stderr is kept.
    TRACE = "trace"  # As for REPLAY, and the host also watches the target's system calls.
    HELP = "help"  # As for REPLAY, and a run with options has its stdout kept too.
    STANDALONE = "standalone"  # This is one run of a program that our compilers did not build.

    @property
    def is_triage(self) -> bool:
        """Whether its runs are for examining faults, and not for coverage."""
        return self not in (ExecMode.FUZZ, ExecMode.SEED)

    @property
    def is_replay(self) -> bool:
        """Whether each input gets a fresh process, whose stderr is kept."""
        return self in (ExecMode.REPLAY, ExecMode.TRACE, ExecMode.HELP)


class Sandbox(Struct, frozen=True, kw_only=True):
    """What a target may reach from inside its sandbox."""

    is_on: bool = True
    network: bool = False
    is_isolated: bool = False  # It may read only what is `readable`, and the system's files.
    writable: list[str] = []
    hidden: list[str] = []
    readable: list[str] = []  # These may be read although they are in a hidden folder.


class OptionForms(Struct, frozen=True):
    """An option that is fuzzed, and the ways to give it that the engine starts from."""

    parts: list[bytes]  # Each is an option's part of an input; see option_input.py.
    subcommand: bytes | None = None  # This is the subcommand that it needs.


class Target(Struct, frozen=True, kw_only=True):
    """All that is needed to start a target: its command, limits and sandbox."""

    command: list[str]
    environment: dict[str, str] = {}
    cwd: str | None = None
    extension: str = ""  # This is the input file's extension.
    max_len: int = MAX_INPUT
    runner: RunnerKind = RunnerKind.AUTO
    memory_bytes: int = 2 << 30
    run_limit_ms: int = 1000
    hang_limit_ms: int = 1000
    calibrates: bool = False  # If so, the time limit of a run follows the corpus's speed.
    dictionary: list[bytes] = []
    repeatable: bool = False
    pinning: bool = True
    without: int = 0  # These bits are the techniques that are turned off.
    sandbox: Sandbox = Sandbox()
    leaks: bool = False  # Leaks are looked for if this is set and it has LeakSanitizer.
    suppressing: list[str] = []  # It has suppressions for these sanitizers, such as "lsan".
    symbolizer: str = ""  # The sanitizers use this to match suppressions to functions.
    twins: list[str] = []  # These are sanitized builds of the program.
    option_index: int = 0  # An input's options go before this argument. With 0, they are ignored.
    options: list[OptionForms] = []  # With none, only the input file is mutated.
    socket: str = ""  # If this is set, the target is a server, and an input is a conversation.

    def variants(self) -> list["Target"]:
        """Returns the target and then its sanitized builds. A fault names one by its index."""
        twin = replace(
            self,
            twins=[],
            run_limit_ms=self.run_limit_ms * SANITIZED_SLOWDOWN,
            hang_limit_ms=self.hang_limit_ms * SANITIZED_SLOWDOWN,
        )
        return [self, *(replace(twin, command=[path, *self.command[1:]]) for path in self.twins)]


class Module(Struct, frozen=True):
    """An instrumented executable or library, and its place in the coverage map."""

    id: bytes
    first_edge: int
    edge_count: int
    first_region: int
    region_count: int
    has_regions: bool
    path: bytes

    @property
    def identity(self) -> tuple[bytes, int, int]:
        """What tells this module from others, wherever it lies in the map."""
        return self.id, self.edge_count, self.region_count

    @property
    def is_code(self) -> bool:
        """Whether it has a file. If not, it holds extra counters, which only guide the search."""
        return bool(self.path)


class Find(Struct, frozen=True):
    """An input with a feature that its worker had not seen, and its coverage."""

    data: bytes
    features: bytes  # These are 32-bit numbers, as are the regions.
    regions: bytes
    cost_ns: int
    new_count: int = 0  # This many of its first features were new to whoever last looked.
    new_edge_count: int = 0  # This many of those were on edges that the corpus lacked.
    job: int = 0
    parent: int | None = None  # This is an earlier find of the batch, or None for the job's input.
    replaces: int | None = None  # It has this entry's own features, in fewer bytes.


class RawFrame(Struct, frozen=True):
    """A frame of a stack, before it is symbolised."""

    path: bytes | None
    offset: int
    instrumented: bool


class ServerReplies(Struct, frozen=True):
    """The socket on which a server was talked to, and what it said."""

    socket: str
    # In a replay, these are what it sent before any message, and after each one that it was sent.
    by_turn: list[bytes] = []
    full_reads: list[int] = []  # At these places in the stream, a read filled the server's buffer.


class Fault(Struct, frozen=True):
    """A run that crashed, hung or used too much memory, as the engine reported it."""

    data: bytes
    key: int
    outcome: Outcome
    signal: int
    address: int
    stack_exhausted: bool
    frames: list[RawFrame]
    report: bytes
    loop: list[RawFrame] = []  # These are the edges that a hang kept taking.
    loop_frame: int = 0  # They are all in this frame's function.
    variant: int = 0
    is_guessed: bool = False  # It is not known for sure which frames are instrumented.
    in_child: bool = False  # It happened in a process that the run had started.
    was_killed: bool = False  # A SIGKILL that was not Kraken's ended it.
    server_replies: ServerReplies | None = None  # Only a server's fault has these.


class RunnerFallback(Struct, frozen=True):
    """Says why the fork runner has taken over from the rewind runner."""

    reason: Fallback
    system_call: int | None = None


class BatchResult(Struct):
    """What one batch of runs did and found."""

    runs: int = 0
    finds: list[Find] = []
    faults: list[Fault] = []
    suspected_hangs: list[Fault] = []  # These runs were cut short, and had no second try.
    exits: list[Fault] = []  # In these runs, a harness called exit().
    fault_hits: dict[int, int] = {}  # This counts the hits of each fault's key.
    outcomes: list[Outcome] = []  # There is one for each job that was reached, in order.
    fallback: RunnerFallback | None = None
    server_notes: int = 0  # These are bits of ServerNote.
    work: int = 0  # This counts the runs, each weighed by its edge hits.
    cpu_ns: int = 0
    rejected: int = 0  # The harness rejected this many inputs.
    timeouts: int = 0
    probed: int = 0  # This counts the features of the inputs that were run twice.
    unsteady: int = 0  # This many of those differed between the two runs.
    false_starts: int = 0  # The target crashed this many times before it started.
    # These have one number for each of STAGE_NAMES. They are all zero in a measuring batch.
    stage_runs: tuple[int, ...] = (0,) * len(STAGE_NAMES)
    stage_finds: tuple[int, ...] = (0,) * len(STAGE_NAMES)
    stage_ns: tuple[int, ...] = (0,) * len(STAGE_NAMES)

    def add(self, other: "BatchResult") -> None:
        """Adds another batch's counts and faults to these. Its finds and outcomes are left out."""
        for name in (*COUNTS, *FAULT_LISTS):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for name in ("stage_runs", "stage_finds", "stage_ns"):
            setattr(self, name, tuple(map(add, getattr(self, name), getattr(other, name))))
        for key, hits in other.fault_hits.items():
            self.fault_hits[key] = self.fault_hits.get(key, 0) + hits
        self.fallback = self.fallback or other.fallback
        self.server_notes |= other.server_notes


FAULT_LISTS = ("faults", "suspected_hangs", "exits")
COUNTS = ("runs", "work", "cpu_ns", "rejected", "timeouts", "probed", "unsteady", "false_starts")
