import pytest
from playwright.sync_api import expect

from benchmarks.browser import chromium

expect.set_options(timeout=120_000)


# Playwright keeps an event loop running, which must be gone before any asyncio test.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A browser page. The test fails if it leaves any console error in `page.errors`."""
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.errors = []
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("console", lambda entry: entry.type == "error" and page.errors.append(entry.text))
        yield page
        assert page.errors == []
