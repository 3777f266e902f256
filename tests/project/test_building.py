"""`kraken init` and `kraken build` build a project, and find the targets that it already has."""

import os
import shutil
from pathlib import Path

import pytest

from kraken_server.project.checkout import Checkout, is_for_testing
from tests.project.support import (
    HARNESS,
    LIBRARY,
    MAKEFILE,
    campaigns,
    contents,
    init,
    kinds,
    reasons,
    write_tiny,
)
from tests.support import bugs_in, kraken, run

BRIEF = ("-j", 1, "--seed", 1, "--execs", 3000)
AUTOTOOLS = {
    "configure__ac": "AC_INIT([tiny], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\n"
    "AC_PROG_RANLIB\nAC_CHECK_LIB([z], [zlibVersion])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    "Makefile__am": "lib_LIBRARIES = libtiny.a\nlibtiny_a_SOURCES = tiny.c\n"
    "bin_PROGRAMS = tool\ntool_LDADD = libtiny.a\n"
    "noinst_PROGRAMS = tables\ntables_SOURCES = tool.c\ntables_LDADD = libtiny.a\n",
}


def test_an_autotools_project_gains_only_two_entries():
    write_tiny(**AUTOTOOLS, word__txt="tiny")
    before = set(os.listdir())
    result = init()
    assert set(os.listdir()) - before == {"kraken.toml", "fuzz"}
    assert kinds(result) == {"fuzz_tiny": "harness", "tool": "program"}
    assert "helper of the build" in reasons(result)["tables"]
    tool = campaigns()["tool"]
    assert (tool["command"], tool["fuzz_options"]) == (["fuzz/bin/tool"], True)
    assert b"tiny" in [path.read_bytes() for path in Path(tool["seeds"][0]).iterdir()]


def test_the_nightly_job_builds_fuzzes_and_pushes_with_no_target_named(server, tmp_path):
    (tmp_path / "a project").mkdir()
    os.chdir("a project")
    write_tiny(Makefile=MAKEFILE)
    run("make")  # What this leaves in the checkout has no instrumentation.
    init()
    shutil.rmtree("fuzz/bin")
    assert "Run `kraken build`." in kraken("fuzz", "-o", "out", *BRIEF).stderr
    for command in ("push", "start", "doctor"):
        assert "run `kraken build`." in kraken(command, env=server.environment).stderr
    assert "has not changed" in kraken("build").stderr
    assert kraken("fuzz", "-o", "out", *BRIEF).returncode == 0
    assert "tiny.c" in kraken("cover", "out").stdout
    assert "fuzz_tiny   the harness runner" in kraken("doctor").stdout

    Path("tiny.c").write_text(
        LIBRARY.replace("{ return", "{ volatile char b[2]; b[strlen(text) > 1 ? 2 : 0] = 1; return")
    )
    assert kraken("build").stdout == "Built 2 targets: fuzz_tiny, tool.\n"
    assert kraken("fuzz", "-o", "out", *BRIEF).returncode == 1
    assert [bug["location"]["file"] for bug in bugs_in("out/fuzz_tiny")] == ["tiny.c"]
    assert kraken("push", env=server.environment).returncode == 0
    assert {each["project"] for each in server.all("/campaigns")} == {"a project"}


def test_a_command_of_ones_own_with_a_shared_library():
    write_tiny()
    assert "--build COMMAND" in kraken("init").stderr
    command = "gcc -shared -fPIC tiny.c -lz -o libtiny.so && $CC tool.c -L. -ltiny -o tool"
    assert kinds(init("--build", command)) == {"fuzz_tiny": "harness", "tool": "program"}
    assert "already says how" in kraken("init", "--build", "make").stderr
    shutil.rmtree(Checkout(Path()).workspace)
    assert kraken("fuzz", "-o", "out", *BRIEF).returncode == 0


def test_a_failed_build_shows_its_command_its_log_and_what_to_try():
    write_tiny(Makefile=MAKEFILE, tiny__c="#include <absent/absent.h>\n", tool__c="\x1b[2J")
    done = kraken("init")
    assert done.returncode == 2
    assert "`make -k" in done.stderr
    assert "It seems to need absent/absent.h." in done.stderr
    assert "\n  make: *** " in done.stderr
    assert "\x1b" not in done.stderr
    assert not {"kraken.toml", "fuzz"} & set(os.listdir())


def test_the_next_build_system_is_tried_and_a_missing_manual_is_only_a_warning():
    makefile = f"all: tool manual\nmanual:\n\tno-such-tool\n{MAKEFILE}"
    write_tiny(Makefile=makefile, CMakeLists__txt='message(FATAL_ERROR "No.")')
    done = kraken("init")
    assert done.returncode == 0
    assert "Trying make instead of cmake." in done.stderr
    assert "Only a part of the project is built." in done.stderr
    assert "It seems to need no-such-tool." in done.stderr


def test_a_second_init_keeps_edits_and_adds_only_what_is_new():
    write_tiny(Makefile=MAKEFILE, fuzz_broken__c=HARNESS + "syntax error")
    assert "does not compile" in reasons(init())["fuzz_broken.c"]
    text = Path("kraken.toml").read_text()
    edited = text.partition("[campaigns.tool]")[0] + "max_len = 64  # Ours."
    Path("kraken.toml").write_text(edited.replace("\n", "\r\n"), encoding="utf-8-sig")
    before = contents()
    assert init()["targets"] == []
    assert contents() == before
    Path("fuzz_broken.c").write_text(HARNESS)
    assert kinds(init()) == {"fuzz_broken": "harness"}
    assert Path("kraken.toml").read_text().startswith(edited)
    assert list(campaigns()) == ["fuzz_tiny", "fuzz_broken"]

    Path("fuzz_broken.c").write_text("syntax error")
    done = kraken("build")
    assert (done.returncode, "unknown type name 'syntax'" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[build]\nsystem = "bazel"', "[build]: system:"),
        ('[build]\ncomand = "make"', "Did you mean command?"),
        ('[build]\nsystem = "make"\ncommand = "make"', "and not both"),
        ('[campaigns.a]\ncommand = ["a"]', "has a `harness` or a `program`"),
        ('[campaigns.a]\ncommand = ["tool.c"]\nharness = "fuzz_tiny.c"', "would be overwritten"),
        ('[campaigns.a]\ncommand = ["fuzz/bin/a"]\nharness = "gone.c"', "gone.c does not exist"),
        ('[campaigns.a]\ncommand = ["fuzz/bin/a"]\nprogram = "gone"', "has not made gone"),
    ],
)
def test_a_faulty_file_is_explained(text, words):
    write_tiny(Makefile=MAKEFILE, kraken__toml=text)
    done = kraken("build")
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


def test_the_builds_of_checkouts_that_are_gone_are_deleted(tmp_path):
    workspaces = []
    for name in ("first", "second"):
        (folder := tmp_path / name).mkdir()
        (folder / "Makefile").write_text("all:\n")
        assert "has made no library or program" in kraken("init", cwd=folder).stderr
        workspaces.append(Checkout(folder).workspace)
        assert workspaces[-1].exists()
        shutil.rmtree(folder)
    assert not workspaces[0].exists()


def test_names_tell_tests_from_the_project():
    tests = ["tests/a.c", "src/test_a.c", "xmltest.cpp", "doc/a.c", "src/a-bench.c", "fuzzing/a.c"]
    assert all(is_for_testing(Path(each)) for each in tests)
    own = ["src/doc.c", "sample.c", "attestation/a.c", "src/contests.c", "demosaic.c"]
    assert not any(is_for_testing(Path(each)) for each in own)
