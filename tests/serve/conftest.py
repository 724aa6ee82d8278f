import pytest
from playwright.sync_api import expect, sync_playwright

from tests.serve.views import PHONE
from tests.servers import need


@pytest.fixture(scope="module")
def browser():
    program = need("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    login = {"username": "", "password": "t0ken"}
    with browser.new_context(
        viewport=PHONE, timezone_id="Asia/Tokyo", locale="en-GB", http_credentials=login
    ) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors
