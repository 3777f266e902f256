"""A fault, with names put to it."""

import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from kraken_server.executor.records import Fault, RawFrame
from kraken_server.executor.wire import Outcome
from kraken_server.insight.symbolizer import Address, Symbolizer
from kraken_server.models import Frame
from kraken_server.triage import kinds, names, sanitizer
from kraken_server.triage.signature import Rules, Signature, Stack, blame, sign
from kraken_server.triage.stacks import symbolise
from kraken_server.triage.static_frames import with_static_frames

_NEAR_NULL = 1 << 16
_DELIBERATE = re.compile(r"abort|raise|signal|kill|assert")
# The C library's checks under _FORTIFY_SOURCE and -fstack-protector end in these.
_OVERFLOW_CHECKS = re.compile(r"__(?:GI___)?(?:stack_)?chk_fail")
_IN_CHILD = "in a child process"
_WAS_KILLED = "killed by the kernel or another process, most likely for lack of memory"


@dataclass(frozen=True)
class Sighting:
    fault: Fault
    kind: str
    stacks: list[Stack]
    whole: Stack  # with the frames of libraries
    detail: str
    writes: bool
    by_sanitizer: bool
    is_wild: bool  # it looks like the aftermath of a memory error, which may lie anywhere
    stderr: bytes

    def signature(self, rules: Rules) -> Signature:
        return sign(self.kind, self.stacks, rules)

    def blame(self, rules: Rules) -> list[Frame]:
        return blame(self.kind, self.stacks, rules)

    def site(self, rules: Rules) -> tuple[object, ...]:
        """Within one build, this tells apart two bugs of one function."""
        has_line = self.fault.outcome is Outcome.CRASHED and self.kind != kinds.STACK_OVERFLOW
        return self.signature(rules), *(frame.line for frame in self.blame(rules)[:has_line])


def sight(fault: Fault, symbolizer: Symbolizer, stderr: bytes = b"") -> list[Sighting]:
    """Just one, unless the run leaked in several places. Calls block."""
    fault = with_static_frames(fault)
    if fault.is_guessed:
        fault = _without_runtimes(fault, symbolizer)
    crashed = fault.outcome is Outcome.CRASHED
    findings = sanitizer.parse_report(fault.report) if crashed else []
    # A program that the run started has not loaded the engine, so it may only have printed it.
    if crashed and not findings and (fault.in_child or fault.is_guessed):
        report = sanitizer.report_within(stderr)
        if fault.signal == signal.SIGABRT and (findings := sanitizer.parse_report(report)):
            fault = replace(fault, report=report)
    end = max((i + 1 for i, f in enumerate(fault.frames) if f.instrumented), default=None)
    raw = fault.frames[:end]
    symbolizer.resolve(_addresses([*raw, *fault.loop]))  # in one call
    own = [frame for frame in raw if frame.instrumented]
    stacks: list[Stack] = [symbolise(_addresses(own), symbolizer)]
    if fault.loop:
        callers = [frame for frame in raw[fault.loop_frame + 1 :] if frame.instrumented]
        stacks += (symbolise(_addresses([edge, *callers]), symbolizer) for edge in fault.loop)
    sightings = []
    for finding in findings or [sanitizer.Finding(_kind_of(fault), sanitizer.last_words(stderr))]:
        whole = symbolise(finding.allocation or _addresses(raw), symbolizer)
        sightings.append(
            Sighting(
                fault=fault,
                kind=finding.kind,
                stacks=_reported_stacks(finding, symbolizer) or stacks,
                whole=whole,
                detail=_detail(finding, fault),
                writes=finding.writes or any(_OVERFLOW_CHECKS.match(f.function) for f in whole),
                by_sanitizer=bool(findings),
                is_wild=not findings and _is_wild(finding.kind, fault, symbolizer),
                stderr=stderr,
            )
        )
    return sightings


def _addresses(frames: Sequence[RawFrame]) -> list[Address]:
    return [(frame.path, frame.offset) for frame in frames if frame.path]


def _without_runtimes(fault: Fault, symbolizer: Symbolizer) -> Fault:
    """Sanitizers and fuzzers' drivers are linked into the program, beside the user's code."""
    known = symbolizer.resolve(_addresses(fault.frames))
    named = [
        known[f.path, f.offset][-1] if f.path and f.instrumented else None for f in fault.frames
    ]
    own = [frame if frame and _may_be_users(frame) else None for frame in named]
    has_lines = any(frame and frame.line for frame in own)
    frames = [
        replace(raw, instrumented=bool(frame and (_has_line(frame) or not has_lines)))
        for raw, frame in zip(fault.frames, own, strict=True)
    ]
    return replace(fault, frames=frames)


def _kind_of(fault: Fault) -> str:
    if fault.outcome is not Outcome.CRASHED:
        return kinds.TIMEOUT if fault.outcome is Outcome.TIMED_OUT else kinds.OUT_OF_MEMORY
    if fault.stack_exhausted:
        return kinds.STACK_OVERFLOW
    return kinds.BY_SIGNAL.get(fault.signal, "crash")


def _detail(finding: sanitizer.Finding, fault: Fault) -> str:
    if fault.was_killed:
        return _WAS_KILLED
    if fault.in_child:
        return f"{finding.detail} ({_IN_CHILD})" if finding.detail else _IN_CHILD
    return finding.detail


def _has_line(frame: Frame) -> bool:
    """Code that the optimiser has merged from several lines has only its function's."""
    return bool(frame.line or frame.function_line)


def _may_be_users(frame: Frame) -> bool:
    return not names.is_runtimes(frame) and not names.is_krakens(frame)


def _reported_stacks(finding: sanitizer.Finding, symbolizer: Symbolizer) -> list[Stack]:
    """For a leak or a race, the sanitizer's stacks matter, and not where the run was stopped."""
    if finding.allocation is not None:
        return [_users_frames(symbolise(finding.allocation, symbolizer)[1:])]
    stacks = (_users_frames(symbolise(stack, symbolizer)) for stack in finding.threads)
    # They are sorted, so that a race has one location whichever thread came first.
    return sorted(
        filter(None, stacks), key=lambda stack: [(f.function, f.line or 0) for f in stack]
    )


def _users_frames(stack: Stack) -> Stack:
    """A sanitizer's stack does not say what is instrumented, but that has lines."""
    frames = list(filter(_may_be_users, stack))
    return [f for f in frames if _has_line(f) and (f.file or "").startswith("/")] or frames or stack


def _is_wild(kind: str, fault: Fault, symbolizer: Symbolizer) -> bool:
    if kind not in (kinds.SEGV, "bus", kinds.ABORT):
        return False
    first = next((i for i, frame in enumerate(fault.frames) if frame.instrumented), None)
    if first is None:
        return True
    if kind != kinds.ABORT:
        return fault.address >= _NEAR_NULL
    # The C library aborts in free() and the like when it finds its heap damaged.
    called = symbolizer.frames(_addresses(fault.frames[:first][-1:]))[-1:]
    return any(
        (f.module or "").startswith("libc.so") and not _DELIBERATE.search(f.function)
        for f in called
    )
