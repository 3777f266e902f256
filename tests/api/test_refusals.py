import httpx
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from tests.support import kraken, marked_processes


def problem(response, status):
    assert response.status_code == response.json()["status"] == status
    assert response.headers["Content-Type"] == "application/problem+json"
    return response.json()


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


@pytest.mark.parametrize("server", [""], indirect=True)
def test_a_generated_token_is_shown_once_and_not_stored(server):
    server.stop()
    server.start()
    assert server.token not in server.greeting
    assert server.api.get("/campaigns").status_code == 200
    assert not any(server.token.encode() in path.read_bytes() for path in server.folder.iterdir())


def test_targets_do_not_get_the_token(server, build):
    server.wait_until(server.create(build("maze.c")), lambda campaign: campaign["execs"])
    targets = [p for p, words in marked_processes(server.folder).items() if "maze" in words[0]]
    assert targets
    for pid in targets:
        with open(f"/proc/{pid}/environ", "rb") as environment:
            assert server.token.encode() not in environment.read()


def test_bad_bodies_are_explained(server, build):
    maze = [str(build("maze.c"))]
    for body, expected in [
        ({}, "command: Field required"),
        ({"command": "maze"}, "valid list"),
        ({"command": maze, "max_core": 2}, "Did you mean max_cores?"),
        ({"command": maze, "duration_s": -1}, "duration_s"),
        ({"command": maze, "seeds": ["/no/such"]}, "/no/such does not exist"),
        ({"command": ["a\0b"]}, "NUL"),
        ({"command": ["x" * 5000]}, "does not exist"),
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
