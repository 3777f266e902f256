"""A token with projects sees and changes nothing of the others."""

import gzip
import json
import re
import subprocess
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.daemon import problem
from tests.support import kraken, marked_processes, wait_for
from tests.teams.support import ROLES, make_team, upload

OWN_SUBJECTS = ("campaign_id", "bug_id", "webhook_id", "upload_id", "name")


def subjects_of(server, team, hook):
    """Returns a value for each parameter of a path or a query, and for each field of a body."""
    folder = server.folder / "campaigns" / team.campaign["id"]
    named = {"campaign_id": team.campaign["id"], "bug_id": team.bug["id"], "webhook_id": hook}
    named |= {"upload_id": team.uploads[2], "name": team.name, "build_id": team.bug["found_in"]}
    named |= {"campaign": team.campaign["id"], "project": team.name, "label": f"{team.name}-label"}
    named |= {"q": team.name, "linked_to": team.bug["id"], "duplicate_of": team.bug["id"]}
    named |= {"ids": [team.bug["id"]], "edit": {"note": "changed"}, "upload": team.uploads[2]}
    named |= dict.fromkeys(("seeds", "inputs", "dictionaries"), team.uploads[2:])
    named |= {"files": {"copy": team.uploads[2][7:]}, "command": team.uploads[:1]}
    return named | {"input": next((folder / "corpus").iterdir()).name}


def requests_of(document, subjects):
    """Yields each operation with these subjects: once bare, and once for each query parameter."""
    for template, operations in document["paths"].items():
        values = subjects | ({"name": subjects["input"]} if "/corpus/" in template else {})
        path = re.sub(r"{(\w+)}", lambda match, values=values: values.get(match[1], "x"), template)
        for method, operation in operations.items():
            body = None
            if (
                schema := operation.get("requestBody", {})
                .get("content", {})
                .get("application/json")
            ):
                model = document["components"]["schemas"][schema["schema"]["$ref"].split("/")[-1]]
                wanted = model["properties"].keys() - {"name", "duplicate_of"}
                body = {field: subjects[field] for field in wanted & subjects.keys()}
            names = [
                each["name"] for each in operation.get("parameters", []) if each["in"] == "query"
            ]
            for query in [{}, *({name: subjects[name]} for name in names if name in subjects)]:
                yield method.upper(), template, path, query, body


def text_of(response, team):
    data = response.content
    if response.is_success and response.url.path.endswith("/audit"):
        # The entries of a team's own requests repeat the ids that it has guessed.
        entries = response.json()["items"]
        for entry in entries:
            if entry["token"].startswith(team.name):
                del entry["changes"]
        data = json.dumps(entries).encode()
    unpacked = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    return f"{response.headers} {unpacked}"


def test_no_route_shows_or_changes_the_other_project(serve, build, receiver):
    server = serve("--webhook-host", receiver.host)
    hooks = {
        name: server.api.post(
            "/webhooks", json={"url": f"http://{receiver.host}/{name}", "project": name}
        ).json()["id"]
        for name in ("quince", "walrus")
    }
    teams = [make_team(server, name, build("ladder.c")) for name in hooks]
    server.api.patch("/projects/walrus/limits", json={"weight": 2}).raise_for_status()
    document = httpx.get(f"{server.url}/openapi.json").json()
    answered = set()
    for own, other in (teams, teams[::-1]):
        before = [other.api.get(path).json() for path in (other.path, "/bugs", "/uploads")]
        secrets = [other.name, other.campaign["id"], other.bug["id"], hooks[other.name]]
        secrets += [each[7:] for each in other.uploads[1:]]
        foreign, home = (subjects_of(server, each, hooks[each.name]) for each in (other, own))
        for role in ROLES:
            client = httpx.Client(
                base_url=server.url, headers=server.client(own.tokens[role]).headers
            )
            for method, template, path, query, body in requests_of(document, foreign):
                response = client.request(method, path, params=query, json=body)
                # An answer may repeat what was asked, but must have no more than that.
                asked = f"{path} {query} {body}"
                leaked = [s for s in secrets if s in text_of(response, own) and s not in asked]
                assert not leaked, (role, method, path, query, response.text)
                if any(f"{{{name}}}" in template for name in OWN_SUBJECTS):
                    assert response.status_code in (403, 404), (role, method, path)
                if "{campaign_id}" in template:
                    assert response.status_code == 404, (role, method, path)
                    assert problem(response, 404)["detail"].startswith("There is no campaign")
                if query and response.is_success and method == "GET":
                    assert not response.json().get("items"), (role, path, query)
            for method, template, path, query, _ in requests_of(document, home):
                if method == "GET":
                    response = client.get(path, params=query)
                    assert not [s for s in secrets if s in text_of(response, own)], (
                        role,
                        path,
                        query,
                    )
                    answered |= {template} if response.is_success else set()
            with connect(server.events_url, subprotocols=[own.tokens[role]]) as socket:
                own.api.patch(f"/bugs/{own.bug['id']}", json={"external_ref": role})
                seen = []
                while not seen or seen[-1]["data"].get("external_ref") != role:
                    seen.append(json.loads(socket.recv()))
                assert {event["campaign"] for event in seen} == {own.campaign["id"]}
            with pytest.raises(InvalidStatus, match="404"):
                connect(
                    f"{server.events_url}?campaign={other.campaign['id']}",
                    subprotocols=[own.tokens[role]],
                )
        assert [other.api.get(path).json() for path in (other.path, "/bugs", "/uploads")] == before
    readable = {path for path, operations in document["paths"].items() if "get" in operations}
    closed = {path.removeprefix("/api/v1") for path in readable - answered}
    lacking = {
        path for path in closed if path.endswith(("/source", "/comparison", "/second-input"))
    }
    assert closed - lacking == {"/backup", "/nodes", "/tokens", "/tokens/{name}"}
    wait_for(lambda: len(receiver.messages) > 10)
    for name, hook in hooks.items():
        sent = [body for headers, body in receiver.messages if hook in headers["webhook-id"]]
        campaign = next(each.campaign["id"] for each in teams if each.name == name)
        assert {json.loads(body)["campaign"] for body in sent} == {campaign}


