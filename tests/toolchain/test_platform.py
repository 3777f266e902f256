"""Kraken agrees with OSS-Fuzz's sanitizer options, and with kernels and libraries of other ages."""

import re
from pathlib import Path

import pytest

from kraken_server.ipc.executor import Executor
from kraken_server.ipc.protocol import Outcome, RunnerKind
from kraken_server.ipc.records import ExecMode, Sandbox, Target
from tests.support import ROOT, kraken, run

LAST_OLD_SYSTEM_CALL = 332  # statx, of Linux 4.11


@pytest.mark.parametrize(
    ("sanitizer", "data", "variable", "strict"),
    [
        ("unsigned-integer-overflow", b"U", "UBSAN_OPTIONS", "silence_unsigned_overflow=0"),
        ("address", b"M", "ASAN_OPTIONS", "alloc_dealloc_mismatch=1"),
    ],
)
def test_what_oss_fuzz_tolerates_is_a_bug_only_on_request(build, sanitizer, data, variable, strict):
    program = build("tolerated.cpp", f"-fsanitize={sanitizer}")
    outcomes = []
    for environment in ({}, {variable: strict}):
        with Executor(
            Target(command=[str(program)], environment=environment), ExecMode.SEED
        ) as runs:
            outcomes += runs.measure([data]).outcomes
    assert outcomes == [Outcome.RAN, Outcome.CRASHED]


def test_a_target_from_a_newer_glibc_is_told_from_one_without_coverage(build, out):
    program = build("ladder.c").read_bytes()
    Path("t").write_bytes(program.replace(b"GLIBC_2.2.5\0", b"GLIBC_9.9.9\0"))
    Path("t").chmod(0o755)
    done = kraken("fuzz", "-o", out, "--execs", 1, "./t")
    assert done.returncode == 2
    assert "needs GLIBC_9.9.9, which is newer than this machine's libraries" in done.stderr
    assert "instrumented" not in done.stderr


def test_the_c_compiles_with_kernel_headers_that_lack_the_newer_system_calls():
    macros = run("cc", "-E", "-dM", "-include", "sys/syscall.h", "-xc", "/dev/null").stdout
    numbers = {name: int(n) for name, n in re.findall(r"#define __NR_(\w+) (\d+)", macros)}
    newer = [name for name, number in numbers.items() if number > LAST_OLD_SYSTEM_CALL]
    Path("old/sys").mkdir(parents=True)
    forgetting = "".join(f"#undef __NR_{name}\n#undef SYS_{name}\n" for name in newer)
    Path("old/sys/syscall.h").write_text(
        f"#pragma once\n#include_next <sys/syscall.h>\n{forgetting}"
    )
    Path("old/linux").mkdir()
    for header in ("landlock", "openat2", "rseq"):
        Path(f"old/linux/{header}.h").write_text("#error This header is too new.")
    sources = [path for path in ROOT.glob("executor/**/*.c") if path.parent.name != "tests"]
    sources = [path for path in sources if re.search(r"SYS_|__NR_|KERNEL\(", path.read_text())]
    run("clang", "-fsyntax-only", "-D_GNU_SOURCE", "-Iold", f"-I{ROOT}/executor", *sources)

    own = re.findall(r"#define SYS_(\w+) (\d+)", (ROOT / "executor/system_calls.h").read_text())
    known = {name: int(number) for name, number in own if name in numbers}
    assert "close_range" in known
    assert known == {name: numbers[name] for name in known}


def test_a_rewound_process_has_no_area_for_restartable_sequences(build, tmp_path):
    """Newer kernels kill a process that writes to that area, as a rewind does."""
    letters = {}
    for runner in (RunnerKind.FORK, RunnerKind.REWIND):
        (log := tmp_path / runner.name).touch()
        command, sandbox = [str(build("rseq.c")), str(log)], Sandbox(writable=[str(log)])
        target = Target(command=command, sandbox=sandbox, runner=runner, repeatable=True)
        with Executor(target, ExecMode.SEED) as executor:
            assert executor.measure([b"."] * 200).fallback is None
        letters[runner] = log.read_text()
    assert set(letters[RunnerKind.FORK]) == {"R"}
    assert letters[RunnerKind.REWIND].count(".") >= 200  # The others are checks in a fork.
