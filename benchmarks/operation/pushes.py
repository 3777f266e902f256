"""How long a night's push takes, and how soon a large campaign is fuzzing again after one."""

import os
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.builds import binary, build
from benchmarks.programs import PROGRAMS
from benchmarks.report import table
from benchmarks.service import Service, serve

_TARGETS = 60
_INPUTS = 10_000


def pushes() -> str:
    for name in ("libxml2", "sqlite"):
        build(PROGRAMS[name], "kraken")
    build(PROGRAMS["libxml2"], "kraken-asan")
    rows = [["Measure", "Result"]]
    for measure in (_unchanged, _large):
        with tempfile.TemporaryDirectory() as name, serve(Path(name, "data"), 2) as service:
            rows += measure(service, Path(name))
    return table(rows)


def _push(service: Service, *arguments: object) -> float:
    started = time.monotonic()
    command = ["kraken", "push", *map(str, arguments)]
    subprocess.run(command, env=os.environ | service.variables, check=True, capture_output=True)
    return time.monotonic() - started


def _unchanged(service: Service, folder: Path) -> list[list[str]]:
    size = 0
    for variant in ("kraken", "kraken-asan"):
        (folder / variant).mkdir()
        image = binary(PROGRAMS["libxml2"], variant).read_bytes()
        for number in range(_TARGETS):  # each is a file of its own, to be hashed
            size += (path := folder / variant / f"target{number}").write_bytes(
                image + bytes(number)
            )
            path.chmod(0o755)
    arguments = (folder / "kraken", "--sanitized", folder / "kraken-asan", "--revision")
    first_s = _push(service, *arguments, "a")
    uploads = set((folder / "data/uploads").iterdir())
    second_s = _push(service, *arguments, "b")
    sent = len(set((folder / "data/uploads").iterdir()) - uploads)
    return [
        [f"Pushing {_TARGETS} targets and their twins, {size >> 20:,} MiB", f"{first_s:.0f} s"],
        ["Again, unchanged, while they fuzz", f"{second_s:.1f} s, and {sent} uploads"],
    ]


def _large(service: Service, folder: Path) -> list[list[str]]:
    program, target = PROGRAMS["sqlite"], folder / "target"
    shutil.copy(binary(program, "kraken"), target)
    _push(service, target, "-i", program.seeds)
    (path,) = (f"/campaigns/{each['id']}" for each in service.get("/campaigns")["items"])
    while service.get(path)["corpus_size"] < _INPUTS:
        time.sleep(0.5)
    # Another build id makes another build.
    image = bytearray(target.read_bytes())
    at = image.index(b"\3\0\0\0GNU\0") + 8
    image[at : at + 8] = random.randbytes(8)
    target.write_bytes(image)
    before, started = service.get(path), time.monotonic()
    _push(service, target, "-i", program.seeds)
    pushed = service.get(path)
    assert pushed["build"] != before["build"]
    while service.get(path)["execs"] == pushed["execs"]:
        time.sleep(0.05)
    what = f"From a push of SQLite, with {before['corpus_size']:,} inputs, to its first new runs"
    return [[what, f"{time.monotonic() - started:.1f} s"]]
