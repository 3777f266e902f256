import json
import re
import ssl
import subprocess
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.daemon import problem
from tests.support import wait_for

TRIAGER_MAY = {"change_bug", "change_any_bug", "change_bugs"} | {
    f"{action}_{scope}suggestion" for action in ("dismiss", "restore") for scope in ("", "project_")
}
OPERATORS_ONLY = r"/api/v1/(tokens|webhooks|audit|backup|.*/export$)"


def issue(server, role):
    return server.api.post("/tokens", json={"name": role, "role": role}).json()["token"]


@pytest.mark.parametrize("role", ["reader", "triager"])
def test_each_route_needs_its_role(server, role):
    headers = {"Authorization": f"Bearer {issue(server, role)}"}
    for path, methods in httpx.get(f"{server.url}/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            may = method == "get" and not re.match(OPERATORS_ONLY, path)
            may |= role == "triager" and operation["operationId"] in TRIAGER_MAY
            may |= operation["operationId"] == "sign_out"
            status = httpx.request(method, server.url + path, headers=headers).status_code
            assert (status != 403) == may, (method, path)


def test_a_token_is_stored_hashed_and_revoked_at_once(server):
    token = issue(server, "reader")
    problem(server.api.post("/tokens", json={"name": "reader", "role": "reader"}), 409)
    server.restart()
    reader = server.client(token)
    assert reader.get("/whoami").json()["name"] == "reader"
    with connect(server.events_url, subprotocols=[token]) as socket:
        assert server.api.delete("/tokens/reader").status_code == 204
        with pytest.raises(ConnectionClosed, match="revoked"):
            socket.recv()
    problem(reader.get(f"/campaigns/{token}", params={"token": token}), 401)
    server.restart()
    problem(server.client(token).get("/whoami"), 401)
    # A request is logged after it is answered.
    words = {"request", "/whoami", "401"}
    wait_for(lambda: words <= set(map(str, server.logged()[-1].values())))
    for file in (server.log, *filter(Path.is_file, server.folder.rglob("*"))):
        assert token.encode() not in file.read_bytes()
    assert server.token not in server.log.read_text()


def test_changes_are_recorded_with_their_author(server, build):
    seeds = [server.upload(b"FUZZ")]
    path = server.create(build("ladder.c"), seeds=seeds, execs=1, environment={"KEY": "hush"})
    server.wait_for_state(path, "finished")
    (bug,) = server.all("/bugs")
    server.client(issue(server, "triager")).patch(f"/bugs/{bug['id']}", json={"status": "fixed"})
    entries = server.all("/audit", limit=2)
    assert [(entry["token"], entry["action"], entry["resource"]) for entry in entries] == [
        ("KRAKEN_TOKEN", "create_upload", f"/uploads/{seeds[0]}"),
        ("KRAKEN_TOKEN", "create_campaign", path),
        ("KRAKEN_TOKEN", "create_token", "/tokens/triager"),
        ("triager", "change_any_bug", f"/bugs/{bug['id']}"),
    ]
    assert entries[-1]["changes"] == {"status": "fixed"}
    assert "hush" not in json.dumps([entries, server.all("/events"), server.all("/campaigns")])


def test_host_and_origin_are_checked(serve):
    server = serve("--allow-host", "Fuzz.example")
    for headers, status in [
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": server.url}, 200),
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "fuzz.example"}, 200),
        ({"Origin": "https://fuzz.example"}, 200),
    ]:
        assert server.api.get("/whoami", headers=headers).status_code == status, headers
    with pytest.raises(InvalidStatus, match="403"):
        connect(server.events_url, subprotocols=[server.token], origin="http://other.example")


def test_it_works_under_a_prefix_and_its_docs_need_no_network(serve):
    server = serve("--root-path", "/tools/kraken/")
    top = server.url.removesuffix("/tools/kraken")
    created = server.api.post("/uploads", content=b"a")
    assert created.headers["Location"].startswith("/tools/kraken/api/v1/uploads/")
    for base in (server.url, top):  # a proxy may take the prefix off
        assert httpx.get(f"{base}/openapi.json").json()["servers"] == [{"url": "/tools/kraken"}]
        links = re.findall(r'(?:src|href)="([^"]+)"', httpx.get(f"{base}/docs").text)
        assert len(links) >= 2
        for link in links:
            assert link.startswith("/tools/kraken/")
            assert httpx.get(base + link.removeprefix("/tools/kraken")).is_success
    with connect(server.events_url, subprotocols=[server.token]) as socket:
        assert socket.subprotocol == server.token


def test_it_serves_https(serve):
    request = "req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=kraken -addext"
    command = ["openssl", *request.split(), "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, check=True, capture_output=True)
    trust = ssl.create_default_context(cafile="cert")
    server = serve("--ssl-certfile", "cert", "--ssl-keyfile", "key", verify=trust)
    assert (server.url[:6], server.api.get("/whoami").status_code) == ("https:", 200)


def test_metrics_and_the_log_tell_of_a_campaign(server, build):
    path = server.create(build("maze.c", "-DDOZES"), name='a "b"\n')
    campaign = server.wait_until(path, lambda campaign: campaign["execs"])
    text = httpx.get(f"{server.url}/metrics", headers=server.headers).text
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    (runs,) = [sample for sample in samples if sample.name == "kraken_campaign_execs_total"]
    assert (runs.labels["name"], runs.value >= campaign["execs"]) == (campaign["name"], True)
    states = [line["state"] for line in server.logged() if line.get("campaign") == campaign["id"]]
    assert states == ["starting", "running"]