def test_a_projects_operator_cannot_reach_the_machine(server, build):
    shop = make_team(server, "shop", build("ladder.c"))
    theirs = server.upload(b"only the machine has this")
    stored = str(server.folder / "uploads" / theirs / "content")
    good = {"command": shop.uploads[:1], "name": "new", "execs": 1}
    refused = [
        {"command": [str(build("ladder.c"))]},
        {"command": [shop.uploads[0], f"--file={stored}"]},
        {"environment": {"FILE": stored}},
        {"environment": {"LD_LIBRARY_PATH": "/opt"}},
        *({field: [stored]} for field in ("seeds", "dictionaries", "sanitized", "writable")),
        *({field: "/etc"} for field in ("cwd", "source_root")),
        {"network": True},
        {"confinement": False},
        {"isolated": False},
    ]
    for fields in refused:
        for path in ("/campaigns", "/builds", f"{shop.path}/builds"):
            problem(shop.api.post(path, json=good | fields), 403)
    for path, field in (("seeds", "seeds"), ("tokens", "dictionaries"), ("trials", "inputs")):
        problem(shop.api.post(f"{shop.path}/{path}", json={field: ["/etc/hostname"]}), 403)
        assert (
            "Upload it first" in shop.api.post(f"{shop.path}/{path}", json={field: [theirs]}).text
        )
    problem(shop.api.get(f"/uploads/{theirs}"), 404)
    assert shop.api.post("/bundles", json={"files": {"a": theirs[7:]}}).json()["missing"] == [
        theirs[7:]
    ]
    problem(shop.api.post("/tokens", json={"name": "more", "role": "operator"}), 403)
    problem(shop.api.patch("/projects/shop/limits", json={"weight": 9}), 403)
    problem(shop.api.post("/imports", json={"upload": shop.uploads[0]}), 403)
    # The same key, from another project, is another request.
    key = {"Idempotency-Key": "one"}
    first = server.api.post(
        "/campaigns", json={"command": [str(build("ladder.c"))], "execs": 1}, headers=key
    )
    assert shop.api.post("/campaigns", json=good, headers=key).json()["id"] != first.json()["id"]


def test_a_target_that_cannot_read_a_file_is_told_about_its_isolation(server):
    Path("needy.c").write_text(
        '#include <stdio.h>\nint main(void) { return fopen("/etc/passwd", "r") ? getchar() : 1; }'
    )
    subprocess.run(["kraken-cc", "needy.c", "-o", "needy"], check=True)
    api = server.client(server.issue("team", "operator", ["shop"]))
    body = {"command": [upload(api, Path("needy").read_bytes())], "execs": 5000}
    path = f"/campaigns/{api.post('/campaigns', json=body).raise_for_status().json()['id']}"
    wait_for(lambda: "This target can read only its own uploads." in api.get(path).text)


LOOKS_UP = """
#include <grp.h>
#include <netinet/in.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
int main(int count, char **words) {
  char text[64] = "";
  if (count > 1 && !fopen(words[1], "r"))
    return perror("open"), 1;
  if (!getpwuid(0) || !getgrgid(0) || !getgrnam("bin") || strcmp(getpwnam("bin")->pw_name, "bin"))
    return 1;
  int own = socket(AF_INET, SOCK_DGRAM, 0);
  bind(own, (void *)&(struct sockaddr_in){AF_INET, htons(7070)}, sizeof(struct sockaddr_in));
  while (recv(own, text, sizeof text, 0) >= 0)
    if (!memcmp(text, "hello", 5))
      __builtin_trap();
}
"""


