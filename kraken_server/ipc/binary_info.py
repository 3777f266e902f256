"""Tells how a program was built, from strings in its file that survive stripping."""

import mmap
import os
import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

_DRIVERS = (  # These are in our driver, in libFuzzer's and in AFL++'s.
    b"This is a fuzzing harness.",
    b"ERROR: libFuzzer:",
    b"To run the target function on individual input",
)
_AFL_MODES = {
    b"##SIG_AFL_PERSISTENT##\0": "__AFL_PERSISTENT",
    b"##SIG_AFL_DEFER_FORKSRV##\0": "__AFL_DEFER_FORKSRV",
}
# A server imports one of these functions, from the C library, libuv or libevent.
_LISTENS = re.compile(rb"\0(?:listen|bind|uv_listen|uv_udp_bind|ev(?:connlistener|http_bind)\w+)\0")
_IMPORTS_BYTES = 1 << 22  # The names that a program imports are near the start of its file.


class BinaryInfo(NamedTuple):
    """Which fuzzer's compiler built a program, and whether it is a harness."""

    is_ours: bool = False
    is_afl: bool = False
    is_harness: bool = False  # Its main() is a fuzzer's.
    afl_modes: tuple[str, ...] = ()  # These variables turn on the AFL++ modes that it has.

    @property
    def is_instrumented(self) -> bool:
        """Whether it has coverage that Kraken can read."""
        return self.is_ours or self.is_afl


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
            return BinaryInfo()
        is_harness = any(image.find(mark) >= 0 for mark in _DRIVERS)
        if image.find(b"KRAKEN_ENGINE\0") >= 0:
            return BinaryInfo(is_ours=True, is_harness=is_harness)
        modes = tuple(name for mark, name in _AFL_MODES.items() if image.find(mark) >= 0)
        return BinaryInfo(False, image.find(b"__AFL_SHM_ID") >= 0, is_harness, modes)
