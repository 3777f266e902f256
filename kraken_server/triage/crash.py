"""Symbolises a fault: turns its raw addresses and sanitizer report into a kind and named stacks.

The functions here block while the symbolizer runs.
"""

import os
import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from pathlib import PurePath

from msgspec.structs import replace

from kraken_server.coverage.cfg import Scope, clean_scope, read_functions
from kraken_server.coverage.elf import open_module
from kraken_server.coverage.symbolizer import Address, Symbolizer
from kraken_server.coverage.uninstrumented import find_uncovered
from kraken_server.ipc.protocol import Outcome
from kraken_server.ipc.records import Fault, RawFrame
from kraken_server.languages import python, rust
from kraken_server.models import Frame
from kraken_server.triage import kinds
from kraken_server.util.text import printable

_NEAR_NULL = 1 << 16
_PANIC_FRAMES = 12  # The functions that handle a panic are among so many of the innermost.
_DELIBERATE = re.compile(r"abort|raise|signal|kill|assert")
# The C library's checks under _FORTIFY_SOURCE and -fstack-protector end in these.
_OVERFLOW_CHECKS = re.compile(r"__(?:GI___)?(?:stack_)?chk_fail")
_IN_CHILD = "in a child process"
_WAS_KILLED = "killed by the kernel or another process, most likely for lack of memory"

# Clang moves each OpenMP region or task into a function of its own. In every file, those have the
# same few names, such as `.omp_outlined.` and `.omp_task_entry.`.
_OPENMP = ".omp"
_OUR_DRIVER = re.compile(
    r".*/(?:executor/runtime/(?:optional/\w+|driver)\.c|kraken_server/python_target/\w+\.py)$"
)
_RUNTIME = re.compile(
    r"__(?:[almt]san|ubsan|sanitizer|interceptor|afl)|_start$|fuzzer::|LLVMFuzzerRunDriver|"
    r"(?:[almt]san|ubsan|sanitizer)_\w+\.cpp\.o$|.*(?:aflpp_driver|afl-compiler-rt|compiler-rt/)"
)
# Libraries are preloaded through links whose names have the first of these prefixes.
_OUR_MODULES = (".kraken-", "libkraken-")

Stack = Sequence[Frame]  # the instrumented frames, innermost first


@dataclass(frozen=True)
class Crash:
    """A symbolised fault. It may also be a hang, a leak or a run that used too much memory."""

    fault: Fault
    kind: str
    stacks: list[Stack]  # the user's frames: one stack, or several for a hang or a race
    full_stack: Stack  # the stack for the report, which includes the frames of libraries
    detail: str
    writes: bool  # whether the bad access was a write
    by_sanitizer: bool
    # The crash looks like the aftermath of a memory error, which may lie anywhere.
    suggests_corruption: bool
    stderr: bytes


def symbolise_fault(fault: Fault, symbolizer: Symbolizer, stderr: bytes = b"") -> list[Crash]:
    """Returns the crashes that a fault shows: one, unless the run leaked in several places."""
    fault = _with_static_frames(fault)
    if fault.is_guessed:
        fault = _without_runtimes(fault, symbolizer)
    crashed = fault.outcome is Outcome.CRASHED
    exception = python.parse_exception(fault.report) if crashed else None
    findings = kinds.parse_sanitizer_report(fault.report) if crashed and not exception else []
    # A program that the run started has not loaded the engine, so its report may only be in stderr.
    if crashed and not findings and (fault.in_child or fault.is_guessed):
        report = kinds.report_within(stderr)
        if fault.signal == signal.SIGABRT and (findings := kinds.parse_sanitizer_report(report)):
            fault = replace(fault, report=report)
    end = max((i + 1 for i, f in enumerate(fault.frames) if f.instrumented), default=None)
    raw = fault.frames[:end]
    symbolizer.resolve(_addresses([*raw, *fault.loop]))  # One call fills the cache for all.
    own = [frame for frame in raw if frame.instrumented]
    stacks: list[Stack] = [symbolise_stack(_addresses(own), symbolizer)]
    if fault.loop:
        callers = [frame for frame in raw[fault.loop_frame + 1 :] if frame.instrumented]
        stacks += (symbolise_stack(_addresses([edge, *callers]), symbolizer) for edge in fault.loop)
    crashes = []
    for finding in findings or [_own_finding(fault, symbolizer, stderr)]:
        is_suspect = not findings and _suggests_corruption(finding.kind, fault, symbolizer)
        full = symbolise_stack(finding.allocation or _addresses(raw), symbolizer)
        crashes.append(
            Crash(
                fault=fault,
                kind=finding.kind,
                stacks=_reported_stacks(finding, symbolizer) or stacks,
                full_stack=full,
                detail=_detail(finding, fault),
                writes=finding.writes or any(_OVERFLOW_CHECKS.match(f.function) for f in full),
                by_sanitizer=bool(findings),
                suggests_corruption=is_suspect,
                stderr=stderr,
            )
        )
    return crashes