def test_a_projects_server_can_look_up_accounts_and_is_told_what_it_cannot_read(server):
    Path("web.c").write_text(LOOKS_UP)
    subprocess.run(["kraken-cc", "web.c", "-o", "web"], check=True)
    api = server.client(server.issue("team", "operator", ["shop"]))
    body = {"command": [upload(api, Path("web").read_bytes())], "socket": "auto", "execs": 1}
    assert "has only shop" in api.post("/campaigns", json=body | {"project": "web"}).text
    path = f"/campaigns/{api.post('/campaigns', json=body).raise_for_status().json()['id']}"
    server.wait_for_state(path, "finished")
    (bug,) = server.all(f"{path}/bugs")  # A server always gets that word as a seed.
    assert kraken("repro", server.url, bug["id"][:4], env=server.environment).returncode == 1
    body |= {"command": [*body["command"], "/etc/hostname"], "name": "needy"}
    assert "can read only its own uploads" in api.post("/campaigns", json=body).text


READER = """
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
int LLVMFuzzerTestOneInput(const char *data, unsigned long size) {
  if (!size || data[0] != '!')
    return 0;
  for (char **path = (char *[]){PATHS, NULL}; *path; path++)
    fprintf(stderr, "%c", open(*path, O_RDONLY) >= 0 ? 'Y' : 'n');
  fprintf(stderr, ".\\n");
  abort();
}
"""


def test_a_projects_target_reads_only_its_own_build_and_the_system(server, build, tmp_path):
    bank = make_team(server, "bank", build("ladder.c"))
    folder = server.folder / "campaigns" / bank.campaign["id"]
    closed = [next((folder / "corpus").iterdir()), folder / "campaign.db", folder / "corpus"]
    closed += [bank.campaign["command"][0], server.folder / "uploads", build("ladder.c")]
    closed += ["/etc/passwd", "/dev/shm", tmp_path / "reader.c"]
    body = {"command": [upload(bank.api, build("dozes.c").read_bytes())]}
    body |= {"environment": {"KRAKEN_TEST_MARK": str(tmp_path)}}
    running = f"/campaigns/{bank.api.post('/campaigns', json=body).json()['id']}"
    server.wait_until(running, lambda campaign: campaign["execs"])
    forkserver = min(marked_processes(tmp_path))
    closed += [f"/proc/{pid}/environ" for pid in (server.process.pid, forkserver)]
    closed += [f"/proc/{forkserver}/{name}" for name in ("exe", "cwd", "mem")]
    asked = ", ".join(f'"{each}"' for each in ["/proc/self/exe", "/dev/urandom", *closed])
    Path("reader.c").write_text(READER.replace("PATHS", asked))
    subprocess.run(
        ["kraken-cc", "-fsanitize=fuzzer,address", "reader.c", "-o", "reader"], check=True
    )

    def findings(api):
        ids = [upload(api, Path("reader").read_bytes()), upload(api, b"!")]
        body = {"command": ids[:1], "seeds": ids[1:], "execs": 1}
        path = f"/campaigns/{api.post('/campaigns', json=body).raise_for_status().json()['id']}"
        server.wait_for_state(path, "finished")
        (bug,) = server.all(f"{path}/bugs")
        return re.search(r"([Yn]{2,})\.\n", api.get(f"{path}/bugs/{bug['id']}/report").text)[1]

    shop = server.client(server.issue("shop", "operator", ["shop"]))
    assert findings(shop) == "YY" + "n" * len(closed)
    assert forkserver in marked_processes(tmp_path)
    assert findings(server.api).count("Y") > 5  # Without isolation, most of them can be opened.


def test_a_token_expires_and_keeps_its_projects_over_a_restart(server):
    problem(server.api.post("/tokens", json={"name": "a", "role": "reader", "projects": []}), 422)
    past = {"name": "a", "role": "reader", "expires_at": "2020-01-01T00:00:00"}
    assert "expires_at" in problem(server.api.post("/tokens", json=past), 422)["fields"]
    kept = server.issue("kept", "operator", ["shop"], expires_at="2999-01-01T00:00:00+02:00")
    server.restart()
    shown = server.client(kept).get("/whoami").json()
    assert (shown["projects"], shown["expires_at"]) == (["shop"], "2999-01-01T00:00:00+02:00")
    end = datetime.now(UTC) + timedelta(seconds=3)
    brief = server.issue("brief", "reader", expires_at=end.isoformat())
    with (
        connect(server.events_url, subprotocols=[brief]) as socket,
        pytest.raises(ConnectionClosed),
    ):
        socket.recv()
    assert time.time() >= end.timestamp()
    assert "has expired" in problem(server.client(brief).get("/campaigns"), 401)["detail"]
