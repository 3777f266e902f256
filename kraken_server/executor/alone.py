"""Runs a program that has no forkserver, once."""

import ctypes
import os
import re
import signal
from typing import NamedTuple

from kraken_server.errors import KrakenError
from kraken_server.executor import wire
from kraken_server.executor.channel import Channel
from kraken_server.executor.host import start_host
from kraken_server.executor.records import Role, Target
from kraken_server.executor.startup import stderr_tail

_NOT_STARTED = re.compile(rb"^kraken: cannot |error while loading shared libraries", re.MULTILINE)
_EXIT_NOT_STARTED = 127
# libFuzzer turns a crash into an exit status.
_REPORTED = re.compile(rb"^SUMMARY: (?:libFuzzer|\w+Sanitizer): (.{1,100})", re.MULTILINE)


class Ending(NamedTuple):
    fault: str | None
    stderr: bytes


def run_alone(target: Target, data: bytes) -> Ending:
    channel = Channel(target, [], 0, Role.ALONE)
    channel.set_first_input(data)
    with start_host(target, Role.ALONE, channel, None, target.hang_limit_ms) as host:
        assert host.stdout
        raw = host.stdout.read(ctypes.sizeof(wire.Reply))
    stderr = channel.take_output()
    reply = wire.Reply.from_buffer_copy(raw) if raw else None
    if not reply or (reply.status == _EXIT_NOT_STARTED << 8 and _NOT_STARTED.search(stderr)):
        cause = f"{target.command[0]} did not start."
        raise KrakenError(cause, "Check that it runs by hand.", stderr_tail(stderr))
    return Ending(_fault_of(reply, stderr), stderr)


def _fault_of(reply: wire.Reply, stderr: bytes) -> str | None:
    if reply.kind != wire.ReplyKind.DIED:
        return "out-of-memory" if reply.kind == wire.ReplyKind.OUT_OF_MEMORY else "timeout"
    if reply.status and (summary := _REPORTED.search(stderr)):
        return summary[1].decode(errors="replace")
    return signal.strsignal(os.WTERMSIG(reply.status)) if os.WIFSIGNALED(reply.status) else None
