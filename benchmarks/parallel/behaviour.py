"""What the controller and the core budget do with real targets, each told in a sentence."""

import json
import shutil
import subprocess
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path
from statistics import median

import httpx

from benchmarks.builds import binary
from benchmarks.programs import PROGRAMS
from benchmarks.service import serve
from kraken_server.store.campaign_reader import CampaignReader


def _fuzz(folder: Path, target: Path, seconds: int, *options: object) -> int:
    command = [
        "kraken",
        "fuzz",
        "-o",
        folder,
        "--json",
        "--duration",
        seconds,
        *options,
        "--",
        target,
    ]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if not done.stdout:
        raise SystemExit(done.stderr)
    return int(json.loads(done.stdout)["execs"])


def two_against_one(scratch: Path) -> str:
    program = PROGRAMS["cjson"]
    target = binary(program, "kraken")
    _fuzz(scratch / "saturated", target, 8, "-i", program.seeds)
    ratios = []
    for _ in range(3):
        runs = []
        for workers in (1, 2):
            options = ["-i", scratch / "saturated/corpus", "-j", workers, "--parallelism", "fixed"]
            runs.append(_fuzz(scratch / "out", target, 8, *options))
            shutil.rmtree(scratch / "out")
        ratios.append(runs[1] / runs[0])
    each = ", ".join(f"{ratio:.2f}" for ratio in ratios)
    return f"Two workers make {median(ratios):.2f}x the runs of one ({each})."


def _time_at_each_degree(folder: Path, seconds: int) -> str:
    with CampaignReader(folder) as reader:
        history = reader.degrees()
    spent: Counter[int] = Counter()
    for change, following in pairwise(history):
        spent[change.degree] += round(
            10 * max(0, following.elapsed_s - max(change.elapsed_s, seconds / 2))
        )
    parts = ", ".join(
        f"{n / spent.total():.0%} at {degree}" for degree, n in spent.most_common() if n
    )
    steps = " ".join(f"{change.degree}@{change.elapsed_s:.0f}s" for change in history)
    return f"the second half of {seconds} s was spent {parts}. Its course: {steps}."


def oversubscribed(scratch: Path) -> str:
    program = PROGRAMS["libxml2"]
    _fuzz(scratch / "out", binary(program, "kraken"), 90, "-i", program.seeds, "-j", 12)
    return f"With 12 workers allowed, {_time_at_each_degree(scratch / 'out', 90)}"


def one_lock(scratch: Path) -> str:
    source = Path(__file__).with_name("one_lock.c")
    subprocess.run(
        ["kraken-cc", "-O1", "-fsanitize=fuzzer", source, "-o", scratch / "lock"], check=True
    )
    _fuzz(scratch / "out", scratch / "lock", 60, "-j", 4)
    return f"With one lock and 4 workers allowed, {_time_at_each_degree(scratch / 'out', 60)}"


def saturated_and_growing(scratch: Path) -> str:
    with (
        serve(scratch / "data", cores=2) as service,
        httpx.Client(headers=service.headers, timeout=60, trust_env=False) as api,
    ):
        for program in (PROGRAMS["cjson"], PROGRAMS["libxml2"]):
            body = {"command": [str(binary(program, "kraken"))], "seeds": [str(program.seeds)]}
            api.post(service.campaigns, json=body).raise_for_status()
        time.sleep(45)
        saturated, growing = (c["core_seconds"] for c in api.get(service.campaigns).json()["items"])
    share = growing / (saturated + growing)
    return f"Beside cJSON, libxml2 had {share:.0%} of the core time in the first 45 s."


CHECKS = {
    check.__name__: check
    for check in (two_against_one, oversubscribed, one_lock, saturated_and_growing)
}
