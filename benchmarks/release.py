"""An earlier commit of Kraken, installed in the work folder as one more contender."""

import shutil
import subprocess
import sys
from dataclasses import replace

import typer

from benchmarks.builds import VARIANTS, build
from benchmarks.fuzzers import Kraken
from benchmarks.programs import EMPTY
from benchmarks.trials import scratch_folder
from benchmarks.work import ROOT, WORK, run, update


class Release(Kraken):
    """It runs the targets of today's compilers. If it cannot, its own compilers build them."""

    def __init__(self, revision: str) -> None:
        super().__init__(f"Kraken {revision}", ["-j", "1"])
        self._commit = _find_commit(revision)
        self._folder = WORK / "releases" / self._commit
        self.executable = self._folder / ".venv/bin/kraken"
        update(self._folder.with_suffix(".stamp"), self._commit, self.name, self._install)
        if not self._can_run_todays_targets():
            print(f"{self.name} cannot run today's targets, so its own compilers build them.")
            self.variants = (variant := f"kraken-{self._commit}",)
            cc, cxx = (str(self.executable.with_name(name)) for name in ("kraken-cc", "kraken-c++"))
            VARIANTS[variant] = replace(VARIANTS["kraken"], cc=cc, cxx=cxx, parts=())

    def version(self) -> str:
        return self._commit

    def _install(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()
        archive = self._folder / "source.tar"
        run(["git", "-C", ROOT, "archive", "--output", archive, self._commit])
        run(["tar", "-C", self._folder, "-xf", archive])
        archive.unlink()
        # From 0.14 on, uv refuses the name of the entry point that release 1.0 gives kraken-c++.
        run([sys.executable, "-m", "venv", self._folder / ".venv"])
        run([self._folder / ".venv/bin/pip", "install", "uv<0.14"])
        run(["make", "-C", self._folder, "install"], {"MAKEFLAGS": ""})

    def _can_run_todays_targets(self) -> bool:
        build(EMPTY, "kraken")
        with scratch_folder(EMPTY) as folder:
            command = self.command(EMPTY, seconds=30, seed=1)
            command.insert(command.index("--"), "--execs=100")
            return subprocess.run(command, cwd=folder, capture_output=True).returncode == 0


def _find_commit(revision: str) -> str:
    command = ["git", "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise typer.BadParameter(f"this repository has no commit called {revision}")
    return done.stdout[:12]
