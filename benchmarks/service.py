"""Runs a daemon on a free loopback port, for as long as a benchmark needs it."""

import os
import re
import secrets
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import httpx


class Service(NamedTuple):
    pid: int
    campaigns: str  # the URL
    headers: dict[str, str]
    variables: dict[str, str]  # for `kraken` to find it by

    def get(self, path: str) -> Any:
        return self._ask("GET", path, None)

    def post(self, path: str, **body: object) -> Any:
        return self._ask("POST", path, body)

    def _ask(self, method: str, path: str, body: object) -> Any:
        url = self.campaigns.removesuffix("/campaigns") + path
        answer = _http().request(method, url, json=body, headers=self.headers)
        return answer.raise_for_status().json()


_http = cache(lambda: httpx.Client(timeout=120))


def cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def serve(
    data: Path, cores: int, kraken: Sequence[str] = ("kraken",), options: Sequence[str] = ()
) -> Iterator[Service]:
    token = secrets.token_hex()
    command = [*kraken, "serve", "--data", str(data), "--port", "0", "--cores", str(cores)]
    command += options
    environment = os.environ | {"KRAKEN_TOKEN": token}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as daemon:
        try:
            assert daemon.stdout
            (url,) = re.findall(r"http://\S+", daemon.stdout.readline())
            headers = {"Authorization": f"Bearer {token}"}
            variables = {"KRAKEN_URL": url, "KRAKEN_TOKEN": token}
            yield Service(daemon.pid, f"{url}/api/v1/campaigns", headers, variables)
        finally:
            daemon.terminate()
