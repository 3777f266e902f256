import os

import pytest

from kraken_server.util.system import available_cores, available_memory
from tests.support import codes, fuzz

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


@pytest.mark.parametrize(
    ("group", "files", "limit"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "1000"}, 1000),
        ("4:memory:/x", {"memory/memory.limit_in_bytes": "2000"}, 2000),
        ("4:memory:/x", {"memory/memory.limit_in_bytes": str(2**63 - 4096)}, None),
    ],
)
def test_the_smaller_of_the_machines_memory_and_the_containers(tmp_path, group, files, limit):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": group}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_memory(tmp_path) == (limit or available_memory(tmp_path / "no cgroups"))


def test_a_memory_limit_beyond_that_is_lowered_with_a_warning(build, out):
    summary = fuzz(out, build("maze.c"), "--memory", f"{(available_memory() >> 20) + 1}M", runs=1)
    assert codes(summary) == ["memory-limit-lowered"]
