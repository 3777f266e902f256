"""Lists and filters give the right answer, whatever has happened before."""

import socket

from kraken_server.client import Client
from tests.support import wait_for, write_seeds


def test_the_latest_events_include_the_newest(server, build):
    path = server.create(build("dozes.c"))
    server.wait_for_state(path, "running")
    cursor = "now"
    for _ in range(6):  # each `stats` event replaces the last one
        cursor = server.api.get("/events", params={"after": cursor, "wait_s": 30}).json()["cursor"]
    server.api.post(f"{path}/stop")
    every = server.all("/events")
    for count in (1, 3, 5):
        latest = server.api.get("/events", params={"latest": True, "limit": count}).json()
        assert (latest["items"], latest["cursor"]) == (every[-count:], every[-1]["cursor"])


def test_a_wait_for_events_ends_with_its_client(server):
    def answered():
        text = server.api.get(f"{server.url}/metrics").text
        counts = [line for line in text.splitlines() if "request_seconds_count" in line]
        return sum(float(line.split()[-1]) for line in counts)

    before = answered()
    head = f"Host: localhost\r\nAuthorization: Bearer {server.token}"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"GET /api/v1/events?wait_s=30 HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert answered() == before + 1
    # Each look adds one request. The wait must add another, long before its 30 s are up.
    assert any(answered() > before + looks for looks in range(2, 200))


def find_bugs(server, build, tmp_path, project, name, *macros):
    seeds = [str(write_seeds(tmp_path / "seeds", b"S", b"O"))]
    target = build("nightly.c", *macros)
    path = server.create(target, seeds=seeds, until_bug=True, project=project, name=name)
    server.wait_for_state(path, "finished")
    (bug,) = server.all(f"{path}/bugs")
    return bug


def test_bugs_are_filtered_and_carry_their_project(server, build, tmp_path):
    aborts = find_bugs(server, build, tmp_path, "red", "one", "-DSHALLOW")
    overflows = find_bugs(
        server, build, tmp_path, "blue", "one", "-DOVERFLOW", "-fsanitize=address"
    )
    server.api.patch(f"/bugs/{aborts['id']}", json={"note": "Größe 100%", "external_ref": "SEC-7"})
    for query, expected in [
        ({"project": "red"}, [aborts]),
        ({"project": "green"}, []),
        ({"kind": "heap-buffer-overflow"}, [overflows]),
        ({"kind": ["heap-buffer-overflow", "abort"]}, [overflows, aborts]),
        ({"severity": "medium"}, [overflows]),
        ({"severity": "medium", "project": "red"}, []),
        ({"q": "OVERFLOW nightly.c"}, [overflows]),
        ({"q": "sec-7"}, [aborts]),
        ({"q": "GRÖSSE"}, [aborts]),
        ({"q": "%"}, [aborts]),
        ({"q": "severity"}, []),
    ]:
        found = server.all("/bugs", limit=1, **query)
        assert [bug["id"] for bug in found] == [bug["id"] for bug in expected], query
    with Client(server.url, server.token) as client:
        wanted = {"project": "blue", "severities": ["medium"], "kinds": [overflows["kind"]]}
        assert [bug.id for bug in client.bugs(**wanted, search="nightly")] == [overflows["id"]]
        assert list(client.bugs(**wanted, search="shallow")) == []
    assert [bug["project"] for bug in server.all("/bugs")] == ["blue", "red"]
    announced = [each["data"] for each in server.all("/events") if each["type"] == "bug.found"]
    assert [bug["project"] for bug in (*announced, aborts, overflows)] == ["red", "blue"] * 2


def test_an_unknown_parameter_is_named(server):
    answer = server.api.get(f"/bugs?limit=5&projekt=red&a%0Ab=1&=x&{server.token}")
    assert answer.status_code == 200
    assert answer.headers["Kraken-Unknown-Parameters"] == "projekt, a%0Ab"
    (line,) = wait_for(lambda: [each for each in server.logged() if "parameters" in each])
    assert line["parameters"] == ["projekt", "a%0Ab"]
    assert server.api.get("/campaigns/none?x=1").headers["Kraken-Unknown-Parameters"] == "x"
    assert "Kraken-Unknown-Parameters" not in server.api.get("/bugs?limit=5&after=0&q=x").headers


def test_linked_bugs_survive_the_deletion_of_the_first(server, build, tmp_path):
    first, second, third = (
        find_bugs(server, build, tmp_path, "red", name, "-DSHALLOW") for name in "abc"
    )
    assert second["linked_to"] == third["linked_to"] == first["id"]
    server.api.patch(f"/bugs/{first['id']}", json={"external_ref": "SEC-7"})
    server.restart()
    server.api.delete(f"/campaigns/{first['campaign']}")
    (heir,) = server.all("/bugs", linked=False)
    assert (heir["id"], heir["linked_to"], heir["external_ref"]) == (second["id"], None, "SEC-7")
    fourth = find_bugs(server, build, tmp_path, "red", "d", "-DSHALLOW")
    linked = {bug["id"]: bug["linked_to"] for bug in server.all("/bugs", linked=True)}
    assert linked == {third["id"]: second["id"], fourth["id"]: second["id"]}


def test_a_build_that_is_pushed_again_keeps_its_history(server, build):
    old, new = build("nightly.c"), build("nightly.c", "-DCOUNTING")
    for target, revision in ((old, "r1"), (new, "r2"), (old, "r3")):
        body = {"command": [str(target)], "name": "t", "revision": revision, "execs": 100}
        path = f"/campaigns/{server.api.post('/builds', json=body).json()['campaign']['id']}"
        server.wait_for_state(path, "finished")
    builds = server.all(f"{path}/builds")
    history = [(each["revision"], each["revisions"], each["pruned"]) for each in builds]
    assert history == [("r1", ["r1", "r3"], False), ("r2", ["r2"], False)]
    current = server.api.get(f"{path}/build").json()
    assert (current["id"], current["revision"]) == (builds[0]["id"], "r3")


def test_a_plateau_counts_across_pauses_and_restarts(server, build):
    path = server.create(build("nightly.c", "-DDEAF"), plateau_s=1000, max_cores=1)
    spent = 0
    for interrupt in (lambda: server.api.post(f"{path}/pause"), server.restart):
        server.wait_until(path, lambda each: each["plateau_spent_s"] > spent + 1)  # noqa: B023
        spent = server.api.get(path).json()["plateau_spent_s"]
        interrupt()
        server.api.post(f"{path}/resume")
        assert server.wait_for_state(path, "running")["plateau_spent_s"] >= spent
    server.api.patch(path, json={"plateau_s": spent + 1})
    finished = server.wait_for_state(path, "finished")
    assert finished["plateau_spent_s"] <= finished["elapsed_s"]
    server.api.post(f"{path}/resume")  # one that has reached its plateau gets a new one
    assert server.wait_for_state(path, "running")["plateau_spent_s"] < spent
