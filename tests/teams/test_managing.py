"""Tokens, shares, quotas, reports and tickets, through the commands that people use."""

import csv
import json
import os
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx

from tests.daemon import problem
from tests.orders import SANITIZERS, push
from tests.support import ROOT, kraken, wait_for
from tests.teams.support import free_port, make_team, upload


def test_tokens_are_created_listed_and_revoked(server):
    def token(*words):
        return kraken("token", *words, env=server.environment)

    secret = token(
        "create", "ci", "--role", "operator", "--project", "shop", "--expires", "90d"
    ).stdout
    shown = server.client(secret.strip()).get("/whoami").json()
    assert (shown["role"], shown["projects"]) == ("operator", ["shop"])
    assert (datetime.fromisoformat(shown["expires_at"]) - datetime.now(UTC)).days == 89
    assert token("list").stdout.splitlines()[-1].split()[:3] == ["ci", "operator", "shop"]
    assert "is not a time or a date" in token("create", "b", "--expires", "soon").stderr
    assert "NAME: It has characters" in token("create", "a b").stderr
    assert token("revoke", "ci").returncode == 0
    problem(server.client(secret.strip()).get("/whoami"), 401)
    assert "pydantic" not in server.log.read_text()


def test_commands_tell_projects_apart_and_point_out_slips(server, build):
    def run(*words):
        return kraken(*words, env=server.environment)

    shop, bank = (make_team(server, name, build("ladder.c"), name="a") for name in ("shop", "bank"))
    assert [line.split()[-1] for line in run("list").stdout.splitlines()[1:]] == ["shop", "bank"]
    assert bank.campaign["id"] not in run("list", "--project", "shop").stdout
    assert json.loads(run("watch", "shop/a", "--json").stdout)["id"] == shop.campaign["id"]
    for words in (["list"], ["status"], ["bugs", server.url], ["token", "create", "t"]):
        assert "the project shpp has no campaigns" in run(*words, "--project", "shpp").stderr
    assert "shpp has no campaigns" in run("project", "shpp", "--weight", 2).stderr
    assert "--project for each" in run("token", "create", "u", "--project", "shop,bank").stderr
    Path("rules.cfg").touch()
    pushed = run("push", "--execs", 1, "--", build("dozes.c"), "--rules=rules.cfg")
    assert "rules.cfg is not sent" in pushed.stderr
    Path("kraken.toml").write_text(
        "".join(f'[campaigns.{name}]\ncommand = ["{build("dozes.c")}"]\n' for name in ("b", "c"))
    )
    pushed = run("push", "c", "--execs", 1, "--project", "bnak")
    assert "there is no project bnak yet. Did you mean bank?" in pushed.stderr
    assert pushed.stdout.split()[::2] == ["created", "c"]
    assert "  project   shop\n" in run("bugs", server.url).stdout
    assert json.loads(run("report", "default", "--json").stdout)["project"] == "default"


def test_a_project_with_few_campaigns_gets_its_slots_and_keeps_to_its_ceiling(server, build):
    target = build("dozes.c")
    assert kraken("project", "big", "--max-cores", 1, env=server.environment).returncode == 0
    big = [server.create(target, project="big", name=f"b{n}") for n in range(10)]
    small = server.create(target, project="small")
    server.wait_until(big[0], lambda campaign: campaign["execs"])
    assert server.api.get(small).json()["state"] == "queued"
    server.api.post(f"{big[0]}/stop")  # The slot goes to the project that has none.
    server.wait_until(small, lambda campaign: campaign["degree"])
    assert Counter(each["state"] for each in server.all("/campaigns"))["queued"] == 2
    server.api.post(f"{small}/stop")
    shares = wait_for(lambda: (found := server.all("/projects"))[0]["degree"] == 1 and found)
    assert [(each["name"], each["max_cores"]) for each in shares] == [("big", 1), ("small", None)]


def test_a_quota_refuses_uploads_and_pauses_campaigns_until_there_is_room(server, build):
    shop = make_team(server, "shop", build("ladder.c"))
    bank = make_team(server, "bank", build("ladder.c"))
    body = {"command": [upload(shop.api, build("dozes.c").read_bytes())]}
    path = f"/campaigns/{shop.api.post('/campaigns', json=body).json()['id']}"

    def set_quota(size):
        done = kraken("project", "shop", "--quota", size, "--json", env=server.environment)
        return json.loads(done.stdout)["used_bytes"]

    used = set_quota("1G")
    assert used > build("ladder.c").stat().st_size
    set_quota(used + (4 << 20))
    assert "its quota" in problem(shop.api.post("/uploads", content=bytes(8 << 20)), 507)["detail"]
    problem(shop.api.post("/uploads", content=iter([bytes(1 << 20)] * 8)), 507)
    upload(bank.api, bytes(8 << 20))
    set_quota(1000)
    paused = server.wait_for_state(path, "paused")
    assert "over-quota" in [each["code"] for each in paused["warnings"]]
    assert "over its disk quota" in kraken("status", env=server.environment).stdout
    problem(shop.api.post(f"{path}/resume"), 507)
    problem(shop.api.post("/builds", json=body), 507)
    server.restart()
    assert set_quota("none") is None
    resumed = server.wait_for_state(path, "running")
    assert "over-quota" not in [each["code"] for each in resumed["warnings"]]


