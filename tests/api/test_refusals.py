import resource
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from kraken_server.api.middleware import MOST_AT_ONCE
from kraken_server.api.server import MOST_CONNECTIONS
from tests.daemon import problem
from tests.support import kraken, marked_processes, wait_for


def test_every_route_needs_the_token(server):
    paths = httpx.get(f"{server.url}/openapi.json").json()["paths"]
    assert httpx.get(f"{server.url}/healthz").status_code == 200
    del paths["/healthz"]
    assert len(paths) >= 7
    for path, methods in paths.items():
        for method in methods:
            for headers in ({}, {"Authorization": "Bearer wrong"}):
                problem(httpx.request(method, server.url + path, headers=headers, content="{"), 401)


@pytest.mark.parametrize(
    ("query", "token", "status"),
    [("", "wrong", 401), ("?after=x", "test-token", 422), ("?campaign=x", "test-token", 404)],
)
async def test_the_websocket_refuses(server, query, token, status):
    with pytest.raises(InvalidStatus) as refusal:
        await connect(server.events_url + query, subprotocols=[token])
    assert refusal.value.response.status_code == status


def test_a_generated_token_is_shown_once_and_not_stored(serve):
    server = serve(token="")
    server.stop()
    server.start()
    assert server.token not in server.greeting
    assert server.api.get("/campaigns").status_code == 200
    files = filter(Path.is_file, server.folder.rglob("*"))
    assert not any(server.token.encode() in path.read_bytes() for path in files)


def test_targets_do_not_get_the_token(server, build):
    server.wait_until(server.create(build("maze.c")), lambda campaign: campaign["execs"])
    children = marked_processes(server.folder)
    assert any("maze" in words[0] for words in children.values())
    for pid in set(children) - {server.process.pid}:
        with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as environment:
            assert server.token.encode() not in environment.read()


def test_bad_bodies_are_explained(server, build):
    maze = [str(build("maze.c"))]
    for body, expected in [
        ({}, "command: It must be given."),
        ({"command": "maze"}, "must be a list"),
        ({"command": maze, "max_core": 2}, "Did you mean max_cores?"),
        ({"command": maze, "duration_s": -1}, "duration_s"),
        ({"command": maze, "seeds": ["/no/such"]}, "/no/such does not exist"),
        ({"command": ["a\0b"]}, "NUL"),
        ({"command": ["x" * 5000]}, "does not exist"),
        ({"command": [*maze, "x" * 200_000]}, "longer than"),
        ({"command": maze, "max_cores": True}, "whole number"),
        ({"command": maze, "dictionaries": ["/dev/zero"]}, "not a file"),
        ({"command": [""]}, "does not exist"),
        ({"command": ["/bin/true"]}, "not instrumented"),
    ]:
        assert expected in problem(server.api.post("/campaigns", json=body), 422)["detail"]
    broken = server.api.post(
        "/campaigns", content="{", headers={"Content-Type": "application/json"}
    )
    assert "not valid JSON" in problem(broken, 422)["detail"]

    crashing = server.api.post("/campaigns", json={"command": [str(build("always_aborts.c"))]})
    assert "licence server unreachable" in problem(crashing, 422)["stderr"]
    assert server.api.get("/campaigns").json() == {"items": [], "next": None}
    assert list(server.folder.glob("campaigns/*")) == []
    problem(server.api.get("/campaigns/none/bugs"), 404)


def test_a_folder_and_a_port_have_one_daemon(server):
    same_folder = kraken("serve", "--data", server.folder, "--port", 0)
    same_port = kraken("serve", "--data", "other", "--port", server.url.split(":")[-1])
    assert (same_folder.returncode, same_port.returncode) == (2, 2)
    assert "Another Kraken" in same_folder.stderr
    assert "Cannot listen" in same_port.stderr


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (b" " * (2 << 20), 413),
        (lambda: iter([b" " * 65536] * 20), 413),
        (b"[" * 100_000, 422),
        (b'{"command": ["\\ud800"], "\\ud800": 1}', 422),
        (b'{"command": ["a"], "weight": NaN}', 422),
        (b"\xff\xfe\xfd", 400),
    ],
    ids=["large", "large in chunks", "nested", "surrogates", "nan", "binary"],
)
def test_limits_on_bodies(server, content, status):
    content = content() if callable(content) else content
    headers = {"Content-Type": "application/json"}
    problem(server.api.post("/campaigns", content=content, headers=headers), status)


def test_an_upload_that_is_too_large_is_refused_before_it_is_sent(server):
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        head = f"Host: localhost\r\nAuthorization: Bearer {server.token}\r\nContent-Length: {2**40}"
        connection.sendall(f"POST /api/v1/uploads HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_connections_are_limited_and_silent_ones_are_closed(server):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * MOST_CONNECTIONS), hard))
    server.api.get("/whoami")
    with ExitStack() as stack:
        address = ("127.0.0.1", server.port)
        idle = [
            stack.enter_context(socket.create_connection(address)) for _ in range(MOST_CONNECTIONS)
        ]
        problem(httpx.get(f"{server.url}/openapi.json"), 429)
        assert httpx.get(f"{server.url}/healthz").is_success
        while idle[0].recv(1000):
            pass
    wait_for(lambda: httpx.get(f"{server.url}/openapi.json").is_success)


def test_a_health_check_is_answered_while_other_requests_are_refused(server):
    head = f"Host: localhost\r\nAuthorization: Bearer {server.token}"
    with ExitStack() as stack:
        for _ in range(MOST_AT_ONCE["http"]):
            waiting = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            waiting.sendall(f"GET /api/v1/events?wait_s=30 HTTP/1.1\r\n{head}\r\n\r\n".encode())
        wait_for(lambda: server.api.get("/whoami").status_code == 429)
        assert httpx.get(f"{server.url}/healthz").is_success
