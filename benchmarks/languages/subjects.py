"""The libFuzzer binaries, crates and Python packages, each with a count of what inputs cover."""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.branches import BranchCounter
from benchmarks.builds import binary, build
from benchmarks.programs import PROGRAMS, RECIPES
from benchmarks.work import WORK, digest, run, update

HERE = Path(__file__).parent
FOLDER = WORK / "languages"

_PYTHON = FOLDER / "venv/bin/python"
_REQUIREMENTS = ["atheris==3.0.0", "coverage", "pyyaml==6.0.2", "html5lib==1.1", "tomlkit==0.13.2"]
_CRATES = FOLDER / "crates"
_CARGO_FUZZ = FOLDER / "cargo-fuzz"


class Subject(NamedTuple):
    """A target whose command starts its own engine, which takes libFuzzer's flags."""

    name: str
    language: str
    command: list[str]
    seeds: Path
    build: Callable[[], None]
    measure: Callable[[list[Path], Path], int]  # It takes folders of inputs, and a scratch folder.


def _libfuzzer(name: str) -> Subject:
    program = PROGRAMS[name]

    def build_both() -> None:
        for variant in ("libfuzzer", "neutral"):
            build(program, variant)

    def count(folders: list[Path], scratch: Path) -> int:
        inputs = [path for folder in folders for path in folder.glob("[!.]*")]
        return BranchCounter(program, scratch, 1).add(inputs)

    command = [str(binary(program, "libfuzzer"))]
    return Subject(name, "libFuzzer", command, program.seeds, build_both, count)


def _build_crates() -> None:
    def step() -> None:
        if not shutil.which("cargo-fuzz"):
            run(["cargo", "install", "--locked", "--root", _CARGO_FUZZ, "cargo-fuzz"])
        shutil.copytree(HERE / "crates", _CRATES, dirs_exist_ok=True)
        script = 'cd "$1" && PATH="$PATH:$2/bin" cargo fuzz build -O --sanitizer none'
        run(["sh", "-c", script, "sh", _CRATES, _CARGO_FUZZ])

    update(FOLDER / "crates.stamp", digest([HERE / "crates"]), "the crates", step)


def _count_edges(program: str, folders: list[Path], scratch: Path) -> int:
    done = subprocess.run([program, "-runs=0", *folders], cwd=scratch, capture_output=True)
    return int(re.findall(rb"INITED cov: (\d+)", done.stderr)[0])


def _crate(name: str, seeds: Path) -> Subject:
    program = str(_CRATES / "fuzz/target/x86_64-unknown-linux-gnu/release" / name)
    return Subject(name, "Rust", [program], seeds, _build_crates, partial(_count_edges, program))


def _build_environment() -> None:
    def step() -> None:
        run([sys.executable, "-m", "venv", "--clear", _PYTHON.parents[1]])
        run([_PYTHON, "-m", "pip", "install", *_REQUIREMENTS])

    update(FOLDER / "venv.stamp", repr(_REQUIREMENTS), "the Python packages", step)


def _package(name: str, seeds: str) -> Subject:
    def count(folders: list[Path], scratch: Path) -> int:
        command = [_PYTHON, "-B", HERE / "scripts/count_lines.py", name, *folders]
        return int(subprocess.check_output(list(map(str, command)), cwd=scratch))

    command = [str(_PYTHON), str(HERE / f"scripts/fuzz_{name}.py")]
    return Subject(name, "Python", command, HERE / "seeds" / seeds, _build_environment, count)


SUBJECTS = [
    *map(_libfuzzer, ("libsndfile", "libtiff", "faad2", "duktape")),
    _crate("png", RECIPES / "libpng/seeds"),
    _crate("pulldown-cmark", HERE / "seeds/markdown"),
    _crate("toml", HERE / "seeds/toml"),
    _package("yaml", "yaml"),
    _package("html5lib", "html"),
    _package("tomlkit", "toml"),
]
