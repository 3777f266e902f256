import os
import pty
import re
import subprocess
from contextlib import suppress

from tests.support import ROOT, bugs_in, kraken, write_seeds


def test_plain_lines_when_not_a_terminal(build, out, tmp_path):
    seeds = write_seeds(tmp_path / "seeds", b"FUZZ")
    done = kraken("fuzz", "-o", out, "-i", seeds, "--execs", 1000, "--", build("ladder.c"))
    assert "\x1b" not in done.stderr
    assert re.search(r"^\[0:00:\d\d\] finished: runs 1,000 ", done.stderr, re.MULTILINE)
    row = r"abort in climb  \[open\]\n  severity .*\n  weakness .*\n  at +\S*ladder.h:\d+"
    assert re.search(row, done.stdout)
    assert kraken("bugs", out).stdout == done.stdout


def test_a_live_panel_on_a_terminal(build, out):
    screen, terminal = pty.openpty()
    command = ["kraken", "fuzz", "-o", out, "--execs", "1000", "--", build("maze.c")]
    shown = b""
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        with suppress(OSError):
            while part := os.read(screen, 4096):
                shown += part
    os.close(screen)
    assert process.returncode == 0
    assert b"\x1b[" in shown
    assert b"maze: finished, harness runner" in shown


def test_the_duration_ends_a_campaign(build, out):
    done = kraken("fuzz", "-o", out, "--duration", "1s", "--json", "--", build("maze.c"))
    assert '"state": "finished"' in done.stdout


def test_the_demo_finds_its_four_bugs(tmp_path):
    options = ["-j", "1", "--seed", "1", "--execs", "300000"]
    subprocess.run([ROOT / "examples/demo.sh", tmp_path, *options], check=True)
    assert sorted(bug["title"] for bug in bugs_in(tmp_path / "campaign")) == [
        "double-free in config_check",
        "fpe in read_product",
        "heap-buffer-overflow in read_string",
        "stack-buffer-overflow in read_list",
    ]
