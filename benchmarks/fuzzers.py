"""How each fuzzer is started, and where it leaves its results."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cache
from pathlib import Path

from benchmarks.builds import binary, dictionary
from benchmarks.peers.tools import AFL_TOOLS, LIBAFL_RUNTIME
from benchmarks.programs import Program
from benchmarks.work import COMMANDS, ROOT, BuildError, digest
from kraken_server.util.system import native_path


class Fuzzer(ABC):
    """Paths are relative to the trial's scratch folder."""

    name: str
    variants: tuple[str, ...]
    corpus: str  # a pattern
    environment: Mapping[str, str] = {}
    stops_at_a_crash = False

    def supports(self, program: Program) -> bool:
        return True

    def version(self) -> str:
        """Identifies the fuzzer's own code, unless the builds of its targets already do."""
        return ""

    def sharing(self, variable: str, path: Path) -> "Fuzzer":
        """Returns this fuzzer, with targets that may write to the file that `variable` names."""
        other = copy(self)
        other.environment = {**self.environment, variable: str(path)}
        return other

    @abstractmethod
    def command(self, program: Program, seconds: int, seed: int) -> list[str]: ...

    @abstractmethod
    def read_runs(self, folder: Path, stdout: str, stderr: str) -> int: ...

    @abstractmethod
    def count_crashes(self, folder: Path) -> int: ...


class Kraken(Fuzzer):
    corpus = "out/corpus"
    executable = COMMANDS / "kraken"

    def __init__(
        self, name: str, options: Sequence[str], without: str = "", variant: str = "kraken"
    ) -> None:
        self.name = name
        self.variants = (variant,)
        self.environment = {"KRAKEN_WITHOUT": without}
        self._options = options

    def version(self) -> str:
        return _source_digest()

    def sharing(self, variable: str, path: Path) -> Fuzzer:
        other = copy(self)
        other._options = [*self._options, "--env", f"{variable}={path}", "--writable", str(path)]
        return other

    def command(self, program: Program, seconds: int, seed: int) -> list[str]:
        options = ["-o", "out", "-i", "seeds", "--json", *self._options]
        options += ["--duration", str(seconds), "--seed", str(seed)]
        target = [str(binary(program, self.variants[0])), *program.arguments]
        return [str(self.executable), "fuzz", *options, "--", *target]

    def read_runs(self, folder: Path, stdout: str, stderr: str) -> int:
        return int(json.loads(stdout)["execs"])

    def count_crashes(self, folder: Path) -> int:
        return len(list(folder.glob("out/bugs/*")))


class LibFuzzer(Fuzzer):
    name = "libFuzzer"
    variants = ("libfuzzer",)
    corpus = "out"
    stops_at_a_crash = True

    def supports(self, program: Program) -> bool:
        return program.is_harness

    def command(self, program: Program, seconds: int, seed: int) -> list[str]:
        options = [f"-max_total_time={seconds}", f"-seed={seed}", "-timeout=1", "-verbosity=0"]
        return [str(binary(program, "libfuzzer")), *options, "-print_final_stats=1", "out", "seeds"]

    def read_runs(self, folder: Path, stdout: str, stderr: str) -> int:
        return int(re.findall(r"number_of_executed_units: (\d+)", stderr)[-1])

    def count_crashes(self, folder: Path) -> int:
        return len(list(folder.glob("crash-*")))


class LibAfl(Fuzzer):
    """LibAFL's stand-in for libFuzzer. It has no option for a time limit or a random seed."""

    name = "LibAFL"
    variants = ("libafl",)
    corpus = "out"

    def supports(self, program: Program) -> bool:
        return program.is_harness

    def command(self, program: Program, seconds: int, seed: int) -> list[str]:
        limit = ["timeout", "--signal=INT", "--kill-after=2", str(seconds)]
        # With these options, it keeps its state and goes on after a crash or a hang.
        options = ["-fork=1", "-ignore_crashes=1", "-ignore_timeouts=1", "-ignore_ooms=1"]
        return [*limit, str(binary(program, "libafl")), *options, "-timeout=1", "out", "seeds"]

    def read_runs(self, folder: Path, stdout: str, stderr: str) -> int:
        return int(re.findall(r"executions: (\d+)", stderr)[-1])

    def count_crashes(self, folder: Path) -> int:
        return len(list(folder.glob("crash-*")))


class AflPlusPlus(Fuzzer):
    """AFL++. With a second variant, it has CmpLog and the dictionary that its compiler wrote."""

    name = "AFL++"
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

    def __init__(self, variants: tuple[str, ...] = ("afl", "afl-cmplog")) -> None:
        self.variants = variants

    def command(self, program: Program, seconds: int, seed: int) -> list[str]:
        options = ["-i", "seeds", "-o", "out", "-V", str(seconds), "-s", str(seed)]
        for cmplog in self.variants[1:]:
            options += ["-c", str(binary(program, cmplog)), "-x", str(dictionary(program, cmplog))]
        target = [str(binary(program, self.variants[0])), *program.arguments]
        return [str(AFL_TOOLS.folder / "afl-fuzz"), *options, "--", *target]

    def read_runs(self, folder: Path, stdout: str, stderr: str) -> int:
        stats = [(instance / "fuzzer_stats").read_text() for instance in folder.glob("out/*")]
        counts = [int(re.findall(r"execs_done\s*: (\d+)", text)[0]) for text in stats]
        return counts[0] + sum(counts[1:])  # raises if it never started

    def count_crashes(self, folder: Path) -> int:
        return len(list(folder.glob("out/*/crashes/id*")))


KRAKEN = Kraken("Kraken", ["-j", "1"])
LIBFUZZER = LibFuzzer()
AFL = AflPlusPlus()
LIBAFL = LibAfl()
PEERS = (LIBFUZZER, AFL, LIBAFL)


def available_peers() -> list[Fuzzer]:
    """Returns the peers. LibAFL needs a recent Rust, and is left out if it does not build."""
    try:
        LIBAFL_RUNTIME.install()
    except BuildError as error:
        print(f"{error}\nLibAFL's runtime did not build, so the comparison goes on without it.")
        return [peer for peer in PEERS if peer is not LIBAFL]
    return list(PEERS)


@cache
def _source_digest() -> str:
    """Hashes the Python sources, and the C sources that `make install` last compiled."""
    python = sorted((ROOT / "kraken_server").rglob("*.py"))
    return digest([*python, Path(native_path("executor"))])
