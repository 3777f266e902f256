"""Runs a target with chosen options, in its sandbox, and observes what it does. Calls block."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from kraken_server.errors import KrakenError
from kraken_server.ipc.coverage_map import edges_of, numbers
from kraken_server.ipc.executor import Executor, StoppedError
from kraken_server.ipc.launch import scratch_prefix
from kraken_server.ipc.option_input import Option, OptionInput
from kraken_server.ipc.protocol import Outcome
from kraken_server.ipc.records import ExecMode, Find, Target

# A run with options may take this many times as long as one without, or else it counts as waiting.
_SLOW_FACTOR = 300
_LEAST_LIMIT_MS = 250
_MARKED_FILE = ".kraken-probe"  # Files with this prefix are not removed between runs.


@dataclass(frozen=True)
class Run:
    """What the target did with one list of options."""

    outcome: Outcome
    status: int  # This is its wait status.
    features: frozenset[int]
    edges: frozenset[int]
    strings: list[tuple[int, bytes, bytes]]  # See `Channel.read_strings`.
    read_input: bool

    @property
    def waited(self) -> bool:
        """Whether the run had to be stopped."""
        return self.outcome in (Outcome.TIMED_OUT, Outcome.OUT_OF_MEMORY)

    @property
    def got_going(self) -> bool:
        """Whether the target accepted its arguments, and went on to do something."""
        return self.read_input or self.outcome is Outcome.CRASHED


class FileUse(NamedTuple):
    """What the target did with a file that its arguments named, and with its input."""

    is_read: bool
    is_written: bool
    read_input: bool


class Prober:
    """Runs a target with whatever options it is asked to, on the first sample that it survives."""

    def __init__(
        self, target: Target, samples: Sequence[bytes], should_stop: Callable[[], bool]
    ) -> None:
        self._target = replace(target, twins=[], leaks=False, options=[])
        self._should_stop = should_stop
        self._executor: Executor | None = None
        self._input_path = ""
        self._limit_ms = target.hang_limit_ms
        for self._sample in samples:
            # The second run is timed, since the first also warms the target up.
            if finds := self._start().probe([self._sample] * 2).finds:
                break
        if finds and not target.repeatable:
            slow_ms = _SLOW_FACTOR * finds[-1].cost_ns // 1_000_000
            self._limit_ms = min(self._limit_ms, max(_LEAST_LIMIT_MS, slow_ms))

    def close(self) -> None:
        """Ends the target."""
        if self._executor:
            self._executor.close()

    def run(self, options: Sequence[Option]) -> Run:
        """Runs the target once, and traces its comparisons."""
        executor = self._start()
        _forget_access(self._input_path)
        result = executor.probe([OptionInput(self._sample, options).pack()])
        features = numbers(result.finds[0].features if result.finds else b"")
        return Run(
            outcome=result.outcomes[0] if result.outcomes else Outcome.TIMED_OUT,
            status=executor.channel.raw.stats.status,
            features=frozenset(features.tolist()),
            edges=frozenset(edges_of(features).tolist()),
            strings=executor.channel.read_strings(),
            read_input=_was_read(self._input_path),
        )

    def run_many(self, lists: Sequence[Sequence[Option]]) -> Iterator[tuple[int, Find | None]]:
        """Runs each list untraced, which is much quicker. It yields its index and its coverage."""
        inputs = [OptionInput(self._sample, options).pack() for options in lists]
        done = 0
        while done < len(inputs):
            result = self._start().probe(inputs[done : done + 256])
            finds = {find.job: find for find in result.finds}
            count = max(1, len(result.outcomes))
            yield from ((done + job, finds.get(job)) for job in range(count))
            done += count

    def try_file(self, options: Sequence[Option]) -> FileUse:
        """Gives the last option a file's path as its value, and sees what the target does."""
        self._start()
        path = os.path.join(os.path.dirname(self._input_path), _MARKED_FILE)
        try:
            with suppress(FileNotFoundError):
                os.unlink(path)
            with open(path, "xb") as file:
                file.write(self._sample or b"\n")
            _forget_access(path)
            run = self.run([*options[:-1], options[-1]._replace(value=os.fsencode(path))])
            is_written = bool(os.lstat(path).st_mtime)
            return FileUse(_was_read(path) and not is_written, is_written, run.read_input)
        except OSError:  # The target has removed the file, or put a folder in its place.
            return FileUse(False, True, False)

    def read_help(self, lists: Sequence[Sequence[Option]]) -> str:
        """Returns all that the target prints, on stdout and stderr, with each list."""
        texts = []
        with Executor(self._target, ExecMode.HELP, should_stop=self._should_stop) as executor:
            for options in lists:
                if executor.alive:
                    executor.measure([OptionInput(b"", options).pack()], self._limit_ms)
                    texts.append(executor.channel.take_output().decode("ascii", "replace"))
        return "\n".join(dict.fromkeys(texts))

    def _start(self) -> Executor:
        if self._should_stop():
            raise StoppedError
        if not self._executor or not self._executor.alive:
            self._executor = Executor(self._target, ExecMode.SEED, should_stop=self._should_stop)
            # The target could have written any path here, and we are outside its sandbox.
            self._input_path = os.fsdecode(self._executor.channel.raw.setup.input_path)
            pattern = re.escape(scratch_prefix(ExecMode.SEED)) + r"\d+/input[^/]*"
            if not re.fullmatch(pattern, self._input_path):
                cause = f"{self._target.command[0]} wrote over the fuzzer's memory."
                raise KrakenError(cause, "Build it with -fsanitize=address to see where.")
        self._executor.run_limit_ms = self._executor.hang_limit_ms = self._limit_ms
        return self._executor


def _forget_access(path: str) -> None:
    """Sets a file's times to 0. Reading it then sets its access time, and writing the other."""
    with suppress(OSError):
        os.utime(path, (0, 0), follow_symlinks=False)


def _was_read(path: str) -> bool:
    try:
        return bool(os.lstat(path).st_atime)
    except OSError:
        return True  # The target has removed or renamed it, as compressors do once they are done.
