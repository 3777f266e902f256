"""An hour of a daemon with every kind of target and an open dashboard: does anything grow?"""

import os
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.browser import chromium
from benchmarks.builds import binary, build
from benchmarks.languages.subjects import SUBJECTS
from benchmarks.programs import PROGRAMS
from benchmarks.report import table
from benchmarks.servers.servers import HERE as SERVER_FOLDERS
from benchmarks.servers.servers import SERVERS
from benchmarks.service import serve

_PERIODS, _PERIOD_S, _SAMPLE_S = 6, 600, 20


def soak() -> str:
    campaigns = _build_campaigns()
    rows = defaultdict[str, list[str]](list)
    with (
        tempfile.TemporaryDirectory() as folder,
        serve(Path(folder), 2) as service,
        chromium() as browser,
    ):
        first, *_ = (service.post("/campaigns", **each)["id"] for each in campaigns)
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
                runs = f"{(new['execs'] - old['execs']) / 1e3:,.0f}"
                rows[f"{new['name']}, thousands of runs"].append(runs)
            failed = sum(each["state"] == "failed" for each in after)
            rows["Failed campaigns"].append(str(failed))
            print(*(f"{name}: {cells[-1]}" for name, cells in rows.items()), sep="; ", flush=True)
    minutes = (f"{n * _PERIOD_S // 60} to {(n + 1) * _PERIOD_S // 60}" for n in range(_PERIODS))
    return table([["Minutes", *minutes], *([name, *cells] for name, cells in rows.items())])


def _build_campaigns() -> list[dict[str, Any]]:
    """Builds a target of each kind, and returns the settings of their campaigns."""

    def built(name: str, variant: str = "kraken") -> dict[str, Any]:
        build(program := PROGRAMS[name], variant)
        command = [str(binary(program, variant)), *program.arguments]
        return {"command": command, "seeds": [str(program.seeds)]}

    twin = built("libxml2", "kraken-asan")["command"]
    (server := SERVERS["dnsmasq"]).build()
    place = {"socket": server.socket, "cwd": str(SERVER_FOLDERS / server.name)}
    campaigns = {
        "A harness with a twin (libxml2)": built("libxml2") | {"sanitized": twin},
        "A program (luac)": built("luac"),
        "Options (xmllint)": built("xmllint") | {"fuzz_options": True},
        "A server (dnsmasq)": {"command": server.command, **place},
        "AFL++ binary (cjson)": built("cjson", "afl"),
    }
    for subject in SUBJECTS:
        if subject.name in ("faad2", "toml", "tomlkit"):
            subject.build()
            fields = {"command": subject.command, "seeds": [str(subject.seeds)]}
            campaigns[f"{subject.language} ({subject.name})"] = fields
    return [{"name": name, **fields} for name, fields in campaigns.items()]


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
