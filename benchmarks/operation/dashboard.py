"""How soon the dashboard opens a large campaign and a long list of bugs, and whether it leaks."""

import json
import subprocess
import tempfile
import time
from datetime import timedelta
from pathlib import Path
from statistics import median
from typing import Any

import httpx
from playwright.sync_api import Browser, WebSocketRoute

from benchmarks.browser import chromium
from benchmarks.report import table
from benchmarks.service import Service, serve
from kraken_server.models import Bug, DegreeChange, Frame, Reproduction, Severity, Summary, now
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.changes import Changes

_FILES, _FUNCTIONS, _BRANCHES = 50, 100, 5
_WEEK_S = 7 * 86400
_POINTS, _DEGREES = 20_000, 1000  # the most that are stored
_TRIALS = 5
_BUGS, _FRAMES = 10_000, 16
_VIEWS = {"": "Coverage curve", "/map": "Map of the regions"}
_BUG_LISTS = {"": "The list", "?q=part7_&severity=high&status=open": "A search"}


def dashboard() -> str:
    with tempfile.TemporaryDirectory() as name, chromium() as browser:
        data = Path(name, "data")
        summary = _store_campaign(_build(Path(name)), data / "campaigns")
        rows = [["Measure", "Result"]]
        for view, shown in _VIEWS.items():
            times = _trials(browser, data, summary, f"campaigns/{summary.id}{view}", shown)
            rows.append([f"{shown}, of {summary.regions_total:,} regions", times])
        with serve(data, 1) as service:
            _await_campaign(service, summary)
            sizes = _replay_an_hour(browser, service, summary)
        _store_bugs(data / "campaigns" / summary.id)
        for query, shown in _BUG_LISTS.items():
            times = _trials(browser, data, summary, f"bugs{query}", "Select bug")
            rows.append([f"{shown}, of {_BUGS:,} bugs", times])
    heaps = ", ".join(f"{size / 1e6:.2f}" for size, _ in sizes)
    rows.append(["The page's heap after each 10 minutes of events", f"{heaps} MB"])
    rows.append(["Its nodes", ", ".join(str(nodes) for _, nodes in sizes)])
    return table(rows)


def _trials(browser: Browser, data: Path, summary: Summary, view: str, shown: str) -> str:
    times = []
    for _ in range(_TRIALS):
        with serve(data, 1) as service:
            _await_campaign(service, summary)
            times.append(_time_opening(browser, service, view, shown))
    return f"{median(times):.2f} s (at worst {max(times):.2f})"


def _store_bugs(folder: Path) -> None:
    """Adds made-up bugs, and waits until a daemon has indexed them."""
    changes = Changes()
    for number in range(_BUGS):
        file = f"/src/project/lib/part{number % _FILES}"
        names = [f"part{number % _FILES}_{number + depth}" for depth in range(_FRAMES)]
        frames = [Frame(function=name, file=f"{file}.c", line=9, module="a.out") for name in names]
        changes.bugs[f"{number:012x}"] = Bug(
            id=f"{number:012x}",
            campaign=folder.name,
            kind="abort",
            title=f"abort in {names[0]}",
            severity=list(Severity)[number % 3],
            frames=frames,
            count=1,
            found_in="",
            input_size=4,
            reproduction=Reproduction(attempts=3, crashes=3),
            first_seen_at=now(),
            last_seen_at=now(),
        )
    with CampaignWriter(folder) as store:
        settings, summary = store.settings(), store.summary()
        assert settings
        assert summary
        store.commit(settings, summary, changes)
    with serve(folder.parents[1], 1) as service:
        while service.get("/bugs/counts")["total"] < _BUGS:
            time.sleep(0.1)


def _build(folder: Path) -> Path:
    tests = "".join(f"if (d[{i % 4}] == {i}) yes(); else no();\n" for i in range(_BRANCHES))
    calls = []
    for file in range(_FILES):
        names = [f"part{file}_{number}" for number in range(_FUNCTIONS)]
        bodies = "".join(f"void {name}(const char *d) {{\n{tests}}}\n" for name in names)
        (folder / f"part{file}.c").write_text(
            f"static void yes() {{}}\nstatic void no() {{}}\n{bodies}"
        )
        calls += names
    (folder / "main.c").write_text(
        f"void {', '.join(f'{name}(const char *)' for name in calls)};\n"
        f"void (*const table[])(const char *) = {{{', '.join(calls)}}};\n"
        "int LLVMFuzzerTestOneInput(const char *d, long n) {\n"
        f"  if (n > 7) table[*(unsigned short *)(d + 4) % {len(calls)}](d);\n  return 0;\n}}\n"
    )
    sources = map(str, folder.glob("*.c"))
    subprocess.run(["kraken-cc", "-fsanitize=fuzzer", *sources], cwd=folder, check=True)
    return folder / "a.out"


