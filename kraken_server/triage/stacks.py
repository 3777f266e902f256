"""Turns a stack's addresses into frames that a user would recognise. Calls block."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePath

from kraken_server.insight.elf import open_module
from kraken_server.insight.outline import Scope, clean_scope, read_functions
from kraken_server.insight.symbolizer import Address, Symbolizer
from kraken_server.models import Frame
from kraken_server.triage import names

# Clang moves each OpenMP region or task into a function of its own. In every file, those have the
# same few names, such as `.omp_outlined.` and `.omp_task_entry.`.
_OPENMP = ".omp"


def symbolise(stack: Sequence[Address], symbolizer: Symbolizer) -> list[Frame]:
    """Leaves out Kraken's own frames, and names OpenMP's after the functions that hold them."""
    known = symbolizer.resolve(stack)
    found = []
    for address in stack:
        frames = [frame for frame in known[address] if not names.is_krakens(frame)]
        if any(frame.function.startswith(_OPENMP) for frame in frames):
            path = address[0]
            scopes = _scopes_in(path, os.stat(path).st_mtime_ns, symbolizer)
            frames = [_with_enclosing_name(frame, scopes) for frame in frames]
        found += frames
    return found


def _with_enclosing_name(frame: Frame, scopes: Sequence[Scope]) -> Frame:
    """The name has the form that newer versions of clang give to a region themselves."""
    is_nameless = frame.function.startswith(f"{frame.module}+0x")  # as an inlined task is
    if not frame.file or not (is_nameless or frame.function.startswith(_OPENMP)):
        return frame
    line = frame.function_line or frame.line or 0
    before = [scope for scope in scopes if scope.file == frame.file and 0 < scope.line <= line]
    enclosing = max(before, key=lambda scope: scope.line, default=None)
    name = enclosing.name if enclosing else PurePath(frame.file).stem
    return frame.model_copy(update={"function": f"{name}.omp_outlined"})


@lru_cache(maxsize=4)
def _scopes_in(path: bytes, modified_ns: int, symbolizer: Symbolizer) -> list[Scope]:
    """The functions of a module's source. `modified_ns` keeps a rebuild out of the cache."""
    with open_module(path) as elf:
        functions = read_functions(elf, path, True, symbolizer)
    scopes = {scope for function in functions for scope in function.outline.scopes}
    return sorted(clean_scope(s) for s in scopes if s.name and not s.name.startswith(_OPENMP))
