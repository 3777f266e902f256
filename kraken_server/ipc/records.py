"""What goes to an executor and what comes back, as checked values that can cross a socket."""

from enum import StrEnum
from operator import add

from msgspec import Struct
from msgspec.structs import replace

from kraken_server.ipc.protocol import MAX_INPUT, STAGE_NAMES, Fallback, Outcome, RunnerKind

SANITIZED_SLOWDOWN = 5


class ExecMode(StrEnum):
    FUZZ = "fuzz"
    SEED = "seed"
    SCREEN = "screen"  # every fault is reported, and coverage is of no interest
    REPLAY = "replay"  # likewise, and every input gets a fresh process, whose stderr is kept
    TRACE = "trace"  # likewise, and the host watches its system calls
    ALONE = "alone"  # one run of a program that our compilers did not build

    @property
    def is_triage(self) -> bool:
        return self not in (ExecMode.FUZZ, ExecMode.SEED)

    @property
    def is_replay(self) -> bool:
        return self in (ExecMode.REPLAY, ExecMode.TRACE)


class Sandbox(Struct, frozen=True, kw_only=True):
    """How a target is confined."""

    is_on: bool = True
    network: bool = False
    writable: list[str] = []
    hidden: list[str] = []
    readable: list[str] = []  # although they are within what is hidden


class Target(Struct, frozen=True, kw_only=True):
    command: list[str]
    environment: dict[str, str] = {}
    cwd: str | None = None
    extension: str = ""  # of the input file
    max_len: int = MAX_INPUT
    runner: RunnerKind = RunnerKind.AUTO
    memory_bytes: int = 2 << 30
    run_limit_ms: int = 1000
    hang_limit_ms: int = 1000
    calibrates: bool = False  # the limit for a run then follows the corpus
    dictionary: list[bytes] = []
    repeatable: bool = False
    pinning: bool = True
    without: int = 0  # techniques
    sandbox: Sandbox = Sandbox()
    leaks: bool = False  # look for them, if it has LeakSanitizer
    suppressing: list[str] = []  # the sanitizers, such as "lsan", that it has suppressions for
    symbolizer: str = ""  # with which they match those to functions
    twins: list[str] = []  # sanitized builds of the program

    def variants(self) -> list["Target"]:
        """Itself, and then its twins. A fault names its variant by its place here."""
        twin = replace(
            self,
            twins=[],
            run_limit_ms=self.run_limit_ms * SANITIZED_SLOWDOWN,
            hang_limit_ms=self.hang_limit_ms * SANITIZED_SLOWDOWN,
        )
        return [self, *(replace(twin, command=[path, *self.command[1:]]) for path in self.twins)]


class Module(Struct, frozen=True):
    id: bytes
    first_edge: int
    edge_count: int
    first_region: int
    region_count: int
    has_regions: bool
    path: bytes

    @property
    def identity(self) -> tuple[bytes, int, int]:
        return self.id, self.edge_count, self.region_count


class Find(Struct, frozen=True):
    data: bytes
    features: bytes  # 32-bit numbers, as are the regions
    regions: bytes
    cost_ns: int
    new_count: int = 0  # the first so many features were new to whoever last looked
    new_edge_count: int = 0  # of those, to the manager
    job: int = 0
    parent: int | None = None  # an earlier find of the batch, if not the job's own input
    replaces: int | None = None  # an entry whose own features it has in fewer bytes


class RawFrame(Struct, frozen=True):
    path: bytes | None
    offset: int
    instrumented: bool


class Fault(Struct, frozen=True):
    data: bytes
    key: int
    outcome: Outcome
    signal: int
    address: int
    stack_exhausted: bool
    frames: list[RawFrame]
    report: bytes
    loop: list[RawFrame] = []  # edges that a hang kept taking, all in the function of this frame:
    loop_frame: int = 0
    variant: int = 0
    is_guessed: bool = False  # which frames are instrumented
    in_child: bool = False  # it happened in a process that the run had started
    was_killed: bool = False  # by a SIGKILL that was not Kraken's


class RunnerFallback(Struct, frozen=True):
    """Why the fork runner has taken over from the rewind runner."""

    reason: Fallback
    system_call: int | None = None


class BatchResult(Struct):
    runs: int = 0
    finds: list[Find] = []
    faults: list[Fault] = []
    suspected_hangs: list[Fault] = []  # runs that were cut short, and had no second try
    exits: list[Fault] = []  # runs in which a harness called exit()
    fault_hits: dict[int, int] = {}  # by key
    outcomes: list[Outcome] = []  # of the jobs that were reached, which are always the first ones
    fallback: RunnerFallback | None = None
    work: int = 0  # the runs, each weighed by its edge hits
    cpu_ns: int = 0
    rejected: int = 0  # runs
    timeouts: int = 0
    probed: int = 0  # features of inputs that were run twice,
    unsteady: int = 0  # and those of them that differed
    false_starts: int = 0  # that crashed before a good one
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


FAULT_LISTS = ("faults", "suspected_hangs", "exits")
COUNTS = ("runs", "work", "cpu_ns", "rejected", "timeouts", "probed", "unsteady", "false_starts")