def symbolise_stack(stack: Sequence[Address], symbolizer: Symbolizer) -> list[Frame]:
    """Turns a stack's addresses into frames that a user would recognise.

    It leaves out Kraken's own frames, and names OpenMP's after the functions that hold them.
    """
    known = symbolizer.resolve(stack)
    found = []
    for address in stack:
        frames = [frame for frame in known[address] if not _is_kraken_frame(frame)]
        if any(frame.function.startswith(_OPENMP) for frame in frames):
            path = address[0]
            scopes = _scopes_in(path, os.stat(path).st_mtime_ns, symbolizer)
            frames = [_with_enclosing_name(frame, scopes) for frame in frames]
        found += frames
    return found


def _addresses(frames: Sequence[RawFrame]) -> list[Address]:
    return [(frame.path, frame.offset) for frame in frames if frame.path]


def _own_finding(fault: Fault, symbolizer: Symbolizer, stderr: bytes) -> kinds.SanitizerFinding:
    """Says what went wrong in a run that no sanitizer has reported."""
    kind = _kind_of(fault)
    if kind == kinds.ABORT and (exception := python.parse_exception(fault.report)):
        name, message = map(printable, exception)
        # Where the limit of recursion is reached is chance, as it is for a full stack.
        kind = kinds.STACK_OVERFLOW if name == "RecursionError" else python.EXCEPTION + name
        return kinds.SanitizerFinding(kind, message)
    if kind == kinds.ABORT:
        stack = symbolizer.frames(_addresses(fault.frames[:_PANIC_FRAMES]))
        if rust.is_panic(frame.function for frame in stack):
            return kinds.SanitizerFinding(rust.PANIC, printable(rust.panic_message(stderr)))
    return kinds.SanitizerFinding(kind, kinds.last_words(stderr))


def _kind_of(fault: Fault) -> str:
    if fault.outcome is not Outcome.CRASHED:
        return kinds.TIMEOUT if fault.outcome is Outcome.TIMED_OUT else kinds.OUT_OF_MEMORY
    if fault.stack_exhausted:
        return kinds.STACK_OVERFLOW
    return kinds.BY_SIGNAL.get(fault.signal, "crash")


def _detail(finding: kinds.SanitizerFinding, fault: Fault) -> str:
    if fault.was_killed:
        return _WAS_KILLED
    if fault.in_child:
        return f"{finding.detail} ({_IN_CHILD})" if finding.detail else _IN_CHILD
    return finding.detail


def _reported_stacks(finding: kinds.SanitizerFinding, symbolizer: Symbolizer) -> list[Stack]:
    """Returns the sanitizer's stacks for a leak or a race, where the run's last stack is no use."""
    if finding.allocation is not None:
        return [_user_frames(symbolise_stack(finding.allocation, symbolizer)[1:])]
    stacks = (_user_frames(symbolise_stack(stack, symbolizer)) for stack in finding.threads)
    # They are sorted, so that a race has one location whichever thread came first.
    return sorted(filter(None, stacks), key=lambda each: [(f.function, f.line or 0) for f in each])


def _suggests_corruption(kind: str, fault: Fault, symbolizer: Symbolizer) -> bool:
    """Says whether a crash looks like the result of memory that was damaged earlier."""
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


