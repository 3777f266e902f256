"""Checks a target's command line, without running it."""

import os
import shutil

from kraken_server.errors import KrakenError
from kraken_server.executor.marks import marks_of
from kraken_server.executor.startup import REBUILD

_LONGEST_COMMAND = 100_000  # bytes, which any Linux can pass to a program


def locate(program: str) -> str:
    """The absolute path of the target, which will run from a scratch folder."""
    path = program if os.sep in program else shutil.which(program)
    if path and os.path.lexists(path):
        return os.path.abspath(path)
    remedy = f"Did you mean ./{program}?" if os.path.isfile(program) else "Check the path."
    raise KrakenError(f"The target {program or repr(program)} does not exist.", remedy)


def check_executable(path: str) -> None:
    if not os.path.isfile(path):
        raise KrakenError(f"The target {path} is not a file.", "Name the program itself.")
    if not os.access(path, os.R_OK | os.X_OK):
        remedy = "Name the built program, not its source; or make it executable with chmod +x."
        raise KrakenError(f"The target {path} is not executable.", remedy)


def check_program(path: str) -> None:
    """A program that we did not build is never fuzzed: it could do anything with its arguments."""
    check_executable(path)
    with open(path, "rb") as file:
        start = file.read(4)
    if start.startswith(b"#!"):
        return  # such as libtool's wrappers
    if start != b"\x7fELF":
        raise KrakenError(f"The target {path} is not a Linux program.", REBUILD)
    if not marks_of(path).is_instrumented:
        raise KrakenError(f"The target {path} is not instrumented.", REBUILD)


def check_size(command: list[str], environment: dict[str, str]) -> None:
    words = [*command, *environment, *environment.values()]
    if sum(len(os.fsencode(word)) + 8 for word in words) > _LONGEST_COMMAND:
        cause = f"The command and its environment are longer than {_LONGEST_COMMAND:,} bytes."
        raise KrakenError(cause, "Shorten them.")


def library_path() -> list[str]:
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    return [f if f.startswith("$") else os.path.abspath(f) for f in folders if f]
