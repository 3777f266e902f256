from playwright.sync_api import expect

from tests.coverage.conftest import SEEDS, line_of, make_notes
from tests.support import write_seeds
from tests.web.support import accessibility_violations, sign_in


def test_from_a_suggestion_to_a_seed_and_to_the_project(page, server, tmp_path):
    make_notes()
    seeds = [str(write_seeds(tmp_path / "seeds", *SEEDS))]
    shared = {
        "project": "notes",
        "execs": 1,
        "max_cores": 1,
        "source_root": str(tmp_path / "notes"),
    }
    path = server.create(tmp_path / "fuzz_parse", seeds=seeds, **shared)
    server.wait_for_state(path, "finished")
    sign_in(page, server)
    page.goto(f"{server.url}/#{path}/map")
    suggestions = page.get_by_label("The suggestions")
    expect(suggestions).to_contain_text("No target calls notes_format_twice")
    checksum = suggestions.get_by_role("listitem").filter(has_text="right checksum")
    checksum.get_by_role("button", name="Dismiss").click()
    expect(checksum).to_have_count(0)
    page.get_by_role("link", name="Dismissed too").click()
    expect(checksum.get_by_role("button", name="Restore")).to_be_visible()

    (tmp_path / "mine").write_bytes(b"t\0\0\0SECTION" + bytes(5))
    page.get_by_label("Inputs", exact=True).set_input_files(tmp_path / "mine")
    page.get_by_label("Line to reach").fill(f"parse.c:{line_of('the goal')}")
    page.get_by_role("button", name="Run them").click()
    expect(page.get_by_role("listitem").filter(has_text="mine")).to_contain_text("data[11] == 200")
    assert accessibility_violations(page) == []

    make_notes("-DAGAIN", "-O1")
    more = [str(write_seeds(tmp_path / "more", b"n" + bytes(15)))]
    settings = {"command": [str(tmp_path / "fuzz_parse")], "seeds": more, **shared}
    server.api.post(f"{path}/builds", json=settings).raise_for_status()
    server.wait_for_state(path, "finished")
    page.get_by_label("Since").select_option("previous")
    page.get_by_role("link", name=str(line_of("the number")), exact=True).click()
    expect(page.get_by_label("Annotated source")).to_contain_text("the number")

    server.wait_for_state(server.create(tmp_path / "fuzz_format", **shared), "finished")
    page.goto(f"{server.url}/#/trends")
    page.get_by_role("link", name="Coverage", exact=True).click()
    expect(page.get_by_role("img", name="Map of the lines")).to_be_visible()
    expect(suggestions).to_contain_text("notes_set_verbose")
    expect(suggestions).not_to_contain_text("notes_format_twice")
    assert accessibility_violations(page) == []
    page.get_by_role("link", name="format.c", exact=True).click()
    expect(page.get_by_label("Annotated source")).to_contain_text("width_of")
