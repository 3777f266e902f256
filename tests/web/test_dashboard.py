import gzip
import re
import signal
import subprocess
from pathlib import Path

import httpx
from playwright.sync_api import expect

from kraken_server.util.system import native_path
from tests.support import TARGETS, wait_for, write_seeds
from tests.web.support import (
    LOST_CONNECTION,
    accessibility_violations,
    button,
    ignore_errors,
    sign_in,
    tab_to,
)

HOSTILE = "<img src=x onerror=alert(1)>"


def curve_of(page):
    label = page.get_by_role("img", name="Coverage curve").get_attribute("aria-label")
    return [int(number) for number in re.findall(r"\d+", label.replace(",", ""))]


def stages_table(page):
    return page.locator(".card", has_text="Search stages").get_by_role("table")


def test_from_the_form_to_a_bug_and_through_a_restart(page, server, build, tmp_path):
    sign_in(page, server)
    page.get_by_role("link", name="start one").click()
    page.get_by_label("Target").set_input_files(build("guarded.c"))
    page.get_by_label("Core ceiling").fill("1")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("heading", name="guarded running")).to_be_visible()
    path = page.url.partition("#")[2]
    points, edges = curve_of(page)

    # Only these seeds lead any further.
    seeds = write_seeds(tmp_path / "seeds", b"open sesame", b"open sesame!")
    server.api.post(f"{path}/seeds", json={"seeds": [str(seeds)]}).raise_for_status()
    page.get_by_role("link", name="abort in").first.wait_for()
    wait_for(lambda: curve_of(page)[0] > points and curve_of(page)[1] > edges)

    server.stop(signal.SIGKILL)
    expect(page.get_by_role("status")).to_contain_text("cannot be reached")
    server.start()
    server.api.patch(path, json={"name": "renamed"}).raise_for_status()
    expect(page.get_by_role("status")).to_contain_text("Reconnected")
    expect(page.get_by_role("heading", name="renamed running")).to_be_visible()
    ignore_errors(page, LOST_CONNECTION)

    page.get_by_role("link", name="abort in").first.click()
    expect(page.get_by_label("Source at").first).to_contain_text("abort();")
    expect(page.get_by_label("The report's text")).to_contain_text("Stack:")
    expect(page.get_by_label("The input, in hex")).to_contain_text("6f 70 65 6e")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download", exact=True).click()
    assert Path(download.value.path()).read_bytes() == b"open sesame!"
    for verb, state in (("Pause", "paused"), ("Resume", "running"), ("Stop", "stopped")):
        page.get_by_role("button", name=verb).click()
        expect(page.get_by_role("heading", name=f"renamed {state}")).to_be_visible()


def test_every_view_is_accessible_and_shows_text_as_text(page, server, build):
    target = build("ladder.c")
    path = server.create(
        target, name=HOSTILE, labels=[HOSTILE], project=HOSTILE, until_bug=True, max_cores=1
    )
    server.wait_for_state(path, "finished")
    (bug,) = server.all(f"{path}/bugs")
    server.api.patch(f"/bugs/{bug['id']}", json={"note": HOSTILE}).raise_for_status()
    views = ["", "/bugs", f"/bugs/{bug['id']}", "/map", "/source?file=ladder.h", "/workers"]
    views += ["/trends", "/settings", "/events"]
    sign_in(page, server)
    for scheme, width in (("light", 768), ("dark", 320)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 900})
        for view in ["/", "/new", "/bugs", "/trends", *(path + view for view in views)]:
            page.goto(f"{server.url}/#{view}")
            page.reload()
            expect(page.locator("main")).to_contain_text("Seeds" if view == "/new" else HOSTILE)
            assert accessibility_violations(page) == []
            assert page.locator("main img").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") <= width, view

    page.goto(f"{server.url}/#{path}/map")
    page.get_by_role("link", name="ladder.h").last.wait_for()
    page.get_by_role("img", name="Map of the regions").click(position={"x": 20, "y": 40})
    expect(page.get_by_label("Annotated source")).to_contain_text("climb")
    page.go_back()
    tab_to(page, page.get_by_role("img", name="Map of the regions"))
    page.keyboard.press("ArrowRight")
    expect(page.locator(".map .caption")).to_contain_text("region")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Annotated source")).to_contain_text("climb")


def test_search_stages_show_what_the_engine_counted(page, server, build):
    path = server.create(build("ladder.c"), execs=20_000, max_cores=1)
    server.wait_for_state(path, "finished")
    stages = server.api.get(path).json()["stages"]
    assert any(stage["finds"] for stage in stages)
    sign_in(page, server, view=path)
    table = stages_table(page)
    expect(table).to_contain_text("havoc")
    expect(table.locator("[data-title=Finds]")).to_have_text(
        [f"{stage['finds']:,}" for stage in stages]
    )


def test_search_stages_show_shares_of_time_and_are_hidden_while_empty(page, server, build):
    def replace_stages(route):
        listing = route.fetch().json()
        listing["items"][0]["stages"] = stages
        route.fulfill(json=listing)

    path = server.create(build("ladder.c"), execs=1000, max_cores=1)
    server.wait_for_state(path, "finished")
    stages = []
    page.route(re.compile(r"/api/v1/campaigns\?"), replace_stages)
    page.route_web_socket(re.compile("/events"), lambda socket: None)
    sign_in(page, server, view=path)
    expect(page.get_by_role("heading", name="Latest events")).to_be_visible()
    expect(page.get_by_text("Search stages")).to_have_count(0)

    stages = [
        {"name": "havoc", "runs": 1_500_000, "finds": 1200, "cpu_s": 3},
        {"name": "value_profile", "runs": 40, "finds": 0, "cpu_s": 1},
    ]
    page.reload()
    expect(stages_table(page).get_by_role("cell")).to_have_text(
        ["havoc", "1.5M", "1,200", "75%", "value profile", "40", "0", "25%"]
    )
    assert accessibility_violations(page) == []


