from contextlib import contextmanager

import pytest

from tests.support.system import program

# The browser can reach the test's own server and nothing else.
ARGUMENTS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-ipc-flooding-protection",
]


@pytest.fixture
def chromium():
    """Opens a URL in Chromium for the length of a `with`, and gives Playwright's page."""
    executable = program("chromium")
    from playwright.sync_api import sync_playwright

    @contextmanager
    def visit(url):
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=executable, args=ARGUMENTS)
            tab = browser.new_page()
            tab.goto(url)
            yield tab
            browser.close()

    return visit
