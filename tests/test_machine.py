import os

import pytest

from kraken_server.machine import available_cores

V1 = "sys/fs/cgroup/cpu,cpuacct/cpu.cfs"


@pytest.mark.parametrize(
    ("group", "files", "cores"),
    [
        ("0::/a/b", {"sys/fs/cgroup/a/b/cpu.max": "max 100000"}, 8),
        ("0::/a/b", {"sys/fs/cgroup/a/cpu.max": "350000 100000"}, 3),
        ("0::/", {"sys/fs/cgroup/cpu.max": "50000 100000"}, 1),
        ("3:cpu,cpuacct:/x", {f"{V1}_quota_us": "200000", f"{V1}_period_us": "100000"}, 2),
    ],
)
def test_the_smaller_of_affinity_and_quota(tmp_path, monkeypatch, group, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    for name, text in (files | {"proc/self/cgroup": group}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_cores(tmp_path) == cores
