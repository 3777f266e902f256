"""How many cores, and how much memory, this process may use."""

import importlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

import kraken_server
from kraken_server.errors import KrakenError

_VARIABLE = "OPENBLAS_NUM_THREADS"


def available_cores(root: Path = Path("/")) -> int:
    """The smaller of the CPU affinity and the cgroup quota, which is rounded down."""
    limits = _limits(root, "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"])
    quota = min((int(words[0]) / int(words[1]) for words in limits if words[1:]), default=math.inf)
    return max(1, int(min(len(os.sched_getaffinity(0)), quota)))


def available_memory(root: Path = Path("/")) -> int:
    """The smaller of the machine's memory and the cgroup's limit, in bytes."""
    limits = _limits(root, "memory", ["memory.limit_in_bytes"], ["memory.max"])
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(int(words[0]) for words in limits)])


def _limits(
    root: Path, controller: str, v1_files: list[str], v2_files: list[str]
) -> Iterator[list[str]]:
    """The words in those files, for each of this process's cgroups that sets a limit."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        # Every ancestor's limit applies, and a container sees its own group as the top one.
        for ancestor in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / ancestor
            files = v1_files if controllers else v2_files
            words = " ".join(_read(folder / name) for name in files).split()
            if words and words[0].isdigit():
                yield words


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


# Loads NumPy without the thread per core that its BLAS would start, and Kraken never uses.


def load_numpy() -> None:
    """Call it before anything imports NumPy. Targets do not inherit the setting."""
    if _VARIABLE not in os.environ:
        os.environ[_VARIABLE] = "1"
        importlib.import_module("numpy")
        del os.environ[_VARIABLE]


# The folder for what Kraken can make or fetch again.


def cache_folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    temporary = os.environ.get("TMPDIR") or "/tmp"
    for folder in (f"{home}/kraken", f"{temporary}/kraken-cache-{os.getuid()}"):
        try:
            os.makedirs(folder, mode=0o700, exist_ok=True)
        except OSError:
            continue
        # What is in here gets run, so it must be nobody else's.
        if os.stat(folder).st_uid == os.getuid() and os.access(folder, os.W_OK):
            return folder
    raise KrakenError("There is no folder for Kraken's cache.", "Set XDG_CACHE_HOME.")


# Where the compiled parts of the package are.


def native_path(name: str) -> str:
    # In an editable install, the package spans the checkout and site-packages.
    for folder in kraken_server.__path__:
        path = os.path.join(folder, "_native", name)
        if os.path.exists(path):
            return path
    raise KrakenError(f"Kraken's own file {name} is missing.", "Install Kraken again.")
