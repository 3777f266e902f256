import json
import shutil

from tests.daemon import problem
from tests.support import wait_for


def test_from_a_bug_to_its_fix_through_the_gate_and_a_restore(ci, receiver, tmp_path):
    server = ci.server
    hook = {"url": f"http://{receiver.host}", "types": ["bug.found", "bug.fixed"]}
    server.api.post("/webhooks", json=hook).raise_for_status()

    def told(count):
        wait_for(lambda: len(receiver.messages) >= count)
        return [(m["type"], m["data"]["id"]) for m in (json.loads(b) for _, b in receiver.messages)]

    ci.compile("SHALLOW")
    assert ci.push("monday") == ["created"]
    bug = ci.bugs()["abort in shallow"]
    assert told(1) == [("bug.found", bug["id"])]
    assert "abort()" in "".join(bug["snippet"]["lines"])

    ci.compile()
    assert ci.push("tuesday") == ["updated"]
    assert told(2)[1:] == [("bug.fixed", bug["id"])]
    fixed = ci.bugs()["abort in shallow"]
    history = [fixed[name] for name in ("status", "found_in_revision", "fixed_in_revision")]
    assert history == ["fixed", "monday", "tuesday"]
    assert ci.gate(server.url, out="sound").returncode == 0

    def everything():
        parts = (
            "",
            "/bugs",
            "/builds",
            "/coverage",
            "/days",
            f"/bugs/{bug['id']}/input",
            "/corpus",
        )
        return [server.api.get(ci.path + part).raise_for_status().content for part in parts]

    before = everything()
    ci.compile("SHALLOW")
    for _ in range(2):
        done = ci.gate(server.url)
        assert (done.returncode, "regressed" in done.stdout) == (1, True), done.stderr
    assert everything() == before

    assert ci.kraken("backup", "backup.tar.gz").returncode == 0
    server.api.patch(ci.path, json={"labels": ["after the backup"]})
    cursor = server.api.get("/events", params={"after": "now"}).json()["cursor"]
    server.stop()
    shutil.rmtree(server.folder)
    assert ci.kraken("restore", "backup.tar.gz", "--data", server.folder).returncode == 0
    server.start()
    assert everything() == before
    for old in (cursor, 1):
        problem(server.api.get("/events", params={"after": old}), 410)

    assert ci.push("wednesday") == ["updated"]
    again = ci.bugs()["abort in shallow"]
    assert (again["id"], again["status"], again["fixed_in"]) == (bug["id"], "open", None)
    news = [kind for kind in ci.events("bug.") if kind != "bug.updated"]
    assert news == ["bug.found", "bug.fixed", "bug.reopened"]
    assert len(receiver.messages) == 2
