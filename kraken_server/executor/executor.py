"""One target, running under kraken-host."""

import ctypes
import os
import select
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import StrEnum
from typing import Self

from kraken_server.errors import KrakenError
from kraken_server.executor import wire
from kraken_server.executor.channel import Channel, CorruptChannelError
from kraken_server.executor.environment import target_environment
from kraken_server.executor.layout import Layout
from kraken_server.executor.memory import create_memory
from kraken_server.executor.records import BatchResult, Target
from kraken_server.executor.startup import STARTUP_LIMIT_S, startup_error
from kraken_server.native import native_path

_POLL_S = 0.1
_LONGEST_BATCH_S = 0.5  # so that finds are shared within a second, however slow the target
_CANCEL_GRACE_S = 0.2  # for the current run to end, once the caller wants to stop


class Role(StrEnum):
    FUZZ = "fuzz"
    SEED = "seed"
    REPLAY = "replay"  # every input gets a fresh process, and its stderr is kept


class StoppedError(Exception):
    """The caller asked to stop before the target had started."""


class Executor:
    """Calls block. `should_stop` is asked during long waits, and cuts them short."""

    def __init__(
        self,
        target: Target,
        role: Role,
        *,
        layout: Layout | None = None,
        arena: int | None = None,
        seed: int = 0,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        self._target = target
        self._should_stop = should_stop
        self.channel = Channel(target, layout or [], seed, replay=role is Role.REPLAY)
        self.alive = True
        arena = create_memory("kraken-no-arena", 1) if arena is None else os.dup(arena)
        try:
            self._host = _start_host(target, role, self.channel.descriptor, arena)
        finally:
            os.close(arena)
            os.close(self.channel.descriptor)
        assert self._host.stdin
        assert self._host.stdout
        self._requests, self._replies = self._host.stdin, self._host.stdout
        self._poller = select.poll()
        self._poller.register(self._replies, select.POLLIN)
        try:
            self.runner = self._await_greeting()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Returns once the host has ended every process of the target."""
        self.alive = False
        self._requests.close()
        self._host.wait()
        self._replies.close()

    def fuzz(
        self, entries: Sequence[int], entry_count: int, job_ns: int, max_runs: int
    ) -> BatchResult:
        batch = wire.Batch(
            kind=wire.BatchKind.FUZZ,
            max_runs=max_runs,
            budget_ns=job_ns * len(entries),
            entry_count=entry_count,
            recheck=self._target.run_limit_ms < self._target.hang_limit_ms,
        )
        self.channel.plan_fuzzing(batch, entries, job_ns)
        return self._run_batch()

    def measure(self, inputs: Sequence[bytes]) -> BatchResult:
        """Runs the first of the inputs, and as many more as suit one batch."""
        self.channel.plan_measuring(inputs)
        return self._run_batch()

    def _await_greeting(self) -> wire.RunnerKind:
        while not self._poller.poll(_POLL_S * 1000):
            if self._should_stop():
                raise StoppedError
        reply = self._read_reply()
        program = self._target.command[0]
        if reply is None or reply.kind != wire.ReplyKind.READY:
            raise startup_error(program, reply, self.channel.take_output())
        try:
            self.channel.read_modules()
            return wire.RunnerKind(self.channel.raw.setup.runner)
        except (CorruptChannelError, ValueError):
            cause = f"{program} wrote over the fuzzer's memory while starting up."
            raise KrakenError(cause, "Build it with -fsanitize=address to see where.") from None

    def _run_batch(self) -> BatchResult:
        """If the forkserver is lost, `alive` turns false; what it had found is still returned."""
        with suppress(BrokenPipeError):
            request = wire.Request(self._target.run_limit_ms, self._target.hang_limit_ms)
            self._requests.write(bytes(request))
        reply = self._await_batch()
        if reply is None or reply.kind != wire.ReplyKind.DONE:
            self.close()
        try:
            return self.channel.read_result()
        except CorruptChannelError:
            self.close()
            return BatchResult()

    def _await_batch(self) -> wire.Reply | None:
        started = time.monotonic()
        while not self._poller.poll(_POLL_S * 1000):
            if self._should_stop():
                self.channel.raw.batch.cancel = True
                return self._read_reply() if self._poller.poll(_CANCEL_GRACE_S * 1000) else None
            if time.monotonic() - started > _LONGEST_BATCH_S and not self._target.repeatable:
                self.channel.raw.batch.cancel = True
        return self._read_reply()

    def _read_reply(self) -> wire.Reply | None:
        raw = self._replies.read(ctypes.sizeof(wire.Reply))
        return wire.Reply.from_buffer_copy(raw) if raw else None


def _start_host(target: Target, role: Role, channel: int, arena: int) -> subprocess.Popen[bytes]:
    # Each run writes a file, which is much cheaper in memory than on a disk.
    folder = "/dev/shm" if os.access("/dev/shm", os.W_OK) else tempfile.gettempdir()
    arguments = [
        channel,
        arena,
        native_path("libkraken-engine.so"),
        native_path("libkraken-pin.so") if target.pinning else "",
        f"{folder}/kraken-{os.getuid()}-{role}-",
        target.memory_bytes,
        STARTUP_LIMIT_S * 1000,
    ]
    return subprocess.Popen(
        [native_path("kraken-host"), *map(str, arguments), *target.command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        pass_fds=(channel, arena),
        env=target_environment(target, replay=role is Role.REPLAY),
        start_new_session=True,  # Ctrl-C is for the command, which then stops things in order
    )