def _store_campaign(target: Path, campaigns: Path) -> Summary:
    """A real one, whose history is then drawn out to a week."""
    folder = campaigns / "new"
    command = ["kraken", "fuzz", "-o", str(folder), "--duration", "3", str(target)]
    subprocess.run(command, capture_output=True, check=True)
    with CampaignWriter(folder) as store:
        settings, summary, last = store.settings(), store.summary(), store.points()[-1]
        assert settings
        assert summary
        changes = Changes()
        for number in range(1, _POINTS - 100):
            elapsed_s = last.elapsed_s + number * _WEEK_S / _POINTS
            when = {"time": last.time + timedelta(seconds=elapsed_s), "elapsed_s": elapsed_s}
            changes.points.append(last.model_copy(update=when | {"execs": last.execs * number}))
            if number % (_POINTS // _DEGREES) == 0:
                changes.degrees.append(DegreeChange(**when, degree=1 + number % 3, reason="why"))
        store.commit(settings, summary.model_copy(update={"elapsed_s": _WEEK_S}), changes)
    folder.rename(campaigns / summary.id)
    return summary


def _await_campaign(service: Service, summary: Summary) -> None:
    while httpx.get(f"{service.campaigns}/{summary.id}", headers=service.headers).is_error:
        time.sleep(0.1)


def _signed_in(service: Service) -> tuple[str, str]:
    """The page's address, and a script that stores its token."""
    token = service.headers["Authorization"].split()[1]
    address = service.campaigns.removesuffix("api/v1/campaigns")
    return address, f"localStorage.setItem('kraken-token /', '{token}')"


def _time_opening(browser: Browser, service: Service, view: str, shown: str) -> float:
    """Neither the browser nor the daemon has anything cached."""
    address, script = _signed_in(service)
    with browser.new_context() as context:
        context.add_init_script(script)
        page = context.new_page()
        page.goto(f"{address}#/{view}", wait_until="commit")
        drawn = f"document.querySelector('[aria-label^=\"{shown}\"]')?.offsetWidth"
        seconds: float = page.evaluate(
            f"async () => {{ while (!({drawn})) await new Promise(requestAnimationFrame);"
            "for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame);"
            "return performance.now() / 1000; }"
        )
        return seconds


def _replay_an_hour(browser: Browser, service: Service, summary: Summary) -> list[tuple[int, int]]:
    """The events and the page's clock are sped up. What it fetches for them is real."""
    address, script = _signed_in(service)
    sockets: list[WebSocketRoute] = []
    sizes = []

    def send(kind: str, data: dict[str, Any]) -> None:
        sockets[0].send(json.dumps({"campaign": summary.id, "type": kind, "data": data}))

    with browser.new_context() as context:
        context.add_init_script(script)
        page = context.new_page()
        page.clock.install()
        page.route_web_socket("**/events?*", lambda socket: sockets.append(socket))
        page.goto(f"{address}#/campaigns/{summary.id}")
        page.get_by_role("img", name=_VIEWS[""]).wait_for()
        tools = context.new_cdp_session(page)
        for second in range(1, 3601):
            for half in (0, 0.5):
                figures = {"state": "running", "elapsed_s": _WEEK_S + second + half}
                send("stats", summary.model_dump(mode="json") | figures)
                send("region.covered", {"module": "a.out", "indexes": list(range(20))})
            page.clock.run_for(1000)
            if second % 600 == 0:
                time.sleep(0.5)
                tools.send("HeapProfiler.collectGarbage")
                heap = tools.send("Runtime.getHeapUsage")["usedSize"]
                sizes.append((int(heap), int(tools.send("Memory.getDOMCounters")["nodes"])))
    return sizes
