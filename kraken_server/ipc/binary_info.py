"""Tells how a program was built, from strings in its file that survive stripping."""

import mmap
import os
import re
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from kraken_server.languages import python

_LIBFUZZER = b"ERROR: libFuzzer:"
_LIBFUZZER_DRIVER = b"_ZN6fuzzer12FuzzerDriverEPiPPPcPFiPKhmE\0"  # executor/libfuzzer needs this.
_DRIVERS = (  # These are in our driver, in libFuzzer's and in AFL++'s.
    b"This is a fuzzing harness.",
    _LIBFUZZER,
    b"To run the target function on individual input",
)
_AFL_MODES = {
    b"##SIG_AFL_PERSISTENT##\0": "__AFL_PERSISTENT",
    b"##SIG_AFL_DEFER_FORKSRV##\0": "__AFL_DEFER_FORKSRV",
}
# A server imports one of these functions, from the C library, libuv or libevent.
_LISTENS = re.compile(rb"\0(?:listen|bind|uv_listen|uv_udp_bind|ev(?:connlistener|http_bind)\w+)\0")
_IMPORTS_ATHERIS = re.compile(rb"^\s*(?:import|from) .*\batheris\b", re.MULTILINE)
_SCRIPT_BYTES = 1 << 16
_IMPORTS_BYTES = 1 << 22  # The names that a program imports are near the start of its file.


class Obstacle(Enum):
    """What keeps Kraken from running a program that another fuzzer could."""

    GO = auto()
    JVM = auto()
    PACKED_PYTHON = auto()
    STRIPPED = auto()
    NO_GLIBC = auto()


_RUNTIMES = {
    b"\xff Go buildinf:": Obstacle.GO,
    b"\0JLI_Launch\0": Obstacle.JVM,
    b"com/code_intelligence/jazzer": Obstacle.JVM,
    b"_MEIPASS": Obstacle.PACKED_PYTHON,
}


class BinaryInfo(NamedTuple):
    """Which fuzzer's compiler built a program, and whether it is a harness."""

    is_ours: bool = False
    is_afl: bool = False
    is_harness: bool = False  # Its main() is a fuzzer's.
    afl_modes: tuple[str, ...] = ()  # These variables turn on the AFL++ modes that it has.
    is_libfuzzer: bool = False
    is_rust: bool = False  # It is a cargo-fuzz target, and so also libFuzzer's.
    is_python: bool = False  # It is Python's interpreter, or an Atheris script.
    obstacle: Obstacle | None = None

    @property
    def is_instrumented(self) -> bool:
        """Whether it is a compiled program with coverage that Kraken can read."""
        return self.is_ours or self.is_afl or self.is_libfuzzer


def binary_info_of(path: str) -> BinaryInfo:
    """Reads a program's file, or recalls it if that has not changed. It blocks."""
    try:
        status = os.stat(path)
        return _read(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except (OSError, ValueError):  # The file is gone, or empty.
        return BinaryInfo()


def may_be_server(path: str) -> bool:
    """Says whether a program calls a function by which servers listen. It blocks."""
    with suppress(OSError), open(path, "rb") as file:
        return bool(_LISTENS.search(file.read(_IMPORTS_BYTES)))
    return False


@lru_cache(maxsize=256)
def _read(path: str, *version: int) -> BinaryInfo:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
        if image[:4] != b"\x7fELF":
            return _describe_script(path, image[:_SCRIPT_BYTES])
        is_harness = any(image.find(mark) >= 0 for mark in _DRIVERS)
        if image.find(b"KRAKEN_ENGINE\0") >= 0:
            return BinaryInfo(is_ours=True, is_harness=is_harness)
        modes = tuple(name for mark, name in _AFL_MODES.items() if image.find(mark) >= 0)
        if image.find(b"__AFL_SHM_ID") >= 0:
            return BinaryInfo(is_afl=True, is_harness=is_harness, afl_modes=modes)
        if python.is_interpreter(path):
            return BinaryInfo(is_harness=True, is_python=True)
        if obstacle := _obstacle_in(image):
            return BinaryInfo(is_harness=is_harness, obstacle=obstacle)
        return BinaryInfo(
            is_harness=is_harness,
            is_libfuzzer=image.find(_LIBFUZZER) >= 0,
            is_rust=image.find(b"RUST_LIBFUZZER_DEBUG_PATH") >= 0,
        )


def _obstacle_in(image: mmap.mmap) -> Obstacle | None:
    for mark, obstacle in _RUNTIMES.items():
        if image.find(mark) >= 0:
            return obstacle
    if image.find(_LIBFUZZER) < 0:
        return None
    if image.find(b"ld-linux-x86-64") < 0:
        return Obstacle.NO_GLIBC
    return Obstacle.STRIPPED if image.find(_LIBFUZZER_DRIVER) < 0 else None


def _describe_script(path: str, text: bytes) -> BinaryInfo:
    if not text.startswith(b"#!"):
        is_java = path.endswith((".jar", ".class"))
        return BinaryInfo(obstacle=Obstacle.JVM if is_java else None)
    is_atheris = b"python" in text.partition(b"\n")[0] and _IMPORTS_ATHERIS.search(text)
    if is_atheris or python.is_interpreter(path):  # pyenv's interpreters are scripts.
        return BinaryInfo(is_harness=True, is_python=True)
    # OSS-Fuzz starts such targets with a script, which has this name in a comment.
    if b"LLVMFuzzerTestOneInput" in text:
        for mark, obstacle in ((b"jazzer", Obstacle.JVM), (b".pkg", Obstacle.PACKED_PYTHON)):
            if mark in text:
                return BinaryInfo(is_harness=True, obstacle=obstacle)
    return BinaryInfo()