def test_a_report_counts_by_period_and_its_cells_stay_text(server, build):
    path, bugs = push(server, build("orders.c", SANITIZERS), project="shop", revision="12e45")
    push(
        server, build("orders.c", SANITIZERS), "u", project="shop", name="=second", revision="12e45"
    )
    high, fixed = bugs["heap-use-after-free"], bugs["abort"]
    server.api.patch(f"/bugs/{high['id']}", json={"external_ref": '=HYPERLINK("x")'})
    server.api.patch(f"/bugs/{fixed['id']}", json={"status": "fixed"})
    server.stop()
    # These two were found 40 days ago.
    earlier = (datetime.now(UTC) - timedelta(days=40)).isoformat()
    with closing(sqlite3.connect(f"{server.folder}{path}/campaign.db")) as db, db:
        query = "UPDATE bugs SET body = json_set(body, '$.first_seen_at', ?) WHERE id IN (?, ?)"
        db.execute(query, (earlier, high["id"], fixed["id"]))
    server.start()

    def report(*options):
        return kraken("report", "shop", *options, env=server.environment)

    def totals(*options):
        found = json.loads(report("--json", *options).stdout)
        return {
            t["severity"]: [t[n] for n in ("opened", "fixed", "open", "overdue")]
            for t in found["bugs"]
        }, found

    counts, found = totals()
    assert counts == {"high": [1, 0, 2, 1], "medium": [0, 0, 0, 0], "low": [1, 1, 1, 0]}
    assert round(found["bugs"][2]["median_days_to_fix"]) == 40
    assert [(each["id"], each["days_open"]) for each in found["overdue"]] == [(high["id"], 40)]
    assert [(each["label"], each["campaigns"]) for each in found["builds"]] == [("12e45", 2)]
    spent = sum(each["core_seconds"] for each in server.all("/campaigns"))
    assert found["core_hours"] == round(spent / 3600, 4)
    counts, found = totals("--since", earlier[:10], "--until", earlier[:10], "--deadlines", "0,0,0")
    assert (counts["high"], counts["low"], found["core_hours"]) == ([1, 0, 1, 1], [1, 0, 1, 1], 0)
    rows = list(csv.reader(report("--csv").stdout.removeprefix("\ufeff").splitlines()))
    assert ["bugs", "high", "overdue", "1"] in rows
    assert {'\'=HYPERLINK("x")', "'12e45"} <= {cell for row in rows for cell in row}
    assert high["title"] in report().stdout
    problem(server.api.get("/projects/shop/report?until=0"), 422)
    assert "after its end" in report("--since", "2999-01-01").stderr


class Tracker(BaseHTTPRequestHandler):
    """A mock that loses its answer to the first ticket that it creates."""

    def answer(self, value, status=200):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def body(self):
        return json.loads(self.rfile.read(int(self.headers["content-length"])))

    def do_GET(self):
        self.answer([each for each in self.server.tickets if self.path.endswith(each["key"])])

    def do_POST(self):
        self.server.tickets.append(self.body() | {"id": len(self.server.tickets)})
        self.answer(self.server.tickets[-1], 200 if self.server.tickets[1:] else 500)

    def do_PATCH(self):
        self.server.tickets[int(self.path.split("/")[-1])].update(self.body())
        self.answer({})

    def log_message(self, *_):
        pass


def test_the_example_keeps_one_ticket_for_each_bug(serve, build):
    tracker, port = HTTPServer(("127.0.0.1", 0), Tracker), free_port()
    tracker.tickets = tickets = []
    threading.Thread(target=tracker.serve_forever, daemon=True).start()
    server = serve("--webhook-host", f"127.0.0.1:{port}")
    url = f"http://127.0.0.1:{port}"
    hook = server.api.post("/webhooks", json={"url": url, "project": "shop"}).json()
    variables = {"KRAKEN_URL": server.url, "KRAKEN_TOKEN": server.issue("t", "triager", ["shop"])}
    variables |= {
        "WEBHOOK_SECRET": hook["secret"],
        "TRACKER_URL": f"http://127.0.0.1:{tracker.server_port}",
    }
    example = subprocess.Popen(
        [sys.executable, ROOT / "examples/tickets.py", str(port)], env=os.environ | variables
    )
    try:
        target = build("orders.c", SANITIZERS)
        _, bugs = push(server, target, "ua", project="shop")
        push(server, target, "ua", project="shop", name="again")
        push(server, target, "w", project="bank")
        wait_for(lambda: [each.get("open") for each in tickets] == [True, True])
        server.api.patch(f"/bugs/{bugs['abort']['id']}", json={"status": "fixed"})
        wait_for(lambda: not all(each["open"] for each in tickets))
        deliveries = f"/webhooks/{hook['id']}/deliveries"
        wait_for(lambda: all(each["state"] == "delivered" for each in server.all(deliveries)))
        assert {t["key"]: t["open"] for t in tickets} == {
            b["id"]: k != "abort" for k, b in bugs.items()
        }
        assert len(tickets) == 2
        assert httpx.post(url, json={"type": "bug.found"}).status_code == 401
    finally:
        example.kill()
        example.wait()
        tracker.shutdown()
        tracker.server_close()
