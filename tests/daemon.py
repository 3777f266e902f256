"""A real `kraken serve` on a loopback port, and a real receiver for its webhooks."""

import json
import os
import re
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.support import marked_environment, wait_for

_MOUNT = 'mount -t tmpfs -o size=20m none data && exec "$@"'
ON_SMALL_DISK = ["unshare", "--map-root-user", "--mount", "sh", "-c", _MOUNT, "-"]


class Server:
    def __init__(self, folder, *options, token="test-token", under=(), **client):
        self.folder = folder
        self.options = options
        self.token = token
        self.log = folder.with_suffix(".log")
        self.port = 0  # a restart keeps it
        self._given, self._under, self._client = token, under, client
        self.process = None

    def launch(self):
        place = ["--data", self.folder, "--port", self.port, "--cores", 2]
        command = [*self._under, "kraken", "serve", *place, *self.options]
        environment = marked_environment(self.folder) | {"KRAKEN_TOKEN": self._given}
        with open(self.log, "a") as log:
            pipes = {"stdout": subprocess.PIPE, "stderr": log, "text": True}
            self.process = subprocess.Popen(list(map(str, command)), env=environment, **pipes)

    def start(self):
        self.launch()
        self.greeting = ""
        while "Listening" not in self.greeting:
            line = self.process.stdout.readline()
            assert line, self.log.read_text()
            self.greeting += line
        self.url = re.search(r"https?://\S+", self.greeting)[0]
        self.port = httpx.URL(self.url).port
        self.token = self.token or re.search(r"once: (\S+)", self.greeting)[1]
        self.headers = {"Authorization": f"Bearer {self.token}"}
        self.environment = os.environ | {"KRAKEN_URL": self.url, "KRAKEN_TOKEN": self.token}
        self.events_url = f"ws{self.url[4:]}/api/v1/events"
        self.api = self.client(self.token)
        return self

    def client(self, token):
        headers = {"Authorization": f"Bearer {token}"}
        base = f"{self.url}/api/v1"
        return httpx.Client(base_url=base, headers=headers, timeout=120, **self._client)

    def stop(self, number=signal.SIGTERM):
        self.api.close()
        if self.process.returncode is None:
            self.process.send_signal(number)
            self.process.communicate()
        return self.process.returncode

    def restart(self, number=signal.SIGKILL):
        self.stop(number)
        self.start()

    def create(self, target, *arguments, **fields):
        fields["environment"] = {"KRAKEN_TEST_MARK": str(self.folder)} | fields.get(
            "environment", {}
        )
        body = {"command": [str(target), *map(str, arguments)], **fields}
        response = self.api.post("/campaigns", json=body)
        assert response.status_code == 201, response.text
        return response.headers["Location"].partition("/api/v1")[2]

    def issue(self, name, role, projects=None, **fields):
        body = {"name": name, "role": role, "projects": projects, **fields}
        return self.api.post("/tokens", json=body).raise_for_status().json()["token"]

    def upload(self, content, **query):
        response = self.api.post("/uploads", content=content, params=query)
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def all(self, path, **query):
        page = self.api.get(path, params=query).raise_for_status().json()
        rest = self.all(path, **query | {"after": page["next"]}) if page["next"] else []
        return page["items"] + rest

    def wait_until(self, path, condition):
        def check():
            campaign = self.api.get(path).json()
            assert campaign["state"] != "failed", campaign["error"]
            return condition(campaign) and campaign

        return wait_for(check)

    def wait_for_state(self, path, state):
        return self.wait_until(path, lambda campaign: campaign["state"] == state)

    def logged(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]


class Receiver(ThreadingHTTPServer):
    """Gives its `statuses` in turn, and then 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.statuses = []
        self.location = "/elsewhere"
        self.messages = []
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.messages.append((dict(self.headers), body))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("location", self.server.location)
        self.end_headers()

    def log_message(self, *_):
        pass


def problem(response, status):
    assert response.status_code == response.json()["status"] == status, response.text
    assert response.headers["Content-Type"] == "application/problem+json"
    return response.json()
