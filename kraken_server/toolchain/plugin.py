"""Builds the LLVM pass on first use, for the exact clang at hand, and caches it."""

import fcntl
import hashlib
import os

from kraken_server.errors import KrakenError
from kraken_server.toolchain.clang import tool_beside
from kraken_server.util.packages import how_to_install
from kraken_server.util.system import cache_folder, native_path

_INSTALL_HEADERS = f"{how_to_install('llvm-dev')} Debian's clang-N needs llvm-N-dev."


def find_plugin(clang: str) -> str:
    """Returns the path of the LLVM pass for this clang, and builds it if it is not in the cache."""
    sources = native_path("llvm_pass")
    path = os.path.join(cache_folder(), f"pass-{_fingerprint(clang, sources)}.so")
    if not os.path.exists(path):
        with open(f"{path}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # In a parallel build, the other compilers wait here.
            if not os.path.exists(path):
                _build_unless_it_failed(clang, sources, path)
    return path


def _fingerprint(clang: str, sources: str) -> str:
    # Any upgrade changes clang's size or time; asking for its version would cost a process.
    status = os.stat(clang)
    digest = hashlib.sha256(repr((clang, status.st_size, status.st_mtime_ns)).encode())
    for name in sorted(os.listdir(sources)):
        with open(os.path.join(sources, name), "rb") as source:
            digest.update(source.read())
    return digest.hexdigest()[:24]


def _build_unless_it_failed(clang: str, sources: str, path: str) -> None:
    # These are imported late, because nearly every compilation finds the pass in the cache.
    import subprocess

    from kraken_server.toolchain import failed_build

    record = f"{path}.failed"
    if known := failed_build.recall_failure(record):
        raise known

    config = tool_beside(clang, "llvm-config")
    flags = []
    if config:
        answer = subprocess.run([config, "--cxxflags"], capture_output=True, text=True)
        flags = answer.stdout.split()
    includes = [flag[2:] for flag in flags if flag.startswith("-I")]
    if not any(os.path.exists(f"{folder}/llvm/Passes/PassBuilder.h") for folder in includes):
        raise KrakenError(f"LLVM's headers for {clang} are missing.", _INSTALL_HEADERS)
    # The pass is built as one unoptimised unit, as parsing LLVM's headers takes most of the time.
    names = sorted(name for name in os.listdir(sources) if name.endswith(".cpp"))
    unit = "".join(f'#include "{name}"\n' for name in names)
    command = [clang, "--driver-mode=g++", *flags, "-O0", "-w", "-fPIC", "-shared", f"-I{sources}"]
    command += ["-v", "-x", "c++", "-", "-o", f"{path}.new"]
    result = subprocess.run(command, input=unit, capture_output=True, text=True, errors="replace")
    if result.returncode:
        errors = (line for line in result.stderr.splitlines() if "error: " in line)
        reason = next(errors, f"it ended with status {result.returncode}")
        error = KrakenError(
            f"The LLVM pass does not build with {clang}: {reason}.",
            "Use clang 14 or later (set KRAKEN_CLANG), with the C++ library's headers installed. "
            f"If you have fixed something else, delete {record} to try again.",
        )
        if result.returncode > 0:  # A compiler that was killed may well succeed next time.
            paths = [os.path.dirname(clang), *failed_build.paths_that_matter(result.stderr)]
            failed_build.remember_failure(record, error, paths)
        raise error
    os.replace(f"{path}.new", path)
