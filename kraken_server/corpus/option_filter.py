"""Keeps from a target the options of stored inputs that it may not be given."""

from kraken_server.ipc.executor import Executor
from kraken_server.ipc.option_input import Option, OptionInput
from kraken_server.ipc.protocol import RunnerKind
from kraken_server.ipc.records import Target

NEEDS_FOR_OPTIONS = "the sandbox, and a program with its own main() that kraken-cc built"


def applies_options(executor: Executor) -> bool:
    """Says whether an executor gives its target an input's options, or only the plain file."""
    has_own_main = executor.runner not in (RunnerKind.AFL, RunnerKind.HARNESS)
    return executor.channel.has_place_for_options and has_own_main


class OptionFilter:
    """Drops the options that a campaign does not fuzz now, such as those that are skipped."""

    def __init__(self, target: Target) -> None:
        forms = (Option.parse(part) for option in target.options for part in option.parts)
        self._names = {form.name for form in forms}
        self.dropped: set[str] = set()  # the names of the options that it has dropped so far

    def apply(self, data: bytes) -> bytes:
        """Returns an input with only those of its options that are fuzzed."""
        parsed = OptionInput.parse(data)
        allowed = [option for option in parsed.options if option.name in self._names]
        if len(allowed) == len(parsed.options):
            return data
        self.dropped |= {option.key for option in parsed.options if option not in allowed}
        return parsed._replace(options=allowed).pack()
