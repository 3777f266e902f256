"""Campaigns of targets/orders.c, for the tests that work on bugs."""

from pathlib import Path

from tests.support import write_seeds

SANITIZERS = "-fsanitize=address,undefined"


def seeds_for(picks):
    return write_seeds(Path(f"seeds-{picks}").absolute(), *(f"{c}#!!".encode() for c in picks))


def push(server, target, picks="uwia", **fields):
    """Runs the seeds that pick those bugs. Returns the campaign's path, and its bugs by kind."""
    body = {"command": [str(target)], "seeds": [str(seeds_for(picks))], "execs": 1, **fields}
    answer = server.api.post("/builds", json=body)
    assert answer.is_success, answer.text
    path = f"/campaigns/{answer.json()['campaign']['id']}"
    server.wait_for_state(path, "finished")
    return path, {bug["kind"]: bug for bug in server.all(f"{path}/bugs")}


def link_of(bug):
    return f"/campaigns/{bug['campaign']}/bugs/{bug['id']}"