def test_errors_appear_at_their_fields(page, server, build, tmp_path):
    def submit(field, words):
        page.get_by_role("button", name="Start").click()
        expect(page.locator(f"#field-{field}-notes")).to_contain_text(words)
        expect(page.locator(f"#field-{field}")).to_be_focused()

    sign_in(page, server, view="/new")
    submit("command", "Choose a file")
    page.get_by_label("Target").set_input_files("/bin/true")
    submit("command", "true is not instrumented")
    expect(page.get_by_role("alert")).not_to_contain_text("sha256")
    page.get_by_label("Path").fill("/bin/true")
    submit("path", "Remove that file")
    button(page, "Remove").click()
    submit("path", "not instrumented")
    page.get_by_label("Path").clear()
    page.get_by_label("Target").set_input_files(build("maze.c", "-DDOZES"))
    page.get_by_label("Duration").fill("10 5")
    submit("duration_s", "10m")
    page.get_by_label("Duration").fill("10m")
    page.get_by_text("More settings").click()
    page.get_by_label("Environment").fill("NO WAY=1")
    page.get_by_text("More settings").click()
    submit("environment", "The name NO WAY has characters that are not allowed")
    page.get_by_label("Environment").clear()
    page.get_by_label("Sanitized twins").set_input_files("/bin/true")
    submit("sanitized", "not instrumented")
    ignore_errors(page, "status of 422")


def test_a_token_sees_only_what_its_role_allows(page, server, build):
    path = server.create(build("ladder.c"), until_bug=True)
    server.wait_for_state(path, "finished")
    (bug,) = server.all(f"{path}/bugs")
    for role, buttons in (
        ("reader", []),
        ("triager", ["Save"]),
        ("operator", ["Resume", "Pause", "Stop", "Save"]),
    ):
        token = server.api.post("/tokens", json={"name": role, "role": role}).json()["token"]
        page.goto("about:blank")
        sign_in(page, server, token, f"{path}/bugs/{bug['id']}")
        page.get_by_label("The input, in hex").wait_for()
        shown = page.locator("main").get_by_role("button").all_inner_texts()
        assert [text for text in shown if "Download" not in text] == buttons


def test_kraken_fuzz_serves_it_too(page, build, out):
    command = ["kraken", "fuzz", "-o", out, "-j1", "--dashboard", build("ladder.c")]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr if line.startswith("dashboard: "))
            page.goto(line.split()[1])
            page.get_by_role("link", name="ladder").first.click()
            page.get_by_role("link", name="abort in climb").first.click()
            expect(page.get_by_label("The input, in hex")).to_contain_text("FUZZ")
            expect(page.get_by_role("button", name="Stop")).to_have_count(0)
            page.goto("about:blank")
        finally:
            process.terminate()
    assert process.returncode == 1


def test_the_page_is_small_and_may_load_nothing_from_elsewhere(server):
    files = Path(native_path("dashboard")).iterdir()
    assert sum(len(gzip.compress(path.read_bytes())) for path in files) < 150_000
    policy = httpx.get(server.url).headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert set(re.findall(r" ([^ ;]+)(?:;|$)", policy)) == {"'none'", "'self'", "'script'"}


def test_from_the_form_to_a_bug_that_needs_options(page, server, build):
    sign_in(page, server)
    page.get_by_role("link", name="start one").click()
    page.get_by_label("Target").set_input_files(build("options/second_file.c"))
    page.get_by_label("Core ceiling").fill("1")
    page.get_by_label("Arguments").fill("--loud @@")
    page.get_by_label("Fuzz options").check()
    page.get_by_label("Options to skip").fill("--loud")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("row", name="abort in")).to_contain_text("needs --rules @@.second")
    server.api.post(f"{page.url.partition('#')[2]}/stop").raise_for_status()

    page.get_by_role("link", name="abort in").first.click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download second file").click()
    assert Path(download.value.path()).read_bytes().startswith(b"include everything")
    second = download.value.suggested_filename
    expect(page.get_by_label("Command for the downloaded input")).to_have_text(
        f"./second_file --rules {second} --loud {second.removesuffix('.second')}"
    )

    page.get_by_role("link", name="Map").click()
    expect(page.get_by_role("row", name="--rules")).to_contain_text("input file")
    expect(page.get_by_role("row", name="--loud")).to_contain_text("It is skipped")
    assert accessibility_violations(page) == []


def test_from_the_form_to_the_verdict_on_a_diff(page, server, build):
    lines = (TARGETS / "records.c").read_text().splitlines()
    hunks = [
        f"@@ -{number - 1},0 +{number} @@\n+{text}\n"
        for number, text in enumerate(lines, 1)
        if text.strip() in ("sink = path[0];", "sink = 0;")
    ]
    heading = "--- a/tests/targets/records.c\n+++ b/tests/targets/records.c\n"
    Path("patch").write_text(heading + "".join(hunks), encoding="utf-16")
    sign_in(page, server, view="/new")
    page.get_by_label("Target").set_input_files(build("records.c"))
    page.get_by_label("Diff").set_input_files("patch")
    page.get_by_label("Core ceiling").fill("1")
    page.get_by_role("button", name="Start").click()
    page.get_by_role("link", name="Changes").click()
    server.api.post(f"/campaigns/{server.all('/campaigns')[0]['id']}/stop").raise_for_status()
    expect(page.get_by_text("1 of 2 changed lines were reached.")).to_be_visible()
    expect(page.get_by_role("row", name="path[0]")).to_contain_text("No harness calls this")
    assert accessibility_violations(page) == []
