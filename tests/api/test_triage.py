"""Working on bugs through the API, the client and the command line."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from kraken_server.client import ApiError, Client
from kraken_server.daemon.trends import trend_of
from kraken_server.models import Bug, BugEdit, BugOrder, TrendStep, now
from kraken_server.models.weaknesses import weakness_of
from kraken_server.settings import Controls, Settings
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.triage import kinds
from tests.daemon import problem
from tests.orders import SANITIZERS, link_of, push, seeds_for
from tests.support import TARGETS, bugs_in, fuzz, kraken, wait_for

FREED = "heap-use-after-free"


def blamed_lines(stacks):
    """The title of each stack, with the source of the innermost of the user's frames."""
    lines = {}
    for stack in stacks["items"]:
        frame = next(frame for frame in stack["frames"] if not frame["is_library"])
        snippet = frame["snippet"]
        lines[stack["title"]] = snippet["lines"][frame["line"] - snippet["first_line"]]
    return lines


def test_bugs_are_sorted_filtered_and_edited_safely(server, build):
    path, bugs = push(server, build("orders.c", SANITIZERS), project="shop")
    assert {kind: bug["cwe"] for kind, bug in bugs.items()} == {
        FREED: "CWE-416",
        "heap-buffer-overflow": "CWE-122",
        "signed-integer-overflow": "CWE-190",
        "abort": "CWE-617",
    }
    assert bugs["signed-integer-overflow"]["sanitizers"] == ["address", "leak", "undefined"]
    (run,) = server.api.get(f"{path}/sarif").json()["runs"]
    rules = {rule["id"]: rule["properties"]["tags"] for rule in run["tool"]["driver"]["rules"]}
    assert rules[f"{FREED}/high"] == ["security", "fuzzing", "external/cwe/cwe-416"]

    counts = server.api.get("/bugs/counts", params={"severity": "high"}).json()
    assert counts == {"total": 2, "kinds": {"heap-buffer-overflow": 1, FREED: 1}}
    ranked = server.all("/bugs", sort="severity", limit=3)
    assert [bug["severity"] for bug in ranked] == ["high", "high", "low", "low"]
    with Client(server.url, server.token) as client:
        by_age = list(client.bugs(sort=BugOrder.OLDEST))
        assert [bug.id for bug in by_age] == [bug["id"] for bug in bugs.values()]
        assert list(client.bugs(sort=BugOrder.NEWEST)) == by_age[::-1]
        hour_ago = now() - timedelta(hours=1)
        assert len(list(client.bugs(found_after=hour_ago))) == 4
        assert list(client.bugs(found_before=hour_ago)) == []

        first, second, third, _ = by_age
        assert server.api.get(f"/bugs/{first.id}").headers["ETag"] == first.etag
        noted = client.edit_bug(first, BugEdit(note="mine"), if_match=first.etag)
        with pytest.raises(ApiError, match="has changed since") as refusal:
            client.edit_bug(first, BugEdit(note="theirs"), if_match=first.etag)
        assert refusal.value.status == 412
        result = client.edit_bugs([first, second, third], BugEdit(duplicate_of=third.id))
        assert [bug.id for bug in result.changed] == [second.id]
        assert "has changed since" in result.refused[first.id]
        assert "of itself" in result.refused[third.id]
        assert [bug.id for bug in client.bugs(duplicate_of=third.id)] == [second.id]
        weak = {"If-Match": f'"old", W/{noted.etag}'}
        server.api.patch(
            f"/bugs/{first.id}", json={"note": "mine"}, headers=weak
        ).raise_for_status()
        found, edited = client.history(first)
        assert (found.action, edited.action, edited.author) == ("found", "edited", "KRAKEN_TOKEN")
        assert [(each.field, each.old, each.new) for each in edited.fields] == [
            ("note", "", "mine")
        ]

        campaign = client.campaign(first.campaign)
        client.change(campaign.id, Controls(weight=2), if_match=campaign.etag)
    stale = server.api.patch(path, json={"weight": 3}, headers={"If-Match": campaign.etag})
    assert (problem(stale, 412)["status"], server.api.get(path).json()["weight"]) == (412, 2)
    unknown = server.api.patch("/bugs", json={"ids": ["nope"], "edit": {"note": "x"}}).json()
    assert unknown == {"changed": [], "refused": {"nope": "There is no bug nope."}}
    wrong = server.api.patch(path, json={"labels": ["ok", "x" * 101], "weight": 0})
    assert problem(wrong, 422)["fields"] == {
        "labels": "labels: Item 2 must have at most 100 characters.",
        "weight": "weight: It must be at least 0.001.",
    }


