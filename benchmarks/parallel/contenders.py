"""The fuzzers of the two-core comparison, and Kraken's variants."""

import shlex
from pathlib import Path

from benchmarks.fuzzers import AflPlusPlus, Fuzzer, Kraken, LibFuzzer
from benchmarks.programs import Program


class LibFuzzerJobs(LibFuzzer):
    name = "libFuzzer, two jobs"
    stops_at_a_crash = False

    def command(self, program: Program, seconds: int, seed: int) -> list[str]:
        # Jobs that were given one seed would do the same work; 0 has each pick its own.
        return [*super().command(program, seconds, 0), "-jobs=2", "-workers=2"]

    def read_runs(self, folder: Path, stdout: str, stderr: str) -> int:
        logs = [path.read_text(errors="replace") for path in folder.glob("fuzz-*.log")]
        return sum(LibFuzzer.read_runs(self, folder, "", log) for log in logs)


class AflPair(AflPlusPlus):
    name = "AFL++, -M and -S"

    def command(self, program: Program, seconds: int, seed: int) -> list[str]:
        lines = []
        for offset, role in enumerate((["-M", "main"], ["-S", "second"])):
            tool, *rest = super().command(program, seconds, 2 * seed + offset)
            lines.append(shlex.join([tool, *role, *rest]))
        return ["sh", "-c", f"{' & '.join(lines)}; wait"]


_TWO = ["-j", "2"]
_EIGHT = ["-j", "8", "--parallelism"]

GROUPS: dict[str, list[Fuzzer]] = {
    "default": [Kraken("Kraken", _TWO)],
    "peers": [LibFuzzerJobs(), AflPair()],
    "schedulers": [
        Kraken("colony without regions", _TWO, without="regions"),
        Kraken("colony with the paper's heuristic", _TWO, without="seed_score"),
        Kraken("colony without shares", _TWO, without="shares"),
    ],
    "controllers": [
        Kraken(f"{name}, 8 allowed", [*_EIGHT, name]) for name in ("adaptive", "annealing", "fixed")
    ],
}
