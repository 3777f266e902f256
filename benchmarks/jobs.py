"""Runs trials on pinned cores and saves each one, so that an interrupted command can continue."""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from threading import Event
from typing import Annotated, Generic, TypeVar

import msgspec
import typer

from benchmarks.builds import build, build_digest
from benchmarks.fuzzers import Fuzzer
from benchmarks.programs import Program
from benchmarks.work import COMMANDS, WORK, digest

Result = TypeVar("Result")

Cores = Annotated[
    int | None, typer.Option(min=1, help="How many trials run at a time, each on its own core.")
]
Fresh = Annotated[bool, typer.Option(help="Run every trial again, even if it was saved.")]


@dataclass(frozen=True)
class Job:
    """A trial that is yet to be run."""

    program: Program
    fuzzer: Fuzzer
    seconds: int
    seed: int

    def key(self) -> str:
        """Returns a hash of everything that the result depends on, apart from chance."""
        command = " ".join(self.fuzzer.command(self.program, self.seconds, self.seed))
        return digest(
            [self.program.seeds],
            [build_digest(self.program, variant) for variant in self.fuzzer.variants],
            (self.fuzzer.name, self.fuzzer.version(), dict(self.fuzzer.environment)),
            command.replace(str(WORK), "").replace(str(COMMANDS), ""),
            (self.seconds, self.seed, processor()),
        )


@dataclass(frozen=True)
class Experiment(Generic[Result]):
    """One kind of measurement, and the folder in which its results are saved."""

    folder: Path
    result_type: type[Result]
    measure: Callable[[Job, int], Result]  # It is given the job and a core.
    describe: Callable[[Result], str]

    def run(self, jobs: Sequence[Job], cores: int, fresh: bool = False) -> list[Result]:
        """Returns each job's result. Only the jobs that have no saved result are run."""
        self.folder.mkdir(parents=True, exist_ok=True)
        paths = [self.folder / f"{job.program.name}-{job.key()}.json" for job in jobs]
        waiting = [each for each in zip(jobs, paths, strict=True) if fresh or not each[1].exists()]
        if saved := len(jobs) - len(waiting):
            print(f"{saved} of the {len(jobs)} trials were saved earlier.", flush=True)
        self._run_on_cores(waiting, last_cores(cores))
        return [msgspec.json.decode(path.read_bytes(), type=self.result_type) for path in paths]

    def _run_on_cores(self, waiting: Sequence[tuple[Job, Path]], cores: Sequence[int]) -> None:
        free: SimpleQueue[int] = SimpleQueue()
        for core in cores:
            free.put(core)
        failed, interrupted = Event(), Event()

        def run_one(job: Job, path: Path) -> None:
            core = free.get()
            try:
                if not failed.is_set():
                    result = self.measure(job, core)
                    if not interrupted.is_set():  # Ctrl-C also cuts short the trial's processes.
                        self._save(job, result, path)
            except BaseException:
                failed.set()
                raise
            finally:
                free.put(core)

        with ThreadPoolExecutor(len(cores)) as pool:
            try:
                list(pool.map(lambda each: run_one(*each), waiting))
            except KeyboardInterrupt:
                interrupted.set()
                raise

    def _save(self, job: Job, result: Result, path: Path) -> None:
        (partial := path.with_suffix(".partial")).write_bytes(msgspec.json.encode(result))
        partial.replace(path)
        title = f"{job.program.name}, {job.fuzzer.name}, seed {job.seed}"
        print(f"{title}: {self.describe(result)}", flush=True)


def build_all(jobs: Sequence[Job], *others: str) -> None:
    """Builds the variants that the jobs run, and these others too."""
    for job in jobs:
        for variant in (*others, *job.fuzzer.variants):
            build(job.program, variant)


def last_cores(count: int) -> list[int]:
    """Returns the cores for trials. The first core is used last, as it serves most interrupts."""
    allowed = sorted(os.sched_getaffinity(0))
    if count > len(allowed):
        raise typer.BadParameter(f"--cores can be at most {len(allowed)} here")
    return allowed[-count:]


def processor() -> str:
    """Returns the processor's name, and the numbers that tell its generations apart."""
    first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    return " ".join(re.findall(r"^(?:cpu family|model|model name)\s*: (.*)", first, re.MULTILINE))
