"""How each fuzzer is started, and where it leaves its results."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.builds import binary
from benchmarks.programs import Program


class Fuzzer(ABC):
    """Paths are relative to the trial's scratch folder."""

    name: str
    variants: tuple[str, ...]
    corpus: str  # a pattern
    environment: Mapping[str, str] = {}

    def supports(self, program: Program) -> bool:
        return True

    @abstractmethod
    def command(self, program: Program, seconds: int, seed: int) -> list[str]: ...

    @abstractmethod
    def read_runs(self, folder: Path, stdout: str, stderr: str) -> int: ...

    @abstractmethod
    def count_crashes(self, folder: Path) -> int: ...


class Kraken(Fuzzer):
    variants = ("kraken",)
    corpus = "out/corpus"

    def __init__(self, name: str, options: Sequence[str], without: str = "") -> None:
        self.name = name
        self.environment = {"KRAKEN_WITHOUT": without}
        self._options = options

    def command(self, program: Program, seconds: int, seed: int) -> list[str]:
        options = ["-o", "out", "-i", "seeds", "--json", *self._options]
        options += ["--duration", str(seconds), "--seed", str(seed)]
        target = [str(binary(program, "kraken")), *program.arguments]
        return ["kraken", "fuzz", *options, "--", *target]

    def read_runs(self, folder: Path, stdout: str, stderr: str) -> int:
        return int(json.loads(stdout)["execs"])

    def count_crashes(self, folder: Path) -> int:
        return len(list(folder.glob("out/bugs/*")))


class LibFuzzer(Fuzzer):
    name = "libFuzzer"
    variants = ("libfuzzer",)
    corpus = "out"

    def supports(self, program: Program) -> bool:
        return program.is_harness

    def command(self, program: Program, seconds: int, seed: int) -> list[str]:
        options = [f"-max_total_time={seconds}", f"-seed={seed}", "-timeout=1", "-verbosity=0"]
        return [str(binary(program, "libfuzzer")), *options, "-print_final_stats=1", "out", "seeds"]

    def read_runs(self, folder: Path, stdout: str, stderr: str) -> int:
        return int(re.findall(r"number_of_executed_units: (\d+)", stderr)[-1])

    def count_crashes(self, folder: Path) -> int:
        return len(list(folder.glob("crash-*")))


class AflPlusPlus(Fuzzer):
    name = "AFL++"
    variants = ("afl", "afl-cmplog")
    corpus = "out/*/queue"
    environment = dict.fromkeys(
        (
            "AFL_NO_UI",
            "AFL_NO_AFFINITY",  # the trial is pinned already
            "AFL_SKIP_CPUFREQ",
            "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES",
            # As FuzzBench runs it.
            "AFL_FAST_CAL",
            "AFL_DISABLE_TRIM",
        ),
        "1",
    )

    def command(self, program: Program, seconds: int, seed: int) -> list[str]:
        options = ["-i", "seeds", "-o", "out", "-V", str(seconds), "-s", str(seed)]
        options += ["-c", str(binary(program, "afl-cmplog"))]
        return ["afl-fuzz", *options, "--", str(binary(program, "afl")), *program.arguments]

    def read_runs(self, folder: Path, stdout: str, stderr: str) -> int:
        stats = [(instance / "fuzzer_stats").read_text() for instance in folder.glob("out/*")]
        counts = [int(re.findall(r"execs_done\s*: (\d+)", text)[0]) for text in stats]
        return counts[0] + sum(counts[1:])  # raises if it never started

    def count_crashes(self, folder: Path) -> int:
        return len(list(folder.glob("out/*/crashes/id*")))


KRAKEN = Kraken("Kraken", ["-j", "1"])
LIBFUZZER = LibFuzzer()
AFL = AflPlusPlus()
PEERS = (LIBFUZZER, AFL)