def test_a_claimed_fix_is_checked_by_the_next_build_and_trends_follow(server, build):
    path, bugs = push(server, build("orders.c", SANITIZERS), "ua", project="a/b", revision="v1")
    push(server, build("orders.c"), "a", project="a/b", name="other", revision="v1")
    ids = [bug["id"] for bug in bugs.values()]
    claimed = server.api.patch("/bugs", json={"ids": ids, "edit": {"status": "fixed"}}).json()
    assert [bug["fix_verified"] for bug in claimed["changed"]] == [False, False]
    (linked,) = server.all("/bugs", linked_to=bugs["abort"]["id"])
    assert linked["campaign"] != bugs["abort"]["campaign"]

    fixed = build("orders.c", SANITIZERS, "-DFIXED")
    _, bugs = push(server, fixed, "ua", project="a/b", revision="v2")
    assert (bugs[FREED]["fix_verified"], bugs[FREED]["fixed_in_revision"]) == (True, "v2")
    again = server.api.patch(link_of(bugs[FREED]), json={"status": "fixed"}).json()
    assert again["fix_verified"]
    for kind, last in ((FREED, "fix-verified"), ("abort", "reopened")):
        history = server.all(f"{link_of(bugs[kind])}/history")
        steps = [(each["action"], each["revision"]) for each in history]
        assert steps == [("found", "v1"), ("edited", "v1"), (last, "v2")]

    with Client(server.url, server.token) as client:
        own = client.trend(bugs[FREED]["campaign"]).points
        assert [(point.label, point.bugs) for point in own] == [("v1", 0), ("v2", 1)]
        assert own[-1].edges == server.api.get(path).json()["edges"]
        sums = client.project_trend("a/b").points
        assert [(p.label, p.campaigns, p.bugs) for p in sums] == [("v1", 2, 1), ("v2", 2, 2)]
    problem(server.api.get("/projects/none/trend"), 404)
    server.stop()

    # A week without any figures repeats those of the week before.
    folder = server.folder / path[1:]
    earlier = str(now().date() - timedelta(days=14))
    with closing(sqlite3.connect(folder / "campaign.db")) as db, db:
        db.execute(
            "INSERT INTO days SELECT ?, json_set(body, '$.day', ?, '$.bugs', 7) FROM days LIMIT 1",
            (earlier, earlier),
        )
    with CampaignReader(folder) as reader:
        weeks = trend_of([reader], TrendStep.WEEK).points
    assert [(week.since.weekday(), week.bugs) for week in weeks] == [(0, 7), (0, 7), (0, 1)]


def test_stacks_quote_the_build_that_crashed_and_not_later_edits(out):
    for name in ("orders.c", "harness.h"):
        shutil.copy(TARGETS / name, ".")
    subprocess.run(["kraken-cc", "-O1", "-fsanitize=fuzzer,address", "orders.c"], check=True)
    fuzz(out, "./a.out", runs=1)
    Path("orders.c").write_text("// The lines have moved.\n" * 9 + Path("orders.c").read_text())
    fuzz(out, "./a.out", "-i", seeds_for("u"), runs=1)
    (bug,) = bugs_in(out)
    assert kraken("mark", out, bug["id"], "--note=Mine.", "--ticket=SEC-1").returncode == 0
    shown = json.loads(kraken("bugs", out, bug["id"][:4], "--json").stdout)
    lines = blamed_lines(shown["stacks"])
    assert list(lines) == [
        "Where it crashed",
        "Where the memory was freed",
        "Where the memory was allocated",
    ]
    assert [line.split()[3].partition("(")[0] for line in lines.values()] == [
        *("ship_order", "cancel_order", "place_order")
    ]
    assert [field["new"] for field in shown["history"][-1]["fields"]] == ["Mine.", "SEC-1"]

    # Release 1.0 stored no such file.
    (out / "bugs" / bug["id"] / "stacks.json").unlink()
    text = kraken("bugs", out, bug["id"]).stdout
    assert "Where it crashed:\n  ship_order" in text
    assert "changed note from '' to 'Mine.'" in text


