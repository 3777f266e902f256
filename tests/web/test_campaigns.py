"""Managing campaigns in the dashboard, and what it shows while the daemon is away."""

import re
import signal
from pathlib import Path
from urllib.parse import quote

from playwright.sync_api import expect

from tests.orders import push, seeds_for
from tests.support import wait_for
from tests.web.support import (
    LOST_CONNECTION,
    accessibility_violations,
    button,
    card,
    hold_answers,
    ignore_errors,
    next_held,
    sign_in,
    tab_to,
)


def test_all_that_the_api_can_do_to_a_campaign(page, server, build, tmp_path):
    sign_in(page, server, view="/new")
    page.get_by_label("Target", exact=True).set_input_files(build("guarded.c"))
    page.get_by_label("Duration").fill("10ms")
    page.get_by_label("Core ceiling").fill("1")
    held = hold_answers(page, "**/campaigns", "POST")
    button(page, "Start").click()
    next_held(page, held)[0].abort()
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    page.unroute("**/campaigns")
    button(page, "Start").click()
    expect(page.get_by_role("heading", name="guarded finished")).to_be_visible()
    (campaign,) = server.all("/campaigns")
    path = f"/campaigns/{campaign['id']}"

    button(page, "Resume").click()
    expect(page.get_by_label("More time")).to_be_focused()
    page.keyboard.type("1h30\n")
    expect(page.locator("#field-more_time-notes")).to_contain_text("Give each number a unit")
    page.keyboard.type("m\n")
    expect(page.get_by_role("heading", name="guarded running")).to_be_visible()
    assert 5400 < server.api.get(path).json()["duration_s"] < 5500

    # Only this seed leads to the bug.
    (seed := tmp_path / "seed").write_bytes(b"open sesame!")
    page.get_by_label("Seeds").set_input_files(seed)
    page.get_by_label("Dictionary tokens").fill("open\ntwo words\n")
    button(page, "Add").click()
    expect(page.get_by_text("Added 1 seed file and 2 tokens.")).to_be_visible()
    assert {"tokens": ["open", "two words"], "dictionaries": []} in [
        entry["changes"] for entry in server.all("/audit")
    ]
    wait_for(lambda: server.all("/bugs"))
    button(page, "Stop").click()
    expect(page.get_by_role("heading", name="guarded stopped")).to_be_visible()
    page.mouse.down()  # This is a second click in the same place.
    page.mouse.up()
    expect(button(page, "Stop")).to_be_focused()

    page.get_by_label("Name").fill("renamed")
    page.get_by_label("Labels").fill(f"nightly, {'x' * 101}")
    page.get_by_label("Weight").fill("2.5")
    server.api.patch(path, json={"max_cores": 2}).raise_for_status()
    button(page, "Save").click()
    expect(page.locator("#field-labels-notes")).to_have_text(
        "Item 2 must have at most 100 characters."
    )
    page.get_by_label("Labels").fill("nightly, 'two words'")
    button(page, "Save").click()
    expect(page.get_by_role("heading", name="renamed stopped")).to_be_visible()
    stored = server.api.get(path).json()
    assert [stored[name] for name in ("labels", "weight", "max_cores")] == [
        ["nightly", "two words"],
        2.5,
        2,
    ]

    page.get_by_role("link", name="Push a new build").click()
    page.get_by_label("Target", exact=True).set_input_files(build("orders.c"))
    page.get_by_label("Revision").fill("v2")
    button(page, "Push").click()
    expect(page.get_by_text("revision v2")).to_be_visible()
    page.get_by_role("link", name="Settings").click()
    with page.expect_download() as download:
        button(page, "Export").click()
    tab_to(page, button(page, "Delete campaign…"))
    page.keyboard.press("Enter")
    expect(button(page, "Cancel")).to_be_focused()
    assert accessibility_violations(page) == []
    page.keyboard.press("Escape")
    assert server.all("/campaigns")
    page.keyboard.press("Enter")
    button(page, "Delete for good").click()
    expect(page.get_by_text("The campaign has been deleted.")).to_be_visible()
    assert server.all("/campaigns") == []

    page.goto(f"{server.url}/#/new")
    page.get_by_text("Import a campaign instead").click()
    page.get_by_label("Export file").set_input_files(download.value.path())
    button(page, "Import").click()
    expect(page.get_by_role("heading", name="renamed stopped")).to_be_visible()
    ignore_errors(page, "net::ERR_|status of 4(12|22)")


