"""Runs batches of inputs on one target, through kraken-host."""

import ctypes
import os
import select
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

from kraken_server.errors import KrakenError
from kraken_server.ipc import protocol
from kraken_server.ipc.channel import Channel, CorruptChannelError
from kraken_server.ipc.coverage_map import ModuleMap
from kraken_server.ipc.launch import start_host
from kraken_server.ipc.records import BatchResult, ExecMode, Target
from kraken_server.ipc.refusals import read_refusals
from kraken_server.ipc.server_report import read_server_report
from kraken_server.ipc.startup import STARTUP_LIMIT_S, StartupError, startup_error

_POLL_S = 0.1
# A target may be killed from outside as it starts, and under wide address randomisation, older
# sanitizers crash in about one start of four.
_STARTS = 12
_RETRYING_S = 10
_LONGEST_BATCH_S = 0.5  # Finds are then shared within a second, however slow the target is.
_CANCEL_GRACE_S = 0.2  # The current run has this long to end, once the caller wants to stop.


class StoppedError(Exception):
    """The caller asked to stop before the target had started."""


class Executor:
    """One running target. Its calls block, and `should_stop` can cut a long wait short."""

    def __init__(
        self,
        target: Target,
        mode: ExecMode,
        *,
        modules: ModuleMap | None = None,
        shared_corpus: int | None = None,
        seed: int = 0,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        self._target = target
        self._should_stop = should_stop
        self.was_lost = False  # This says that the forkserver ended without being closed.
        self.run_limit_ms, self.hang_limit_ms = target.run_limit_ms, target.hang_limit_ms
        self._false_starts = 0
        late_setup, started = 0, time.monotonic()
        for attempt in range(1, _STARTS + 1):
            self.channel = Channel(target, modules or [], seed, mode)
            self.channel.raw.setup.late_setup = late_setup
            self._host = start_host(
                target, mode, self.channel, shared_corpus, STARTUP_LIMIT_S * 1000
            )
            self.alive = True
            assert self._host.stdin
            assert self._host.stdout
            self._requests, self._replies = self._host.stdin, self._host.stdout
            self._poller = select.poll()
            self._poller.register(self._replies, select.POLLIN)
            try:
                reply = self._await_start()
                may_retry = attempt < 3 or time.monotonic() - started < _RETRYING_S
                if self.channel.raw.setup.late_setup and not late_setup and attempt < _STARTS:
                    late_setup = 1
                elif attempt < _STARTS and may_retry and (number := _fatal_signal(reply)):
                    self._false_starts += number != signal.SIGKILL
                else:
                    self.runner, self.protections = self._read_handshake(reply)
                    # Where the kernel cannot confine a target, options are never replayed.
                    self.channel.has_place_for_options &= bool(
                        self.protections & protocol.Protection.FILES
                    )
                    return
            except BaseException:
                self.close()
                raise
            self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the target, and returns once the host has ended all of its processes."""
        self.alive = False
        self._requests.close()
        self._host.send_signal(signal.SIGCONT)  # Someone may have stopped it.
        self._host.wait()
        self._replies.close()

    def fuzz(
        self,
        entries: Sequence[int],
        entry_count: int,
        job_ns: int,
        max_runs: int,
        paths: int = 0,
        is_directed: bool = False,
    ) -> BatchResult:
        """Mutates each of these corpus entries for `job_ns`, and returns what was found.

        Up to `paths` inputs that took new paths are left for the channel's `read_paths`.
        """
        batch = protocol.Batch(
            kind=protocol.BatchKind.FUZZ,
            max_runs=max_runs,
            budget_ns=job_ns * len(entries),
            entry_count=entry_count,
            path_quota=paths,
            is_directed=is_directed,
            recheck=self.run_limit_ms < self.hang_limit_ms,
        )
        self.channel.write_fuzz_batch(batch, entries, job_ns)
        return self._run_batch(self.hang_limit_ms)

    def measure(self, inputs: Sequence[bytes], limit_ms: int | None = None) -> BatchResult:
        """Runs the first of the inputs, and as many more as suit one batch."""
        self.channel.write_measure_batch(inputs)
        return self._run_batch(limit_ms or self.hang_limit_ms)

    def probe(self, inputs: Sequence[bytes]) -> BatchResult:
        """Works as `measure` does, but each input that ends normally is a find, new or not."""
        self.channel.write_measure_batch(inputs, protocol.BatchKind.PROBE)
        return self._run_batch(self.hang_limit_ms)

    def set_dictionary(self, tokens: Sequence[bytes]) -> None:
        """Replaces the dictionary from the next batch on, without restarting the target.

        Each token has 1 to 255 bytes. The target's own strings stay in use.
        """
        self.channel.set_dictionary(tokens)

    def _await_start(self) -> protocol.Reply | None:
        while not self._poller.poll(_POLL_S * 1000):
            if self._should_stop():
                raise StoppedError
        return self._read_reply()

    def _read_handshake(self, reply: protocol.Reply | None) -> tuple[protocol.RunnerKind, int]:
        program = self._target.command[0]
        if reply is None or reply.kind != protocol.ReplyKind.READY:
            raise self._explain_failed_start(reply)
        try:
            self.channel.read_modules()
            return protocol.RunnerKind(self.channel.raw.setup.runner), reply.protections
        except (CorruptChannelError, ValueError):
            cause = f"{program} wrote over the fuzzer's memory while starting up."
            raise KrakenError(cause, "Build it with -fsanitize=address to see where.") from None

    def _explain_failed_start(self, reply: protocol.Reply | None) -> StartupError:
        raw, target = self.channel.raw, self._target
        listeners = read_server_report(raw.server).listeners
        error = startup_error(target, reply, self.channel.take_output(), listeners)
        return StartupError(error, reply, read_refusals(raw), listeners)

    def _run_batch(self, hang_limit_ms: int) -> BatchResult:
        """If the forkserver is lost, `alive` turns false; what it had found is still returned."""
        with suppress(BrokenPipeError):
            request = protocol.Request(self.run_limit_ms, hang_limit_ms)
            self._requests.write(bytes(request))
        reply = self._await_batch()
        if reply is None or reply.kind != protocol.ReplyKind.DONE:
            self.was_lost = True
            self.close()
        try:
            result = self.channel.read_result()
        except CorruptChannelError:
            self.was_lost = True
            self.close()
            return BatchResult()
        result.false_starts, self._false_starts = self._false_starts, 0
        return result

    def _await_batch(self) -> protocol.Reply | None:
        started = time.monotonic()
        while not self._poller.poll(_POLL_S * 1000):
            if self._should_stop():
                self.channel.raw.batch.cancel = True
                return self._read_reply() if self._poller.poll(_CANCEL_GRACE_S * 1000) else None
            if time.monotonic() - started > _LONGEST_BATCH_S and not self._target.repeatable:
                self.channel.raw.batch.cancel = True
        return self._read_reply()

    def _read_reply(self) -> protocol.Reply | None:
        raw = self._replies.read(ctypes.sizeof(protocol.Reply))
        return protocol.Reply.from_buffer_copy(raw) if raw else None


def _fatal_signal(reply: protocol.Reply | None) -> int | None:
    if reply is None:
        return signal.SIGKILL
    was_signalled = reply.kind == protocol.ReplyKind.DIED and os.WIFSIGNALED(reply.status)
    return os.WTERMSIG(reply.status) if was_signalled else None
