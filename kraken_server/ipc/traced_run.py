"""Runs one input with its system calls traced, to learn why a target does so little."""

import os
import signal
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from kraken_server.errors import KrakenError
from kraken_server.ipc import protocol
from kraken_server.ipc.binary_info import may_be_server
from kraken_server.ipc.executor import Executor
from kraken_server.ipc.listeners import describe_listeners, find_listeners
from kraken_server.ipc.parts import shorten
from kraken_server.ipc.records import ExecMode, Target
from kraken_server.ipc.refusals import ABOUT_ISOLATION, Refusal, describe_refusals, read_refusals
from kraken_server.ipc.startup import StartupError, stderr_tail

_SLOWDOWN = 5
_LEAST_LIMIT_MS = 1000  # On a busy machine, a run may wait long for its tracer.


class TracedRun(NamedTuple):
    """What a target did with one input."""

    failure: str | None  # This says how it failed, such as "exits with status 2".
    read_input: bool | None  # This is not known where tracing is forbidden.
    refusals: list[Refusal]
    stderr: str
    listeners: list[str]  # If it is a server that has no `socket`, these are its sockets.


def trace_run(target: Target, data: bytes, should_stop: Callable[[], bool]) -> TracedRun | None:
    """Runs one input under the tracer. It blocks, and returns None if the run was not finished."""
    limit_ms = max(target.hang_limit_ms * _SLOWDOWN, _LEAST_LIMIT_MS)
    with _start(target, should_stop) as executor:
        result = executor.measure([shorten(data, target.max_len)], limit_ms)
        trace, status = executor.channel.raw.syscall_trace, executor.channel.raw.stats.status
        stderr = stderr_tail(executor.channel.take_output())
    if not result.outcomes:
        return None
    read_input = bool(trace.read_input) if trace.has_begun else None
    match result.outcomes[0]:
        case protocol.Outcome.RAN:
            failure = _describe_status(status, bool(result.exits))
        case protocol.Outcome.REJECTED:
            failure = None
        case protocol.Outcome.TIMED_OUT if read_input:
            failure = None  # The target has started, so the input or the tracer made it slow.
        case _:
            failure = "crashes or hangs"
    refusals = read_refusals(executor.channel.raw)
    is_refused_socket = any(each.is_socket for each in refusals)
    may_listen = not read_input and (is_refused_socket or may_be_server(target.command[0]))
    listeners = find_listeners(target, should_stop) if may_listen else []
    return TracedRun(failure, read_input, refusals, stderr, listeners)


def with_refusals(
    error: KrakenError, target: Target, should_stop: Callable[[], bool]
) -> KrakenError:
    """Adds what the sandbox refuses to the error that a target cannot be fuzzed. It blocks."""
    if target.sandbox.is_isolated and "Permission denied" in error.stderr:
        error.remedy = f"{ABOUT_ISOLATION} {error.remedy}"
    if isinstance(error, StartupError) and not error.has_ended:
        return error
    if may_be_server(target.command[0]) and (listeners := find_listeners(target, should_stop)):
        cause, remedy = describe_listeners(listeners)
        return KrakenError(f"{error.cause} {cause}", remedy, error.stderr)
    if not target.sandbox.is_on:
        return error
    try:
        run = trace_run(target, b"", should_stop)
        refusals = run.refusals if run else []
    except StartupError as again:
        refusals = again.refusals
    except KrakenError:
        refusals = []
    if not refusals:
        return error
    cause, remedy = describe_refusals(refusals)
    return KrakenError(f"{error.cause} {cause}", f"{remedy} {error.remedy}", error.stderr)


def _start(target: Target, should_stop: Callable[[], bool]) -> Executor:
    runner = target.runner if target.runner is protocol.RunnerKind.AFL else protocol.RunnerKind.FORK
    # LeakSanitizer traces the process itself, which it cannot do while the host does.
    target = replace(target, runner=runner, leaks=False, twins=[])
    return Executor(target, ExecMode.TRACE, should_stop=should_stop)


def _describe_status(status: int, harness_exited: bool) -> str | None:
    if os.WIFSIGNALED(status):
        return f"dies of a signal ({signal.strsignal(os.WTERMSIG(status))})"
    return f"exits with status {os.WEXITSTATUS(status)}" if status or harness_exited else None