def test_the_command_line_manages_a_campaign_and_its_bugs(server, build):
    def run(*words, status=0):
        done = kraken(*words, env=server.environment, stdin=subprocess.DEVNULL)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    path = server.create(build("orders.c"), duration_s=0.01, labels=["old"], max_cores=1)
    server.wait_for_state(path, "finished")
    assert "once it is resumed" in run("add", "orders", "-i", seeds_for("a"), "--token", "#!!")
    run("change", "orders", "--name=shop", "--label=", "--weight=2", "--more-time=1h")
    (bug,) = wait_for(lambda: server.all("/bugs"))
    campaign = json.loads(run("pause", "shop", "--json"))
    assert (campaign["state"], campaign["labels"], campaign["weight"]) == ("paused", [], 2)
    assert campaign["duration_s"] > 3600
    assert "[fixed, not verified]" in run("mark", server.url, bug["id"][:6], "fixed")
    assert "No bug matches" in run("bugs", server.url, "--status=open")
    assert "KRAKEN_TOKEN changed status" in run("bugs", f"{server.url}/#{link_of(bug)}")
    assert run("trend", "shop").split()[-1] == "0"
    assert "was not deleted" in run("delete", "shop", status=2)
    run("delete", "shop", "--yes")
    assert server.all("/campaigns") == []


@pytest.mark.parametrize(
    ("last_seen_in", "flaky", "is_verified"),
    [("old", False, True), ("new", False, False), ("old", True, False)],
)
def test_a_fix_that_release_one_stored_is_verified_only_if_a_replay_closed_it(
    last_seen_in, flaky, is_verified
):
    row = {"id": "1", "campaign": "2", "kind": "abort", "title": "abort", "frames": [], "count": 1}
    row |= {"reproduction": {"attempts": 3, "crashes": 3}, "input_size": 1, "found_in": "old"}
    row |= {"first_seen_at": now(), "last_seen_at": now(), "status": "fixed", "fixed_in": "new"}
    bug = Bug.model_validate(row | {"last_seen_in": last_seen_in, "flaky": flaky})
    assert bug.fix_verified == is_verified


def test_every_memory_error_has_a_weakness_whether_it_reads_or_writes():
    for kind in kinds.MEMORY_ERRORS:
        for writes in (False, True):
            assert weakness_of(kind, kinds.severity_of(kind, writes, False), ""), kind
    assert weakness_of("abort", "low", "terminate called after throwing")[0] == "CWE-248"
    assert weakness_of("trap", "low", "") is None


def test_a_push_to_an_id_leaves_a_campaign_of_the_same_name_alone(server, build):
    body = {"command": [str(build("orders.c"))], "name": "orders", "execs": 1}
    older, newer = (server.api.post("/campaigns", json=body).json()["id"] for _ in range(2))
    with Client(server.url, server.token) as client:
        pushed = client.push(Settings(command=body["command"], revision="v2"), older).campaign
    assert (pushed.id, pushed.name, pushed.project) == (older, "orders", None)
    server.wait_until(f"/campaigns/{older}", lambda campaign: campaign["revision"] == "v2")
    assert server.api.get(f"/campaigns/{newer}").json()["revision"] is None
    renamed = server.api.post(f"/campaigns/{older}/builds", json=body | {"name": "other"})
    assert "cannot change its name" in problem(renamed, 422)["detail"]
