"""How many cores this process may use."""

import math
import os
from collections.abc import Iterator
from pathlib import Path


def available_cores(root: Path = Path("/")) -> int:
    """The smaller of the CPU affinity and the cgroup quota, which is rounded down."""
    quota = min(_quotas(root), default=math.inf)
    return max(1, int(min(len(os.sched_getaffinity(0)), quota)))


def _quotas(root: Path) -> Iterator[float]:
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        # Every ancestor's quota applies, and a container sees its own group as the top one.
        for ancestor in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / ancestor
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            words = " ".join(_read(folder / name) for name in files).split()
            if len(words) == 2 and words[0].isdigit():
                yield int(words[0]) / int(words[1])


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
