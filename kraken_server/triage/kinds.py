"""The kinds of bug and their severity, and a parser for the sanitizer reports that name them.

The parser reads what sanitizers and the C library print as a program dies, which may be any bytes.
"""

import re
import signal
from collections.abc import Collection, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple

from kraken_server.coverage.symbolizer import Address
from kraken_server.languages import python, rust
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

# These bugs are a limit that is passed, wherever the run then happens to be.
AT_A_LIMIT = {TIMEOUT, OUT_OF_MEMORY, STACK_OVERFLOW}
WITHOUT_FIXED_LINE = AT_A_LIMIT | BETWEEN_THREADS

# This maps the start of TSan's headline to a kind, named as in TSan's interface for debuggers.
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
MEMORY_ERRORS = _STALE_MEMORY | _STRAY_ACCESS  # The names are ASan's.

BAD_INDEX = "out-of-bounds-index"  # UBSan does not say whether the access was a write.

_HIGH = _STALE_MEMORY | {"dynamic-type-mismatch"}
_MEDIUM = _STRAY_ACCESS | {"use-of-uninitialized-value", BAD_INDEX}

# This matches a frame as sanitizers print it when they do not symbolise.
RAW_FRAME = re.compile(
    rb"^ {0,9}#(\d{1,6}) 0x[0-9a-f]{1,16} {1,9}\(([^\n]{1,1024}?)\+0x([0-9a-f]{1,16})\).*\n?",
    re.MULTILINE,
)

_STACK_HEADING = re.compile(rb"^(?! {0,9}#\d)([^\n]{0,1024})\n(?= {0,9}#0 0x)", re.MULTILINE)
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
    """Says whether only a sanitizer can report this kind of bug."""
    is_plain = kind in (*BY_SIGNAL.values(), "crash", *AT_A_LIMIT, rust.PANIC)
    return not is_plain and not kind.startswith(python.EXCEPTION)


def sanitizer_for(kind: str) -> str | None:
    """Returns the sanitizer that reports this kind of bug, or None if that is not certain."""
    if kind in BY_TSAN_HEADLINE.values():
        return "thread"
    special = {LEAK: "leak", "use-of-uninitialized-value": "memory"}
    return "address" if kind in MEMORY_ERRORS else special.get(kind)


def sanitizers_needed(kind: str, seen_with: Collection[str]) -> set[str]:
    """Returns the sanitizers that a build needs to show a bug which these ones have shown."""
    own = sanitizer_for(kind)  # TSan also reports some of ASan's kinds.
    return {own} if own and "thread" not in seen_with else set(seen_with)


def severity_of(kind: str, writes: bool, suggests_corruption: bool) -> Severity:
    """Rates a bug on ClusterFuzz's scale. What that does not count as a security bug is `low`."""
    if kind in _HIGH or (writes and (kind in _MEDIUM or kind == ABORT)):
        return Severity.HIGH
    return Severity.MEDIUM if kind in _MEDIUM or suggests_corruption else Severity.LOW


# Parsing what a dying program prints


class SanitizerFinding(NamedTuple):
    """One error from a sanitizer's report."""

    kind: str
    detail: str = ""
    writes: bool = False
    allocation: list[Address] | None = None  # the stack of a leak
    threads: Sequence[list[Address]] = ()  # the stacks of the threads in a race


def parse_sanitizer_report(report: bytes) -> list[SanitizerFinding]:
    """Returns the error in a report, or one for each place that leaked, or none if it has none."""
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


def stacks_in(report: bytes) -> list[tuple[str, list[Address]]]:
    """Returns each stack of a report's first error, with the line that introduces it."""
    report = report.partition(b"\nSUMMARY: ")[0]
    headings = list(_STACK_HEADING.finditer(report))
    return [
        (printable(heading[1].strip()), _stack_at(report[: after and after.start()], heading.end()))
        for heading, after in zip_longest(headings, headings[1:])
    ]


def report_within(stderr: bytes) -> bytes:
    """Returns a program's output from the start of the first sanitizer report, if there is one."""
    start = _REPORT_START.search(stderr)
    return stderr[start.start() :] if start else b""


def leak_check_failed(report: bytes) -> bool:
    """Says whether LeakSanitizer could not run. It needs ptrace, which some containers forbid."""
    return _LEAK_CHECK_FAILED in report


def last_words(stderr: bytes) -> str:
    """Returns the message with which the C or C++ runtime aborted a program, if there is one."""
    found = _LAST_WORDS.findall(stderr)
    return printable(found[-1].replace(b"\n  what(): ", b":")) if found else ""


def _stack_at(report: bytes, start: int) -> list[Address]:
    """Returns the addresses of the stack that begins at `start`, without repeats in a row.

    A sanitizer that symbolises prints an address again for each function inlined there.
    """
    text = report[start:].partition(b"\n\n")[0]
    addresses = ((frame[2], int(frame[3], 16)) for frame in RAW_FRAME.finditer(text))
    return [address for address, _ in groupby(addresses)]


def _thread_error(headline: str, report: bytes) -> SanitizerFinding:
    known = (kind for start, kind in BY_TSAN_HEADLINE.items() if headline.startswith(start))
    kind = next(known, "-".join(re.findall(r"\w+", headline.partition(" (")[0])))
    report = report.partition(b"\nSUMMARY: ")[0]  # Another thread's report may follow.
    accesses = list(_TSAN_ACCESS.finditer(report))[:2]
    detail = " races with an earlier ".join(printable(each[1]).lower() for each in accesses)
    sides = accesses or list(_TSAN_LOCKING.finditer(report))
    threads = [_stack_at(report, side.end()) for side in sides if kind in BETWEEN_THREADS]
    return SanitizerFinding(kind, detail or headline, threads=threads)


def _leaks(report: bytes) -> list[SanitizerFinding]:
    # Indirect leaks follow from direct ones, so one is reported only if the leak is a cycle.
    leaks = list(_LEAK.finditer(report))
    chosen = [leak for leak in leaks if leak[1] == b"Direct"][:_MOST_LEAKS] or leaks[:1]
    findings = [
        SanitizerFinding(LEAK, printable(leak[2]), allocation=_stack_at(report, leak.end()))
        for leak in chosen
    ]
    return findings or [SanitizerFinding(LEAK, allocation=[])]
