"""Builds the LLVM pass on first use, for the exact clang at hand, and caches it."""

import fcntl
import hashlib
import os

from kraken_server.cache import cache_folder
from kraken_server.errors import KrakenError
from kraken_server.native import native_path
from kraken_server.toolchain.clang import tool_beside

_INSTALL_HEADERS = "Install the headers for this clang (on Debian: llvm-dev, or llvm-N-dev)."


def find_plugin(clang: str) -> str:
    sources = native_path("llvm_pass")
    path = os.path.join(cache_folder(), f"pass-{_fingerprint(clang, sources)}.so")
    if not os.path.exists(path):
        with open(f"{path}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # a parallel build waits for the first compiler
            if not os.path.exists(path):
                _build(clang, sources, path)
    return path


def _fingerprint(clang: str, sources: str) -> str:
    # Any upgrade changes clang's size or time; asking for its version would cost a process.
    status = os.stat(clang)
    digest = hashlib.sha256(repr((clang, status.st_size, status.st_mtime_ns)).encode())
    for name in sorted(os.listdir(sources)):
        with open(os.path.join(sources, name), "rb") as source:
            digest.update(source.read())
    return digest.hexdigest()[:24]


def _build(clang: str, sources: str, path: str) -> None:
    import subprocess

    config = tool_beside(clang, "llvm-config")
    flags = subprocess.check_output([config, "--cxxflags"], text=True).split() if config else []
    includes = [flag[2:] for flag in flags if flag.startswith("-I")]
    if not any(os.path.exists(f"{folder}/llvm/Passes/PassBuilder.h") for folder in includes):
        raise KrakenError(f"LLVM's headers for {clang} are missing.", _INSTALL_HEADERS)
    # As one unit and unoptimised, because parsing LLVM's headers is nearly all of the time.
    names = sorted(name for name in os.listdir(sources) if name.endswith(".cpp"))
    unit = "".join(f'#include "{name}"\n' for name in names)
    command = [clang, "--driver-mode=g++", *flags, "-O0", "-w", "-fPIC", "-shared", f"-I{sources}"]
    command += ["-x", "c++", "-", "-o", f"{path}.new"]
    result = subprocess.run(command, input=unit, capture_output=True, text=True, errors="replace")
    if result.returncode:
        first_error = next((s for s in result.stderr.splitlines() if "error" in s), result.stderr)
        raise KrakenError(
            f"The LLVM pass does not build with {clang}: {first_error}.",
            "Use clang 14 or later (set KRAKEN_CLANG), with the C++ library's headers installed.",
        )
    os.replace(f"{path}.new", path)
