"""Calls the engine's library, which the host has preloaded into the interpreter."""

from __future__ import annotations

import builtins
import ctypes
import faulthandler
import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import PYFUNCTYPE, c_bool, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

from .comparisons import Comparisons
from .probes import COUNT, WATCH

_VARIABLE = "KRAKEN_ENGINE"
_ID_BYTES = 32
_MOST_FRAMES = 256
_SHOWN_FRAMES = 100
_OWN_FOLDER = os.path.dirname(__file__)

# These mirror executor/runtime/abi.h.
_RUN = PYFUNCTYPE(c_int, c_void_p, c_size_t)
_MUTATE = PYFUNCTYPE(c_size_t, c_void_p, c_size_t, c_size_t, c_uint32)
_CROSS = PYFUNCTYPE(c_size_t, *(c_void_p, c_size_t) * 3, c_uint32)


class _Functions(ctypes.Structure):
    _fields_ = (("run", _RUN), ("initialise", c_void_p), ("mutate", _MUTATE), ("cross", _CROSS))


class _Hooks(ctypes.Structure):
    _fields_ = (
        ("context", c_void_p),
        ("add_image", c_void_p),
        ("serve", PYFUNCTYPE(None, c_void_p, ctypes.POINTER(_Functions))),
        ("sanitizer_text", c_void_p),
        ("compare", PYFUNCTYPE(None, c_void_p, c_uint32, c_uint64, c_uint64, c_uint32)),
        ("compare_cases", c_void_p),
        (
            "compare_bytes",
            PYFUNCTYPE(None, c_void_p, c_uint32, *(c_char_p, c_size_t) * 2, c_uint32),
        ),
        ("mutate", PYFUNCTYPE(c_size_t, c_void_p, c_void_p, c_size_t, c_size_t)),
    )


class Harness(NamedTuple):
    """The functions that a script gives to atheris.Setup()."""

    test: Callable[[bytes], object]
    mutate: Callable[[bytes, int, int], bytes] | None
    cross_over: Callable[[bytes, bytes, int, int], bytes] | None


class Engine:
    """The engine of this process. Making it attaches it, and installs the probes."""

    def __init__(self) -> None:
        if not os.environ.pop(_VARIABLE, None):
            raise ImportError("Under Kraken, only the target's own process can import Atheris.")
        self._library = library = ctypes.PyDLL(None)
        library.kraken_python_attach.restype = ctypes.POINTER(_Hooks)
        library.kraken_python_make_probe.restype = ctypes.py_object
        library.kraken_python_raise.restype = c_bool
        self._hooks = hooks = library.kraken_python_attach().contents
        self.comparisons = Comparisons(hooks.context, hooks.compare, hooks.compare_bytes)
        trace = ctypes.py_object(self.comparisons.trace)
        setattr(builtins, COUNT, library.kraken_python_make_probe(None))
        setattr(builtins, WATCH, library.kraken_python_make_probe(trace))
        self._is_counting = False

    def add_module(self, path: str, digest: bytes, sizes: Sequence[int]) -> int:
        """Adds a file whose functions have so many edges each, and returns its first edge."""
        rows = [word for size in sizes for index in range(size) for word in (0, index == 0)]
        names = os.fsencode(path), path.encode("ascii", "backslashreplace")
        edges = (c_uint64 * len(rows))(*rows), sum(sizes)
        identity = digest.ljust(_ID_BYTES, b"\0")
        return int(self._library.kraken_python_add_module(*names, identity, *edges))

    def add_tokens(self, tokens: set[bytes]) -> None:
        """Gives the engine words to insert into inputs."""
        records = b"".join(bytes([len(each)]) + each for each in sorted(tokens))
        self._library.kraken_python_add_tokens(records, c_size_t(len(records)))

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Keeps a run from being charged for an import, in its coverage or its time."""
        was_counting = self._is_counting
        self._set_counting(False)
        try:
            yield
        finally:
            self._set_counting(was_counting)

    def mutate(self, data: bytes, capacity: int) -> bytes:
        """Returns a mutant of the data."""
        buffer = ctypes.create_string_buffer(bytes(data[:capacity]), capacity)
        size = self._hooks.mutate(self._hooks.context, buffer, min(len(data), capacity), capacity)
        return buffer.raw[:size]

    def serve(self, harness: Harness, is_instrumented: Callable[[str], bool]) -> None:
        """Becomes the forkserver, and never returns."""
        read = ctypes.string_at

        def call(function: Callable[..., Any], *arguments: object) -> Any:
            try:
                return function(*arguments)
            except BaseException as error:
                self._record(error, is_instrumented)
                return None

        def run(data: int, size: int) -> int:
            call(harness.test, read(data, size))
            return 0

        def mutate(data: int, size: int, capacity: int, seed: int) -> int:
            assert harness.mutate
            return _write(data, capacity, call(harness.mutate, read(data, size), capacity, seed))

        def cross(a: int, a_size: int, b: int, b_size: int, out: int, room: int, seed: int) -> int:
            assert harness.cross_over
            parents = read(a, a_size), read(b, b_size)
            return _write(out, room, call(harness.cross_over, *parents, room, seed))

        functions = _Functions(run=_RUN(run))
        if harness.mutate:
            functions.mutate = _MUTATE(mutate)
        if harness.cross_over:
            functions.cross = _CROSS(cross)
        self._prepare()
        self._hooks.serve(self._hooks.context, functions)

    def _prepare(self) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        self._library.kraken_python_find_extensions()
        stacks, number = os.memfd_create("kraken-python-stack"), signal.SIGRTMAX - 1
        faulthandler.register(number, stacks, all_threads=False)
        self._library.kraken_python_watch_stack(stacks, number)
        gc.freeze()  # Each child would otherwise copy every page that the collector visits.
        if threading.active_count() > 1:
            self._library.kraken_python_expect_forks()
        self._set_counting(True)

    def _set_counting(self, is_on: bool) -> None:
        self._is_counting = is_on
        self._library.kraken_python_set_counting(is_on)

    def _record(self, error: BaseException, is_instrumented: Callable[[str], bool]) -> None:
        """Makes the run a crash. languages/python.py reads the first lines of its report."""
        self._set_counting(False)  # Printing an exception can run the user's code.
        below_call = error.__traceback__ and error.__traceback__.tb_next
        frames = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(below_call)]
        for path, line in reversed(frames[-_MOST_FRAMES:]):
            if os.path.isabs(path) and not path.startswith(_OWN_FOLDER):
                add = self._library.kraken_python_add_frame
                add(os.fsencode(path), line or 0, is_instrumented(path))
        name = type(error).__name__
        if self._library.kraken_python_raise(name.encode()):
            # The message comes from here, since this survives a __str__ that fails.
            summary = traceback.TracebackException(type(error), error, None)
            lines = traceback.format_exception(type(error), error, below_call, -_SHOWN_FRAMES)
            message = str(summary).partition("\n")[0][:300]
            report = f"Uncaught Python exception: {name}\n{message}\n\n{''.join(lines)}"
            text = report.replace("\0", "\\x00").encode(errors="backslashreplace")
            self._library.kraken_python_report(text)
        self._set_counting(True)


def _write(address: int, capacity: int, result: bytes | None) -> int:
    data = bytes(result or b"")[:capacity]
    ctypes.memmove(address, data, len(data))
    return len(data)
