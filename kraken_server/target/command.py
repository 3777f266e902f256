"""Checks a target's command line without running it, and interprets `@@` in it.

`@@` stands for the input file. No other Python module looks for it.
"""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Sequence

from kraken_server.corpus.seed_files import list_seeds
from kraken_server.errors import KrakenError
from kraken_server.ipc.binary_info import binary_info_of
from kraken_server.ipc.option_input import OptionInput
from kraken_server.ipc.startup import REBUILD
from kraken_server.languages import python
from kraken_server.settings import Settings
from kraken_server.target.unsupported import check_supported

_LONGEST_COMMAND = 100_000  # bytes, which any Linux can pass to a program

INPUT_FILE = "@@"
_EXTENSION = re.compile(r"\.[A-Za-z0-9]{1,10}")
_WITH_EXTENSION = re.compile(rf"(.*{INPUT_FILE})((?:{_EXTENSION.pattern}){{1,2}})", re.DOTALL)


def locate(program: str) -> str:
    """Returns the target's absolute path, which it needs because it runs in a scratch folder."""
    path = program if os.sep in program else shutil.which(program)
    if path and os.path.lexists(path):
        return os.path.abspath(path)
    raise missing_target_error(program)


def missing_target_error(program: str) -> KrakenError:
    """Returns the error for a target that cannot be found."""
    remedy = "Check the path. If `kraken init` set it up, run `kraken build`."
    if os.path.isfile(program):
        remedy = f"Did you mean ./{program}?"
    return KrakenError(f"The target {program or repr(program)} does not exist.", remedy)


def check_executable(path: str) -> None:
    """Raises KrakenError unless the path is a readable, executable file."""
    if not os.path.isfile(path):
        raise KrakenError(f"The target {path} is not a file.", "Name the program itself.")
    if not os.access(path, os.R_OK | os.X_OK):
        remedy = "Name the built program, not its source; or make it executable with chmod +x."
        if python.is_source(path):
            remedy = f"Put the interpreter before it: python {shlex.quote(path)}"
        raise KrakenError(f"The target {path} is not executable.", remedy)


def check_program(path: str) -> None:
    """Raises KrakenError unless the path is an instrumented program or a script.

    An uninstrumented program is never fuzzed, because it could do anything with its arguments.
    """
    check_supported(path)
    check_executable(path)
    with open(path, "rb") as file:
        start = file.read(4)
    if start.startswith(b"#!") or binary_info_of(path).is_python:
        return  # A script, such as libtool's wrapper, may start an instrumented program.
    if start != b"\x7fELF":
        raise KrakenError(f"The target {path} is not a Linux program.", REBUILD)
    if not binary_info_of(path).is_instrumented:
        raise KrakenError(f"The target {path} is not instrumented.", REBUILD)


def check_size(command: list[str], environment: dict[str, str]) -> None:
    """Raises KrakenError if the command and its environment are too long to run."""
    words = [*command, *environment, *environment.values()]
    if sum(len(os.fsencode(word)) + 8 for word in words) > _LONGEST_COMMAND:
        cause = f"The command and its environment are longer than {_LONGEST_COMMAND:,} bytes."
        raise KrakenError(cause, "Shorten them.")


def library_path() -> list[str]:
    """Returns the folders in this process's LD_LIBRARY_PATH, made absolute."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    return [f if f.startswith("$") else os.path.abspath(f) for f in folders if f]


def split_value(word: str) -> tuple[str, str]:
    """Splits an argument before the part that may be a path: `--in=` and `x`, or "" and a word."""
    option, sign, value = word.partition("=") if word.startswith("-") else ("", "", word)
    return option + sign, value


def split_extension(command: Sequence[str]) -> tuple[list[str], str]:
    """Returns the command with a lone `@@.png` changed to `@@`, and the extension.

    If the command also has a plain `@@`, then `@@.png` names another file and is left alone.
    """
    marked = [word for word in command[1:] if INPUT_FILE in word]
    if len(marked) != 1 or not (match := _WITH_EXTENSION.fullmatch(marked[0])):
        return list(command), ""
    return [match[1] if word == marked[0] else word for word in command], match[2]


def extension_of_seeds(settings: Settings) -> str | None:
    """Returns the extension that all seeds share, for programs that go by their input's name."""
    if not takes_input_file(settings.command):
        return None
    seeds = list_seeds(filter(os.path.exists, settings.seeds))
    found = {os.path.splitext(seed.path)[1] for seed in seeds if seed.size}
    return next(filter(_EXTENSION.fullmatch, found), None) if len(found) == 1 else None


def takes_input_file(command: Sequence[str]) -> bool:
    """Says whether a command names its input file. If not, the input comes on stdin."""
    return any(INPUT_FILE in word for word in command[1:])


def with_input_file(word: str, path: str) -> str:
    """Returns an argument with the input file's path in place of each `@@`."""
    return word.replace(INPUT_FILE, path)


def standalone_command(command: Sequence[str], program: str) -> list[str]:
    """Returns the command that runs one input without Kraken. It blocks to read `program`.

    Without a file, libFuzzer's harness would start fuzzing, and ours would print its usage.
    """
    needs_file = not takes_input_file(command) and binary_info_of(program).is_harness
    return [*command, INPUT_FILE] if needs_file else list(command)


def option_index(command: Sequence[str]) -> int:
    """Returns the index of the argument before which fuzzed options go.

    That is just before the input file, so that they override the user's own options. If an option
    comes right before the file, they go before that, since the file may be its value.
    """
    marked = (index for index, word in enumerate(command) if index and INPUT_FILE in word)
    index = next(marked, len(command))
    return index - 1 if index > 1 and command[index - 1].startswith("-") else index


def with_options(command: Sequence[str], data: bytes, input_path: str = INPUT_FILE) -> list[str]:
    """Returns the command with an input's options added. Their files are beside `input_path`."""
    return with_words(command, OptionInput.parse(data).words(input_path))


def with_words(command: Sequence[str], options: Sequence[str]) -> list[str]:
    """Returns the command with these arguments at the place for fuzzed options."""
    index = option_index(command)
    return [*command[:index], *options, *command[index:]]


def quote_around_input(word: str, path: str) -> str:
    """Quotes an argument for a shell, with `path`, which is quoted already, for each `@@`."""
    return path.join(piece and shlex.quote(piece) for piece in word.split(INPUT_FILE)) or "''"


def shell_command(
    command: Sequence[str], quote: Callable[[str], str], options: Sequence[str], beside: str
) -> str:
    """Returns a command with options added, as text for a shell.

    `quote` quotes the command's own words. In the options, `@@` becomes the quoted path `beside`.
    """
    words, index = list(map(quote, command)), option_index(command)
    words[index:index] = (quote_around_input(word, beside) for word in options)
    return " ".join(words)
