"""The rules that say which faults are one bug.

A signature is the kind of fault and the innermost function of the user's code. It leaves out lines,
callers and addresses, so that it survives a rebuild.
"""

import re
import signal
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from kraken_server.executor.records import Fault
from kraken_server.executor.wire import Outcome
from kraken_server.models import Frame

TIMEOUT = "timeout"
OUT_OF_MEMORY = "out-of-memory"
STACK_OVERFLOW = "stack-overflow"

_SIGNALS = {
    signal.SIGABRT.value: "abort",
    signal.SIGSEGV.value: "segv",
    signal.SIGBUS.value: "bus",
    signal.SIGFPE.value: "fpe",
    signal.SIGILL.value: "ill",
    signal.SIGTRAP.value: "trap",
    signal.SIGSYS.value: "sys",
}
_SUMMARY = re.compile(rb"^SUMMARY: \w+Sanitizer: ([A-Za-z][\w-]{0,60})", re.MULTILINE)
_ONLY_DIES = re.compile(
    r"(?:^|_|::)(?:die|fatal|panic|abort|crash|unreachable|assert_?fail(?:ed|ure)?)"
    r"(?:_?(?:error|impl|now|with|msg|message|helper|internal|at|v|f|\d))*_*$",
    re.IGNORECASE,
)
_LIBRARY_HEADER = re.compile(r"^/usr/(?:include|lib)/")
_ARGUMENTS_OR_CLONE = re.compile(r"(?<!operator)\(.*|\.(?:cold|part|isra|llvm|specialized|\d).*")
_LEAST_REPEATS = 4  # in a stack, for a function to count as part of the recursion


class Signature(NamedTuple):
    kind: str
    functions: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.kind}:{','.join(self.functions)}"

    @property
    def title(self) -> str:
        return f"{self.kind} in {', '.join(self.functions) or 'an unknown place'}"


def kind_of(fault: Fault) -> str:
    if fault.outcome is not Outcome.CRASHED:
        return TIMEOUT if fault.outcome is Outcome.TIMED_OUT else OUT_OF_MEMORY
    if summary := _SUMMARY.search(fault.report):
        return summary[1].decode().lower()
    return STACK_OVERFLOW if fault.stack_exhausted else _SIGNALS.get(fault.signal, "crash")


def sign(kind: str, stacks: Sequence[Sequence[Frame]]) -> Signature:
    """`stacks` are the instrumented frames from each run of one input, innermost first."""
    names = [function_names(stack) for stack in stacks]
    if kind == STACK_OVERFLOW:
        cycle = [name for name, count in Counter(names[0]).items() if count >= _LEAST_REPEATS]
        if cycle:
            return Signature(kind, tuple(sorted(cycle)))
    if kind in (TIMEOUT, OUT_OF_MEMORY):
        # A run is stopped anywhere beneath the loop that it is in.
        common = [name for name in names[0] if all(name in other for other in names if other)]
        return Signature(kind, tuple(common[:1]))
    culprits = [name for name in names[0] if not _ONLY_DIES.search(name)] or names[0]
    return Signature(kind, tuple(culprits[:1]))


def function_names(stack: Sequence[Frame]) -> list[str]:
    """Without arguments, and without what was inlined from the system's headers."""
    own = [frame for frame in stack if not _LIBRARY_HEADER.match(frame.file or "")]
    return [
        _ARGUMENTS_OR_CLONE.sub("", frame.function.replace("(anonymous namespace)::", ""))
        for frame in own or stack
    ]
