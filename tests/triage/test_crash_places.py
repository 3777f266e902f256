"""A crash is seen and named wherever it happens: behind a handler, in a child, or in a thread."""

import os
import subprocess
from contextlib import ExitStack, closing

import pytest

from kraken_server.ipc.records import Target
from kraken_server.triage.verify import Replayer
from tests.support import CLANGS, bugs_in, fuzz, titles, write_seeds

AS_HARNESS = ["-fsanitize=fuzzer", "-DAS_HARNESS"]
ASAN = ["-fsanitize=address"]
OPENMP = ["-fopenmp", "-L/usr/lib/llvm-14/lib", "-Wl,-rpath,/usr/lib/llvm-14/lib"]
NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-fomit-frame-pointer"]


def seeds(out, picks):
    return write_seeds(out.parent / "seeds", *(f"{pick}#!!".encode() for pick in picks))


def find(out, target, picks, *options):
    """Runs the inputs that the letters pick. Returns the bugs by title."""
    fuzz(out, target, "-i", seeds(out, picks), *options, runs=1)
    bugs = bugs_in(out)
    assert not any(bug["flaky"] for bug in bugs)
    return {bug["title"]: bug for bug in bugs}


def report_of(out, bug):
    return (out / "bugs" / bug["id"] / "report.txt").read_text()


@pytest.mark.parametrize(
    ("when", "runner", "flags"),
    [
        ("constructor", "harness", AS_HARNESS),
        ("start", "harness", AS_HARNESS + ASAN),
        ("run", "harness", AS_HARNESS),
        ("start", "fork", AS_HARNESS),
        ("constructor", "fork", ASAN),
        ("start", "rewind", []),
        ("constructor", "rewind", ASAN),
    ],
)
def test_the_targets_handler_hides_no_crash_and_invents_none(build, out, when, runner, flags):
    options = [f"--env=WHEN={when}", "--runner", runner]
    bugs = find(out, build("own_handlers.c", *flags), "bpeqardgjBP", *options)
    ends = ["aborts", "exits", "exits_quietly", "faults_again", "jumps_out", "raises"]
    assert sorted(bugs) == [
        "abort in gives_up",
        "segv in after_the_barrier",
        "segv in after_the_probe",
        *(f"segv in then_{end}" for end in ends),
    ]
    assert {(bug["count"], bug["detail"]) for bug in bugs.values()} == {(1, "")}


@pytest.mark.parametrize("is_harness", [False, True])
def test_a_crash_in_a_child_is_a_bug(build, out, is_harness):
    program = build("starts_children.c")
    target = build("starts_children.c", *AS_HARNESS) if is_harness else program
    bugs = find(out, target, "ntfgesyh", f"--env=HELPER={program}", "--timeout", "200ms")
    ways = ["exec", "fork", "grandchild", "shell", "spawn"]
    assert sorted(bugs) == [
        *(f"segv in in_{way}" for way in ways),
        "timeout in spins",
    ]
    for bug in bugs.values():
        assert bug["detail"] == "in a child process"
        assert "in a child process" in report_of(out, bug)


def test_a_sanitizers_report_in_a_child_names_the_bug(build, out):
    bugs = find(out, build("starts_children.c", "-fsanitize=address,undefined"), "nwru")
    assert {title: bug["detail"].partition(":")[0] for title, bug in bugs.items()} == {
        "heap-buffer-overflow in writes_past_end": "WRITE of size 1 (in a child process)",
        "heap-use-after-free in reads_freed": "READ of size 1 (in a child process)",
        "signed-integer-overflow in overflows_int": "signed integer overflow",
    }


def test_a_run_that_something_else_kills_is_out_of_memory(build, out):
    (bug,) = find(out, build("starts_children.c"), "nk").values()
    assert bug["kind"] == "out-of-memory"
    assert "killed by the kernel" in bug["detail"]
    assert "SIGKILL" in report_of(out, bug)


@pytest.mark.parametrize("flags", [[], ASAN])
def test_crashes_and_hangs_in_a_thread_are_told_apart(build, out, flags):
    bugs = find(out, build("worker_threads.c", *flags), "-ndcsfl", "--timeout", "100ms")
    assert sorted(bugs) == [
        "segv in writes_to_null",
        "stack-overflow in climbs",
        "stack-overflow in descends",
        "timeout in counts_for_ever",
        "timeout in deadlocks",
        "timeout in spins",
    ]


