"""The work folder, and the steps that fill it. A step is repeated only when its inputs change."""

import fcntl
import hashlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).parent.parent
WORK = (ROOT / "build" / "bench").resolve()
DOWNLOADS = WORK / "downloads"
COMMANDS = Path(sys.executable).parent  # Kraken's commands are installed beside its Python.


class BuildError(SystemExit):
    """A build failed. Unless it is caught, it ends the command with the build's last output."""


def digest(paths: Iterable[Path], *facts: object) -> str:
    """Returns a hash of the facts, and of the contents of these files and folders."""
    total = hashlib.sha256(repr(facts).encode())
    for top in paths:
        for path in sorted(top.rglob("*")) if top.is_dir() else [top]:
            if path.is_file() and path.suffix != ".pyc":
                total.update(hashlib.sha256(path.read_bytes()).digest())
    return total.hexdigest()[:16]


def update(stamp: Path, inputs: str, title: str, step: Callable[[], object]) -> None:
    """Takes the step, unless the stamp file says that it was taken with the same inputs."""
    stamp.parent.mkdir(parents=True, exist_ok=True)
    with stamp.open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # Several commands may share the work folder.
        file.seek(0)
        if file.read() != inputs:
            file.truncate(0)
            print(f"Building {title}", end="", flush=True)
            started = time.monotonic()
            try:
                step()
            finally:
                print(f" ({time.monotonic() - started:.0f} s)", flush=True)
            file.write(inputs)


def run(command: Sequence[str | Path], variables: Mapping[str, str] = {}) -> None:
    """Runs one command of a build, and shows its output only if it fails."""
    path = f"{COMMANDS}:{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "DL": str(DOWNLOADS), **variables}
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        words = " ".join(map(str, command))
        raise BuildError(f"`{words}` failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
