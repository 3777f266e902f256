"""A request that its client gives up leaves nothing behind."""

import os
import socket

from tests.support import wait_for


def held(server):
    """Returns what the daemon holds that a request could leave."""
    process = f"/proc/{server.process.pid}"
    files = [*server.folder.glob("copies/*"), *server.folder.glob("uploads/.*")]
    return len(os.listdir(f"{process}/task")), len(os.listdir(f"{process}/fd")), len(files)


def send(server, request, headers=""):
    connection = socket.create_connection(("127.0.0.1", server.port))
    method, path = request.split()
    head = f"{method} /api/v1{path} HTTP/1.1\r\nHost: localhost\r\n{headers}"
    connection.sendall(f"{head}Authorization: Bearer {server.token}\r\n\r\n".encode())
    return connection


def test_abandoned_transfers_leave_no_thread_descriptor_or_file(server, build):
    path = server.create(build("maze.c"), execs=1, max_cores=1)
    server.wait_for_state(path, "finished")
    for name in ("corpus", "untriaged"):
        (folder := server.folder / path.lstrip("/") / name).mkdir(exist_ok=True)
        (folder / "large").write_bytes(os.urandom(20 << 20))
    threads, descriptors, _ = held(server)
    for _ in range(4):
        for route in (f"{path}/corpus", f"{path}/untriaged", f"{path}/export", "/backup"):
            with send(server, f"GET {route}") as connection:
                assert connection.recv(100).startswith(b"HTTP/1.1 200")
        with send(server, "POST /uploads", "Content-Length: 9999999\r\n") as connection:
            connection.sendall(bytes(100_000))
            wait_for(lambda: list(server.folder.glob("uploads/.*/body")))
    # A few threads stay in pools, for the next request.
    most = (threads + 8, descriptors, 0)
    wait_for(lambda: all(now <= limit for now, limit in zip(held(server), most, strict=True)))

    with send(server, "GET /backup") as stalled:
        assert stalled.recv(100).startswith(b"HTTP/1.1 200")
    assert server.stop() == 0
    assert not list(server.folder.glob("copies/*"))


def test_a_body_that_is_declared_too_large_is_refused_before_it_is_sent(server):
    with send(server, "POST /uploads", f"Content-Length: {3 << 30}\r\n") as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
