"""`python -m benchmarks.durability`: are crashes lost when a campaign is killed or rebuilt?

Each trial is saved, so a run that is interrupted goes on where it stopped.
"""

import json
import os
import random
import shutil
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.work import WORK

_GRACE_S = 1  # a crash that was hit later than this before the event may be lost
_HIT = struct.Struct("<Qd")


def _wait_for(condition: Callable[[], object], process: subprocess.Popen[bytes]) -> None:
    while not condition():
        if process.poll() is not None:
            raise RuntimeError(f"kraken exited with status {process.returncode}")
        time.sleep(0.02)


def _finish_triage(process: subprocess.Popen[bytes], out: Path) -> None:
    time.sleep(1)
    _wait_for(lambda: not list(out.glob("untriaged/[!.]*")), process)
    process.terminate()


def _trial(number: int, builds: list[Path], folder: Path) -> dict[str, int]:
    target, out, hits = folder / "target", folder / "out", folder / "hits"
    shutil.copy(builds[0], target)
    (folder / "armed").touch()
    fuzz = ["kraken", "fuzz", "-o", str(out), "-j", "1"]
    options = ["--cwd", str(folder), "--writable", str(folder), "--timeout", "2s", str(target)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen([*fuzz, *options], stdout=quiet, stderr=quiet) as process:
        _wait_for(lambda: hits.exists() and hits.stat().st_size, process)
        time.sleep(random.Random(number).uniform(1.1, 3))
        moment = time.time()
        if number % 2:
            os.replace(shutil.copy(builds[1], folder / "new"), target)
        else:
            process.kill()
        (folder / "armed").unlink()
        waiting = len(list(out.glob("untriaged/[!.]*")))
        if number % 2:  # the same command takes up the new build, and what waited
            _finish_triage(process, out)
    if not number % 2:
        with subprocess.Popen(fuzz, stdout=quiet, stderr=quiet) as process:
            _finish_triage(process, out)
    listing = subprocess.check_output(["kraken", "bugs", str(out), "--json"])
    found = {bug["title"] for bug in json.loads(listing)["items"]}
    ages = [moment - when for _, when in _HIT.iter_unpack(hits.read_bytes())]
    lost = [age for i, age in enumerate(ages) if f"abort in bug_{i:02o}" not in found]
    return {
        "hit": len(ages),
        "hit over 1 s before": sum(age > _GRACE_S for age in ages),
        "waiting for triage": waiting,
        "lost": len(lost),
        "lost, and hit over 1 s before": sum(age > _GRACE_S for age in lost),
    }


def main(trials: Annotated[int, typer.Option(min=2)] = 100) -> None:
    """Even trials kill `kraken fuzz` and resume it. Odd ones replace its target."""
    (saved := WORK / "durability").mkdir(parents=True, exist_ok=True)
    builds = [saved / "first", saved / "second"]
    source = Path(__file__).with_suffix(".c")
    for number, build in enumerate(builds):
        flags = ["-g", "-O1", "-fsanitize=fuzzer", f"-DBUILD={number}"]
        subprocess.run(["kraken-cc", *flags, source, "-o", build], check=True)
    paths = [saved / f"{number}.json" for number in range(trials)]
    for number, path in enumerate(paths):
        if not path.exists():
            with tempfile.TemporaryDirectory() as folder:
                path.write_text(json.dumps(_trial(number, builds, Path(folder))))
    results = [json.loads(path.read_text()) for path in paths]
    print(f"| Crashes | {len(results[::2])} kills | {len(results[1::2])} rebuilds |\n|---|---|---|")
    for name in results[0]:
        kills, rebuilds = (sum(each[name] for each in results[start::2]) for start in (0, 1))
        print(f"| {name} | {kills} | {rebuilds} |")
    print(f"\nDelete {saved} to measure again.")


if __name__ == "__main__":
    typer.run(main)