def test_figures_are_not_shown_as_live_when_they_are_not(page, server, build):
    def cells(title):
        return page.locator(f"[data-title='{title}']")

    path = server.create(build("maze.c", "-DDOZES"), parallelism="fixed")
    sign_in(page, server, view=f"{path}/workers")
    expect(card(page, "Workers").locator("[data-title=State]")).to_have_text(["fuzzing"] * 2)
    server.api.patch(path, json={"max_cores": 1}).raise_for_status()
    page.get_by_role("link", name="Campaigns").click()
    expect(cells("Health")).to_have_text(re.compile("growing|saturated"))

    server.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("status")).to_contain_text("cannot be reached", timeout=20_000)
        expect(cells("State")).to_have_text("unknown")
        for title in ("Health", "Runs/s", "Workers"):
            expect(cells(title)).to_have_text("–")  # noqa: RUF001
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect(cells("State")).to_have_text("running")

    page.get_by_role("link", name="maze").first.click()
    server.stop(signal.SIGKILL)
    button(page, "Pause").click()
    expect(page.get_by_text("did not answer")).to_be_visible()
    server.start()
    expect(page.get_by_role("heading", name="maze running")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.get_by_text("0 workers: the daemon ended without warning")).to_be_visible()

    # Three campaigns cannot all have one of two cores.
    others = [server.create(build("maze.c", "-DDOZES"), max_cores=1) for _ in range(2)]
    page.get_by_role("link", name="Campaigns").click()
    waiting = page.get_by_role("row", name="no worker now: other campaigns have their turn").first
    expect(waiting.locator("[data-title='Runs/s']")).to_have_text("0")
    for each in (path, *others):
        server.api.post(f"{each}/stop").raise_for_status()
    expect(cells("Health")).to_have_text(["–"] * 3)  # noqa: RUF001
    assert len(set(page.locator("td.main > a").all_inner_texts())) == 3
    ignore_errors(page, LOST_CONNECTION)


def test_trends_and_more_events_than_one_page(page, server, build):
    for revision, flags in (("monday", ["-DSHALLOW"]), ("tuesday", [])):
        Path(seeds_for("S"), "seed0").write_bytes(b"S")
        path, bugs = push(server, build("nightly.c", *flags), "S", project="p", revision=revision)
    for number in range(110):
        server.api.patch(f"/bugs/{bugs['abort']['id']}", json={"note": str(number)})
    sign_in(page, server, view=path)
    expect(page.get_by_text("Each grey line is a new build.")).to_be_visible()
    page.get_by_role("link", name="Events", exact=True).click()
    expect(page.get_by_role("listitem")).to_have_count(100)
    page.get_by_role("link", name="Earlier").click()
    stored = [each for each in server.all("/events") if each["type"] != "stats"]
    expect(page.get_by_role("listitem")).to_have_count(len(stored) - 100)
    expect(page.get_by_role("listitem").last).to_contain_text(re.compile(r"\d{4}, .*starting"))

    for link in ("Trends", "Projects"):
        page.get_by_role("link", name=link).click()
        expect(page.locator("[data-title=Build]")).to_have_text(["tuesday", "monday"])
        expect(page.locator("[data-title='Open bugs']")).to_have_text(["0", "1"])
        expect(page.get_by_role("img", name="Edges by build")).to_be_visible()
    page.get_by_role("link", name="By week").click()
    expect(page.locator("[data-title='Week of']").first).to_have_text(
        re.compile(r"\d{4}-\d\d-\d\d")
    )
    server.api.post("/builds", json={"command": ["/bin/true"], "name": "nightly", "project": "p"})
    page.get_by_role("link", name="Campaigns").click()
    expect(page.get_by_role("row", name="nightly")).to_contain_text("push refused")


def test_tokens_in_links_and_in_other_tabs(page, serve):
    server = serve(token="q83v/Ej+RW(e)JC%41==")
    sign_in(page, server, quote(server.token, safe=""), "/bugs")
    expect(page.get_by_text("There are no bugs to show.")).to_be_visible()
    assert page.url.endswith("#/bugs")
    other = page.context.new_page()
    sign_in(other, server, "stale")
    expect(other.get_by_text("so you are still KRAKEN_TOKEN")).to_be_visible()
    button(other, "Sign out").click()
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("does not accept")
    expect(page.get_by_label("Token")).to_be_focused()
    assert accessibility_violations(page) == []
    page.get_by_label("Token").fill(server.token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Bugs of all campaigns")).to_be_visible()
    ignore_errors(page, "status of 401")
