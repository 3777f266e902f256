"""Tries this machine's compilers and sandbox on a small program, in a scratch folder."""

import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from kraken_server.errors import KrakenError
from kraken_server.ipc.executor import Executor
from kraken_server.ipc.protocol import Outcome, RunnerKind
from kraken_server.ipc.records import ExecMode, Target
from kraken_server.target.run_warnings import explain_fallback
from kraken_server.target.sandbox import describe_confinement
from kraken_server.toolchain.clang import find_clang, find_symbolizer
from kraken_server.toolchain.plugin import find_plugin
from kraken_server.util.packages import COMPILER_PACKAGES, how_to_install
from kraken_server.util.system import available_cores

_PROGRAM = """
int LLVMFuzzerTestOneInput(const char *data, unsigned long size) {
  return size == 1 && data[1];
}
"""


# The oldest version of each part that Kraken supports, and what to do about an older one.
_LEAST = {
    "kernel": ("5.13", "The sandbox cannot protect files. Upgrade it, or use a container."),
    "glibc": ("2.28", "Targets may not start. Use a newer distribution, or a container."),
    "python": ("3.11", "Install Kraken with a newer one."),
    "clang": ("14", "Install a newer one, and name it in KRAKEN_CLANG."),
}


class Level(StrEnum):
    """How serious the result of a check is."""

    OK = "ok"
    WARNING = "warning"
    ERROR = "error"


class CheckResult(NamedTuple):
    """The result of one check, which `kraken doctor` prints as a line."""

    level: Level
    topic: str
    text: str


def run_checks(scratch: Path) -> Iterator[CheckResult]:
    """Yields the result of each check, and stops at the first error."""
    yield CheckResult(Level.OK, "cores", f"{available_cores()} may be used")
    yield _check_version("kernel", platform.release())
    yield _check_version("glibc", platform.libc_ver()[1])
    yield _check_version("python", platform.python_version())
    topic = "clang"
    try:
        clang = find_clang()
        answer = subprocess.run([clang, "-dumpversion"], capture_output=True, text=True)
        yield _check_version(topic, f"{answer.stdout.strip()} at {clang}")
        yield from _check_tools(clang)
        topic = "compiling"
        program = _compile(scratch / "plain", "fuzzer")
        topic = "sandbox"
        yield from _check_running(program)
    except KrakenError as error:
        yield CheckResult(Level.ERROR, topic, str(error))
        return
    yield _check_sanitizer(scratch)


def _check_version(topic: str, found: str) -> CheckResult:
    """Warns of a version that is too old. The later checks try what still works with it."""
    least, advice = _LEAST[topic]
    if _as_numbers(found) >= _as_numbers(least):
        return CheckResult(Level.OK, topic, found)
    text = f"Kraken needs {least} or later, and found {found or 'none'}. {advice}"
    return CheckResult(Level.WARNING, topic, text)


def _as_numbers(version: str) -> list[int]:
    """Returns the numbers at the start of a version such as `6.1.0-28-amd64`."""
    return [int(part) for part in re.split(r"[^\d.]", version)[0].split(".") if part]


def _check_tools(clang: str) -> Iterator[CheckResult]:
    try:
        find_plugin(clang)
        yield CheckResult(Level.OK, "pass", "it builds for that clang")
    except KrakenError as error:
        yield CheckResult(Level.WARNING, "pass", str(error))
    if symbolizer := find_symbolizer():
        yield CheckResult(Level.OK, "symbolizer", symbolizer)
    else:
        text = f"llvm-symbolizer is missing, so bugs will have no names. {how_to_install('llvm')}"
        yield CheckResult(Level.WARNING, "symbolizer", text)


def _compile(output: Path, sanitizers: str) -> str:
    compiler = [sys.executable, "-Pc", "from kraken_server.toolchain.wrapper import cc; cc()"]
    command = [*compiler, f"-fsanitize={sanitizers}", "-xc", "-", "-o", str(output)]
    done = subprocess.run(command, input=_PROGRAM, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = f"kraken-cc -fsanitize={sanitizers} fails: {done.stderr.strip()[:500]}"
        raise KrakenError(cause, how_to_install(COMPILER_PACKAGES))
    return str(output)


def _check_running(program: str) -> Iterator[CheckResult]:
    target = Target(command=[program], runner=RunnerKind.REWIND)
    with Executor(target, ExecMode.SEED) as executor:
        fallback = executor.measure([b"", b"one", b"two"]).fallback
    names, gaps = describe_confinement(target.sandbox, executor.protections)
    yield CheckResult(Level.OK, "sandbox", f"it protects {', '.join(names)}")
    for notice in gaps:
        yield CheckResult(Level.WARNING, "sandbox", f"{notice.message} {notice.remedy}")
    if fallback:
        notice = explain_fallback(fallback)
        yield CheckResult(Level.WARNING, "rewinding", f"{notice.message} {notice.remedy}")
    else:
        yield CheckResult(Level.OK, "rewinding", "programs can be rewound instead of forked")


def _check_sanitizer(scratch: Path) -> CheckResult:
    try:
        target = Target(command=[_compile(scratch / "asan", "fuzzer,address")])
        with Executor(target, ExecMode.REPLAY) as executor:
            outcomes = [executor.measure([data]).outcomes for data in (b"fine", b"!")]
    except KrakenError as error:
        return CheckResult(Level.WARNING, "sanitizer", str(error))
    if outcomes != [[Outcome.RAN], [Outcome.CRASHED]]:
        return CheckResult(Level.WARNING, "sanitizer", "ASan does not work. Try a newer clang.")
    return CheckResult(Level.OK, "sanitizer", "ASan finds a planted overflow")
