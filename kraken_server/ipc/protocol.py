"""The Python mirror of executor/protocol.h, which explains every field."""

from ctypes import Structure, c_char, c_int32, c_uint8, c_uint16, c_uint32, c_uint64
from enum import IntEnum
from typing import Any

MAGIC = 0x4E4B524B
VERSION = 1
NONE = 0x7FFFFFFF
NO_ADDRESS = 0x7FFFFFFFFFFFFFFF
OWN_FILES = ".kraken-"

MAX_INPUT = 1 << 20
MAX_EDGES = 1 << 24
MAX_REGIONS = 1 << 23
MAX_MODULES = 1024
MAX_ENTRIES = 1 << 22
MAX_JOBS = 512
MAX_STAGES = 16
MAX_PARTS = 64
MAX_SITES = 4096
MAX_OPTIONS = 4096
MAX_ARGUMENTS = 1024
OPTION_BYTES = 120
STRINGS_BYTES = 1 << 20
SECOND_SUFFIX = ".second"
OUTPUT_SUFFIX = ".output"
MAX_FAULTS = 8
MAX_FRAMES = 256
MAX_OBJECTS = 32
MAX_LOOP = 64
MAX_REFUSALS = 8
MAX_LISTENERS = 16
SOCKET_BYTES = 128
REPLY_BYTES = 1 << 20
FAULT_KEYS = 1 << 15
ID_BYTES = 32
PATH_BYTES = 1024
TEXT_BYTES = 1 << 16
DICTIONARY_BYTES = 1 << 20
LEARNT_BYTES = 1 << 19
INPUTS_BYTES = 1 << 23
FINDS_BYTES = 1 << 27

# These are the search stages, in the order of the table in executor/engine/stages.h.
STAGE_NAMES = (
    "options",
    "messages",
    "custom_mutator",
    "directed",
    "cmplog",
    "boundaries",
    "value_profile",
    "compressed",
    "checksums",
    "havoc",
    "trim",
    "stability",
)


class ReplyKind(IntEnum):
    """What the host says when a start or a batch is over."""

    READY = 0
    DONE = 1
    DIED = 2
    TIMED_OUT = 3
    OUT_OF_MEMORY = 4


class Protection(IntEnum):
    """The bits for the parts of the sandbox that are in force."""

    FILES = 1
    SECRETS = 2
    NETWORK = 4
    SIGNALS = 8
    PRIVILEGES = 16


class RunnerKind(IntEnum):
    """The ways from one run to the next."""

    AUTO = 0
    HARNESS = 1
    FORK = 2
    REWIND = 3
    AFL = 4


class Fallback(IntEnum):
    """The reasons why the fork runner takes over from the rewind runner."""

    NONE = 0
    SANITIZER = 1
    UNSUPPORTED = 2
    SYSTEM_CALL = 3
    DEATHS = 4
    DISAGREED = 5
    NO_FASTER = 6


class Technique(IntEnum):
    """The bits for the parts of the search that can be turned off."""

    COMPARISONS = 1
    COLOURING = 2
    CHECKSUMS = 4
    VALUE_PROFILE = 8
    BANDITS = 16
    TOKEN_WEIGHTS = 32
    LENGTH_GROWTH = 64
    TRIMMING = 128
    LENGTH_FIELDS = 256
    TEXT = 512
    SPARSE_SCAN = 1024
    SLOW_INPUTS = 2048
    BOUNDARIES = 4096
    COMPRESSED = 8192
    STATES = 16384
    CONFIGURATION = 32768


class Sanitizer(IntEnum):
    """The bits for the sanitizers that a target has."""

    ADDRESS = 1
    MEMORY = 2
    THREAD = 4
    LEAK = 8
    UNDEFINED = 16


class BatchKind(IntEnum):
    """Whether a batch mutates its inputs, or runs them as they are."""

    FUZZ = 0
    MEASURE = 1
    PROBE = 2


