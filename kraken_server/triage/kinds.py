"""The kinds of bug, and how much harm each could do."""

import re
import signal
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from kraken_server.coverage.symbolizer import Address
from kraken_server.models import Severity
from kraken_server.util.text import printable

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

# A frame as sanitizers print it when they do not symbolise.
RAW_FRAME = re.compile(
    rb"^ {0,9}#(\d{1,6}) 0x[0-9a-f]{1,16} {1,9}\(([^\n]{1,1024}?)\+0x([0-9a-f]{1,16})\).*\n?",
    re.MULTILINE,
)

_SUMMARY = re.compile(rb"^SUMMARY: \w{1,30}Sanitizer: ([A-Za-z][\w-]{0,60})", re.MULTILINE)
_REPORT_START = re.compile(
    rb"^(?:(?:==\d+== ?)?(?:ERROR|WARNING): \w{1,30}Sanitizer: |.{0,1024}: runtime error: )",
    re.MULTILINE,
)
_LEAKS = b"ERROR: LeakSanitizer: detected memory leaks"
_LEAK = re.compile(rb"^(Direct|Indirect) (leak of \d{1,20} byte.{0,80}) allocated from:\n", re.M)
_LEAK_CHECK_FAILED = b"LeakSanitizer has encountered a fatal error"
_ACCESS = re.compile(rb"^(READ|WRITE) of size \d{1,20}", re.MULTILINE)
_UNDEFINED = re.compile(rb"runtime error: (.{1,200})")
_TSAN = re.compile(rb"^WARNING: ThreadSanitizer: ([a-z][ -~]{0,100}?) \(pid=", re.MULTILINE)
_TSAN_ACCESS = re.compile(
    rb"^  (?:Previous )?((?:atomic )?(?:read|write) of size \d{1,20}|\S.{0,60}? access) .*:\n",
    re.MULTILINE | re.IGNORECASE,
)
_TSAN_LOCKING = re.compile(rb"^  Mutex M\d+ acquired here while holding .*:\n", re.MULTILINE)
_LAST_WORDS = re.compile(
    rb"Assertion [`'].{1,200}' failed|assertion .{1,200} failed: .{1,200}|"
    rb"terminate called .{1,200}(?:\n  what\(\): .{1,200})?|"  # libstdc++
    rb"terminating (?:with|due to) .{0,20}exception.{0,300}|"  # libc++abi
    rb"^(?:\*\*\* |(?:free|malloc|realloc)\(\): |double free |corrupted ).{1,200}",
    re.MULTILINE,
)
_MOST_LEAKS = 8


def is_from_sanitizer(kind: str) -> bool:
    return kind not in (*BY_SIGNAL.values(), "crash", TIMEOUT, OUT_OF_MEMORY, STACK_OVERFLOW)


def sanitizer_for(kind: str) -> str | None:
    """The one that reports it, where that is sure."""
    if kind in BY_TSAN_HEADLINE.values():
        return "thread"
    special = {LEAK: "leak", "use-of-uninitialized-value": "memory"}
    return "address" if kind in MEMORY_ERRORS else special.get(kind)


def severity_of(kind: str, writes: bool, suggests_corruption: bool) -> Severity:
    """The scale is ClusterFuzz's, with `low` for all that it does not count as a security bug."""
    if kind in _HIGH or (writes and (kind in _MEDIUM or kind == ABORT)):
        return Severity.HIGH
    return Severity.MEDIUM if kind in _MEDIUM or suggests_corruption else Severity.LOW


class SanitizerFinding(NamedTuple):
    """Reads what sanitizers and the C library print as a program dies. Any bytes may come in."""

    kind: str
    detail: str = ""
    writes: bool = False
    allocation: list[Address] | None = None  # the stack of a leak
    threads: Sequence[list[Address]] = ()  # the stacks of those that take part in a race


def parse_sanitizer_report(report: bytes) -> list[SanitizerFinding]:
    """One finding, or one for each place that leaked; none if no sanitizer reported an error."""
    if _LEAKS in report:
        return _leaks(report)
    if headline := _TSAN.search(report):
        return [_thread_error(headline[1].decode(), report[headline.end() :])]
    summary = _SUMMARY.search(report)
    if not summary:
        return []
    kind = summary[1].decode().lower()
    if undefined := _UNDEFINED.search(report):
        return [SanitizerFinding(kind, printable(undefined[1]))]
    if access := _ACCESS.search(report):
        return [SanitizerFinding(kind, access[0].decode(), writes=access[1] == b"WRITE")]
    return [SanitizerFinding(kind)]


def report_within(stderr: bytes) -> bytes:
    """The part of a program's output from where a sanitizer's first report begins, if one does."""
    start = _REPORT_START.search(stderr)
    return stderr[start.start() :] if start else b""


def leak_check_failed(report: bytes) -> bool:
    """It needs ptrace, which some containers forbid."""
    return _LEAK_CHECK_FAILED in report


def last_words(stderr: bytes) -> str:
    """Why a program aborted, if its runtime said."""
    found = _LAST_WORDS.findall(stderr)
    return printable(found[-1].replace(b"\n  what(): ", b":")) if found else ""


def _stack_at(report: bytes, start: int) -> list[Address]:
    """A sanitizer that symbolises prints an address again for each function inlined there."""
    text = report[start:].partition(b"\n\n")[0]
    addresses = ((frame[2], int(frame[3], 16)) for frame in RAW_FRAME.finditer(text))
    return [address for address, _ in groupby(addresses)]


def _thread_error(headline: str, report: bytes) -> SanitizerFinding:
    known = (kind for start, kind in BY_TSAN_HEADLINE.items() if headline.startswith(start))
    kind = next(known, "-".join(re.findall(r"\w+", headline.partition(" (")[0])))
    report = report.partition(b"\nSUMMARY: ")[0]  # another thread may have begun its own
    accesses = list(_TSAN_ACCESS.finditer(report))[:2]
    detail = " races with an earlier ".join(printable(each[1]).lower() for each in accesses)
    sides = accesses or list(_TSAN_LOCKING.finditer(report))
    threads = [_stack_at(report, side.end()) for side in sides if kind in BETWEEN_THREADS]
    return SanitizerFinding(kind, detail or headline, threads=threads)


def _leaks(report: bytes) -> list[SanitizerFinding]:
    # The rest hang from those that are direct. Only a cycle has none.
    leaks = list(_LEAK.finditer(report))
    chosen = [leak for leak in leaks if leak[1] == b"Direct"][:_MOST_LEAKS] or leaks[:1]
    findings = [
        SanitizerFinding(LEAK, printable(leak[2]), allocation=_stack_at(report, leak.end()))
        for leak in chosen
    ]
    return findings or [SanitizerFinding(LEAK, allocation=[])]
