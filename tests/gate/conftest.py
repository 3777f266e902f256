import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support import TARGETS, bugs_in, kraken, run, write_seeds


class Project:
    """A Git checkout of records.c, in the current folder."""

    source = Path("src/records.c")

    def __init__(self):
        self.source.parent.mkdir()
        shutil.copy(TARGETS / "records.c", self.source)
        write_seeds(Path("seeds"), b"nabc", b"#12", b"frwx")
        self.git("init", "--initial-branch", "main")
        self.commit()

    def git(self, *arguments):
        return run("git", "-c", "user.name=ci", "-c", "user.email=ci", *arguments).stdout

    def commit(self):
        self.git("add", "src")
        self.git("commit", "--message", "Change the parser")

    def replace(self, old, new):
        text = self.source.read_text()
        assert text.count(old) == 1
        self.source.write_text(text.replace(old, new))

    def add(self, code, before="sink = (int)value;"):
        self.replace(before, f"{code}\n  {before}")

    def line_of(self, text):
        return self.source.read_text().partition(text)[0].count("\n") + 1

    def build(self, *flags, to="out/records"):
        os.makedirs(os.path.dirname(to), exist_ok=True)
        run("kraken-cc", "-O1", "-w", "-fsanitize=fuzzer", *flags, self.source, "-o", to)

    def fuzz(self, out, *options, runs=3000, **how):
        budget = ("-j", 1, "--seed", 1, "--execs", runs, "-i", "seeds")
        return kraken("fuzz", "-o", out, *budget, *options, "--", "out/records", **how)

    def gate(self, *options, baseline="main", **how):
        """Returns the job's exit status, and the standing of each bug by its line's text."""
        self.done = self.fuzz("gate", "--baseline", baseline, *options, **how)
        assert self.done.returncode in (0, 1), self.done.stderr
        self.bugs = bugs_in("gate")
        lines = self.source.read_text().splitlines()
        found = {lines[b["location"]["line"] - 1].strip(): b["baseline"] for b in self.bugs}
        return self.done.returncode, found

    def changes(self, *options, diff="HEAD", **how):
        self.done = self.fuzz("gate", "--diff", diff, "--json", *options, **how)
        assert self.done.stdout, self.done.stderr
        return json.loads(self.done.stdout)["changes"]


@pytest.fixture
def project():
    return Project()
