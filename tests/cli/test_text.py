"""Users' text stays text in every command's output, and in the daemon's log."""

import json
import os
import pty
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from kraken_server.util.text import one_line
from tests.support import TARGETS, kraken, run, write_seeds

ODD = "a\x1b[31m\x9b\r\nFORGED\u202e\u2028[bold]é"
SHOWN = r"a\x1b[31m\x9b\x0d\nFORGED\u202e\u2028[bold]é"
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e]|^FORGED", re.MULTILINE)
NOT_UTF8 = os.fsdecode(b"caf\xe9")


def output_of(*words, status=0, **options):
    """Runs a command and checks what it prints, as bytes, since text mode hides a return."""
    done = subprocess.run(["kraken", *map(str, words)], capture_output=True, **options)
    text = (done.stdout + done.stderr).decode()
    assert done.returncode == status, text
    assert not UNSAFE.search(text), text
    return done.stdout.decode() if "--json" in words else text


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    """Its bug is in a source file with an odd name."""
    folder = tmp_path_factory.mktemp("odd")
    source = folder / "b\nFORGED\u202e.c"
    text = (TARGETS / "ladder.h").read_text().replace("#pragma once", "")
    source.write_text(f"{text}HARNESS {{ return climb(data, size), 0; }} // \u202e\n")
    run("kraken-cc", "-O1", "-fsanitize=fuzzer", f"-I{TARGETS}", source, "-o", folder / "target")
    write_seeds(folder / "seeds", b"FUZZ", b"FU..")
    return folder / "target"


def test_text_is_escaped_once():
    assert one_line(ODD) == one_line(SHOWN) == SHOWN
    assert one_line(f"{NOT_UTF8} 解析 עברית") == r"caf\xe9 解析 עברית"


def test_commands_on_a_folder(target):
    options = ["--name", ODD, "--revision", ODD, "-i", target.parent / "seeds", "--execs", 10]
    assert SHOWN in output_of("fuzz", "-o", ODD, *options, "--", target, status=1)
    summary = json.loads(output_of("fuzz", "-o", ODD, "--execs", 1, "--json", status=1))
    assert (summary["name"], summary["revision"]) == (ODD, ODD)
    (bug,) = json.loads(output_of("bugs", ODD, "--json"))["items"]
    assert bug["location"]["file"].endswith("b\nFORGED\u202e.c")
    for words, status in [
        (["bugs", ODD], 0),
        (["mark", ODD, bug["id"], "open"], 0),
        (["repro", ODD], 1),
        (["cover", ODD, "--functions"], 0),
    ]:
        assert r"b\nFORGED\u202e.c" in output_of(*words, status=status)
    assert r"// \u202e" in output_of("cover", ODD, bug["location"]["file"])
    assert (
        ODD in json.loads(output_of("bugs", ODD, "--sarif"))["runs"][0]["automationDetails"]["id"]
    )

    *rows, warning = output_of("cover", ODD, "--lcov").splitlines()
    assert all(re.match(r"[A-Z]+:|end_of_record$", row) for row in rows)
    assert "genhtml will not find that file. Rename it" in warning


def test_errors():
    assert f"{SHOWN} holds no campaign" in output_of("bugs", ODD, status=2)
    assert "FORGED" in output_of("bugs", ".", "a", ODD, status=2)
    assert "valid UTF-8" in output_of("status", "--project", NOT_UTF8, status=2)
    Path("script").write_text("#!/bin/sh\nprintf 'one\\nFORGED\\033[2J' >&2\n")
    os.chmod("script", 0o755)
    text = output_of("fuzz", "-o", "out", "--", "./script", status=2)
    assert "\n  one\n  FORGED\\x1b[2J" in text


def test_the_live_panel(target, out):
    screen, terminal = pty.openpty()
    command = ["kraken", "fuzz", "-o", out, "--name", ODD, "--no-dashboard", "--execs", "10"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    shown = b""
    with subprocess.Popen([*command, "--", target], stderr=terminal, env=environment):
        os.close(terminal)
        with suppress(OSError):
            while part := os.read(screen, 4096):
                shown += part
    os.close(screen)
    assert SHOWN[:32] in shown.decode()
    assert "\u202e" not in shown.decode()


def test_commands_on_a_daemon_and_its_log(server, target):
    environment = os.environ | {"KRAKEN_URL": server.url, "KRAKEN_TOKEN": server.token}
    texts = [
        word for flag in ("name", "project", "revision", "label") for word in (f"--{flag}", ODD)
    ]
    for words, status in [
        (["push", *texts, "-i", target.parent / "seeds", "--execs", 10, target], 0),
        (["watch", ODD], 1),
        (["push", *texts, "/bin/true"], 2),
        (["status"], 0),
        (["list"], 0),
    ]:
        assert SHOWN in output_of(*words, status=status, env=environment)
    (campaign,) = json.loads(output_of("list", "--json", env=environment))["items"]
    assert (campaign["name"], campaign["project"], campaign["labels"]) == (ODD, ODD, [ODD])
    assert list(server.folder.glob("uploads/*/content/b\nFORGED*.c"))
    assert "no bug" in output_of("repro", server.url, ODD, status=2, env=environment)
    assert "only UTF-8" in output_of("repro", server.url, NOT_UTF8, status=2, env=environment)
    log = server.log.read_bytes().decode()
    assert not UNSAFE.search(log)
    assert len(server.logged()) == log.count("\n") > 0


def test_files_with_odd_names_are_used_or_named(server, build):
    (folder := Path("targets")).mkdir()
    for name in (ODD, NOT_UTF8):
        shutil.copy(build("maze.c"), folder / name)
        (folder / f"{name}.txt").write_text("data")
    text = output_of("fuzz", "-o", "out", "--execs", 10, "--", folder)
    assert f"{SHOWN}  finished" in text
    assert r"caf\xe9 is left out, because its name is not UTF-8. Rename it." in text
    assert "will be named by offset" in text

    environment = os.environ | {"KRAKEN_URL": server.url, "KRAKEN_TOKEN": server.token}
    text = output_of("push", "--execs", 10, folder, env=environment)
    assert r"caf\xe9.txt is not sent, because its name is not UTF-8. Rename it." in text
    (campaign,) = server.all("/campaigns")
    assert Path(f"{campaign['command'][0]}.txt").read_text() == "data"
    assert server.wait_for_state(f"/campaigns/{campaign['id']}", "finished")["name"] == ODD


def test_output_that_cannot_be_written():
    assert kraken("--version", under=["bash", "-c", 'exec "$@" >/dev/full', "-"]).returncode == 2
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run(["kraken", "--version"], stdout=writer).returncode == 0
    os.close(writer)
