"""Runs a program that has no forkserver, once."""

import ctypes
import os
import re
import signal
from typing import NamedTuple

from kraken_server.errors import KrakenError
from kraken_server.ipc import protocol
from kraken_server.ipc.channel import Channel
from kraken_server.ipc.launch import start_host
from kraken_server.ipc.records import ExecMode, Target
from kraken_server.ipc.startup import stderr_tail

_NOT_STARTED = re.compile(rb"^kraken: cannot |error while loading shared libraries", re.MULTILINE)
_EXIT_NOT_STARTED = 127
# libFuzzer turns a crash into an exit status.
_REPORTED = re.compile(rb"^SUMMARY: (?:libFuzzer|\w+Sanitizer): (.{1,100})", re.MULTILINE)


class RunResult(NamedTuple):
    """How a single run failed, if it did, and what it printed."""

    fault: str | None
    stderr: bytes


def run_once(target: Target, data: bytes) -> RunResult:
    """Runs the program on one input, in the sandbox. It blocks."""
    channel = Channel(target, [], 0, ExecMode.STANDALONE)
    channel.set_first_input(data)
    with start_host(target, ExecMode.STANDALONE, channel, None, target.hang_limit_ms) as host:
        assert host.stdout
        raw = host.stdout.read(ctypes.sizeof(protocol.Reply))
    stderr = channel.take_output()
    reply = protocol.Reply.from_buffer_copy(raw) if raw else None
    if not reply or (reply.status == _EXIT_NOT_STARTED << 8 and _NOT_STARTED.search(stderr)):
        cause = f"{target.command[0]} did not start."
        raise KrakenError(cause, "Check that it runs by hand.", stderr_tail(stderr))
    return RunResult(_fault_of(reply, stderr), stderr)


def _fault_of(reply: protocol.Reply, stderr: bytes) -> str | None:
    if reply.kind != protocol.ReplyKind.DIED:
        return "out-of-memory" if reply.kind == protocol.ReplyKind.OUT_OF_MEMORY else "timeout"
    if reply.status and (summary := _REPORTED.search(stderr)):
        return summary[1].decode(errors="replace")
    return signal.strsignal(os.WTERMSIG(reply.status)) if os.WIFSIGNALED(reply.status) else None
