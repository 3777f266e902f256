"""Working on bugs in the dashboard."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from playwright.sync_api import expect

from kraken_server.triage.drafts import DRAFT_MARK
from tests.orders import SANITIZERS, link_of, push
from tests.support import TARGETS, kraken, wait_for
from tests.web.support import (
    accessibility_violations,
    button,
    card,
    hold_answers,
    ignore_errors,
    next_held,
    sign_in,
    tab_to,
)

FREED = "heap-use-after-free"


def titles(page):
    return page.locator("td.main > a")


def test_the_list_filters_searches_sorts_and_changes_many_by_keyboard(page, server, build):
    _, bugs = push(server, build("orders.c", SANITIZERS), project="shop")
    push(server, build("orders.c"), "a", project="bank")
    sign_in(page, server)
    page.get_by_role("link", name="5 open bugs").click()
    expect(page.locator("[data-title=Severity]")).to_have_text(["high"] * 2 + ["low"] * 3)
    page.get_by_label("Project", exact=True).select_option("shop")
    page.get_by_label("Severity").select_option("low")
    page.get_by_label("Sort by").select_option("oldest")
    page.reload()
    low = [bug for bug in bugs.values() if bug["severity"] == "low"]
    expect(titles(page)).to_have_text([bug["title"] for bug in low])
    page.get_by_label("Kind").select_option("abort")
    expect(titles(page)).to_have_count(1)
    page.get_by_label("First seen").select_option("Over a week ago")
    expect(page.get_by_text("No bug matches these filters.")).to_be_visible()
    page.get_by_role("link", name="Clear them").click()
    page.get_by_label("Search bugs").fill("ORDERS.c ship_")
    expect(titles(page)).to_have_text([bugs[FREED]["title"]])

    page.goto(f"{server.url}/#/bugs?project=shop")
    expect(titles(page)).to_have_count(4)
    tab_to(page, page.get_by_label("Select all on this page"))
    page.keyboard.press("Space")
    server.api.patch(link_of(bugs["abort"]), json={"status": "fixed"}).raise_for_status()
    tab_to(page, page.get_by_label("New status"))
    for key in ("i", "Tab", *"SEC-7"):
        page.keyboard.press(key)
    assert accessibility_violations(page) == []
    page.keyboard.press("Enter")
    expect(page.get_by_text("Changed 3 bugs.")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("abort in .*has changed since"))
    assert page.evaluate("document.activeElement.tagName") != "BODY"
    assert len(server.all("/bugs", status="ignored", q="SEC-7")) == 3
    expect(page.get_by_role("row", name="abort in")).to_contain_text("fix claimed")
    page.get_by_label("Search bugs").fill("sec-7")
    expect(titles(page)).to_have_count(3)


def test_the_page_of_a_bug_is_enough_to_fix_it(page, server, build, tmp_path):
    def compile_with(*flags):
        for name, more in (("fast", []), ("checked", [SANITIZERS])):
            Path(name).mkdir(exist_ok=True)
            command = ["kraken-cc", "-O1", "-fsanitize=fuzzer", "orders.c", *flags, *more]
            subprocess.run([*command, "-o", f"{name}/orders"], check=True)

    def run_shown(label):
        command = page.get_by_label(label).inner_text()
        return subprocess.run(["sh", "-c", command], capture_output=True, text=True)

    for name in ("orders.c", "harness.h"):
        shutil.copy(TARGETS / name, ".")
    compile_with()
    fast, twin = tmp_path / "fast/orders", {"sanitized": [str(tmp_path / "checked/orders")]}
    _, bugs = push(server, fast, project="shop", revision="v1", **twin)
    _, others = push(server, build("races.c", "-fsanitize=thread"), "a", project="shop")
    sign_in(page, server, view=link_of(others["data-race"]))
    expect(page.locator(".chosen").filter(visible=True)).to_contain_text(["audit(", "deposit("])

    page.goto(f"{server.url}/#{link_of(bugs['signed-integer-overflow'])}")
    expect(page.get_by_role("link", name="CWE-190")).to_be_visible()
    for name in ("Download", "Download bundle"):
        with page.expect_download() as download:
            button(page, name).click()
        download.value.save_as(tmp_path / download.value.suggested_filename)
    for label in ("Command for the downloaded input", "Command for the bundle"):
        done = run_shown(label)
        assert (done.returncode != 0, "signed integer overflow" in done.stderr) == (True, True)

    page.get_by_label("Status").select_option("duplicate")
    button(page, "Save").click()
    expect(page.get_by_label("Duplicate of")).to_be_focused()
    page.get_by_label("Duplicate of").fill(f"{server.url}/#{link_of(bugs[FREED])}")
    page.keyboard.press("Enter")
    expect(page.locator(".facts")).to_contain_text(f"Duplicate of{bugs[FREED]['id']}")
    expect(card(page, "History")).to_contain_text("Duplicate of")
    expect(card(page, "History")).not_to_contain_text("ignored")
    card(page, "Related bugs").get_by_role("link", name=FREED).click()
    expect(card(page, "Related bugs")).to_contain_text("Its duplicatessigned-integer-overflow")
    server.api.patch(link_of(bugs["signed-integer-overflow"]), json={"status": "open"})

    page.get_by_label("Status").select_option("fixed")
    page.get_by_label("Ticket").fill("https://tracker.example/7")
    page.get_by_label("Note").fill("word " * 500)
    button(page, "Save").click()
    expect(page.locator(".facts")).to_contain_text("fix claimed")
    expect(page.locator(".facts")).not_to_contain_text("Fixed in")
    expect(page.locator(".facts").get_by_role("link", name="tracker.example")).to_be_visible()
    assert len(page.locator(".facts").inner_text()) < 1000

    Path("orders.c").write_text("// The lines have moved.\n" * 9 + Path("orders.c").read_text())
    compile_with("-DFIXED")
    page.get_by_label("Note").fill("A draft.")
    push(server, fast, project="shop", revision="v2", **twin)
    expect(page.locator(".facts")).to_contain_text(re.compile("fix verified.*Fixed inv2"))
    expect(card(page, "History").get_by_role("listitem")).to_contain_text(
        ["Fix verified", "KRAKEN_TOKEN edited it", "Found in v1"]
    )
    page.reload()
    expect(page.get_by_label("Note")).to_have_value("A draft.")
    for title, function in (
        ("Where it crashed", "ship_order("),
        ("Where the memory was freed", "cancel_order("),
        ("Where the memory was allocated", "place_order("),
    ):
        expect(card(page, title).locator(".chosen").first).to_contain_text(f"void {function}")
    expect(card(page, "Where the memory was freed").get_by_text("library frame")).to_be_visible()
    expect(page.get_by_role("link", name="Open orders.c")).to_have_count(0)
    assert accessibility_violations(page) == []


def test_two_people_edit_one_bug_over_a_bad_connection(page, new_page, server, build):
    def stored(field):
        return server.api.get(link_of(bug)).json()[field]

    bug = push(server, build("orders.c"), "a")[1]["abort"]
    ann, bob = page, new_page()
    # Bob's page hears of no change, so only the daemon's refusal can warn him.
    bob.route_web_socket(re.compile("/events"), lambda socket: None)
    bob.route("**/events?after=now", lambda route: route.fulfill(json={"cursor": "0"}))
    for name, each in (("ann", ann), ("bob", bob)):
        token = server.api.post("/tokens", json={"name": name, "role": "triager"}).json()["token"]
        sign_in(each, server, token, link_of(bug))
    bob.get_by_label("Status").select_option("ignored")
    ann.get_by_label("Note").fill("From Ann.")
    button(ann, "Save").click()
    expect(ann.get_by_text("Saved.", exact=True)).to_be_visible()
    expect(button(ann, "Save")).to_be_focused()
    button(bob, "Save").click()
    expect(bob.get_by_text("Saved.", exact=True)).to_be_visible()
    assert (stored("status"), stored("note")) == ("ignored", "From Ann.")

    bob.get_by_label("Note").fill("From Bob.")
    ann.get_by_label("Note").fill("Ann again.")
    button(ann, "Save").click()
    expect(ann.locator(".facts")).to_contain_text("Ann again.")
    ann.get_by_label("Note").fill("Ann's draft.")
    button(bob, "Save").click()
    expect(bob.locator("#field-note-notes")).to_contain_text("Ann again.")
    expect(bob.get_by_label("Note")).to_have_value("From Bob.")
    assert stored("note") == "Ann again."
    assert accessibility_violations(bob) == []
    button(bob, "Keep mine").click()
    button(bob, "Save").click()
    expect(ann.locator("#field-note-notes")).to_contain_text("From Bob.")
    button(ann, "Take theirs").click()
    expect(ann.get_by_label("Note")).to_have_value("From Bob.")

    # An answer is slow, and Ann saves again meanwhile. The second answer is then lost.
    held = hold_answers(ann, "**/bugs/*", "PATCH")
    for text in ("SEC-1", "SEC-12"):
        ann.get_by_label("Ticket").fill(text)
        ann.keyboard.press("Enter")
        if text == "SEC-1":
            route, answer = next_held(ann, held)
    route.fulfill(response=answer)
    next_held(ann, held)[0].abort()
    expect(ann.locator(".facts")).to_contain_text("SEC-12")
    expect(ann.get_by_text("Saved.", exact=True)).to_be_visible()
    expect(ann.get_by_role("alert")).to_have_count(0)
    authors = [change["author"] for change in server.all(f"{link_of(bug)}/history")]
    assert authors == [None, "ann", "bob", "ann", "bob", "ann", "ann"]

    ann.route("**/stacks", lambda route: route.abort(), times=1)
    ann.reload()
    expect(ann.get_by_role("heading", name="Where it crashed")).to_be_visible()
    ignore_errors(ann, "net::ERR_|status of 412")  # She may save before she hears of Bob's edit.
    ignore_errors(bob, "status of 412")


def test_a_bug_from_a_draft_shows_the_calls_that_led_to_it(page, server):
    Path("box.h").write_text(
        "static int *open_box(void) { return 0; }\n"
        "static void fill(volatile int *box, const char *label) { *box = 1; }\n"
    )
    Path("draft.c").write_text(
        f"// {DRAFT_MARK}.\n"
        '#include "box.h"\n'
        "int LLVMFuzzerTestOneInput(const char *data, unsigned long size) {\n"
        "  if (size == 1) {\n"
        "    int *box = open_box();\n"
        '    fill(box, "<b>");\n'
        "  }\n"
        "  return 0;\n"
        "}\n"
    )
    subprocess.run(["kraken-cc", "-fsanitize=fuzzer", "draft.c", "-o", "draft"], check=True)
    environment = os.environ | {"KRAKEN_URL": server.url, "KRAKEN_TOKEN": server.token}
    assert kraken("start", "--execs", 100, "--", "./draft", env=environment).returncode == 0
    wait_for(lambda: server.all("/bugs"))
    sign_in(page, server)
    page.goto(f"{server.url}/#/bugs")
    expect(page.get_by_text("from a draft")).to_be_visible()
    titles(page).click()
    calls = page.get_by_label("The calls that led to it")
    expect(calls).to_have_text('int *box = open_box();\nfill(box, "<b>");')
    assert accessibility_violations(page) == []


def test_a_server_is_started_from_the_form_and_its_bug_is_a_conversation(page, server, build):
    sign_in(page, server, view="/new")
    page.get_by_label("Target", exact=True).set_input_files(build("servers/styles.c", "-w"))
    page.get_by_label("Arguments").fill("daemon")
    page.get_by_label("Server's socket").fill("tcp:7070")
    page.get_by_label("Stop at the first bug").check()
    page.get_by_role("button", name="Start").click()
    (bug,) = wait_for(lambda: [each for each in server.all("/bugs") if each["minimised"]])
    page.goto(f"{server.url}/#/campaigns/{bug['campaign']}/bugs/{bug['id']}")
    shown = page.get_by_label("The conversation")
    expect(shown).to_contain_text("> ORDER\n< 250 ordered\\r\\n\n> REFUND")
    expect(page.get_by_label("Command for the downloaded input")).to_contain_text("kraken repro")
