"""Finds what this process has to work with: cores, memory, a cache folder and compiled files.

`kraken-cc` imports this module for every file that it compiles, so it avoids slow imports such as
`pathlib`.
"""

import importlib
import math
import os
from collections.abc import Iterator

import kraken_server
from kraken_server.errors import KrakenError

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


def available_cores(root: str | os.PathLike[str] = "/") -> int:
    """Returns the smaller of the CPU affinity and the cgroup's quota, rounded down."""
    limits = _limits(root, "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"])
    quota = min((int(words[0]) / int(words[1]) for words in limits if words[1:]), default=math.inf)
    return max(1, int(min(len(os.sched_getaffinity(0)), quota)))


def available_memory(root: str | os.PathLike[str] = "/") -> int:
    """Returns the smaller of the machine's memory and the cgroup's limit, in bytes."""
    limits = _limits(root, "memory", ["memory.limit_in_bytes"], ["memory.max"])
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(int(words[0]) for words in limits)])


def _limits(
    root: str | os.PathLike[str], controller: str, v1_files: list[str], v2_files: list[str]
) -> Iterator[list[str]]:
    """Yields the words in those files, for each of this process's cgroups that sets a limit."""
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        parts = path.rstrip("/").split("/")
        # Every ancestor's limit applies, and a container sees its own group as the top one.
        for depth in range(len(parts)):
            folder = os.path.join(root, "sys/fs/cgroup", controllers, *parts[: depth + 1])
            files = v1_files if controllers else v2_files
            words = " ".join(_read(f"{folder}/{name}") for name in files).split()
            if words and words[0].isdigit():
                yield words


def _read(path: str) -> str:
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return ""


def load_numpy() -> None:
    """Imports NumPy without the thread per core that its BLAS would start and Kraken never uses.

    Call it before anything else imports NumPy. Targets do not inherit the setting.
    """
    if _BLAS_THREADS not in os.environ:
        os.environ[_BLAS_THREADS] = "1"
        importlib.import_module("numpy")
        del os.environ[_BLAS_THREADS]


def cache_folder() -> str:
    """Returns a private folder for files that Kraken can build or fetch again."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    temporary = os.environ.get("TMPDIR") or "/tmp"
    for folder in (f"{home}/kraken", f"{temporary}/kraken-cache-{os.getuid()}"):
        try:
            os.makedirs(folder, mode=0o700, exist_ok=True)
        except OSError:
            continue
        # Kraken runs the files in this folder, so it must belong to this user.
        if os.stat(folder).st_uid == os.getuid() and os.access(folder, os.W_OK):
            return folder
    raise KrakenError("There is no folder for Kraken's cache.", "Set XDG_CACHE_HOME.")


def native_path(name: str) -> str:
    """Returns the path of one of the package's compiled files."""
    # In an editable install, the package spans the checkout and site-packages.
    for folder in kraken_server.__path__:
        path = os.path.join(folder, "_native", name)
        if os.path.exists(path):
            return path
    raise KrakenError(f"Kraken's own file {name} is missing.", "Install Kraken again.")
