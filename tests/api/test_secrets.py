"""Variables' values reach no reader, and no change goes without its audit entry."""

import gzip
import os
import signal
import socket
import stat

import pytest

from kraken_server.ipc.startup import stderr_tail
from kraken_server.util.text import hide_values
from tests.daemon import problem
from tests.support import wait_for, write_seeds

VARIABLES = {"KEY": "first-secret", "ASAN_OPTIONS": "strip_path_prefix=second-secret"}


def test_no_route_shows_a_reader_a_value(server, build, tmp_path):
    seeds = [str(write_seeds(tmp_path / "seeds", b"B"))]
    body = {"name": "t", "seeds": seeds, "until_bug": True, "environment": VARIABLES}
    pushed = server.api.post("/builds", json=body | {"command": [str(build("prints_key.c"))]})
    path = f"/campaigns/{pushed.json()['campaign']['id']}"
    server.wait_for_state(path, "finished")
    body |= {"command": [str(build("prints_key.c", "-DEXPIRED"))]}
    refused = server.api.post("/builds", json=body | {"environment": {"KEY": "third-secret"}})
    assert "third-secret" in problem(refused, 422)["stderr"]  # the operator has just sent it

    token = server.api.post("/tokens", json={"name": "r", "role": "reader"}).json()["token"]
    (bug,) = server.all("/bugs")
    seen = {}
    with server.client(token) as reader:
        for route in reader.get(f"{server.url}/openapi.json").json()["paths"]:
            route = route.replace("{campaign_id}", bug["campaign"]).replace("{bug_id}", bug["id"])
            answer = reader.get(server.url + route, params={"limit": 1000})
            is_packed = answer.content.startswith(b"\x1f\x8b")
            seen[route] = gzip.decompress(answer.content) if is_packed else answer.content
    seen["log"] = server.log.read_bytes()
    seen["audit"] = server.api.get("/audit").content
    assert [route for route, content in seen.items() if b"-secret" in content] == []
    for route in (
        "/events",
        path,
        f"{path}/bugs/{bug['id']}/report",
        f"{path}/bugs/{bug['id']}/bundle",
    ):
        assert b"licence $KEY" in seen[f"/api/v1{route}"]


@pytest.mark.parametrize(
    ("variables", "text", "shown"),
    [
        ({"PIN": "4711"}, "pin 4711, line 47110", "pin $PIN, line 47110"),
        ({"PEM": "line one\nline two"}, "bad key: line two", "bad key: $PEM"),
        ({"A": "abcdef", "B": "abcdefgh"}, "abcdefgh abcdef", "$B $A"),
        ({"LEVEL": "1"}, "line 1", "line 1"),
    ],
)
def test_values_are_hidden(variables, text, shown):
    assert hide_values(text, variables) == shown


def test_a_cut_line_of_stderr_is_left_out():
    assert stderr_tail(b"key=" + b"s" * 100 + b"\n" + b"x" * 3950) == "x" * 3950


def test_only_its_owner_can_read_a_daemons_folders(serve, build, tmp_path):
    (tmp_path / "data" / "campaigns").mkdir(0o755, parents=True)  # as an earlier release left it
    server = serve()
    path = server.create(build("maze.c", "-DDOZES"), environment=VARIABLES)
    databases = list((server.folder / path[1:]).glob("campaign.db*"))
    assert len(databases) == 3
    for place in [*databases, server.folder / "campaigns", server.folder / "uploads"]:
        assert stat.S_IMODE(os.stat(place).st_mode) & 0o077 == 0, place


def test_a_request_that_a_kill_cuts_off_is_in_the_audit_trail(server):
    problem(server.api.delete("/tokens/nobody"), 404)
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        head = f"Host: localhost\r\nAuthorization: Bearer {server.token}\r\nContent-Length: 9"
        connection.sendall(f"POST /api/v1/uploads HTTP/1.1\r\n{head}\r\n\r\nhalf".encode())
        wait_for(lambda: list(server.folder.glob("uploads/.*")))
        assert server.all("/audit") == []
        server.restart(signal.SIGKILL)
    server.upload(b"whole")
    entries = [(each["action"], each["confirmed"]) for each in server.all("/audit")]
    assert entries == [("create_upload", False), ("create_upload", True)]
