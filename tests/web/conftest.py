import re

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
def new_page(browser):
    """Opens a page for another user. The test fails if the page has an unexpected error."""
    pages = []

    def open_page():
        page = browser.new_context(viewport={"width": 1280, "height": 900}).new_page()
        page.set_default_timeout(120_000)
        page.errors, page.expected_errors = [], []
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("console", lambda entry: entry.type == "error" and page.errors.append(entry.text))
        pages.append(page)
        return page

    yield open_page
    errors = [
        error
        for page in pages
        for error in page.errors
        if not any(re.search(pattern, error) for pattern in page.expected_errors)
    ]
    for page in pages:
        page.context.close()
    assert errors == []


@pytest.fixture
def page(new_page):
    return new_page()
