"""Times the API of a daemon that stores many campaigns, fuzzes on every core, and is watched."""

import asyncio
import os
import secrets
import subprocess
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from pathlib import Path

import httpx
import numpy as np
from websockets.asyncio.client import connect

from benchmarks.builds import ROOT, WORK, binary, build
from benchmarks.planted.compile import compile_harness
from benchmarks.programs import PROGRAMS
from benchmarks.report import table
from benchmarks.service import Service, serve
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.changes import Changes

_CAMPAIGNS = 1000
_WATCHERS = 100
_SECONDS = 30
_PROGRAM = PROGRAMS["libxml2"]


def latency() -> str:
    build(_PROGRAM, "kraken")
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        data = Path(name, "data")
        stored = store_campaigns(Path(name), data / "campaigns")
        body = {"command": [str(binary(_PROGRAM, "kraken"))], "seeds": [str(_PROGRAM.seeds)]}
        with serve(data, cores) as service, httpx.Client(headers=service.headers) as api:
            for campaign in stored:
                while api.get(f"{service.campaigns}/{campaign}").is_error:
                    time.sleep(0.1)
            live = [api.post(service.campaigns, json=body).json()["id"] for _ in range(cores)]
        started = time.monotonic()
        with serve(data, cores) as service:
            httpx.get(service.campaigns, headers=service.headers).raise_for_status()
            start_s = time.monotonic() - started
            times, fewest = asyncio.run(_watch(service, [*live, stored[0]]))
    p50, p99 = np.percentile(times, [50, 99]) * 1000
    return table(
        [
            ["Measure", "Result"],
            ["From the command to the first answer", f"{start_s:.1f} s"],
            [
                f"Answers, of {len(times)}: median and 99th percentile",
                f"{p50:.0f} and {p99:.0f} ms",
            ],
            ["Events that the least served WebSocket got", str(fewest)],
        ]
    )


def store_campaigns(
    scratch: Path, folder: Path, projects: Sequence[str | None] = (None,)
) -> list[str]:
    """Copies of the rows of one real campaign, which has a bug. The projects take turns."""
    target = compile_harness(ROOT / "tests/targets/ladder.c", "kraken", scratch / "ladder")
    command = ["kraken", "fuzz", "-o", str(scratch / "out"), "--until-bug", target]
    subprocess.run(command, capture_output=True)
    names = [secrets.token_hex(6) for _ in range(_CAMPAIGNS)]
    with CampaignReader(scratch / "out") as model:
        settings, summary, (bug,) = model.settings(), model.summary(), model.bugs()
        assert settings
        assert summary
        for name, project in zip(names, cycle(projects)):
            bugs = {name: bug.model_copy(update={"id": name, "campaign": name})}
            with CampaignWriter(folder / name) as copy:
                changes = Changes(points=model.points(), bugs=bugs)
                own = summary.model_copy(update={"id": name, "project": project})
                copy.commit(settings.model_copy(update={"project": project}), own, changes)
    return names


async def _watch(service: Service, campaigns: list[str]) -> tuple[list[float], int]:
    counts = [0] * _WATCHERS
    address = service.campaigns.replace("http", "ws").replace("campaigns", "events?after=now")

    async def listen(number: int) -> None:
        async with connect(address, additional_headers=service.headers, proxy=None) as socket:
            async for _ in socket:
                counts[number] += 1

    with ProcessPoolExecutor(1) as pool:
        timing = asyncio.wrap_future(pool.submit(_time_requests, service, campaigns))
        listeners = [asyncio.create_task(listen(number)) for number in range(_WATCHERS)]
        times = await timing
    for listener in listeners:
        listener.cancel()
    return times, min(counts)


def _time_requests(service: Service, campaigns: list[str]) -> list[float]:
    parts = ("", "/coverage", "/parallelism", "/workers", "/bugs")
    routes = [f"campaigns/{campaign}{part}" for campaign in campaigns for part in parts]
    routes += ["campaigns", "campaigns?state=running", "campaigns?limit=1000", "bugs"]
    base = service.campaigns.removesuffix("campaigns")
    times = []
    time.sleep(3)  # for the watchers to connect, and the workers to start
    end = time.monotonic() + _SECONDS
    with httpx.Client(base_url=base, headers=service.headers, trust_env=False) as api:
        for route in cycle(routes):
            if (started := time.monotonic()) > end:
                break
            api.get(route).raise_for_status()
            times.append(time.monotonic() - started)
            time.sleep(0.02)
    return times
