"""A library in a Git repository of its own, with a main branch that has been fuzzed."""

import json
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.builds import build
from benchmarks.programs import RECIPES, Program
from benchmarks.work import WORK
from kraken_server.store.campaign_reader import CampaignReader

GATE = WORK / "gate"
ASAN = ("-O1", "-fsanitize=address")
_MATURING_S = 120


@dataclass(frozen=True)
class Library:
    """Where a recipe's sources are, and the flags that they need."""

    name: str
    folders: tuple[str, ...]  # among the unpacked sources; faults are planted in the first
    flags: tuple[str, ...] = ()

    @property
    def program(self) -> Program:
        return Program(self.name, self.name)


JANSSON = Library("jansson", ("jansson-2.14/src",), ("-DHAVE_CONFIG_H",))
LIBRARIES = {
    library.name: library
    for library in (
        Library("libpng", ("libpng-1.6.39", "zlib-1.2.13.dfsg")),
        Library("libxml2", ("libxml2-2.9.14",), ("-DHAVE_CONFIG_H", "-Ilibxml2-2.9.14/include")),
        Library("lua", ("lua-5.4.4/src",), ("-Dluai_makeseed(L)=0",)),
        JANSSON,
    )
}


class Job(NamedTuple):
    """The result of one `kraken fuzz`."""

    status: int
    seconds: float
    summary: dict[str, Any]
    bugs: list[dict[str, Any]]  # Each also has `after_s`, counted from the command's start.
    first_run_s: float  # from the command's start until it began to mutate


class Checkout:
    """A copy of a library's sources, which is built as a harness, one object at a time."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.folder = (GATE / library.name).resolve()
        self.source = self.folder / "source"
        self.main = self.folder / "main"  # the main branch's campaign
        build(library.program, "neutral")  # This also unpacks and configures the sources.
        objects = {path.stem for path in (WORK / "neutral/obj" / library.name).glob("*.o")}
        if not (self.source / ".git").exists():
            self._copy_sources()
        found = (path for each in library.folders for path in (self.source / each).glob("*.c"))
        own = (path.relative_to(self.source) for path in found if path.stem in objects)
        self.files = sorted(map(str, own))
        self.git("reset", "--hard")

    def git(self, *arguments: str) -> str:
        identity = ("-c", "user.name=benchmark", "-c", "user.email=benchmark")
        return subprocess.check_output(["git", *identity, *arguments], cwd=self.source, text=True)

    def _copy_sources(self) -> None:
        for folder in self.library.folders:
            shutil.copytree(
                WORK / "downloads/src" / folder, self.source / folder, dirs_exist_ok=True
            )
        shutil.copy(RECIPES / self.library.name / "harness.c", self.source)
        self.git("init", "--quiet")
        self.git("add", "--force", "*.[ch]")
        self.git("commit", "--quiet", "--message", "Main")

    def build(self, place: Path, flags: tuple[str, ...] = ASAN, *extra: str) -> Path:
        """Builds the sources as they are into `place`. Unchanged files are compiled only once."""
        includes = (f"-I{each}" for each in self.library.folders)
        compiler = ["kraken-cc", "-w", *flags, *self.library.flags, *includes]
        changed = self.git("diff", "--name-only").split()
        objects = []
        for folder in (place, kept := self.folder / f"objects{''.join(flags)}"):
            folder.mkdir(parents=True, exist_ok=True)
        for file in [*self.files, "harness.c"]:
            objects.append(path := (place if file in changed else kept) / f"{Path(file).stem}.o")
            if file in changed or not path.exists():
                subprocess.run([*compiler, "-c", file, "-o", path], cwd=self.source, check=True)
        program = place / self.library.name
        link = [
            *compiler,
            "-fsanitize=fuzzer",
            *map(str, objects),
            *extra,
            "-lm",
            "-o",
            str(program),
        ]
        subprocess.run(link, cwd=self.source, check=True)
        return program

    def mature(self) -> None:
        """Gives the main branch its corpus, by fuzzing a fast build and then an ASan one."""
        if (done := self.folder / "matured").exists():
            return
        fast = self.build(self.folder / "fast", ("-O2",))
        seeds = ("-i", str(self.library.program.seeds), "--seed", "1")
        fuzz(first := self.folder / "first", fast, *seeds, "--duration", f"{_MATURING_S}s")
        asan = self.build(self.folder / "asan")
        fuzz(self.main, asan, "-i", str(first / "corpus"), "--seed", "1", "--duration", "20s")
        done.touch()

    def gate(self, program: Path, *options: str, baseline: Path | None = None) -> Job:
        """Runs a pull request's job on one core, in a folder that is then deleted."""
        with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="kraken-bench-") as folder:
            against = ("--baseline", str(baseline or self.main))
            return fuzz(Path(folder), program, *against, *options, cwd=self.source)


def fuzz(folder: Path, program: Path, *options: str, cwd: Path | None = None) -> Job:
    """Runs a campaign on one core, and returns what it reported."""
    command = ["kraken", "fuzz", "-o", str(folder), "-j", "1", "--json", *options, str(program)]
    started = time.time()
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    seconds = time.time() - started
    if not done.stdout:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    with CampaignReader(folder) as reader:
        bugs = [bug.model_dump(mode="json") for bug in reader.bugs()]
        first_run = next((each.time.timestamp() for each in reader.degrees()), started)
    for bug in bugs:
        bug["after_s"] = datetime.fromisoformat(bug["first_seen_at"]).timestamp() - started
    return Job(done.returncode, seconds, json.loads(done.stdout), bugs, first_run - started)
