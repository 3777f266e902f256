"""`python -m benchmarks.load`"""

import asyncio
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path

import httpx
import numpy as np

from benchmarks.builds import binary, build
from benchmarks.load import policies
from benchmarks.load.synthetic import WORKERS, SyntheticWorkers
from benchmarks.programs import PROGRAMS
from benchmarks.service import Service, cpu_s, serve
from benchmarks.work import WORK
from kraken_server.corpus.load import SeedRunner
from kraken_server.ipc.records import Find, Target

_PROGRAM = PROGRAMS["libxml2"]
_TARGET = str(binary(_PROGRAM, "kraken"))
_INPUTS = 100_000
_FILLING_PER_S, _FINDS_PER_S = 5000, 1000
_SECONDS = 20
_ROUTES = ("", "/coverage", "/parallelism", "/workers", "/bugs")


def _record(folder: Path) -> list[Find]:
    command = [
        "kraken",
        "fuzz",
        "-o",
        folder,
        "-i",
        _PROGRAM.seeds,
        "--duration",
        "5",
        "--",
        _TARGET,
    ]
    subprocess.run(list(map(str, command)), capture_output=True)
    seed_runner = SeedRunner(Target(command=[_TARGET]), [], lambda: False)
    results = list(seed_runner.measure(path.read_bytes() for path in (folder / "corpus").iterdir()))
    seed_runner.close()
    return [find for result in results for find in result.finds]


def _time_requests(url: str, headers: dict[str, str]) -> list[float]:
    """In a process of its own, so that the workers does not delay it."""
    times = []
    end = time.monotonic() + _SECONDS
    with httpx.Client(headers=headers, trust_env=False) as api:
        for route in cycle(_ROUTES):
            if (start := time.monotonic()) > end:
                break
            api.get(url + route).raise_for_status()
            times.append(time.monotonic() - start)
            time.sleep(0.04)
    return times


async def _load(service: Service, address: str, finds: list[Find]) -> None:
    daemon, url, headers, _ = service
    workers = SyntheticWorkers(finds, daemon)
    await asyncio.start_unix_server(workers.serve, address, backlog=WORKERS)
    body = {"command": [_TARGET], "seeds": [str(_PROGRAM.seeds)], "parallelism": "fixed"}
    async with httpx.AsyncClient(headers=headers, timeout=60, trust_env=False) as api:
        url += "/" + (await api.post(url, json=body)).raise_for_status().json()["id"]
        workers.finds_per_s = _FILLING_PER_S
        while not workers.shared_corpus or workers.shared_corpus.length < _INPUTS:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        workers.finds_per_s, workers.collision_share = _FINDS_PER_S, 0.5
        corpus = workers.shared_corpus
        while (await api.get(url)).json()["corpus_size"] < corpus.length - _FINDS_PER_S:  # noqa: ASYNC110
            await asyncio.sleep(0.5)

        workers.delays.clear()
        start, cpu = time.monotonic(), cpu_s(daemon)
        with ProcessPoolExecutor(1, get_context("fork")) as pool:
            times = await asyncio.get_running_loop().run_in_executor(
                pool, _time_requests, url, headers
            )
        cores = (cpu_s(daemon) - cpu) / (time.monotonic() - start)
        campaign = (await api.get(url)).json()
        print(f"{campaign['degree']} workers, {campaign['corpus_size']:,} inputs")
        print(f"The daemon took {cores:.2f} of a core.")
        print(f"A find reached every worker within {max(workers.delays):.2f} s.")
        p99_ms = np.percentile(times, 99) * 1000
        print(f"The API answered within {p99_ms:.0f} ms (p99 of {len(times)}).")
        await api.post(f"{url}/stop")


def main() -> None:
    build(_PROGRAM, "kraken")
    with tempfile.TemporaryDirectory(dir=WORK) as data, tempfile.TemporaryDirectory() as sockets:
        finds = _record(Path(data, "recorded"))
        print(f"The controller takes {policies.controller_cost():.3%} of a core.")
        for entries in (5000, _INPUTS):
            cost = policies.scheduler_cost(finds, entries)
            print(f"With {entries:,} inputs, the scheduler takes {cost:.2%} of a worker's time.")
        address = f"{sockets}/workers"
        kraken = [sys.executable, "-m", "benchmarks.load.daemon", address]
        with serve(Path(data, "daemon"), WORKERS, kraken) as service:
            asyncio.run(_load(service, address, finds))


if __name__ == "__main__":
    main()
