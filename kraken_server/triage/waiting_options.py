"""Tells a bug from options that only wait, loop or take memory as they were asked to.

A hang or a lack of memory whose input has options is a bug only if it depends on the file. All
calls block.
"""

import re
from collections.abc import Callable, Container, Sequence
from functools import cached_property

from kraken_server.ipc.option_input import OptionInput
from kraken_server.ipc.protocol import Outcome
from kraken_server.triage.crash import Crash
from kraken_server.triage.dedup import Rules
from kraken_server.triage.minimise import with_needed_options
from kraken_server.triage.verify import Replayer

_LONG_NUMBER = re.compile(rb"\d{4,}")
_TRIED_SEEDS = 4
_STAND_IN_SEED = b"hello world\n"


def _with_small_numbers(parsed: OptionInput, names: Container[str]) -> OptionInput:
    options = [
        each._replace(value=_LONG_NUMBER.sub(b"1", each.value)) if each.key in names else each
        for each in parsed.options
    ]
    return parsed._replace(options=options)


class WaitingOptions:
    """Finds the options that are to blame for hangs, and remembers their names.

    Once they are known, another such fault costs one run that ends normally.
    """

    def __init__(self, replayer: Replayer, seeds: Sequence[Callable[[], bytes | None]]) -> None:
        self._replayer = replayer
        self._seeds = seeds
        self._waiting: set[frozenset[str]] = set()  # Each group waits when it is given together.
        self._slow_if_large: set[str] = set()  # These wait when they are given a large number.

    @property
    def names(self) -> list[str]:
        """The names of the options that have been blamed."""
        return sorted(self._slow_if_large.union(*self._waiting))

    def without_waiting(self, data: bytes) -> bytes:
        """Returns an input without the options and the large numbers that have been blamed."""
        parsed = OptionInput.parse(data)
        given = {option.key for option in parsed.options}
        blamed = {name for group in self._waiting if group <= given for name in group}
        if not blamed and not given & self._slow_if_large:
            return data
        kept = [option for option in parsed.options if option.key not in blamed]
        return _with_small_numbers(parsed._replace(options=kept), self._slow_if_large).pack()

    def screen(self, crash: Crash, rules: Rules) -> Crash | None:
        """Returns a hang or a lack of memory with the options that it needs, if it may be a bug."""
        found: Crash | None = crash
        if (quicker := self.without_waiting(crash.fault.data)) != crash.fault.data:
            found = self._fault_of(quicker)
        if not found or not (found := self._without_large_numbers(found)):
            return None
        found = with_needed_options(self._replayer, found, rules)
        parsed = OptionInput.parse(found.fault.data)
        if parsed.options and any(self._waits_on(file, parsed) for file in self._other_files):
            self._waiting.add(frozenset(option.key for option in parsed.options))
            return None
        return found

    def _without_large_numbers(self, crash: Crash) -> Crash | None:
        """Returns the fault with 1 in place of each large number, or None if it needs one."""
        parsed = OptionInput.parse(crash.fault.data)
        names = {option.key for option in parsed.options if _LONG_NUMBER.search(option.value)}
        if not names:
            return crash
        if smaller := self._fault_of(_with_small_numbers(parsed, names).pack()):
            return smaller
        if not self._fault_of(crash.fault.data):
            return crash  # It does not recur, which is not the numbers' doing.
        for name in sorted(names) if len(names) > 1 else ():
            if not self._fault_of(_with_small_numbers(parsed, {name}).pack()):
                names = {name}
                break
        self._slow_if_large |= names
        return None

    def _waits_on(self, file: bytes, parsed: OptionInput) -> bool:
        """Says whether an input's options make the target hang or bloat on a harmless file."""
        # The second file is fuzzed too, so a fault that depends on it is a bug.
        other = OptionInput(file, parsed.options, second_file=b"")
        return bool(self._fault_of(other.pack())) and not self._fault_of(file)

    @cached_property
    def _other_files(self) -> list[bytes]:
        """An empty file, and a few seeds that came without options."""
        spread = self._seeds[:: len(self._seeds) // _TRIED_SEEDS + 1]
        seeds = (OptionInput.parse(read() or b"") for read in spread)
        files = [seed.file for seed in seeds if seed.file and not seed.options]
        return [b"", *(files or [_STAND_IN_SEED])]

    def _fault_of(self, data: bytes) -> Crash | None:
        """Replays an input, and returns its fault if it hangs or takes too much memory."""
        seen = self._replayer.replay(0, data) or []
        return next((each for each in seen if each.fault.outcome is not Outcome.CRASHED), None)
