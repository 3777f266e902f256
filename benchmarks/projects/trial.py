"""Sets up one project from its tarball, and fuzzes it beside a harness for its main parser."""

import json
import re
import shutil
import subprocess
import time
import tomllib
from pathlib import Path
from typing import NamedTuple

from benchmarks.work import COMMANDS, DOWNLOADS, WORK

HERE = Path(__file__).parent
FOLDER = WORK / "projects"
# The last four were not looked at until the drafting was finished.
PROJECTS = (
    *("cjson", "tinyxml2", "libconfig", "libexif", "libinih", "giflib"),
    *("libjsoncpp", "serd", "mujs", "libplist"),
)

_BASELINE = """
[build]
system = "{system}"

[campaigns.baseline]
harness = "fuzz/{harness}"
command = ["fuzz/bin/baseline"]
sanitized = ["fuzz/bin/asan/baseline"]
seeds = ["fuzz/seeds"]
source_root = "."
"""


class Result(NamedTuple):
    """What one project's trial has measured. Lines of harnesses are not counted."""

    system: str
    build_s: int
    setup_s: int  # the rest of `kraken init`
    targets: int
    baseline: int  # the lines that the harness for the main parser covers
    lines: int
    library_lines: int  # those in the files that the baseline's report has
    bugs: int


def try_project(name: str, seconds: int) -> Result | None:
    """Gives both sides one core, the same builds and the same seeds. None means no targets."""
    root = _unpack(name)
    started = time.monotonic()
    done = _kraken(root, "init", "--json", most=2)
    elapsed_s = round(time.monotonic() - started)
    (root.parent / "init.log").write_text(done.stderr + done.stdout)
    if done.returncode == 2:
        return None
    build_s = int(re.findall(r"Built in (\d+) s", done.stderr)[-1])
    project = tomllib.loads((root / "kraken.toml").read_text())
    harnesses = {each.get("harness") for each in project["campaigns"].values()}
    ours = _fuzz(root, "out", seconds, harnesses)
    listed = json.loads(_kraken(root, "bugs", "../out", "--json").stdout)["items"]

    harness = next((HERE / "harnesses").glob(f"{name}.*"))
    shutil.copy(harness, root / "fuzz")
    (root / "kraken.toml").rename(root.parent / "kraken.toml")
    system = project["build"]["system"]
    (root / "kraken.toml").write_text(_BASELINE.format(system=system, harness=harness.name))
    _kraken(root, "build")
    theirs = _fuzz(root, "baseline", seconds, harnesses)
    (root.parent / "kraken.toml").rename(root / "kraken.toml")
    return Result(
        system=system,
        build_s=build_s,
        setup_s=elapsed_s - build_s,
        targets=len(project["campaigns"]),
        baseline=sum(theirs.values()),
        lines=sum(ours.values()),
        library_lines=sum(count for file, count in ours.items() if file in theirs),
        bugs=len({(bug["kind"], bug["title"]) for bug in listed}),
    )


def _unpack(name: str) -> Path:
    shutil.rmtree(FOLDER / name, ignore_errors=True)
    (root := FOLDER / name / name).mkdir(parents=True)
    listed = (HERE / "SHA256SUMS").read_text().split()
    tarball = next(each for each in listed if each.startswith(f"{name}_"))
    command = ["tar", "--extract", "--strip-components=1", "--file", str(DOWNLOADS / tarball)]
    subprocess.run(command, cwd=root, check=True)
    (root / ".unpacked").touch()  # With a new file, an earlier trial's build is not used.
    return root


def _fuzz(root: Path, name: str, seconds: int, harnesses: set[str]) -> dict[str, int]:
    """Fuzzes the targets in kraken.toml, and returns the covered lines of each file."""
    done = _kraken(root, "fuzz", "-o", f"../{name}", "-j", "1", "--duration", str(seconds), most=2)
    (root.parent / f"{name}.log").write_text(done.stderr + done.stdout)
    report = json.loads(_kraken(root, "cover", f"../{name}", "--json", "--blockers", "0").stdout)
    own = (each for each in report["files"] if each["file"] not in harnesses)
    return {each["file"]: each["lines"] for each in own if not each["file"].startswith("fuzz/")}


def _kraken(root: Path, *words: str, most: int = 1) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([COMMANDS / "kraken", *words], cwd=root, capture_output=True, text=True)
    if done.returncode > most:
        raise SystemExit(f"`kraken {' '.join(words)}` failed in {root}:\n{done.stderr[-3000:]}")
    return done
