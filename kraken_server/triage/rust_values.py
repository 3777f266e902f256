"""Asks a cargo-fuzz target which value of an `Arbitrary` type an input stands for. It blocks."""

import re
from contextlib import suppress

from msgspec.structs import replace

from kraken_server.errors import KrakenError
from kraken_server.ipc.binary_info import binary_info_of
from kraken_server.ipc.executor import Executor, StoppedError
from kraken_server.ipc.records import ExecMode, Target
from kraken_server.util.text import printable

# With this variable, libfuzzer-sys writes the value to a file, and does not run the harness.
_PRINT_VALUE = {"RUST_LIBFUZZER_DEBUG_PATH": "/dev/stderr"}
_LONGEST = 4000  # bytes


def value_of(target: Target, data: bytes) -> str:
    """Returns the value as Rust prints it, or nothing if the harness takes plain bytes."""
    if not binary_info_of(target.command[0]).is_rust:
        return ""
    printing = replace(target, environment=target.environment | _PRINT_VALUE, leaks=False)
    text = b""
    with suppress(StoppedError, KrakenError), Executor(printing, ExecMode.REPLAY) as executor:
        executor.channel.take_output()
        executor.measure([data])
        text = executor.channel.take_output().strip()
    # Only the end of a long list is kept.
    if not text or re.fullmatch(rb"\[?[\d,\s]*\]", text):
        return ""
    return printable(text[:_LONGEST]) + ("\n... (cut short)" if text[_LONGEST:] else "")
