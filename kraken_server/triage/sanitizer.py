"""Reads what sanitizers and the C library print as a program dies. Any bytes may come in."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from kraken_server.insight.symbolizer import Address
from kraken_server.text import printable
from kraken_server.triage import kinds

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


class Finding(NamedTuple):
    kind: str
    detail: str = ""
    writes: bool = False
    allocation: list[Address] | None = None  # the stack of a leak
    threads: Sequence[list[Address]] = ()  # the stacks of those that take part in a race


def parse_report(report: bytes) -> list[Finding]:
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
        return [Finding(kind, printable(undefined[1]))]
    if access := _ACCESS.search(report):
        return [Finding(kind, access[0].decode(), writes=access[1] == b"WRITE")]
    return [Finding(kind)]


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


def _thread_error(headline: str, report: bytes) -> Finding:
    known = (kind for start, kind in kinds.BY_TSAN_HEADLINE.items() if headline.startswith(start))
    kind = next(known, "-".join(re.findall(r"\w+", headline.partition(" (")[0])))
    report = report.partition(b"\nSUMMARY: ")[0]  # another thread may have begun its own
    accesses = list(_TSAN_ACCESS.finditer(report))[:2]
    detail = " races with an earlier ".join(printable(each[1]).lower() for each in accesses)
    sides = accesses or list(_TSAN_LOCKING.finditer(report))
    threads = [_stack_at(report, side.end()) for side in sides if kind in kinds.BETWEEN_THREADS]
    return Finding(kind, detail or headline, threads=threads)


def _leaks(report: bytes) -> list[Finding]:
    # The rest hang from those that are direct. Only a cycle has none.
    leaks = list(_LEAK.finditer(report))
    chosen = [leak for leak in leaks if leak[1] == b"Direct"][:_MOST_LEAKS] or leaks[:1]
    findings = [
        Finding(kinds.LEAK, printable(leak[2]), allocation=_stack_at(report, leak.end()))
        for leak in chosen
    ]
    return findings or [Finding(kinds.LEAK, allocation=[])]
