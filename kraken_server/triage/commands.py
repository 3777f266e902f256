"""Formats the command that shows a bug, as a list for its row and as a line for a shell."""

import shlex
from collections.abc import Sequence
from functools import partial

from kraken_server.ipc.option_input import OptionInput
from kraken_server.ipc.records import Fault, Target
from kraken_server.target.command import (
    INPUT_FILE,
    quote_around_input,
    shell_command,
    split_extension,
    takes_input_file,
    with_words,
)
from kraken_server.util.text import hide_values, one_line


class BugCommands:
    """Formats the commands of one build's bugs, with the values of its variables hidden."""

    def __init__(self, target: Target, written: Sequence[str]) -> None:
        """`written` is the campaign's command, which keeps an extension such as `@@.png`."""
        self._target = target
        self._written = written
        self._programs = [variant.command[0] for variant in target.variants()]
        # A library folder is no secret, and other paths may start with it.
        self._secrets = {k: v for k, v in target.environment.items() if k != "LD_LIBRARY_PATH"}

    def options(self, fault: Fault) -> list[str] | None:
        """Returns the arguments that a fault's input adds, or None if options play no part."""
        input_path = INPUT_FILE + split_extension(self._written)[1]
        words = self._hide(OptionInput.parse(fault.data).words(input_path))
        return words if words or self._target.options else None

    def command(self, fault: Fault) -> list[str]:
        """Returns the command as the user wrote it, with a fault's program and options."""
        own = [self._programs[fault.variant], *self._hide(self._written[1:])]
        return with_words(own, self.options(fault) or [])

    def line_to_paste(self, fault: Fault) -> str:
        """Returns a shell's command that runs a fault's input from its bug's folder."""
        target = self._target
        own = [self._programs[fault.variant], *self._hide(target.command[1:])]
        options = self._hide(OptionInput.parse(fault.data).words(INPUT_FILE))
        folder, name = '"$OLDPWD"/' if target.cwd else "", shlex.quote(f"input{target.extension}")
        quote = partial(quote_around_input, path=folder + name)
        line = shell_command(own, quote, options, beside=f"{folder}input")
        if not takes_input_file(own):
            line += f" < {folder}input"
        if target.cwd:
            line = f"(cd {shlex.quote(target.cwd)} && {line})"
        if target.extension and takes_input_file(own):
            line = f"cp input {name} && {line}"
        return one_line(line)

    def _hide(self, words: Sequence[str]) -> list[str]:
        return [hide_values(word, self._secrets) for word in words]
