"""What was written against a release, or stored by one, still works."""

import json
import re
import sqlite3
import subprocess
from contextlib import closing

import httpx
import pytest

from tests.promises.imports import importable
from tests.promises.record import NEEDS, RELEASES, answer_of, surface
from tests.support import ROOT, TARGETS, bugs_in, fuzz

each_release = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda p: p.name)


def breaks(old, new):
    known = {re.split("[: ]", fact)[0] for fact in old}
    lost = {fact for fact in old - new if not fact.startswith(NEEDS)}
    stricter = {fact for fact in new - old if fact.startswith(NEEDS) and fact.split()[1] in known}
    return sorted(lost | stricter)


def holds(new, old):
    """Objects may have gained fields."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return (
        len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old
    )


@each_release
def test_no_route_field_flag_or_method_has_gone_or_become_stricter(server, release):
    new = set(surface(httpx.get(f"{server.url}/openapi.json").json()))
    assert breaks(set((release / "surface.txt").read_text().splitlines()), new) == []


@each_release
def test_all_that_could_be_imported_from_the_public_modules_still_can(release):
    assert set((release / "imports.txt").read_text().split()) - set(importable()) == set()


def test_a_break_would_be_seen():
    old = {"Settings: object", "Settings.seed: integer", f"{NEEDS}Settings command"}
    assert breaks(old, old | {"New: object", f"{NEEDS}New name"}) == []
    assert breaks(old, old - {f"{NEEDS}Settings command"}) == []
    assert len(breaks(old, old - {"Settings.seed: integer"} | {f"{NEEDS}Settings name"})) == 2


@each_release
def test_its_data_opens_whole(serve, build, tmp_path, release):
    stored = json.loads((release / "data.json").read_text())
    for name, text in stored["files"].items():
        (path := tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".db":
            with closing(sqlite3.connect(path)) as database:
                database.executescript(text)
        else:
            path.write_bytes(bytes.fromhex(text))
    server = serve()
    client = server.client(stored["token"])
    for route, old in stored["answers"].items():
        new = answer_of(client.get(route))
        if route == "/events":  # a campaign's one `stats` is renewed when it is looked at
            old, new = ([e for e in each["items"] if e["type"] != "stats"] for each in (old, new))
        assert holds(new, old), route
    server.stop()

    (route,) = (each for each in stored["answers"] if each.endswith("/builds"))
    folder = server.folder / "campaigns" / route.split("/")[2]
    bugs = {bug["id"]: bug["status"] for bug in bugs_in(folder)}
    assert sorted(bugs.values()) == ["fixed", "open"]
    assert fuzz(folder, build("nightly.c", "-DDEEP"), runs=1000)["execs"] == 201_000
    assert {bug["id"]: bug["status"] for bug in bugs_in(folder)} == bugs


def test_the_hooks_that_built_targets_call_stand_still():
    command = ["clang", "-fsyntax-only", "-Werror", f"-I{ROOT}/executor", TARGETS / "first_abi.c"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
