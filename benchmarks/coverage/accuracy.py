"""Compares the lines that Kraken counts with those of llvm-cov, on whole libraries."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.branches import BranchCounter, merge_profiles
from benchmarks.builds import VARIANTS, build_digest
from benchmarks.programs import RECIPES, Patch, Program
from benchmarks.report import table
from benchmarks.work import COMMANDS, DOWNLOADS, WORK, digest, run, update

HERE = Path(__file__).parent
FOLDER = WORK / "coverage"
LIBRARIES = ("jansson", "libconfig", "libpng", "lua", "pugixml", "yaml-cpp")
_RUNS = 300_000

Lines = dict[tuple[str, int], bool]  # whether each line of each file is reached


def accuracy(names: list[str]) -> str:
    """Fuzzes each library, and has both tools count the lines that its corpus reaches."""
    rows = [["Library", "Kraken", "llvm-cov", "Difference", "Lines on which they agree"]]
    for name in names:
        campaign = fuzz(name)
        total = json.loads(kraken("cover", campaign, "--json", "--blockers", "0"))["total"]
        ours = read_lcov(kraken("cover", campaign, "--lcov"))
        share, theirs = measure_with_llvm_cov(name, campaign)
        shared = ours.keys() & theirs.keys()
        agreeing = sum(ours[line] == theirs[line] for line in shared) / len(shared)
        own = 100 * total["lines"] / total["lines_total"]
        rows.append(
            [name, f"{own:.1f}%", f"{share:.1f}%", f"{own - share:+.1f}", f"{agreeing:.1%}"]
        )
        print(*rows[-1], flush=True)
    return table(rows)


def kraken(*words: str | Path) -> str:
    """Runs a command, and returns its output. A campaign may have found bugs."""
    done = subprocess.run([COMMANDS / "kraken", *words], capture_output=True, text=True)
    if done.returncode > 1:
        raise SystemExit(done.stderr)
    return done.stdout


def build(name: str, variant: str) -> Path:
    """Builds a library and its harness, unless they are up to date."""
    chosen = VARIANTS[variant]
    variables = {"CC": chosen.cc, "CXX": chosen.cxx, "CFLAGS": chosen.cflags}
    variables |= {"ENGINE": chosen.engine, "OUT": str(FOLDER / variant)}
    variables |= {"WHOLE": "1"} if variant == "neutral" else {}

    def step() -> None:
        run(["bash", RECIPES / "fetch.sh"])
        run(["bash", RECIPES / "fetch.sh", HERE / "SHA256SUMS", "trixie"])
        run(["bash", HERE / "library.sh", name], variables)

    inputs = digest([HERE / "library.sh"], build_digest(Program(name, "jansson"), variant))
    update(FOLDER / variant / f"{name}.stamp", inputs, f"{name} for {variant}", step)
    return FOLDER / variant / name


def fuzz(name: str) -> Path:
    """Runs a repeatable campaign on a library, and returns its folder."""
    target, campaign = build(name, "kraken"), FOLDER / "campaigns" / name
    shutil.rmtree(campaign, ignore_errors=True)
    seeds = ["-i", str(RECIPES / name / "seeds")] if (RECIPES / name).is_dir() else []
    fixed = [
        "-j",
        "1",
        "--seed",
        "1",
        "--execs",
        str(_RUNS),
        "--source-root",
        str(DOWNLOADS / "src"),
    ]
    kraken("fuzz", "-o", campaign, *seeds, *fixed, "--", target)
    return campaign


def measure_with_llvm_cov(name: str, campaign: Path) -> tuple[float, Lines]:
    """Returns llvm-cov's percentage of lines for a corpus, and its verdict on each line."""
    binary = build(name, "neutral")
    with tempfile.TemporaryDirectory() as scratch:
        program = Program(name, name, patch=Patch(FOLDER, "", ""))
        BranchCounter(program, Path(scratch), 1).add(sorted((campaign / "corpus").iterdir()))
        profile = merge_profiles(Path(scratch))
        export = ["llvm-cov", "export", "-instr-profile", profile, str(binary)]
        summary = json.loads(subprocess.check_output([*export, "-summary-only"]))
        tracefile = subprocess.check_output([*export, "-format=lcov"], text=True)
    return summary["data"][0]["totals"]["lines"]["percent"], read_lcov(tracefile)


def read_lcov(tracefile: str) -> Lines:
    """Returns the lines of an lcov tracefile."""
    lines, file = {}, ""
    for row in tracefile.splitlines():
        if row.startswith("SF:"):
            file = str(Path(row[3:]).resolve())
        elif row.startswith("DA:"):
            number, count = row[3:].split(",")[:2]
            lines[file, int(number)] = count != "0"
    return lines
