"""Signing in at a provider, administration and reports, in the dashboard."""

import re

from playwright.sync_api import expect

from tests.support import wait_for
from tests.teams.support import make_team
from tests.web.support import (
    LOST_CONNECTION,
    accessibility_violations,
    button,
    card,
    ignore_errors,
    sign_in,
)


def sign_in_at_provider(page, login=None):
    """Without a login, the provider remembers the last one."""
    page.get_by_role("link", name="Sign in at 127.0.0.1").click()
    if login:
        page.get_by_placeholder("Enter any login").fill(login)
        page.get_by_placeholder("and password").fill("any")
        button(page, "Sign-in").click()
        button(page, "Continue").click()


def test_single_sign_on(new_page, serve, provider, build):
    def browse(view):
        page = new_page()
        # The provider's own pages ask for a font on the internet.
        page.route(re.compile("^https:"), lambda route: route.fulfill(body=""))
        page.goto(f"{server.url}/#{view}")
        return page

    server = serve("--sign-on", provider.write_file())
    shop, _ = (make_team(server, name, build("ladder.c")) for name in ("shop", "bank"))
    page = browse("/bugs?status=open")
    sign_in_at_provider(page)
    expect(page.get_by_role("alert")).to_contain_text("does not answer properly")
    assert accessibility_violations(page) == []

    provider.redirect_url = f"{server.url}/sign-on/callback"
    provider.start()
    wait_for(lambda: server.client(provider.sign()).get("/whoami").is_success)
    sign_in_at_provider(page, "shop-dev")
    expect(page.locator(".who")).to_have_text("shop-dev@example.test · triager")
    assert page.url == f"{server.url}/#/bugs?status=open"
    expect(page.locator("td.main > a")).to_have_count(1)
    token = page.evaluate("Object.values(localStorage).find((each) => each.startsWith('kraken_'))")
    server.client(token).patch(f"/bugs/{shop.bug['id']}", json={"note": "Seen."})
    page.locator("td.main > a").click()
    expect(card(page, "History")).to_contain_text("shop-dev@example.test")
    button(page, "Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert server.client(token).get("/whoami").status_code == 401

    provider.write_file(session="3s")
    server.restart()
    sign_in_at_provider(page)
    expect(page.get_by_role("alert")).to_have_text("Your session has ended. Sign in again.")
    ignore_errors(page, f"status of 40[14]|{LOST_CONNECTION}")

    stranger = browse("/")
    sign_in_at_provider(stranger, "sales")
    expect(stranger.get_by_role("alert")).to_contain_text("sales@example.test has no role")
    stranger.goto(f"{server.url}/sign-on/callback?code=stolen&state=guessed")
    expect(stranger.get_by_role("alert")).to_contain_text("in another browser")
    ignore_errors(stranger, "status of 404")


def test_administration_and_a_report(page, new_page, serve, build, receiver, tmp_path):
    server = serve("--webhook-host", receiver.host)
    shop = make_team(server, "shop", build("ladder.c"))
    make_team(server, "bank", build("ladder.c"))
    sign_in(page, server, view="/admin")
    page.get_by_label("Name").fill("lead")
    page.get_by_label("Role").select_option("operator")
    page.get_by_label("Projects").fill("shop")
    page.get_by_label("Lifetime").fill("soon")
    button(page, "Create").click()
    expect(page.get_by_role("alert")).to_contain_text("Give each number a unit")
    page.get_by_label("Lifetime").fill("90d")
    button(page, "Create").click()
    secret = page.locator(".secret").inner_text()
    assert accessibility_violations(page) == []
    page.get_by_role("link", name="Shares and quotas").click()
    page.get_by_label("Project", exact=True).fill("shop")
    page.get_by_label("Disk quota").fill("1G")
    button(page, "Save").click()
    expect(page.get_by_text("of 1,024 MiB")).to_be_visible()
    assert accessibility_violations(page) == []

    lead = new_page()
    sign_in(lead, server, secret, "/admin/webhooks")
    expect(lead.get_by_role("link", name="Tokens")).to_have_count(0)
    lead.get_by_label("URL").fill(f"http://{receiver.host}/<b>")
    button(lead, "Create").click()
    expect(lead.locator(".secret")).to_contain_text("whsec_")
    shop.api.patch(f"/bugs/{shop.bug['id']}", json={"note": "<b>Again</b>"})
    wait_for(lambda: receiver.messages)
    lead.get_by_role("link", name="Show").click()
    expect(card(lead, "Deliveries")).to_contain_text("bug.updated")
    assert accessibility_violations(lead) == []
    lead.get_by_role("link", name="Audit trail").click()
    expect(lead.locator("tbody tr").first).to_contain_text("<b>Again</b>")
    expect(lead.locator("main")).not_to_contain_text("bank")
    assert accessibility_violations(lead) == []

    lead.get_by_role("link", name="Projects").click()
    lead.get_by_role("link", name="Report").click()
    expect(card(lead, "Coverage by build")).to_contain_text("shop-revision")
    assert accessibility_violations(lead) == []
    with lead.expect_download() as download:
        button(lead, "CSV").click()
    assert '"builds","shop-revision"' in download.value.path().read_text()
    lead.emulate_media(media="print")
    expect(button(lead, "Print")).to_be_hidden()
    expect(lead.get_by_role("columnheader", name="Overdue")).to_be_visible()

    page.get_by_role("link", name="Tokens").click()
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Revoke lead").click()
    expect(lead.get_by_role("alert")).to_contain_text("It may have been revoked.")
    ignore_errors(lead, "status of 401")
