import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support import kraken

BUDGET = ("-j", 1, "--seed", 1, "--execs", 30_000)


class Pipeline:
    """Plays the part of a CI job, which has nothing but a daemon's address and a token."""

    def __init__(self, server, build):
        self.server = server
        self._build = build

    def compile(self, *macros, folder="build", name="parser", asan=False):
        flags = [f"-D{macro}" for macro in macros] + ["-fsanitize=address"] * asan
        os.makedirs(folder, exist_ok=True)
        Path(folder, name).unlink(missing_ok=True)
        return shutil.copy(self._build("nightly.c", *flags), Path(folder, name).absolute())

    def kraken(self, *arguments):
        return kraken(*arguments, env=self.server.environment)

    def push(self, revision, *options, folder="build"):
        """Returns the outcomes, once each campaign has had its runs."""
        done = self.kraken("push", folder, "--revision", revision, "--json", *BUDGET, *options)
        assert done.returncode == 0, done.stderr
        pushes = json.loads(done.stdout)["items"]
        for push in pushes:
            self.path = f"/campaigns/{push['campaign']['id']}"
            self.server.wait_for_state(self.path, "finished")
        return [push["outcome"] for push in pushes]

    def gate(self, baseline, *options, out="gate"):
        return self.kraken("fuzz", "-o", out, "--baseline", baseline, *(options or BUDGET), "build")

    def bugs(self):
        return {bug["title"]: bug for bug in self.server.all(f"{self.path}/bugs")}

    def events(self, start):
        events = self.server.all("/events", limit=1000)
        return [each["type"] for each in events if each["type"].startswith(start)]


@pytest.fixture
def ci(serve, build, receiver, tmp_path):
    (tmp_path / "nothing").mkdir()
    options = ("--allow-path", "nothing", "--build-history", 0)
    return Pipeline(serve(*options, "--webhook-host", receiver.host), build)
