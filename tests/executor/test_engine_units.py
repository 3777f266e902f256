"""Builds and runs the engine's own C tests, under ASan and UBSan."""

import subprocess
from graphlib import TopologicalSorter

import pytest

from tests.support import ROOT

EXECUTOR = ROOT / "executor"
COMPILE = ["clang", "-O1", "-g", "-D_GNU_SOURCE", f"-I{EXECUTOR}", "-fsanitize=address,undefined"]
COMPILE += ["-fno-sanitize-recover=all", "-Wall", "-Werror"]


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engine")
    subprocess.run([*COMPILE, "-c", *EXECUTOR.glob("engine/*.[cS]")], cwd=folder, check=True)
    return list(folder.glob("*.o"))


@pytest.mark.parametrize("source", sorted(EXECUTOR.glob("tests/*.c")), ids=lambda path: path.stem)
def test_unit(source, objects):
    subprocess.run([*COMPILE, source, *objects, "-o", "unit"], check=True)
    # Clang 14's ASan fails to start under wide address randomisation.
    fixed = subprocess.run(["setarch", "-R", "true"], capture_output=True).returncode == 0
    done = subprocess.run([*["setarch", "-R"] * fixed, "./unit"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_loop_has_no_globals_and_calls_nothing_in_libc():
    flags = ["-O2", "-D_GNU_SOURCE", f"-I{EXECUTOR}", "-fno-builtin", "-fno-stack-protector"]
    sources = EXECUTOR.glob("engine/*.[cS]")
    subprocess.run(["cc", *flags, "-r", "-nostdlib", *sources, "-o", "loop.o"], check=True)
    table = subprocess.check_output(["objdump", "-t", "loop.o"], text=True)
    rows = [line.split() for line in table.splitlines()]
    undefined = {row[-1] for row in rows if "*UND*" in row}
    assert undefined <= {"__cpu_indicator_init", "__cpu_model", "_GLOBAL_OFFSET_TABLE_"}
    assert [row for row in rows if "O" in row and {".bss", ".data"} & set(row)] == []


def test_the_engine_librarys_files_do_not_call_each_other_in_a_circle():
    folders = ("engine", "forkserver", "libfuzzer", "preload", "rewind")
    sources = [path for folder in folders for path in EXECUTOR.glob(f"{folder}/*.[cS]")]
    owners, needs = {}, {}
    for source in sources:
        name = str(source.relative_to(EXECUTOR))
        command = ["cc", "-D_GNU_SOURCE", f"-I{EXECUTOR}", "-c", source, "-o", "one.o"]
        subprocess.run(command, check=True)
        table = subprocess.check_output(["nm", "--extern-only", "-P", "one.o"], text=True)
        symbols = [line.split()[:2] for line in table.splitlines()]
        owners |= {symbol: name for symbol, kind in symbols if kind not in "Uw"}
        needs[name] = [symbol for symbol, kind in symbols if kind == "U"]
    calls = {name: {owners[each] for each in needs[name] if each in owners} for name in needs}
    assert "engine/evaluate.c" in calls["engine/stage_havoc.c"]
    # This raises CycleError, which names the files, if there is no such order.
    assert len(list(TopologicalSorter(calls).static_order())) == len(sources)
