"""Finds the branches that inputs with options cover, on the neutral build and in the sandbox."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.branches import merge_profiles
from benchmarks.builds import binary
from benchmarks.programs import Program
from benchmarks.work import WORK
from kraken_server.ipc.option_input import OptionInput
from kraken_server.ipc.protocol import SECOND_SUFFIX
from kraken_server.ipc.records import Sandbox, Target
from kraken_server.ipc.single_run import run_once
from kraken_server.target.command import INPUT_FILE, with_options

_LIMIT_MS = 10_000
# The run's scratch folder does not exist until it starts, so the copy is made from inside.
_COPY_AND_RUN = ("/bin/sh", "-c", 'cp "$0" "$1" && shift && exec "$@"')


class Coverage(NamedTuple):
    """The branches that a replay covered, and how many of its runs died and so counted nothing."""

    branches: frozenset[str]
    lost: int


def replay(program: Program, inputs: Sequence[bytes], folder: Path) -> Coverage:
    """Runs each input once. Outside its own scratch folder, a run can write only the profile."""
    neutral = str(binary(program, "neutral"))
    profiles, second_file = folder / "profiles", folder / "second"
    profiles.mkdir()
    extensions = {path.suffix for path in program.seeds.iterdir()}
    extension = extensions.pop() if len(extensions) == 1 else ""  # as in the campaign
    lost = 0
    for data in inputs:
        parsed = OptionInput.parse(data)
        command = with_options([neutral, *program.arguments], data)
        if parsed.uses_second_file:
            second_file.write_bytes(parsed.second_file)
            command = [*_COPY_AND_RUN, str(second_file), INPUT_FILE + SECOND_SUFFIX, *command]
        target = Target(
            command=command,
            # With %m, each run adds its counts to one file.
            environment={"LLVM_PROFILE_FILE": f"{profiles}/%m.profraw"},
            extension=extension,
            hang_limit_ms=_LIMIT_MS,
            sandbox=Sandbox(writable=[str(profiles)]),
        )
        if run_once(target, parsed.file).fault:
            lost += 1
    export = ["llvm-cov", "export", "-format=lcov", "-skip-functions", "-num-threads=1"]
    export += ["-instr-profile", merge_profiles(profiles), neutral]
    return Coverage(covered_branches(subprocess.check_output(export, text=True)), lost)


def covered_branches(lcov: str) -> frozenset[str]:
    """Returns the branches that an lcov report shows as taken, each as `FILE:LINE,BLOCK,BRANCH`."""
    found, file = set(), ""
    for line in lcov.splitlines():
        if line.startswith("SF:"):
            file = line[3:].removeprefix(f"{WORK}/")
        elif line.startswith("BRDA:"):
            place, _, count = line[5:].rpartition(",")
            if count not in ("-", "0"):
                found.add(f"{file}:{place}")
    return frozenset(found)