def test_a_thread_that_waits_for_a_busy_core_is_not_hanging(build):
    target, cores = Target(command=[str(build("worker_threads.c"))]), os.sched_getaffinity(0)
    with ExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, cores)
        os.sched_setaffinity(0, {min(cores)})
        replayer = stack.enter_context(closing(Replayer(target)))
        assert replayer.replay(0, b"-") == []
        for _ in range(4):
            rival = subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True)
            stack.callback(stack.enter_context(rival).kill)
        assert replayer.replay(0, b"w#!!", limit_ms=120) == []


@pytest.mark.parametrize("clang", CLANGS)
def test_openmp_runs_confined_and_its_regions_go_by_their_functions(build, out, clang):
    bugs = find(out, build("openmp.c", *OPENMP, clang=clang), "-bsr")
    assert sorted(bugs) == ["segv in blur", "segv in resize", "segv in sharpen"]


@pytest.mark.parametrize("clang", CLANGS)
def test_tsan_names_both_sides_of_a_race_whichever_comes_first(build, out, clang):
    bugs = find(out, build("races.c", "-fsanitize=thread", clang=clang), "-aAwflu")
    assert {title: bug["count"] for title, bug in bugs.items()} == {
        "data-race in audit, deposit": 2,
        "data-race in deposit, withdraw": 1,
        "heap-use-after-free in read_note": 1,
        "lock-order-inversion in lock_both": 1,
        "mutex-bad-unlock in LLVMFuzzerTestOneInput": 1,
    }
    race = bugs["data-race in deposit, withdraw"]
    assert race["detail"] == "write of size 4 races with an earlier write of size 4"
    assert all(f"#0 {side} " in report_of(out, race) for side in ("deposit", "withdraw"))


def test_a_twin_finds_a_race_and_new_rules_keep_it_whole(build, out):
    options = ["--sanitized", build("races.c", "-fsanitize=thread")]
    race = find(out, build("races.c"), "-a", *options)["data-race in audit, deposit"]
    assert race["sanitizers"] == ["thread"]
    after = find(out, build("races.c"), "-a", *options, "--ignore-frame", "unrelated")
    assert [bug["id"] for title, bug in after.items() if "audit" in title] == [race["id"]]


def test_a_stack_is_recovered_without_unwind_tables(build, out):
    target = build("own_handlers.c", *AS_HARNESS, *NO_TABLES)
    bugs = find(out, target, "-eag")
    assert sorted(bugs) == ["abort in gives_up", "segv in then_aborts", "segv in then_exits"]
    callers = [frame["function"] for frame in bugs["abort in gives_up"]["frames"]]
    assert callers == ["gives_up", "run", "LLVMFuzzerTestOneInput"]


@pytest.mark.parametrize("runner", ["rewind", "fork"])
def test_what_a_run_leaves_beside_its_input_does_not_block_the_next(build, out, runner):
    options = ["--runner", runner, "--until-bug", "-i", write_seeds(out.parent / "seeds", b"Zip")]
    fuzz(out, build("writes_beside_input.c"), *options, arguments=["@@"])
    assert titles(out) == ["abort in unpack"]


@pytest.mark.parametrize("library", ["libstdc++", "libc++"])
def test_an_exception_is_blamed_on_its_throw_and_gives_its_message(build, out, library):
    bugs = find(out, build("last_words.cpp", f"-stdlib={library}"), "-hrig")
    functions = ["flush_index", "flush_rows", "parse_header", "recover_and_give_up"]
    assert sorted(bugs) == [f"abort in {function}" for function in functions]
    detail = bugs["abort in parse_header"]["detail"]
    assert "std::invalid_argument" in detail
    assert detail.endswith(": the header is too short")


def test_a_plugin_of_a_c_program_can_throw(build, out):
    plugin = build("last_words.cpp", "-shared", "-fPIC", "-DLLVMFuzzerTestOneInput=library_parse")
    inputs = write_seeds(out.parent / "seeds", b"+", b"+r#!!")
    fuzz(out, build("opens_plugin.c"), "-i", inputs, f"--env=PLUGIN={plugin}", runs=1)
    assert titles(out) == ["abort in flush_rows"]


def test_an_overflow_that_the_c_library_stops_is_severe(build, out):
    flags = ["-D_FORTIFY_SOURCE=2", "-fstack-protector-strong"]
    bugs = find(out, build("last_words.cpp", *flags), "-tph")
    assert {title: bug["severity"] for title, bug in bugs.items()} == {
        "abort in copy_title": "high",
        "abort in pad_line": "high",
        "abort in parse_header": "low",
    }
