"""Reads a Python file as an instrumented module, with the functions and lines of its counters."""

import ast
import os
import sys
import warnings
from functools import lru_cache

from kraken_server.errors import KrakenError
from kraken_server.languages import python
from kraken_server.models import Frame
from kraken_server.python_target.probes import Function, Probes
from kraken_server.util.text import printable


def functions_in(path: bytes, source: bytes) -> list[Function]:
    """Returns a file's functions, in the order of their counters."""
    try:
        return Probes(source, os.fsdecode(path)).functions
    except (SyntaxError, RecursionError) as error:
        version = ".".join(map(str, sys.version_info[:2]))
        raise KrakenError(
            f"{printable(path)} cannot be read by Python {version}, which Kraken runs on: {error}.",
            "Install Kraken under a Python that is as new as the target's.",
        ) from None


def frame_at(path: bytes, line: int) -> Frame:
    """Returns the frame for a line. If the file cannot be parsed, the line stands for its name."""
    file = printable(path)
    try:
        tree = _parse(path, os.stat(path).st_mtime_ns)
        name, first_line = python.function_at(file, tree, line)
    except (OSError, SyntaxError, ValueError, RecursionError):
        name, first_line = python.name_in(file, [f"<line {line}>"]), None
    module = os.path.basename(file)
    return Frame(
        function=name, file=file, line=line or None, function_line=first_line, module=module
    )


@lru_cache(maxsize=32)
def _parse(path: bytes, modified_ns: int) -> ast.AST:
    if not os.path.isfile(path):  # The target supplies the path, which could name a pipe.
        raise FileNotFoundError
    with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
        return ast.parse(file.read())
