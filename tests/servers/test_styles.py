"""Each style of server is fuzzed, unchanged and from no seeds."""

from pathlib import Path

import pytest

from kraken_server.ipc.executor import Executor
from kraken_server.ipc.parts import join_messages
from kraken_server.ipc.protocol import Outcome
from kraken_server.ipc.records import ExecMode, Target
from tests.servers.support import SOCKETS, STEPS, TCP, messages_of, replay, seed_folder
from tests.support import bugs_in, codes, fuzz, write_seeds

REWOUND = ("blocking", "select", "poll", "epoll", "looking", "workers", "daemon", "udp", "unix")
FORKED = {"threads": "no-rewind", "processes": "no-rewind", "pool": "server-threads"}


@pytest.fixture(scope="module")
def styles(build):
    return build("servers/styles.c", "-w")


def find_bug(out, program, *arguments, socket=TCP):
    # The minimiser has a time limit, which a long message could use up on a busy machine.
    options = ["--socket", socket, "--until-bug", "--max-len", 32]
    summary = fuzz(out, program, *options, arguments=arguments, runs=300_000)
    assert messages_of(out) == ["LOGIN", "ORDER", "REFUND"]
    assert bugs_in(out)[0]["title"] == "abort in refund"
    return summary


@pytest.mark.parametrize("style", REWOUND)
def test_a_server_with_one_thread_is_rewound(styles, out, style):
    summary = find_bug(out, styles, style, socket=SOCKETS.get(style, TCP))
    assert (summary["runner"], codes(summary)) == ("rewind", ["server-files"] * (style == "daemon"))
    assert not Path("/run/kraken-test-shop.pid").exists()


@pytest.mark.parametrize("style", FORKED)
def test_a_server_with_threads_or_processes_is_forked(styles, out, style):
    summary = find_bug(out, styles, style)
    assert summary["runner"] == "fork"
    assert FORKED[style] in codes(summary)


@pytest.mark.parametrize("library", ["event", "uv"])
def test_an_event_loop_from_a_library(build, out, library):
    program = build(f"servers/with_lib{library}.c", f"-l{library}")
    assert find_bug(out, program, socket="auto")["runner"] == "rewind"


def test_a_server_that_reads_lines_with_stdio(styles):
    (run,) = replay(styles, "stdio", [b"LOG", b"IN\n", b"ORDER\nREF", b"UND\n"])
    assert run == (
        Outcome.CRASHED,
        [b"220 shop\r\n", b"", b"230 welcome\r\n", b"250 ordered\r\n", b""],
    )


@pytest.mark.parametrize("mode", [ExecMode.SEED, ExecMode.REPLAY])
def test_replies_that_fill_the_socket_do_not_hang_a_run(styles, mode):
    with Executor(Target(command=[str(styles), "long"], socket=TCP), mode) as executor:
        inputs = [join_messages([first, b"!"]) for first in (b"x", b"B")]
        assert [executor.measure([data]).outcomes for data in inputs] == [[Outcome.CRASHED]] * 2


def test_sleeps_take_no_time_and_a_deadlock_is_a_hang(styles):
    (run,) = replay(styles, "threads", [b"?"] * 5)  # Each of these costs a sleep of 3 s.
    assert run == (Outcome.RAN, [b"220 shop\r\n", *[b"530 who?\r\n"] * 5])
    runs = replay(styles, "faults", [b"L"], [b"L", b"L"], hang_limit_ms=200)
    assert [outcome for outcome, _ in runs] == [Outcome.RAN, Outcome.TIMED_OUT]


def test_a_twin_finds_a_leak_after_the_client_has_gone(styles, build, out):
    twin = build("servers/styles.c", "-w", "-fsanitize=address")
    seeds = seed_folder(Path("seeds"), [b"first", b"K", b"last"])
    fuzz(
        out, styles, "--socket", TCP, "-i", seeds, "--sanitized", twin, arguments=["faults"], runs=1
    )
    assert [bug["title"] for bug in bugs_in(out)] == ["memory-leak in with_faults"]
    assert messages_of(out) == ["K"]


@pytest.mark.parametrize("sanitizer", ["address", "memory"])
def test_a_sanitized_server_has_no_false_alarm(build, sanitizer):
    program = str(build("servers/styles.c", "-w", f"-fsanitize={sanitizer}"))
    for style in ("daemon", "epoll", "udp"):
        target = Target(command=[program, style], socket=SOCKETS.get(style, TCP))
        with Executor(target, ExecMode.SEED) as executor:
            inputs = [join_messages(each) for each in (STEPS[:2], [b"x"], STEPS[:1], STEPS)]
            outcomes = executor.measure(inputs).outcomes
        assert outcomes == [Outcome.RAN] * 3 + [Outcome.CRASHED]


def test_replies_lead_through_states_that_have_no_edges(build, tmp_path, monkeypatch):
    program = build("servers/hidden_states.c", "-w")
    options = ["--socket", TCP, "--until-bug", "-i", write_seeds(tmp_path / "seeds", b"0")]
    assert fuzz(tmp_path / "with", program, *options, runs=60_000)["bugs"] == 1
    monkeypatch.setenv("KRAKEN_WITHOUT", "states")
    assert fuzz(tmp_path / "without", program, *options, runs=60_000)["bugs"] == 0


def test_the_words_of_a_configuration_are_tokens(build, out):
    Path("shop.conf").write_text("opensesame\n")  # The server compares only its hash.
    options = ["--socket", TCP, "--until-bug"]
    fuzz(out, build("servers/hidden_states.c", "-w"), *options, arguments=["shop.conf"])
    assert messages_of(out) == ["opensesame"]


def test_a_server_with_no_seeds_is_sent_an_http_request(build, out):
    Path("shop.conf").write_text("GET\n")
    program = build("servers/hidden_states.c", "-w")
    assert fuzz(out, program, "--socket", TCP, arguments=["shop.conf"], runs=1)["bugs"] == 1
    (original,) = out.glob("bugs/*/original")
    assert original.read_bytes().startswith(b"GET / HTTP/1.1\r\n")
