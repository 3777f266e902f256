"""Minimises a reproducer without letting it drift to another bug. All calls block."""

import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

from kraken_server.ipc.option_input import OUTPUT_FILE, SECOND_FILE, SEPARATE, Option, OptionInput
from kraken_server.ipc.parts import join_messages, plain, split_messages
from kraken_server.ipc.protocol import Outcome
from kraken_server.ipc.records import Fault
from kraken_server.triage import kinds
from kraken_server.triage.crash import Crash
from kraken_server.triage.dedup import Rules, Signature, crash_place, signature_of
from kraken_server.triage.verify import Replayer

_MOST_TRIES = 5000
_MOST_SECONDS = 15
# This is long enough to see the same loop. The result is then verified with the whole limit.
_HANG_LIMIT_MS = 50
# A program would take an argument that starts like this for an option, or for a file of options.
_NO_VALUE = re.compile(rb"@|-(?!\d)")


def shrink(data: bytes, still_fails: Callable[[bytes], bool]) -> Iterator[None]:
    """Tries leaving out ever smaller pieces, and yields after each try."""
    size = -1
    while len(data) != size:
        size = len(data)
        for piece in (1 << power for power in reversed(range(size.bit_length()))):
            # A field of a few bytes need not start at a multiple of its length.
            stride = 1 if piece <= 4 and len(data) <= 64 else piece
            end = len(data)
            while end >= piece:
                candidate = data[: end - piece] + data[end:]
                if still_fails(candidate):
                    data, end = candidate, end - piece
                else:
                    end -= stride
                yield


def drop_options(data: bytes, still_fails: Callable[[bytes], bool]) -> Iterator[None]:
    """Tries an input without any options and then without each, and yields after each try."""
    parsed = OptionInput.parse(data)
    if not parsed.options or still_fails(parsed.file):
        return
    yield
    options, count = list(parsed.options), 0
    while len(options) != count:  # An option may be needed only because of another that goes.
        count = len(options)
        for index in reversed(range(count)):
            fewer = options[:index] + options[index + 1 :]
            if fewer and still_fails(parsed._replace(options=fewer).pack()):
                options = fewer
            yield


def with_needed_options(replayer: Replayer, crash: Crash, rules: Rules) -> Crash:
    """Returns the crash of the same file with only the options that it needs to fail there."""
    place = crash_place(crash, rules)

    def still_fails(data: bytes) -> bool:
        nonlocal crash
        for seen in replayer.replay(crash.fault.variant, data) or []:
            if crash_place(seen, rules) == place:
                crash = seen
                return True
        return False

    for _ in drop_options(crash.fault.data, still_fails):
        pass
    return crash


def _is_allowed_value(option: Option, value: bytes) -> bool:
    """Says whether the engine could have made a value. This mirrors `option_repair_value`."""
    is_misread = option.separator == SEPARATE and _NO_VALUE.match(value)
    return bool(value) and b"@@" not in value and not is_misread


class Minimiser:
    """Shrinks one crashing input in slices of time. `best` is the smallest crash so far."""

    def __init__(self, replayer: Replayer, start: Crash, rules: Rules) -> None:
        self.best = start
        self.has_shrunk = False
        self.was_cut_short = False
        self.others: dict[Signature, Fault] = {}  # other crashes that the smaller inputs caused
        self._replayer = replayer
        self._rules = rules
        self._place = crash_place(start, rules)
        self._tries = (
            self._shrink_messages() if start.fault.server_replies else self._shrink_parts()
        )
        self._tries_left = _MOST_TRIES
        self._seconds_left: float = _MOST_SECONDS

    def work(self, seconds: float) -> bool:
        """Shrinks the input for about this long, and returns whether it has finished."""
        started = time.monotonic()
        for _ in self._tries:
            self._tries_left -= 1
            elapsed = time.monotonic() - started
            if self.was_cut_short or not self._tries_left or elapsed >= self._seconds_left:
                break
            if elapsed >= seconds:
                self._seconds_left -= elapsed
                return False
        return True

    def _shrink_parts(self) -> Iterator[None]:
        """Shrinks each part in turn. Values go first, since a file may use up all the tries."""
        yield from drop_options(self.best.fault.data, self._still_fails)
        for index in range(len(self._input.options)):
            yield from self._shrink_value(index)
        yield from shrink(self._input.file, lambda file: self._fails_with(file=file))
        yield from shrink(self._input.second_file, lambda file: self._fails_with(second_file=file))
        if self.has_shrunk:
            yield from drop_options(self.best.fault.data, self._still_fails)

    def _shrink_messages(self) -> Iterator[None]:
        """Shrinks a conversation, and tries splitting its messages where the server's reads end."""
        yield from self._shrink_each_message()
        whole, server = self.best, self.best.fault.server_replies
        stream, ends = plain(whole.fault.data), set(accumulate(map(len, self._messages)))
        cuts = sorted(ends.union(server.full_reads if server else ()))
        pieces = [stream[start:end] for start, end in pairwise([0, *cuts])]
        if len(pieces) > len(ends) and self._still_fails(join_messages(pieces)):
            yield from self._shrink_each_message()
            if len(self.best.fault.data) >= len(whole.fault.data):
                self.best = whole

    def _shrink_each_message(self) -> Iterator[None]:
        yield from self._drop_messages()
        for index in reversed(range(len(self._messages))):
            yield from shrink(self._messages[index], partial(self._fails_with_message, index))
        yield from self._drop_messages()

    def _drop_messages(self) -> Iterator[None]:
        messages = self._messages  # A conversation is shrunk as a string of their indexes.

        def still_fails(indexes: bytes) -> bool:
            return bool(indexes) and self._still_fails(
                join_messages([messages[i] for i in indexes])
            )

        return shrink(bytes(range(len(messages))), still_fails)

    def _fails_with_message(self, index: int, message: bytes) -> bool:
        messages = self._messages
        messages[index] = message
        return self._still_fails(join_messages(messages))

    @property
    def _messages(self) -> list[bytes]:
        return split_messages(self.best.fault.data)

    def _shrink_value(self, index: int) -> Iterator[None]:
        options = list(self._input.options)
        option = options[index]

        def still_fails(value: bytes) -> bool:
            options[index] = option._replace(value=value)
            return _is_allowed_value(option, value) and self._fails_with(options=options)

        if option.value not in (SECOND_FILE, OUTPUT_FILE):
            yield from shrink(option.value, still_fails)

    @property
    def _input(self) -> OptionInput:
        return OptionInput.parse(self.best.fault.data)

    def _fails_with(self, **parts: Any) -> bool:
        return self._still_fails(self._input._replace(**parts).pack())

    def _still_fails(self, data: bytes) -> bool:
        # Only a hang that spins can be told from a slow run in so short a time.
        spins = self.best.kind == kinds.TIMEOUT and self.best.fault.loop
        limit_ms = _HANG_LIMIT_MS if spins else None
        self.was_cut_short = True  # This stays set if the replay raises an error.
        seen = self._replayer.replay(self.best.fault.variant, data, limit_ms)
        self.was_cut_short = seen is None
        for crash in seen or []:
            if crash_place(crash, self._rules) == self._place:
                self.best, self.has_shrunk = crash, True
                return True
            if crash.fault.outcome is Outcome.CRASHED:
                self.others[signature_of(crash, self._rules)] = crash.fault
        return False
