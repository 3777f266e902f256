"""Runs a daemon on a free loopback port, for as long as a benchmark needs it."""

import os
import re
import secrets
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import httpx


class Service(NamedTuple):
    pid: int
    campaigns: str  # the URL
    headers: dict[str, str]
    variables: dict[str, str]  # for `kraken` to find it by

    def get(self, path: str) -> Any:
        url = self.campaigns.removesuffix("/campaigns") + path
        return httpx.get(url, headers=self.headers, timeout=60).raise_for_status().json()


@contextmanager
def serve(data: Path, cores: int, kraken: Sequence[str] = ("kraken",)) -> Iterator[Service]:
    token = secrets.token_hex()
    command = [*kraken, "serve", "--data", str(data), "--port", "0", "--cores", str(cores)]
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
