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


class Phone(Tab):
    """360 pixels wide, with the touches of a finger."""

    def __init__(self, browser, file):
        super().__init__(browser.new_page(has_touch=True, is_mobile=True), file)
        self.session = self.page.context.new_cdp_session(self.page)

    def open(self, place):
        return super().open(place, 360, 700)

    def touch(self, kind, *place):
        points = [dict(zip("xy", place, strict=True))] if place else []
        self.session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})

    def swipe(self, x, y, right, down, hold=0):
        """The finger rests before it lifts, so that the page does not roll on."""
        self.touch("Start", x, y)
        self.page.wait_for_timeout(hold)
        for share in (0.4, 0.7, 1):
            self.touch("Move", x + share * right, y + share * down)
        self.page.wait_for_timeout(120)
        self.touch("End")

    def middle(self, selector):
        box = self.page.locator(selector).bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.fixture(scope="module")
def shared_phone(chromium, tmp_path_factory):
    return Phone(chromium, tmp_path_factory.mktemp("phone") / "page.html")


@pytest.fixture
def phone(shared_phone):
    shared_phone.faults.clear()
    yield shared_phone
    assert shared_phone.faults == []


def labels_cover_no_chart(page):
    """Titles, remarks and keys stand above the area in which a chart draws, and within the screen."""
    return page.evaluate("""() => ["fit", "contours", "cost"].every((id) => {
      const area = byId(id).querySelector(".nsewdrag").getBoundingClientRect();
      const texts = [...byId(id).querySelectorAll(".annotation-text")].slice(0, 2);
      const boxes = texts.map((text) => text.getBoundingClientRect());
      const apart = boxes[0].right <= boxes[1].left || boxes[0].bottom <= boxes[1].top + 1;
      return apart && boxes.every((box) => box.bottom <= area.top + 1 && box.left >= 0 && box.right <= innerWidth);
    })""")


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
