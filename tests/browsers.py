"""Pages in real browsers. A test fails if its page logs an error, throws, or asks for another site."""

import shutil
import socket
import threading

import pytest

_QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--enable-unsafe-swiftshader"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


def _program(name):
    return shutil.which(name) or pytest.skip(f"There is no {name} on PATH.")


@pytest.fixture(scope="module")
def chromium():
    program, api = _program("chromium"), pytest.importorskip("playwright.sync_api")
    with (
        api.sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_QUIET) as browser,
    ):
        yield browser


@pytest.fixture
def firefox(tmp_path):
    """Through Firefox's own protocol, since Playwright needs commands that the ESR lacks."""
    program, api = _program("firefox-esr"), pytest.importorskip("marionette_driver.marionette")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    browser = api.Marionette(port=port, bin=program, headless=True, workspace=str(tmp_path), gecko_log=str(tmp_path))
    browser.start_session()
    yield browser
    browser.cleanup()


class Tab:
    """Every file is opened under one name, so that Chromium compiles Plotly once, and not for each page."""

    def __init__(self, page, file):
        self.page, self.file, self.faults, self.own = page, file, [], ()
        page.on("console", lambda message: message.type == "error" and self.faults.append(message.text))
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(self.own) or self.faults.append(sent.url))

    def open(self, place, width=1280, height=900):
        address = place if isinstance(place, str) else shutil.copyfile(place, self.file).as_uri()
        self.own = address.partition("?")[0], "data:"
        self.page.set_viewport_size({"width": width, "height": height})
        self.page.goto(address)
        return self.page


@pytest.fixture(scope="module")
def tab(chromium, tmp_path_factory):
    return Tab(chromium.new_page(), tmp_path_factory.mktemp("tab") / "page.html")


@pytest.fixture
def visit(tab):
    """Loads a file or an address afresh."""
    tab.faults.clear()
    yield tab.open
    assert tab.faults == []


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
