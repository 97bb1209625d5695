"""Fixtures that open pages in real browsers. A test fails if its page logs an error, throws, or asks for another site."""

import shutil
import threading

import pytest

_QUIET = [
    *("--disable-quic", "--no-first-run", "--enable-unsafe-swiftshader"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


@pytest.fixture(scope="module")
def playwright():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright


def _program(name):
    return shutil.which(name) or pytest.skip(f"There is no {name} on PATH.")


@pytest.fixture(scope="module")
def chromium(playwright):
    with playwright.chromium.launch(executable_path=_program("chromium"), args=_QUIET) as browser:
        yield browser


@pytest.fixture(scope="module")
def firefox(playwright):
    with playwright.firefox.launch(channel="moz-firefox", executable_path=_program("firefox-esr")) as browser:
        yield browser


@pytest.fixture
def visit(request):
    """Opens a file or an address."""
    contexts, faults = [], []

    def open_page(place, width=1280, height=900, browser="chromium"):
        address = place if isinstance(place, str) else place.as_uri()
        own = address.partition("?")[0], "data:"
        contexts.append(request.getfixturevalue(browser).new_context(viewport={"width": width, "height": height}))
        page = contexts[-1].new_page()
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def playground():
    """Starts a playground's server in this process."""
    from gradfit.teaching.play.points import opening_points
    from gradfit.teaching.play.server import PlaygroundServer

    running = []

    def start(*data, **options):
        server = PlaygroundServer(opening_points([str(path) for path in data], options))
        running.append((server, thread := threading.Thread(target=server.serve)))
        thread.start()
        return server

    yield start
    for server, thread in running:
        server.stop()
        thread.join()
