"""`python -m benchmarks.cluster`: two Ray nodes beside two local workers, and what a node costs."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.builds import binary, build
from benchmarks.cluster.rig import ISOLATED, Rig, is_isolated, rig
from benchmarks.programs import PROGRAMS
from benchmarks.report import table
from benchmarks.service import Service, cpu_s, serve

_PAIRS = 7
_WINDOW_S = 15


class Reading(NamedTuple):
    seconds: float
    runs: float
    finds: float
    cpu_s: float  # of the daemon and its driver
    sent: float
    received: float

    def since(self, before: "Reading") -> "Reading":
        return Reading(*(now - then for now, then in zip(self, before, strict=True)))


class Watched:
    def __init__(self, service: Service, name: str, seeds: Path) -> None:
        self._service = service
        command = [str(binary(PROGRAMS[name], "kraken"))]
        made = service.post("/campaigns", command=command, seeds=[str(seeds)], parallelism="fixed")
        self._path = f"/campaigns/{made['id']}"

    def await_workers(self, count: int) -> None:
        while sum(w["state"] == "fuzzing" for w in self._get("/workers")["items"]) != count:
            time.sleep(0.1)

    def read(self) -> Reading:
        campaign, nodes = self._get(""), self._service.get("/nodes")["items"]
        finds = self._get("/parallelism")["outcomes"]["new"]
        traffic = (sum(node[way] for node in nodes) for way in ("bytes_sent", "bytes_received"))
        used_s = sum(map(cpu_s, [self._service.pid, *_drivers()]))
        return Reading(campaign["elapsed_s"], campaign["execs"], finds, used_s, *traffic)

    def window(self) -> Reading:
        time.sleep(2)
        before = self.read()
        time.sleep(_WINDOW_S)
        return self.read().since(before)

    def stop(self) -> None:
        self._service.post(f"{self._path}/stop")

    def _get(self, part: str) -> Any:
        return self._service.get(self._path + part)


def _drivers() -> list[int]:
    found = Path("/proc").glob("[0-9]*/cmdline")
    return [int(p.parent.name) for p in found if b"cluster.driver" in p.read_bytes()]


def _await_nodes(service: Service, count: int) -> None:
    while sum(node["state"] == "ready" for node in service.get("/nodes")["items"][1:]) < count:
        time.sleep(0.1)


@contextmanager
def _on_ray(data: Path, nodes: int) -> Iterator[tuple[Rig, Service]]:
    with rig() as cluster:
        for core in sorted(os.sched_getaffinity(0))[:nodes]:
            cluster.add_node(core)
        with serve(data, 0, options=["--ray", cluster.address]) as service:
            _await_nodes(service, nodes)
            yield cluster, service


def _steady(service: Service, corpus: Path, workers: int) -> Reading:
    campaign = Watched(service, "cjson", corpus)
    campaign.await_workers(workers)
    reading = campaign.window()
    campaign.stop()
    return reading


def measure(top: Path) -> list[list[str]]:
    with serve(top / "first", 2) as service:
        Watched(service, "cjson", PROGRAMS["cjson"].seeds).window()
    (corpus,) = top.glob("first/campaigns/*/corpus")
    pairs = []
    for number in range(_PAIRS):
        with serve(top / f"local{number}", 2) as service:
            local = _steady(service, corpus, 2)
        with _on_ray(top / f"ray{number}", 2) as (_, service):
            pairs.append((local, _steady(service, corpus, 2)))
    ratios = sorted(b.runs / b.seconds / (a.runs / a.seconds) for a, b in pairs)
    quiet = [spread for _, spread in pairs]
    base, both = (
        median(each.cpu_s / each.seconds for each in side) for side in zip(*pairs, strict=True)
    )
    traffic = median((each.sent + each.received) / each.seconds / 2 for each in quiet)

    with _on_ray(top / "finds", 1) as (cluster, service):
        one = _steady(service, corpus, 1)
        campaign = Watched(service, "libxml2", PROGRAMS["libxml2"].seeds)
        campaign.await_workers(1)
        before = campaign.read()
        time.sleep(_WINDOW_S)
        busy = campaign.read().since(before)
        started = time.monotonic()
        cluster.add_node(max(os.sched_getaffinity(0)))
        _await_nodes(service, 2)
        before = campaign.read()
        campaign.await_workers(2)
        joined_s, joining = time.monotonic() - started, campaign.read().since(before)
    given_ms = 1000 * joining.cpu_s / before.finds
    per_find_ms = 1000 * (busy.cpu_s - busy.seconds * one.cpu_s / one.seconds) / busy.finds
    return [
        [
            "Runs of two nodes over two local workers",
            f"{median(ratios):.0%} ({ratios[0]:.0%} to {ratios[-1]:.0%})",
        ],
        [
            "Processor time with no finds: local, one node, two",
            f"{base:.1%}, {one.cpu_s / one.seconds:.1%}, {both:.1%} of a core",
        ],
        ["Traffic with no finds, for each node", f"{traffic:,.0f} bytes a second"],
        [
            f"Taking a find from a node, of {busy.finds:,.0f}",
            f"{busy.received / busy.finds:,.0f} bytes, {per_find_ms:.2f} ms",
        ],
        [
            f"Giving a find to a node, of {before.finds:,.0f}: at most",
            f"{joining.sent / before.finds:,.0f} bytes, {given_ms:.2f} ms",
        ],
        ["From starting a node to its first runs", f"{joined_s:.0f} s"],
    ]


if __name__ == "__main__":
    if not is_isolated():
        for program in ("cjson", "libxml2"):
            build(PROGRAMS[program], "kraken")
        os.execvp(ISOLATED[0], [*ISOLATED, sys.executable, "-m", "benchmarks.cluster"])
    with tempfile.TemporaryDirectory() as folder:
        print(table([["Measure", "Result"], *measure(Path(folder))]))
