"""Prints all of a command's output, so that text from users and targets cannot drive a terminal.

Each argument is one line. A line break or a control character within it is escaped.
"""

import json
import logging
import os
import re
import sys
from collections.abc import Iterable

from kraken_server.errors import KrakenError
from kraken_server.util.text import OUTPUT_HEADING, one_line

_STDERR_HEADING = "The target's stderr:"  # KrakenError writes this heading.


def show(*lines: str) -> None:
    """Prints a command's result, on stdout."""
    _write(_join(lines))


def show_json(value: object) -> None:
    """Prints models or plain data as JSON, whose own escapes keep the real values."""
    text = json.dumps(value, indent=2, default=lambda model: json.loads(model.model_dump_json()))
    _write(f"{text}\n")


def write_text(text: str) -> None:
    """Prints a file's text on stdout. Only on a terminal are its control characters escaped."""
    _write(_join(text.splitlines()) if sys.stdout and sys.stdout.isatty() else text)


def tell(*lines: str) -> None:
    """Prints progress or a remark, on stderr."""
    print(_join(lines), end="", file=sys.stderr, flush=True)  # noqa: T201


def warn(message: object) -> None:
    """Prints a warning on stderr."""
    tell(*message_lines(f"warning: {message}"))


def complain(message: object) -> None:
    """Prints an error on stderr."""
    tell(*message_lines(f"kraken: error: {message}"))


def message_lines(message: str) -> list[str]:
    """Splits an error or a warning into its own line and any output that it quotes, indented."""
    own, *rest = re.split(f"\n({_STDERR_HEADING}|{OUTPUT_HEADING})\n", message, maxsplit=1)
    return [own, *(f"  {line}".rstrip() for part in rest for line in part.split("\n"))]


def paragraphs(groups: Iterable[list[str]]) -> list[str]:
    """Joins groups of lines, with an empty line between each two."""
    return [line for group in groups for line in ("", *group)][1:]


class LogFormatter(logging.Formatter):
    """Formats what the rest of Kraken logs during a command, by the same rules."""

    def format(self, record: logging.LogRecord) -> str:
        """Returns the record's message, and any traceback, with control characters escaped."""
        lines = message_lines(f"kraken: {record.getMessage()}")
        if record.exc_info:
            lines += self.formatException(record.exc_info).split("\n")
        return _join(lines).rstrip("\n")


def _write(text: str) -> None:
    """Writes to stdout. A reader that stops early, as `head` does, does not change the status."""
    encoding = sys.stdout.encoding if sys.stdout else "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)  # noqa: T201
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            cause = f"Cannot write to stdout: {error.strerror}."
            raise KrakenError(cause, "Send it somewhere else.") from None


def _join(lines: Iterable[str]) -> str:
    return "".join(f"{one_line(line)}\n" for line in lines)
