"""How many cores, and how much memory, this process may use."""

import math
import os
from collections.abc import Iterator
from pathlib import Path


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
