"""The kinds of bug, and how much harm each could do."""

import signal

from kraken_server.models import Severity

ABORT = "abort"
SEGV = "segv"
LEAK = "memory-leak"
TIMEOUT = "timeout"
OUT_OF_MEMORY = "out-of-memory"
STACK_OVERFLOW = "stack-overflow"
DATA_RACE = "data-race"
LOCK_ORDER = "lock-order-inversion"

# Two threads take part in each of these, and which of them is caught is chance.
BETWEEN_THREADS = {DATA_RACE, LOCK_ORDER}

# By the way that TSan's headline begins. The names are those of its interface for debuggers.
BY_TSAN_HEADLINE = {
    "data race": DATA_RACE,
    "race on": DATA_RACE,
    "lock-order-inversion": LOCK_ORDER,
    "thread leak": "thread-leak",
    "destroy of a locked mutex": "locked-mutex-destroy",
    "double lock of a mutex": "mutex-double-lock",
    "use of an invalid mutex": "mutex-invalid-access",
    "unlock of an unlocked mutex": "mutex-bad-unlock",
    "read lock of a write locked mutex": "mutex-bad-read-lock",
    "read unlock of a write locked mutex": "mutex-bad-read-unlock",
    "signal-unsafe call": "signal-unsafe-call",
    "signal handler spoils errno": "errno-in-signal-handler",
}

BY_SIGNAL = {
    signal.SIGABRT.value: ABORT,
    signal.SIGSEGV.value: SEGV,
    signal.SIGBUS.value: "bus",
    signal.SIGFPE.value: "fpe",
    signal.SIGILL.value: "ill",
    signal.SIGTRAP.value: "trap",
    signal.SIGSYS.value: "sys",
}

_STALE_MEMORY = {
    "heap-use-after-free",
    "double-free",
    "bad-free",
    "stack-use-after-return",
    "stack-use-after-scope",
    "use-after-poison",
}
_STRAY_ACCESS = {
    "heap-buffer-overflow",
    "stack-buffer-overflow",
    "stack-buffer-underflow",
    "dynamic-stack-buffer-overflow",
    "global-buffer-overflow",
    "container-overflow",
    "intra-object-overflow",
    "negative-size-param",
    "memcpy-param-overlap",
    "unknown-crash",
}
MEMORY_ERRORS = _STALE_MEMORY | _STRAY_ACCESS  # as ASan names them

_HIGH = _STALE_MEMORY | {"dynamic-type-mismatch"}
_MEDIUM = _STRAY_ACCESS | {"use-of-uninitialized-value", "out-of-bounds-index"}


def is_from_sanitizer(kind: str) -> bool:
    return kind not in (*BY_SIGNAL.values(), "crash", TIMEOUT, OUT_OF_MEMORY, STACK_OVERFLOW)


def sanitizer_for(kind: str) -> str | None:
    """The one that reports it, where that is sure."""
    if kind in BY_TSAN_HEADLINE.values():
        return "thread"
    special = {LEAK: "leak", "use-of-uninitialized-value": "memory"}
    return "address" if kind in MEMORY_ERRORS else special.get(kind)


def severity_of(kind: str, writes: bool, is_wild: bool) -> Severity:
    """The scale is ClusterFuzz's, with `low` for all that it does not count as a security bug."""
    if kind in _HIGH or (writes and (kind in _MEDIUM or kind == ABORT)):
        return Severity.HIGH
    return Severity.MEDIUM if kind in _MEDIUM or is_wild else Severity.LOW
