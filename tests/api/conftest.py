import os
import re
import signal
import subprocess

import httpx
import pytest

from tests.support import marked_environment, wait_for


class Server:
    """A real `kraken serve` on a free loopback port."""

    def __init__(self, folder, token):
        self.folder = folder
        self.token = token
        self._given = token
        self._process = None

    def start(self):
        command = ["kraken", "serve", "--data", self.folder, "--port", "0", "--cores", "2"]
        environment = marked_environment(self.folder) | {"KRAKEN_TOKEN": self._given}
        self._process = subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, text=True
        )
        self.greeting = ""
        while "Listening" not in self.greeting:
            line = self._process.stdout.readline()
            assert line, "the daemon did not start"
            self.greeting += line
        self.url = re.search(r"http://\S+", self.greeting)[0]
        self.token = self.token or re.search(r"once: (\S+)", self.greeting)[1]
        self.headers = {"Authorization": f"Bearer {self.token}"}
        self.events_url = f"ws{self.url[4:]}/api/v1/events"
        self.api = httpx.Client(base_url=f"{self.url}/api/v1", headers=self.headers, timeout=120)

    def stop(self, number=signal.SIGTERM):
        self.api.close()
        self._process.send_signal(number)
        self._process.communicate()
        return self._process.returncode

    def create(self, target, **fields):
        response = self.api.post("/campaigns", json={"command": [str(target)], **fields})
        assert response.status_code == 201, response.text
        return response.headers["Location"].removeprefix("/api/v1")

    def wait_until(self, path, condition):
        def check():
            campaign = self.api.get(path).json()
            assert campaign["state"] != "failed", campaign["error"]
            return condition(campaign) and campaign

        return wait_for(check)


@pytest.fixture
def server(tmp_path, request, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    server = Server(tmp_path / "data", getattr(request, "param", "test-token"))
    server.start()
    yield server
    server.stop()
