"""What a daemon asks of its machine, and what its workers share."""

import os
import sys
from contextlib import suppress

from tests.support import ROOT, marked_processes, run, wait_for

OFFLINE = """
import re, sys
from pathlib import Path
import httpx
from tests.daemon import Server

server = Server(Path("data").absolute()).start()
try:
    server.wait_for_state(server.create(sys.argv[1], until_bug=True), "finished")
    for page in ("/", "/docs"):
        for link in re.findall(r'(?:src|href)="(.*?)"', httpx.get(server.url + page).text):
            print(httpx.get(httpx.URL(server.url).join(link)).raise_for_status().url.path)
finally:
    server.stop()
"""


def test_no_process_is_pinned(server, build):
    paths = [server.create(build("maze.c", "-DDOZES")) for _ in range(2)]
    for path in paths:
        server.wait_until(path, lambda campaign: campaign["execs"])
    workers = [pid for pid, words in marked_processes(server.folder).items() if "-P" in words]
    hosts = [pid for pid, words in marked_processes(server.folder).items() if "maze" in words[0]]
    assert len(workers) >= 2
    for pid in workers + hosts:
        with suppress(ProcessLookupError):
            assert os.sched_getaffinity(pid) == os.sched_getaffinity(0)


def test_every_worker_takes_in_a_rare_input(server, build):
    def imports():
        return [worker["imports"] for worker in server.all(f"{path}/workers")]

    path = server.create(build("guarded.c"), parallelism="fixed")
    before = wait_for(lambda: len(counts := imports()) == 2 and all(counts) and counts)
    server.api.post(f"{path}/seeds", json={"seeds": [server.upload(b"open sesame")]})
    wait_for(lambda: all(now > was for now, was in zip(imports(), before, strict=True)))
    server.wait_until(path, lambda campaign: campaign["bugs"])


def test_it_works_with_no_network(build):
    script = 'ip link set lo up && exec "$@"'
    alone = ["unshare", "--net", *["--map-root-user"] * bool(os.geteuid()), "sh", "-c", script, "-"]
    done = run(*alone, sys.executable, "-c", OFFLINE, build("ladder.c"), PYTHONPATH=str(ROOT))
    assert "/dashboard/dashboard.js" in done.stdout
