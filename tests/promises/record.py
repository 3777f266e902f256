"""`python -m tests.promises.record NAME` keeps what a release offers and stores, in releases/."""

import inspect
import json
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import httpx
import typer

from kraken_server.cli.main import build_app
from kraken_server.client import Client
from kraken_server.store.campaign_reader import SAVED_BUILDS
from tests.daemon import Server
from tests.promises.imports import importable
from tests.seeds_with_parts import CONVERSATION_SEEDS, OPTION_SEEDS
from tests.servers.support import TCP
from tests.support import TARGETS, run

RELEASES = Path(__file__).parent / "releases"
NEEDS = "needs "  # marks a fact that may go, but must not be added to what is there
_BOUNDS = ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "pattern")


def surface(openapi):
    """What programs can count on, a fact to a line."""
    return sorted({*_routes(openapi), *_commands(), *_client()})


def _shapes(place, schema, is_input):
    for option in schema.get("anyOf", ()):
        yield from _shapes(place, option, is_input)
    if kind := schema.get("$ref", "").rpartition("/")[2] or schema.get("type"):
        yield f"{place}: {kind}"
    yield from (f"{place} = {value}" for value in schema.get("enum", ()))
    yield from (
        f"{NEEDS}{place} {key} {schema[key]}" for key in _BOUNDS if is_input and key in schema
    )
    if "items" in schema:
        yield from _shapes(f"{place}[]", schema["items"], is_input)


def _routes(openapi):
    for name, schema in openapi["components"]["schemas"].items():
        is_input = schema.get("additionalProperties") is False
        yield from _shapes(name, schema, is_input)
        for field, inner in schema.get("properties", {}).items():
            yield from _shapes(f"{name}.{field}", inner, is_input)
        yield from (f"{NEEDS}{name} {field}" for field in schema.get("required", ()) if is_input)
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            place = f"{method.upper()}{path}"
            yield f"{place}: {operation['operationId']}, for {operation.get('x-role')}"
            for each in operation.get("parameters", ()):
                yield from _shapes(f"{place}?{each['name']}", each["schema"], True)
                yield from [f"{NEEDS}{place} {each['name']}"] * each["required"]
            bodies = {"takes": operation.get("requestBody", {})} | operation["responses"]
            for status, body in bodies.items():
                for kind, content in body.get("content", {}).items() if "X" not in status else ():
                    yield from _shapes(f"{place} {status} {kind}", content.get("schema", {}), False)


def _commands():
    for name, command in typer.main.get_command(build_app()).commands.items():
        place = f"kraken-{name}"
        for each in command.params:
            yield from (f"{place}: {flag}" for flag in (*each.opts, *each.secondary_opts))
            yield from [f"{NEEDS}{place} {each.opts[0]}"] * each.required


def _client():
    for name, method in vars(Client).items():
        if name == "__init__" or not name.startswith("_"):
            for number, each in enumerate(inspect.signature(method).parameters.values()):
                yield f"Client.{name}: {number} {each.name}"
                yield from [f"{NEEDS}Client.{name} {each.name}"] * (each.default is each.empty)


def _fill(server):
    """Returns a token, and the routes that show what was stored."""
    for name in ("nightly.c", "ladder.h", "harness.h"):
        shutil.copy(TARGETS / name, name)
    server.api.post("/webhooks", json={"url": "http://127.0.0.1:9/", "types": ["build.failed"]})
    for revision, macros in (("first", ["-DSHALLOW", "-DDEEP"]), ("second", ["-DDEEP"])):
        run("kraken-cc", "-O1", "-fsanitize=fuzzer", *macros, "nightly.c", "-o", "parser")
        body = {"command": [os.path.abspath("parser")], "revision": revision, "labels": ["kept"]}
        body |= {"execs": 100_000, "seeds": [server.upload(b"FUZZ")], "max_cores": 1}
        path = f"/campaigns/{server.api.post('/builds', json=body).json()['campaign']['id']}"
        server.wait_for_state(path, "finished")
    bugs = [f"{path}/bugs/{bug['id']}" for bug in server.all("/bugs")]
    server.api.patch(bugs[0], json={"note": "Seen.", "external_ref": "SEC-1"})
    token = server.api.post("/tokens", json={"name": "kept", "role": "operator"}).json()["token"]
    parts = ("", "/builds", "/days", "/coverage", "/parallelism", "/bugs")
    files = [f"{bug}/{name}" for bug in bugs for name in ("input", "original", "report")]
    lists = ["/bugs", "/webhooks", "/uploads", "/audit", "/events"]
    return token, [*(path + part for part in parts), *files, *_fill_with_parts(server), *lists]


def _fill_with_parts(server):
    """Adds bugs that need options and a conversation, and yields the routes that show them."""
    shutil.copytree(TARGETS, "targets")
    for source, argument, seeds, fields in (
        ("options/second_file", "@@", OPTION_SEEDS, {"fuzz_options": True}),
        ("servers/styles", "select", CONVERSATION_SEEDS, {"socket": TCP}),
    ):
        program = os.path.abspath(os.path.basename(source))
        run("kraken-cc", "-O1", "-w", f"targets/{source}.c", "-o", program)
        fields |= {"seeds": list(map(server.upload, seeds)), "execs": 1, "max_cores": 1}
        response = server.api.post("/builds", json={"command": [program, argument], **fields})
        path = f"/campaigns/{response.json()['campaign']['id']}"
        server.wait_for_state(path, "finished")
        (bug,) = server.all(f"{path}/bugs")
        yield from (path, f"{path}/options")
        yield from (f"{path}/bugs/{bug['id']}/{name}" for name in ("input?packed=true", "stacks"))


def answer_of(response):
    is_json = "json" in response.raise_for_status().headers["content-type"]
    return response.json() if is_json else response.content.hex()


def _dump(path):
    with closing(sqlite3.connect(path)) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        return "\n".join([*database.iterdump(), f"PRAGMA user_version = {version};"])


def record(release):
    server = Server(Path.cwd() / "data", "--webhook-host", "127.0.0.1").start()
    try:
        facts = surface(httpx.get(f"{server.url}/openapi.json").json())
        token, routes = _fill(server)
        answers = {route: answer_of(server.api.get(route)) for route in routes}
    finally:
        server.stop()
    paths = {
        str(path.relative_to(server.folder)): path for path in sorted(server.folder.rglob("*"))
    }
    files = {
        name: _dump(path) if path.suffix == ".db" else path.read_bytes().hex()
        for name, path in paths.items()
        # Saved builds are only copies of the programs, and are large.
        if path.is_file() and ".db-" not in name and SAVED_BUILDS not in name
    }
    release.mkdir(parents=True, exist_ok=True)
    (release / "surface.txt").write_text("\n".join(facts) + "\n")
    (release / "imports.txt").write_text("\n".join(importable()) + "\n")
    (release / "data.json").write_text(
        json.dumps({"token": token, "files": files, "answers": answers}, indent=1)
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="kraken-") as scratch:
        os.chdir(scratch)
        record(RELEASES / sys.argv[1])