# Telling the user's frames from the rest


def _with_static_frames(fault: Fault) -> Fault:
    """Lets a crash be blamed on the user's code that is linked in without coverage.

    Only instrumented frames count towards a signature, so this marks such frames as instrumented,
    up to the first that really is. Otherwise all crashes in a static library that gcc built would
    be one bug, in the instrumented function that calls the library. Each file is read once.

    A run that hangs or takes too much memory is stopped at a chance place, so it is left as it is.
    """
    if fault.outcome is not Outcome.CRASHED or fault.is_guessed:
        return fault
    inner = list(takewhile(lambda frame: not frame.instrumented, fault.frames))
    marked = [replace(frame, instrumented=_is_uninstrumented_user_code(frame)) for frame in inner]
    return replace(fault, frames=marked + fault.frames[len(inner) :])


def _is_uninstrumented_user_code(frame: RawFrame) -> bool:
    return frame.path is not None and find_uncovered(frame.path).holds(frame.offset)


def _without_runtimes(fault: Fault, symbolizer: Symbolizer) -> Fault:
    """Works out from names and lines which frames are the user's, where that was only guessed.

    Sanitizers and fuzzers' drivers are linked into the program, beside the user's code.
    """
    known = symbolizer.resolve(_addresses(fault.frames))
    named = [
        known[f.path, f.offset][-1] if f.path and f.instrumented else None for f in fault.frames
    ]
    own = [frame if frame and _may_be_user_code(frame) else None for frame in named]
    has_lines = any(frame and frame.line for frame in own)
    frames = [
        replace(raw, instrumented=bool(frame and (_has_line(frame) or not has_lines)))
        for raw, frame in zip(fault.frames, own, strict=True)
    ]
    return replace(fault, frames=frames)


def _user_frames(stack: Stack) -> Stack:
    """Picks the user's frames from a sanitizer's stack, by taking those that have source lines.

    Such a stack does not say which frames are instrumented.
    """
    frames = list(filter(_may_be_user_code, stack))
    return [f for f in frames if _has_line(f) and (f.file or "").startswith("/")] or frames or stack


def _has_line(frame: Frame) -> bool:
    """Says whether a frame has a line. Code that the optimiser merged has only its function's."""
    return bool(frame.line or frame.function_line)


def _may_be_user_code(frame: Frame) -> bool:
    """Says whether a frame is outside Kraken, and outside the runtime of a sanitizer or AFL++."""
    is_runtime = _RUNTIME.match(frame.function) or _RUNTIME.match(frame.file or "")
    return not is_runtime and not _is_kraken_frame(frame)


def _is_kraken_frame(frame: Frame) -> bool:
    is_in_our_library = (frame.module or "").startswith(_OUR_MODULES)
    return is_in_our_library or bool(_OUR_DRIVER.match(frame.file or ""))


# Naming OpenMP regions


def _with_enclosing_name(frame: Frame, scopes: Sequence[Scope]) -> Frame:
    """Names an OpenMP region after its function, in the form that newer versions of clang use."""
    is_nameless = frame.function.startswith(f"{frame.module}+0x")  # An inlined task has no name.
    if not frame.file or not (is_nameless or frame.function.startswith(_OPENMP)):
        return frame
    line = frame.function_line or frame.line or 0
    before = [scope for scope in scopes if scope.file == frame.file and 0 < scope.line <= line]
    enclosing = max(before, key=lambda scope: scope.line, default=None)
    name = enclosing.name if enclosing else PurePath(frame.file).stem
    return frame.model_copy(update={"function": f"{name}.omp_outlined"})


@lru_cache(maxsize=4)
def _scopes_in(path: bytes, modified_ns: int, symbolizer: Symbolizer) -> list[Scope]:
    """Returns the source functions of a module. `modified_ns` keeps a rebuild out of the cache."""
    with open_module(path) as elf:
        functions = read_functions(elf, path, True, symbolizer)
    scopes = {scope for function in functions for scope in function.cfg.scopes}
    return sorted(clean_scope(s) for s in scopes if s.name and not s.name.startswith(_OPENMP))
