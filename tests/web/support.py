from playwright.sync_api import expect

from tests.support import ROOT

AXE = ROOT / "web/node_modules/axe-core/axe.min.js"
# Chromium words this in many ways, depending on how far a request had got when the daemon died.
LOST_CONNECTION = "net::ERR_|WebSocket connection to"


def sign_in(page, server, token=None, view="/"):
    page.goto(f"{server.url}/#{view}#token={token or server.token}")
    expect(page.get_by_role("heading", level=1)).to_be_visible()
    expect(page.locator(".who")).to_be_attached()


def ignore_errors(page, pattern):
    """Names failed requests that a test expects, whether Chromium has logged them yet or not."""
    page.expected_errors.append(pattern)


def accessibility_violations(page):
    expect(page.get_by_text("Loading…").filter(visible=True)).to_have_count(0)
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    return [
        (page.url, found["id"], [node["html"] for node in found["nodes"]])
        for found in page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    ]


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def hold_answers(page, pattern, method):
    """Lets such requests take effect. Returns their routes and answers, which the test delivers."""
    held = []

    def hold(route):
        if route.request.method == method:
            held.append((route, route.fetch()))
        else:
            route.fallback()

    page.route(pattern, hold)
    return held


def next_held(page, held):
    for _ in range(2400):
        if held:
            return held.pop(0)
        page.wait_for_timeout(50)  # Playwright calls handlers only while it is waited on.
    raise AssertionError("No such request was sent.")


def tab_to(page, locator):
    """Presses Tab until that element has the focus."""
    locator.wait_for()
    for _ in range(100):
        if locator.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {locator}.")
