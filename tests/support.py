"""Helpers that many tests share."""

import json
import os
import subprocess
import time
import traceback
from contextlib import suppress
from pathlib import Path

import pytest

from kraken_server.store.campaign_reader import DATABASE, CampaignReader
from tests.launcher import Launcher

ROOT = Path(__file__).parent.parent
TARGETS = ROOT / "tests" / "targets"
CLANGS = ["clang-14", "clang-19"]
_LAUNCHER = Launcher()


def kraken(*arguments, under=(), fresh=False, **options):
    """Runs a command to its end. It is forked by the launcher, unless it needs a `fresh` Python."""
    command = [*under, "kraken", *map(str, arguments)]
    if not (under or fresh) and (done := _LAUNCHER.try_to_run(command, **options)):
        return done
    return subprocess.run(command, capture_output=True, text=True, **options)


def fuzz(folder, target, *options, arguments=(), runs=20_000, status=None, **how):
    """A repeatable campaign. Returns its summary."""
    fixed = ["-o", folder, "--json", "-j", 1, "--seed", 1, "--execs", runs]
    done = kraken("fuzz", *fixed, *options, "--", target, *arguments, **how)
    assert done.stdout, done.stderr
    summary = json.loads(done.stdout)
    assert done.returncode == (min(summary["bugs"], 1) if status is None else status), done.stderr
    return summary


def bugs_in(folder):
    """What `kraken bugs --json` lists. One campaign is read here, which saves starting Python."""
    if Path(folder, DATABASE).exists():
        with CampaignReader(Path(folder)) as reader:
            return [bug.model_dump(mode="json") for bug in reader.bugs()]
    return json.loads(kraken("bugs", folder, "--json").stdout)["items"]


def reproducer(folder, bug):
    return (folder / "bugs" / bug["id"] / "input").read_bytes()


def write_seeds(folder, *inputs):
    folder.mkdir(exist_ok=True)
    for number, data in enumerate(inputs):
        (folder / f"seed{number}").write_bytes(data)
    return folder


def wait_for(condition, limit_s=120):
    """Returns the condition's value once that is true. The limit turns a hang into a failure."""
    end = time.monotonic() + limit_s
    while not (value := condition()):
        if time.monotonic() > end:
            caller = traceback.extract_stack(limit=2)[0]
            pytest.fail(f"`{caller.line}` was still waiting after {limit_s} s.")
        time.sleep(0.05)
    return value


def mapped_corpora(pid="[0-9]*"):
    """Returns the inodes of the shared corpora that a process has mapped, or that any has."""
    found = set()
    for path in Path("/proc").glob(f"{pid}/maps"):
        with suppress(OSError):
            lines = path.read_text().splitlines()
            found |= {line.split()[4] for line in lines if "memfd:kraken-corpus" in line}
    return found


def marked_environment(mark):
    return os.environ | {"KRAKEN_TEST_MARK": str(mark)}


def marked_processes(mark):
    """The command lines, by pid, of all that was started in `marked_environment(mark)`."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if f"KRAKEN_TEST_MARK={mark}\0".encode() in (folder / "environ").read_bytes():
                found[int(folder.name)] = (folder / "cmdline").read_text().split("\0")
        except OSError:
            continue
    return found


def codes(campaign):
    """Of its warnings, less the one that every plain build gets."""
    return [each["code"] for each in campaign["warnings"] if each["code"] != "no-sanitizer"]


def titles(folder):
    return sorted(bug["title"] for bug in bugs_in(folder))


def corpus_of(folder):
    return [path.read_bytes() for path in (folder / "corpus").iterdir()]


def run(*command, **variables):
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done
