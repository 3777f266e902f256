"""Counts the branches that inputs cover, on a build that no fuzzer ran."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.builds import binary
from benchmarks.programs import Program

_FILES_PER_PROCESS = 200
_LIMIT_S = 10


class BranchCounter:
    def __init__(self, program: Program, scratch: Path, processes: int) -> None:
        self._processes = processes
        self._program = program
        self._binary = str(binary(program, "neutral"))
        self._scratch = scratch
        self._count = 0

    def add(self, inputs: list[Path]) -> int:
        """Returns the branches covered by all the inputs so far."""
        step = _FILES_PER_PROCESS if self._program.is_harness else 1
        paths = list(map(str, inputs))
        with ThreadPoolExecutor(self._processes) as pool:
            list(pool.map(self._replay, (paths[i : i + step] for i in range(0, len(paths), step))))
        if inputs:
            self._count = self._read_profile()
        return self._count

    def _replay(self, paths: list[str]) -> None:
        arguments = [paths[0] if word == "@@" else word for word in self._program.arguments]
        try:
            died = (
                subprocess.run(
                    [self._binary, *(arguments or paths)],
                    cwd=self._scratch,
                    env=os.environ | {"LLVM_PROFILE_FILE": f"{self._scratch}/%4m.profraw"},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    timeout=_LIMIT_S,
                ).returncode
                < 0
            )
        except subprocess.TimeoutExpired:
            died = True
        if died and len(paths) > 1:  # a process that dies writes no profile
            self._replay(paths[: len(paths) // 2])
            self._replay(paths[len(paths) // 2 :])

    def _read_profile(self) -> int:
        merged = merge_profiles(self._scratch)
        export = ["llvm-cov", "export", "-summary-only", "-instr-profile", merged, self._binary]
        totals = json.loads(subprocess.check_output(export))["data"][0]["totals"]
        return int(totals["branches"]["covered"])


def merge_profiles(folder: Path) -> str:
    """Merges a folder's raw profiles, and returns the path of the result."""
    merged = str(folder / "merged.profdata")
    raw = map(str, folder.glob("*.profraw"))
    subprocess.run(["llvm-profdata", "merge", "-sparse", *raw, "-o", merged], check=True)
    return merged
