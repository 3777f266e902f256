"""Turns a bug's command into a line that can be pasted into a shell."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from kraken_server.ipc.protocol import OUTPUT_SUFFIX, SECOND_SUFFIX
from kraken_server.target.command import (
    INPUT_FILE,
    split_extension,
    takes_input_file,
    with_input_file,
)


def command_to_paste(command: Sequence[str], input_file: Path) -> str:
    """Returns the line that runs a bug's command on its input, and on the files beside that."""
    path = str(input_file)
    own = [word for word in command if not word.endswith((SECOND_SUFFIX, OUTPUT_SUFFIX))]
    extension = split_extension(own)[1]
    # With `@@.png`, the second file is `@@.png.second`, but it is stored without the extension.
    words = [w if w in own else w.replace(INPUT_FILE + extension, INPUT_FILE) for w in command[1:]]
    line = shlex.join([*command[:1], *(with_input_file(word, path) for word in words)])
    if extension:
        return f"{shlex.join(['cp', path, path + extension])} && {line}"
    return line if takes_input_file(own) else f"{line} < {shlex.quote(path)}"
