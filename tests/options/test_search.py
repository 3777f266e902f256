"""Options are discovered with no list from the user, and searched along with the input."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kraken_server.ipc import parts
from kraken_server.ipc.records import Target
from kraken_server.options.discover import discover
from kraken_server.target.command import option_index
from tests.support import bugs_in, codes, fuzz, kraken, write_seeds

# Each program's bug, and the arguments that it needs.
PUZZLES = {
    "keyword": ["--mode", "--recover", "turbocharged"],
    "subcommand": ["--deep", "repair"],
    "hand_written": ["-legacytables"],
    "second_file": ["--rules", "@@.second"],
}


def options_of(program, *skipped, arguments=("@@",)):
    command = [str(program), *arguments]
    target = Target(command=command, option_index=option_index(command), hang_limit_ms=500)
    discovery = discover(target, [b"some words\n"], skipped, lambda: False)
    return {each.name: each for each in discovery.found}, discovery


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("name", PUZZLES)
def test_puzzle(build, out, name, seed):
    # The other bug of keyword.c would end the search first.
    skipped = ["--skip-option", "--level"] if name == "keyword" else []
    flags = ["--fuzz-options", "--until-bug", "--seed", seed, *skipped]
    fuzz(out, build(f"options/{name}.c"), *flags, arguments=["@@"], runs=200_000)
    (bug,) = bugs_in(out)
    assert sorted(bug["options"]) == PUZZLES[name]


def test_without_the_flag_no_option_is_added(build, out):
    summary = fuzz(out, build("options/second_file.c"), arguments=["@@"], runs=8000)
    assert summary["bugs"] == 0
    assert "options" not in [stage["name"] for stage in summary["stages"]]


def test_a_number_is_solved_under_the_fork_runner_with_input_on_stdin(build, out):
    skipped = [f"--skip-option={name}" for name in ("mode", "-r", "-o", "-v", "-q", "wait-forever")]
    flags = ["--fuzz-options", "--until-bug", "--runner", "fork", *skipped]
    assert fuzz(out, build("options/keyword.c"), *flags)["runner"] == "fork"
    assert [bug["options"] for bug in bugs_in(out)] == [["--level=4242"]]


def test_getopts_table_gives_each_option_and_what_it_takes(build):
    found, _ = options_of(build("options/keyword.c"))
    kept = {name: each.value for name, each in found.items() if not each.dropped}
    assert kept == {
        "--recover": "none",
        "--mode": "text",
        "--level": "text",
        "--output": "output",
        "--verbose": "none",
        "-q": "none",
    }
    assert "exits without reading" in found["--help"].dropped
    assert "waits" in found["--wait-forever"].dropped


def test_a_hand_written_parser_gives_all_three_forms_of_value(build):
    found, discovery = options_of(build("options/hand_written.c"))
    sources = {name: each.source for name, each in found.items()}
    assert sources == {
        "--width": "comparison",
        "-quiet": "help",
        "-style": "help",
        "-O": "trial",
        "-legacytables": "trial",
    }
    forms = {part for option in discovery.forms for part in option.parts}
    assert {b"--width=\x011", b"-style\0fancy", b"-O\x011"} <= forms


def test_an_option_is_skipped_by_any_of_its_names(build):
    found, discovery = options_of(build("options/keyword.c"), "-o", "wait-forever", "--nosuch")
    assert "skipped" in found["--output"].dropped
    assert "skipped" in found["--wait-forever"].dropped
    assert not [option for option in discovery.forms if b"--output" in option.parts[0]]
    (notice,) = discovery.notices
    assert notice.message.endswith("not found: --nosuch.")


def test_a_stored_option_is_not_run_once_it_is_skipped(build, out, tmp_path):
    crashing = parts.join([b"x", b"include everything", b"--rules\0\2"])
    flags = ["--fuzz-options", "-i", write_seeds(tmp_path / "seeds", crashing)]
    target, how = build("options/second_file.c"), {"arguments": ["@@"], "runs": 100}
    assert fuzz(out, target, *flags, "--skip-option", "rules", **how)["bugs"] == 0
    assert fuzz(tmp_path / "other", target, *flags, **how)["bugs"] == 1


def test_a_harness_is_told_that_it_has_no_options(build, out):
    assert codes(fuzz(out, build("magic.c"), "--fuzz-options", runs=1)) == ["no-options"]


def test_it_is_refused_without_the_sandbox(build, out):
    flags = ["--fuzz-options", "--no-confinement", "--execs", 1]
    done = kraken("fuzz", "-o", out, *flags, "--", build("options/second_file.c"))
    assert done.returncode == 2
    assert "sandbox" in done.stderr


@pytest.mark.parametrize(
    ("command", "index"),
    [
        ("t @@", 1),
        ("t", 1),
        ("t -f elf @@ out", 3),
        ("t -i @@", 1),
        ("t go --in=@@", 2),
        ("t -", 1),
    ],
)
def test_options_go_after_the_users_own_and_before_the_input(command, index):
    assert option_index(command.split()) == index


@given(st.lists(st.binary(max_size=20), min_size=1, max_size=6), st.integers(1, 30))
def test_parts_come_back_whole_and_a_cut_input_is_a_plain_file(pieces, cut):
    packed = parts.join(pieces)
    assert parts.split(packed) == pieces
    assert parts.split(packed[:-cut]) == [packed[:-cut]]


@pytest.mark.parametrize("arguments", [["@@"], []])
def test_an_option_that_names_a_file_never_takes_the_users_argument(build, arguments):
    found, discovery = options_of(build("options/second_file.c"), arguments=arguments)
    assert found["--rules"].value == "file"
    assert [option.parts for option in discovery.forms] == [[b"--rules\0\2"], [b"--loud"]]
