"""Measures a daemon that many projects share: the speed of its lists, and its fairness."""

import os
import tempfile
import time
from collections import Counter
from itertools import cycle
from pathlib import Path

import httpx
import numpy as np

from benchmarks.builds import ROOT, WORK
from benchmarks.operation.latency import store_campaigns
from benchmarks.planted.compile import compile_harness
from benchmarks.report import table
from benchmarks.service import serve

_PROJECTS = [f"team-{number}" for number in range(50)]
_RUNNING = {"big": 20, "small": 2}
_LISTS = (
    *("campaigns", "campaigns?limit=1000", "campaigns?state=running", "bugs?sort=severity"),
    *("bugs/counts", "events?latest=true", "projects", "uploads", "cores", "audit", "webhooks"),
)
_SETTLING_S = 75  # The first turns last a minute, and the big project has all the slots in those.
_MEASURED_S = 150


def teams() -> str:
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        data = Path(name, "data")
        stored = store_campaigns(Path(name), data / "campaigns", _PROJECTS)
        target = compile_harness(ROOT / "tests/targets/gate.c", "kraken", Path(name, "gate"))
        with serve(data, len(os.sched_getaffinity(0))) as service:
            base = service.campaigns.removesuffix("campaigns")
            api = httpx.Client(base_url=base, headers=service.headers, trust_env=False, timeout=60)
            for campaign in stored:
                while api.get(f"campaigns/{campaign}").is_error:
                    time.sleep(0.1)
            for project, count in _RUNNING.items():
                for number in range(count):
                    body = {"command": [target], "project": project, "name": str(number)}
                    api.post("campaigns", json=body).raise_for_status()
            new = ({"name": each, "role": "operator", "projects": [each]} for each in _PROJECTS)
            tokens = [api.post("tokens", json=each).json()["token"] for each in new]
            time.sleep(_SETTLING_S)
            before = _core_seconds(api)
            times = _time_lists(api, tokens)
            spent = _core_seconds(api) - before
    rows = [["Measure", "Result"]]
    for caller, own in times.items():
        p50, p99 = np.percentile(own, [50, 99]) * 1000
        rows.append(
            [f"{len(own):,} lists for {caller}: median and p99", f"{p50:.0f} and {p99:.0f} ms"]
        )
    for project, count in _RUNNING.items():
        rows.append(
            [f"Core-seconds for the project with {count} campaigns", f"{spent[project]:.0f}"]
        )
    return table(rows)


def _core_seconds(api: httpx.Client) -> Counter[str]:
    pages = {name: api.get("campaigns", params={"project": name}).json() for name in _RUNNING}
    return Counter({n: sum(each["core_seconds"] for each in p["items"]) for n, p in pages.items()})


def _time_lists(api: httpx.Client, tokens: list[str]) -> dict[str, list[float]]:
    callers = {"a project's token": cycle(tokens), "the whole daemon's": cycle([""])}
    times: dict[str, list[float]] = {caller: [] for caller in callers}
    routes, end = cycle(_LISTS), time.monotonic() + _MEASURED_S
    while time.monotonic() < end:
        route = next(routes)
        for caller, secrets in callers.items():
            headers = {"Authorization": f"Bearer {secret}"} if (secret := next(secrets)) else {}
            started = time.monotonic()
            api.get(route, headers=headers).raise_for_status()
            times[caller].append(time.monotonic() - started)
            time.sleep(0.02)
    return times