class StringKind(IntEnum):
    """What a pair of strings from a probe is."""

    COMPARED = 0
    SHORT_OPTION = 1
    LONG_OPTION = 2
    INTEGERS_AT_SITE = 3
    BUFFERS_AT_SITE = 4


class Outcome(IntEnum):
    """How a run ended."""

    RAN = 0
    REJECTED = 1
    CRASHED = 2
    TIMED_OUT = 3
    OUT_OF_MEMORY = 4


class RefusalKind(IntEnum):
    """The things that the sandbox can refuse."""

    WRITE = 0
    NETWORK_SOCKET = 1
    LOCAL_SOCKET = 2
    SHARED_MEMORY = 3
    IO_URING = 4


class ServerNote(IntEnum):
    """The bits for the ways in which a server's emulation can differ from a real system."""

    OUTGOING = 1
    OTHER_KIND = 2
    CHROOT = 4
    HELPERS = 8
    EARLY_THREAD = 16
    TLS = 32


def _each(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Request(Structure):
    """Asks the host to run a batch, with these time limits."""

    _fields_ = _each(c_uint32, "run_limit_ms hang_limit_ms")


class Reply(Structure):
    """The host's answer to a start or a request."""

    _fields_ = (("kind", c_uint32), ("status", c_int32), ("protections", c_uint32))


class Setup(Structure):
    """The engine's settings, and what it has found out about the target."""

    _fields_ = (
        ("seed", c_uint64),
        *_each(c_uint32, "runner repeatable faults_only replay leaks"),
        *_each(c_uint32, "dictionary_size dictionary_version without"),
        *_each(c_uint32, "max_size option_index option_count site_count keeps_stdout"),
        *_each(c_uint32, "late_setup has_threads first_size sanitizers fallback fallback_call"),
        ("input_path", c_char * PATH_BYTES),
        ("socket", c_char * SOCKET_BYTES),
    )


class Module(Structure):
    """An instrumented executable or library, and its place in the coverage map."""

    _fields_ = (
        ("id", c_uint8 * ID_BYTES),
        *_each(c_uint32, "first_edge edge_count first_region region_count has_regions"),
        ("path", c_char * PATH_BYTES),
    )


class Batch(Structure):
    """The limits of one batch."""

    _fields_ = (
        *_each(c_uint64, "max_runs budget_ns"),
        *_each(c_uint32, "kind job_count entry_count recheck path_quota is_directed cancel"),
    )


class Job(Structure):
    """One input's turn in a batch."""

    _fields_ = _each(c_uint32, "source size budget_ns is_done outcome")


class StageStats(Structure):
    """What one search stage did in a batch."""

    _fields_ = _each(c_uint64, "runs finds ns")


class BatchStats(Structure):
    """What a whole batch did."""

    _fields_ = (
        *_each(c_uint64, "runs work cpu_ns"),
        *_each(c_uint32, "rejected timeouts checked_features unstable_features"),
        *_each(c_uint32, "finds_size fault_count path_count strings_size"),
        ("status", c_int32),
        ("stages", StageStats * MAX_STAGES),
    )


class Watch(Structure):
    """What the host's watchdog knows of the current run."""

    _fields_ = (
        *_each(c_uint64, "sequence kill_sequence"),
        *_each(c_uint32, "kill_reason long_timeout setting_up"),
        ("pid", c_int32),
    )


class Find(Structure):
    """The header of an input with new coverage."""

    _fields_ = _each(
        c_uint32, "job parent cost_ns feature_count region_count size new_count replaces"
    )


class Frame(Structure):
    """One frame of a crash's stack."""

    _fields_ = (("offset", c_uint64), *_each(c_uint32, "object instrumented"))


class CrashInfo(Structure):
    """What the crash handler recorded."""

    _fields_ = (
        ("address", c_uint64),
        *_each(c_uint32, "signal stack_exhausted in_child was_killed is_guessed"),
        *_each(c_uint32, "frame_count object_count report_size loop_frame loop_count"),
        ("loop", c_uint64 * MAX_LOOP),
        ("frames", Frame * MAX_FRAMES),
        ("objects", c_char * PATH_BYTES * MAX_OBJECTS),
        ("report", c_uint8 * TEXT_BYTES),
    )


class Fault(Structure):
    """A run that failed, with its input."""

    _fields_ = (
        ("key", c_uint64),
        *_each(c_uint32, "outcome size is_suspected"),
        ("info", CrashInfo),
        ("input", c_uint8 * MAX_INPUT),
    )


class FaultCount(Structure):
    """How often the fault with one key was hit."""

    _fields_ = (("key", c_uint64), *_each(c_uint32, "hits reports"))


class Output(Structure):
    """A ring buffer with the end of the target's stderr."""

    _fields_ = (("written", c_uint64), ("text", c_uint8 * TEXT_BYTES))


class Refusal(Structure):
    """One thing that the sandbox refused."""

    _fields_ = (("kind", c_uint32), ("path", c_char * PATH_BYTES))


class SyscallTrace(Structure):
    """What the host saw of a traced run's system calls."""

    _fields_ = (
        *_each(c_uint32, "has_begun read_input refusal_count"),
        ("refusals", Refusal * MAX_REFUSALS),
    )


class ServerReport(Structure):
    """What the emulation has learnt about a server, and the replies in its last run."""

    _fields_ = (
        ("has_forkserver", c_uint32),
        ("forkserver", c_int32),
        *_each(c_uint32, "has_given_up type notes listener_count redirected_count sent_count"),
        ("reply_ends", c_uint32 * (MAX_PARTS + 1)),
        ("full_read_count", c_uint32),
        ("full_reads", c_uint32 * MAX_PARTS),
        ("listeners", c_char * SOCKET_BYTES * MAX_LISTENERS),
        ("redirected", c_char * PATH_BYTES * MAX_REFUSALS),
        ("replies", c_uint8 * REPLY_BYTES),
    )


class Option(Structure):
    """One way to give an option, as a row of the engine's table."""

    _fields_ = (
        *_each(c_uint16, "first_row row_count subcommand size"),
        ("part", c_uint8 * OPTION_BYTES),
    )


class Channel(Structure):
    """The memory that a worker shares with one target."""

    _fields_ = (
        ("seen", c_uint8 * MAX_EDGES),
        ("learnt", c_uint8 * LEARNT_BYTES),
        *_each(c_uint32, "magic version"),
        ("watch", Watch),
        ("batch", Batch),
        ("stats", BatchStats),
        ("setup", Setup),
        ("module_count", c_uint32),
        ("modules", Module * MAX_MODULES),
        ("jobs", Job * MAX_JOBS),
        ("path_ends", c_uint32 * MAX_JOBS),
        ("fault_counts", FaultCount * FAULT_KEYS),
        ("faults", Fault * MAX_FAULTS),
        ("output", Output),
        ("syscall_trace", SyscallTrace),
        ("server", ServerReport),
        ("options", Option * MAX_OPTIONS),
        ("sites", c_uint32 * MAX_SITES),
        ("strings", c_uint8 * STRINGS_BYTES),
        ("dictionary", c_uint8 * DICTIONARY_BYTES),
        ("inputs", c_uint8 * INPUTS_BYTES),
        ("finds", c_uint8 * FINDS_BYTES),
    )


class Entry(Structure):
    """One input of the shared corpus."""

    _fields_ = (
        ("offset", c_uint64),
        *_each(
            c_uint32,
            "feature_count region_count size cost_ns is_seed replaces own_count own_edge_count",
        ),
    )


class SharedCorpus(Structure):
    """The start of the shared corpus's memory. The inputs follow it."""

    _fields_ = (
        *_each(c_uint64, "length is_seeding"),
        ("region_owners", c_uint16 * MAX_REGIONS),
        ("entries", Entry * MAX_ENTRIES),
    )
