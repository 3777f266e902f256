import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from websockets.sync.client import connect

from kraken_server.daemon.database import DaemonDatabase
from kraken_server.daemon.events import EventTable, append_events
from kraken_server.models import now
from kraken_server.store.changes import NewEvent
from tests.daemon import problem
from tests.support import wait_for


def store_events(folder, kinds, data=None, **kept):
    with closing(DaemonDatabase(folder)) as database:
        with database.transaction() as db:
            append_events(db, "c", [NewEvent(now(), kind, data or {}) for kind in kinds])
        EventTable(database).prune(**kept)


def test_the_list_waits_for_news_and_agrees_with_the_socket(server, build):
    cursor = server.api.get("/events", params={"after": "now"}).json()["cursor"]
    with (
        ThreadPoolExecutor() as pool,
        connect(server.events_url, subprotocols=[server.token]) as live,
    ):
        waiting = pool.submit(server.api.get, "/events", params={"after": cursor, "wait_s": 30})
        server.create(build("maze.c"), execs=1)
        assert waiting.result().json()["items"][0] == json.loads(live.recv())


def test_a_cursor_whose_successors_are_gone_is_refused(serve, tmp_path):
    kinds = ["bug.found", "parallelism.changed"] * 5
    store_events(tmp_path / "data", kinds, kept=4, kept_passing=1)
    server = serve()
    assert [event["cursor"] for event in server.all("/events", after="3")] == ["5", "7", "9", "10"]
    for cursor in ("2", "11"):
        problem(server.api.get("/events", params={"after": cursor}), 410)


def test_a_client_that_never_reads_is_dropped_and_delays_nobody(serve, build, tmp_path):
    store_events(tmp_path / "data", ["region.covered"] * 3000, {"padding": "x" * 10_000})
    server = serve()
    path = server.create(build("untidy.c"), "flood")
    with socket.create_connection(("127.0.0.1", server.port)) as deaf:
        lines = [
            *("GET /api/v1/events HTTP/1.1", "Host: localhost", "Upgrade: websocket"),
            *(
                "Connection: upgrade",
                "Sec-WebSocket-Version: 13",
                f"Sec-WebSocket-Key: {'A' * 22}==",
            ),
            *(f"Sec-WebSocket-Protocol: {server.token}", "", ""),
        ]
        deaf.sendall("\r\n".join(lines).encode())
        with connect(server.events_url, subprotocols=[server.token]) as eager:
            assert [json.loads(eager.recv())["cursor"] for _ in range(3000)][-1] == "3000"
        server.wait_until(path, lambda campaign: campaign["bugs"] and campaign["execs"] > 200)
        # By now it has written a thousand times what may be stored.
        server.api.post(f"{path}/stop").raise_for_status()
        ends = f":{server.port:04X} 0100007F:{deaf.getsockname()[1]:04X}"
        wait_for(lambda: ends not in Path("/proc/net/tcp").read_text())
    stored = [server.log, *(server.folder / path.lstrip("/") / "bugs").rglob("*.txt")]
    assert sum(file.stat().st_size for file in stored) < 200_000
