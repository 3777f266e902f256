"""Reads what sanitizers and the C library print as a program dies. Any bytes may come in."""

import re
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
_LEAKS = b"ERROR: LeakSanitizer: detected memory leaks"
_LEAK = re.compile(rb"^(Direct|Indirect) (leak of \d{1,20} byte.{0,80}) allocated from:\n", re.M)
_LEAK_CHECK_FAILED = b"LeakSanitizer has encountered a fatal error"
_ACCESS = re.compile(rb"^(READ|WRITE) of size \d{1,20}", re.MULTILINE)
_UNDEFINED = re.compile(rb"runtime error: (.{1,200})")
_LAST_WORDS = re.compile(
    rb"Assertion [`'].{1,200}' failed|terminate called .{1,200}|"
    rb"^(?:\*\*\* |(?:free|malloc|realloc)\(\): |double free |corrupted ).{1,200}",
    re.MULTILINE,
)
_MOST_LEAKS = 8


class Finding(NamedTuple):
    kind: str
    detail: str = ""
    writes: bool = False
    allocation: list[Address] | None = None  # the stack of a leak


def parse_report(report: bytes) -> list[Finding]:
    """One finding, or one for each place that leaked; none if no sanitizer reported an error."""
    if _LEAKS in report:
        return _leaks(report)
    summary = _SUMMARY.search(report)
    if not summary:
        return []
    kind = summary[1].decode().lower()
    if undefined := _UNDEFINED.search(report):
        return [Finding(kind, printable(undefined[1]))]
    if access := _ACCESS.search(report):
        return [Finding(kind, access[0].decode(), writes=access[1] == b"WRITE")]
    return [Finding(kind)]


def leak_check_failed(report: bytes) -> bool:
    """It needs ptrace, which some containers forbid."""
    return _LEAK_CHECK_FAILED in report


def last_words(stderr: bytes) -> str:
    """Why a program aborted, if its runtime said."""
    found = _LAST_WORDS.findall(stderr)
    return printable(found[-1]) if found else ""


def _leaks(report: bytes) -> list[Finding]:
    # The rest hang from those that are direct. Only a cycle has none.
    leaks = list(_LEAK.finditer(report))
    chosen = [leak for leak in leaks if leak[1] == b"Direct"][:_MOST_LEAKS] or leaks[:1]
    findings = []
    for leak in chosen:
        stack = report[leak.end() :].partition(b"\n\n")[0]
        addresses = [(frame[2], int(frame[3], 16)) for frame in RAW_FRAME.finditer(stack)]
        findings.append(Finding(kinds.LEAK, printable(leak[2]), allocation=addresses))
    return findings or [Finding(kinds.LEAK, allocation=[])]
