"""An hour of one daemon with three campaigns and an open dashboard: does anything grow or sag?"""

import os
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import median

from benchmarks.browser import chromium
from benchmarks.builds import binary, build
from benchmarks.programs import PROGRAMS
from benchmarks.report import table
from benchmarks.service import Service, serve

_PERIODS, _PERIOD_S, _SAMPLE_S = 6, 600, 20
_NAMES = ("libxml2", "luac", "cjson")  # the last is saturated, so its inputs stay as they are


def soak() -> str:
    for name in _NAMES:
        build(PROGRAMS[name], "kraken")
    build(PROGRAMS["libxml2"], "kraken-asan")
    rows = defaultdict[str, list[str]](list)
    with (
        tempfile.TemporaryDirectory() as folder,
        serve(Path(folder), 2) as service,
        chromium() as browser,
    ):
        first, *_ = (_start(service, name) for name in _NAMES)
        page, url = browser.new_page(), service.variables["KRAKEN_URL"]
        page.goto(f"{url}/#token={service.variables['KRAKEN_TOKEN']}")
        page.get_by_role("heading", name="Overview").wait_for()
        page.goto(f"{url}/#/campaigns/{first}")
        tools = page.context.new_cdp_session(page)
        for _ in range(_PERIODS):
            before, samples = service.get("/campaigns")["items"], []
            for _ in range(_PERIOD_S // _SAMPLE_S):
                time.sleep(_SAMPLE_S)
                samples.append(_sample(service.pid))
            for name in samples[0]:
                rows[name].append(f"{median(sample[name] for sample in samples):,.0f}")
            tools.send("HeapProfiler.collectGarbage")
            rows["The page's heap, MB"].append(
                f"{tools.send('Runtime.getHeapUsage')['usedSize'] / 1e6:.1f}"
            )
            after = service.get("/campaigns")["items"]
            rows["Inputs"].append(f"{sum(each['corpus_size'] for each in after):,}")
            for old, new in zip(before, after, strict=True):
                speed = (new["execs"] - old["execs"]) / (new["core_seconds"] - old["core_seconds"])
                rows[f"{new['name']}, runs per core-second"].append(f"{speed:,.0f}")
            print(*(f"{name}: {cells[-1]}" for name, cells in rows.items()), sep="; ", flush=True)
    minutes = (f"{n * _PERIOD_S // 60} to {(n + 1) * _PERIOD_S // 60}" for n in range(_PERIODS))
    return table([["Minutes", *minutes], *([name, *cells] for name, cells in rows.items())])


def _start(service: Service, name: str) -> str:
    program = PROGRAMS[name]
    sanitized = [str(binary(program, "kraken-asan"))] if name == "libxml2" else []
    command = [str(binary(program, "kraken")), *program.arguments]
    made = service.post(
        "/campaigns", command=command, seeds=[str(program.seeds)], sanitized=sanitized
    )
    return str(made["id"])


def _family(pid: int) -> list[int]:
    found = [pid]
    for member in found:
        with suppress(OSError):
            for listing in Path(f"/proc/{member}/task").glob("*/children"):
                found += map(int, listing.read_text().split())
    return found


def _megabytes(pid: int) -> float:
    """Shared pages are split between those that have them."""
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1e3
    return 0


def _sample(daemon: int) -> dict[str, float]:
    family, scratch = _family(daemon), 0
    for path in Path("/dev/shm").glob("kraken-*/*"):
        with suppress(OSError):
            scratch += path.stat().st_size
    return {
        "The daemon's memory, MB": _megabytes(daemon),
        "With all its processes, MB": sum(map(_megabytes, family)),
        "The daemon's descriptors": len(os.listdir(f"/proc/{daemon}/fd")),
        "Processes": len(family),
        "Scratch space, kB": scratch / 1e3,
    }
