import json
import shlex
import socket
import sys
import threading
from http.client import HTTPConnection
from urllib.parse import unquote

import numpy as np
import pytest
from browsers import labels_cover_no_chart
from oracle import TEN_X, TEN_Y
from pytest import approx

import gradfit
from gradfit.options import OPTIMIZERS
from gradfit.teaching.play.race import run_race
from gradfit.teaching.play.server import MOST_BYTES, PlaygroundServer

RACE = {"x": TEN_X, "y": TEN_Y, "rate": 0.01, "steps": 20}
TEN = "x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(TEN_X, TEN_Y, strict=True))


def send(server, path="/race?token={token}", body=RACE, **changes):
    """As the page sends it, but for the headers in `changes`. None leaves one out."""
    own = f"127.0.0.1:{server.port}"
    headers = {name: value for name, value in {"Host": own, "Origin": f"http://{own}", **changes}.items() if value}
    connection = HTTPConnection("127.0.0.1", server.port, timeout=30)
    content = json.dumps(body) if isinstance(body, dict) else body
    connection.request("GET" if body is None else "POST", path.format(token=server.token), content, headers)
    response = connection.getresponse()
    answer = response.status, response.read().decode()
    connection.close()
    return answer


def test_every_optimizer_takes_the_steps_of_fit(playground):
    server = playground()
    for settings in ({"rate": 0.05}, {"rate": 0.05, "standardize": True, "cost": "mse"}, {"own_rates": True}):
        runs = json.loads(send(server, body=RACE | {"optimizers": OPTIMIZERS, "start": [1, -1]} | settings)[1])["runs"]
        options = {"learning_rate": settings.get("rate"), "cost": settings.get("cost"), "steps": 20, "start": [1, -1]}
        for name, run in zip(OPTIMIZERS, runs, strict=True):
            result = gradfit.fit(TEN_X, TEN_Y, optimizer=name, standardize="standardize" in settings, **options)
            assert (run["parameters"], run["cost"]) == (
                result.history.parameters.tolist(),
                result.history.cost.tolist(),
            )


def test_the_server_answers_only_its_own_page(playground):
    server = playground()
    local, other = f"localhost:{server.port}", f"elsewhere.example:{server.port}"
    assert send(server)[0] == send(server, Host=local, Origin=f"http://{local}")[0] == 200
    assert send(server, "/?token={token}", None, Origin=None)[0] == 200
    refused = [
        *(send(server, f"/race{query}") for query in ("", "?token=", "?token={token}x", "?token=%C3%A9")),
        *(send(server, f"/{query}", None, Origin=None) for query in ("", f"?token={playground().token}")),
        *(send(server, Origin=origin) for origin in (None, "null", f"http://{other}", "http://127.0.0.1")),
        send(server, Host=other, Origin=f"http://{other}"),
        send(server, "/?token={token}", None, Host=other, Origin=None),
        send(server, "/?token={token}", None, Origin=f"http://{other}"),
    ]
    assert [status for status, _ in refused] == [403] * 13
    assert not any(server.token in text for _, text in refused)


def test_the_server_listens_on_loopback_only(playground):
    assert playground()._socket.getsockname()[0] == "127.0.0.1"


def test_no_request_can_name_a_file(playground, write):
    server, path = playground(), str(write(TEN))
    assert [send(server, f"{name}?token={{token}}", None)[0] for name in (path, "/page.css", "/../race.py")] == [
        404
    ] * 3
    assert [send(server, body=RACE | extra)[0] for extra in ({"x": path}, {"data": path}, {"cost": path})] == [400] * 3


def test_requests_past_the_limits_are_refused(playground):
    server, most = playground(), (-np.random.default_rng(0).uniform(1e-100, 9e-100, (2, 2000))).tolist()
    assert "runs" in json.loads(send(server, body=RACE | {"x": most[0], "y": most[1]})[1])
    assert send(server, body=b" " * (MOST_BYTES + 1))[0] == 413
    assert send(server, body=iter([b" " * MOST_BYTES, b" "]))[0] == 413  # in chunks, with no length stated
    for body in (b"{", b'{"cost": "\xff"}', RACE | {"steps": 5001}, RACE | {"x": [1] * 2001}, RACE | {"rate": 0}):
        assert send(server, body=body)[0] == 400


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"x": [1, 1], "y": [1, 2]}, "two points at different places"),
        ({"x": [], "y": []}, "two points"),
        ({"y": [1, 2]}, "10"),
        ({"start": [1e300, 0]}, "so far off"),
        ({"rate": 1e300}, None),
        ({"y": [0] * 10}, None),
        ({"x": [0, 1], "y": [0, 1], "start": [0, 1], "standardize": True}, None),
    ],
)
def test_awkward_points_get_runs_or_a_reason(playground, change, reason):
    status, text = send(playground(), body=RACE | change)
    assert status == 200
    answer = json.loads(text)
    assert reason in answer["error"] if reason else "null" not in json.dumps(answer["contours"])


def test_the_command_prints_its_address_and_opens_a_browser_unless_told_not_to(command, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    monkeypatch.setattr("threading.Thread.start", lambda thread: thread.run())
    monkeypatch.setattr(PlaygroundServer, "serve", lambda server: server._socket.close())
    assert command("play", "--no-browser")[0] == 0 and opened == []
    status, printed, _ = command("play")
    assert status == 0 and opened[0].startswith("http://127.0.0.1:") and opened[0] in printed.split()


def test_the_command_says_why_it_cannot_start(command, write, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another --port" in command("play", "--port", taken.getsockname()[1])[2]
    assert "--target applies only to a table" in command("play", "--target", "y")[2]
    assert "Error" in command("play", write("x,y\n1,2\n1,3\n1,5\n"), "--no-browser")[2]
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "gradfit.teaching.play.server")
    assert "gradfit[play]" in command("play")[2]


class Player:
    """The page, as someone with a mouse uses it."""

    def __init__(self, page):
        self.page = page
        self.surface(False)
        self.rows()

    def rows(self):
        self.page.wait_for_selector("main[aria-busy=false]")
        return [line.split("\t") for line in self.page.inner_text("#runs").splitlines()]

    def figures(self, step):
        self.rows()
        self.page.fill("#step", str(step))
        return [float(cell) for cell in self.rows()[0][1:4]]

    def surface(self, drawn):
        """Without a graphics card, each drawing of the surface takes a second."""
        self.page.evaluate("drawn => { window.real ??= drawSurface; drawSurface = drawn ? real : () => {}; }", drawn)

    def pixel(self, chart, x, y):
        box = self.page.locator(f"#{chart} .nsewdrag").bounding_box()
        (left, right), (bottom, top) = (self.page.evaluate(f"byId('{chart}').layout.{a}axis.range") for a in "xy")
        across, down = (x - left) / (right - left), (top - y) / (top - bottom)
        return box["x"] + box["width"] * across, box["y"] + box["height"] * down

    def drag(self, source, destination):
        self.page.mouse.move(*self.pixel("fit", *source))
        self.page.mouse.down()
        self.page.mouse.move(*self.pixel("fit", *destination), steps=2)
        self.page.mouse.up()
        self.rows()

    def points(self):
        self.rows()
        with self.page.expect_download():
            self.page.click("#download")
        lines = unquote(self.page.get_attribute("#download", "href")).splitlines()[1:]
        return np.array([line.split(",") for line in lines], float).T

    def value(self, name):
        self.rows()
        return float(self.page.input_value(name))


def figures_of(result):
    return approx([result.intercept, *result.coefficients, result.cost], rel=1e-7)


def test_the_page_shows_the_numbers_of_fit_as_the_points_the_start_and_the_rate_move(playground, visit, write, command):
    player = Player(page := visit(playground(write(TEN)).address))
    page.fill("#rate-value", "0.01")
    assert player.figures(1)[:2] == [0.0111, 0.02055]

    player.drag((1.6, 1.1), (1.7, 0.3))
    page.mouse.click(*player.pixel("fit", 1.1, 1.5))
    player.rows()
    page.mouse.dblclick(*player.pixel("fit", 0.8, 0.7))
    x, y = player.points()
    assert x == approx([*TEN_X[1:4], 1.7, *TEN_X[5:], 1.1], abs=0.02)
    assert y == approx([*TEN_Y[1:4], 0.3, *TEN_Y[5:], 1.5], abs=0.02)

    page.mouse.click(*player.pixel("contours", -0.5, 0.9))
    start = [player.value("#intercept"), player.value("#slope")]
    assert start == approx([-0.5, 0.9], abs=0.02)
    page.fill("#rate", "0.7")
    rate = player.value("#rate-value")
    assert player.figures(100) == figures_of(gradfit.fit(x, y, learning_rate=rate, steps=100, start=start))

    write("x,y\n" + "".join(f"{a},{b}\n" for a, b in zip(x, y, strict=True)), "points.csv")
    printed = command(*shlex.split(page.inner_text("#command"))[1:])[1]
    assert all(cell in printed for cell in player.rows()[0][1:4])

    page.fill("#rate", "0.85")
    assert player.rows()[0][-1] == "diverges"
    assert "above the stable limit" in page.get_attribute("#rate", "aria-valuetext")
    page.fill("#rate-value", "1e40")  # far off every chart, which must log no error
    player.rows()
    player.surface(True)
    assert player.figures(3)[2] > 1e200
    page.wait_for_function("() => byId('surface').data?.at(-1).z[0] > 1e200")
    page.locator("#surface canvas").first.wait_for()


def test_the_line_can_be_set_by_hand_and_the_optimizers_raced_on_a_standardized_column(playground, visit, write):
    player = Player(page := visit(playground(write(TEN)).address))
    x, y, left = np.array(TEN_X), np.array(TEN_Y), page.evaluate("handles().x[0]")
    player.drag((left, 0), (left, 1.4))
    intercept, slope, cost = player.figures(0)
    assert intercept + slope * left == approx(1.4, abs=0.02)
    assert cost == approx(np.mean((intercept + slope * x - y) ** 2) / 2)
    assert page.evaluate("byId('fit').data[0].y.slice(0, 2)") == approx([y[0], intercept + slope * x[0]])

    page.check("#standardize")
    player.rows()
    page.mouse.click(*player.pixel("contours", 0.5, 0.4))
    intercept, slope = player.value("#intercept"), player.value("#slope")
    assert [intercept + slope * x.mean(), slope * x.std()] == approx([0.5, 0.4], abs=0.02)
    page.fill("#steps", "3")
    page.click("#race")
    page.locator("#step-value", has_text="3 of 3").wait_for()
    options = {"learning_rate": player.value("#rate-value"), "steps": 3, "start": [intercept, slope]}
    for name, row in zip(OPTIMIZERS, player.rows()[:-1], strict=True):
        assert list(map(float, row[1:4])) == figures_of(gradfit.fit(x, y, optimizer=name, standardize=True, **options))
    player.surface(True)
    page.fill("#step", "2")
    page.wait_for_function("() => byId('surface').data?.length === 3 + 2 * 6")
    player.surface(False)

    page.fill("#steps", "0")
    page.locator("#message", has_text="Steps").wait_for()


def test_a_wide_table_opens_on_its_closest_column_and_fits_a_phone(playground, visit, write):
    name, random = "<b>a&b</b>", np.random.default_rng(0).normal(size=(30, 3))
    table = write(f"noise,{name},y\n" + "".join(f"{a},{b},{b + c / 9}\n" for a, b, c in random))
    player = Player(page := visit(playground(table, target="y").address, 390, 760))
    assert name in page.text_content("#fit")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate("byId('cost').getBoundingClientRect().bottom") <= 760
    assert page.locator("#command span").evaluate_all("all => all.map(part => part.getClientRects().length)") == [1] * 3
    page.select_option("#feature", label="noise")
    assert float(player.rows()[-1][2]) == approx(np.polyfit(random[:, 0], random[:, 1] + random[:, 2] / 9, 1)[0])


def test_on_a_phone_a_swipe_scrolls_a_tap_adds_and_a_held_point_moves(playground, phone, write):
    player = Player(page := phone.open(playground(write(TEN)).address))
    assert page.locator("#step").bounding_box()["width"] > 300
    for chart, place in (("fit", (1.6, 1.1)), ("fit", (1.1, 1.5)), ("contours", (-0.5, 0.9))):
        phone.swipe(*player.pixel(chart, *place), 0, -60)
        assert page.evaluate("scrollY") > 0
        page.evaluate("scrollTo(0, 0)")
    assert page.evaluate("[points.x, points.y, start()]") == [TEN_X, TEN_Y, [0, 0]]

    page.touchscreen.tap(*player.pixel("fit", 1.1, 1.6))
    player.rows()
    phone.swipe(*player.pixel("fit", 1.6, 1.1), 0, 25, hold=450)
    player.rows()
    page.touchscreen.tap(*player.pixel("contours", -0.5, 0.9))
    assert [player.value("#intercept"), player.value("#slope")] == approx([-0.5, 0.9], abs=0.05)
    x, y = page.evaluate("[points.x, points.y]")
    assert (len(x), x[-1], y[-1]) == approx((11, 1.1, 1.6), abs=0.05)
    assert y[4] < 0.8 and y[:4] + y[5:10] == TEN_Y[:4] + TEN_Y[5:] and page.evaluate("scrollY") == 0

    page.fill("#steps", "2")
    page.tap("#race")
    page.locator("#step-value", has_text="2 of 2").wait_for()
    controls, contours = (page.locator(part).bounding_box() for part in (".controls", "#contours"))
    assert controls["y"] + controls["height"] <= contours["y"] <= 700 - contours["height"]
    assert len(player.rows()) == 7 and labels_cover_no_chart(page)
    page.fill("#steps", "0")
    page.locator("#message").wait_for()
    limit, message = (page.locator(part).bounding_box() for part in ("#limit", "#message"))
    assert message["y"] >= limit["y"] + limit["height"] - 1


def test_the_keyboard_alone_adds_moves_and_deletes_points_and_edits_are_kept_and_undone(playground, visit, write):
    player = Player(page := visit(playground(write(TEN)).address))

    def tab_to(name, key="Tab"):
        assert any(page.keyboard.press(key) or page.get_attribute(":focus", "id") == name for _ in range(40))

    def slope():
        return float(player.rows()[-1][2])

    tab_to("point")
    page.keyboard.type("3")
    tab_to("point-y")
    page.keyboard.type("-2.5")
    tab_to("add")
    page.keyboard.press("Enter")
    page.keyboard.type("9")
    tab_to("point-y")
    page.keyboard.type("4")
    tab_to("point", "Shift+Tab")
    page.keyboard.type("1")
    tab_to("remove")
    page.keyboard.press("Space")
    x, y = [*TEN_X, 9], [*TEN_Y[:2], -2.5, *TEN_Y[3:], 4]
    assert slope() == approx(np.polyfit(x[1:], y[1:], 1)[0])
    assert page.evaluate("byId('fit').layout.xaxis.range[1]") > 9

    page.reload()
    player = Player(page)
    assert slope() == approx(np.polyfit(x[1:], y[1:], 1)[0])
    page.keyboard.press("Control+z")
    assert slope() == approx(np.polyfit(x, y, 1)[0])


def test_the_rate_and_the_axes_follow_and_racers_on_one_line_are_told_apart(playground, visit):
    player = Player(page := visit(playground().address))
    page.fill("#rate-value", page.inner_text("#limit").split()[-1])
    assert player.value("#rate-value") == 0.3229 and player.rows()[0][-1] != "diverges"
    page.fill("#rate-value", "0.33")
    for _ in range(2):
        player.rows()
        page.click("#standardize")
        assert player.rows()[0][-1] == "diverges"
    assert player.value("#rate-value") == 0.33

    def width():
        player.rows()
        return np.ptp(page.evaluate("byId('contours').layout.xaxis.range"))

    first = width()
    page.fill("#intercept", "100")
    assert width() > 100
    page.fill("#intercept", "1")
    assert width() < 2 * first

    page.fill("#rate-value", "0.05")
    player.rows()
    page.check("#standardize")
    page.check("[value=momentum]")
    player.rows()
    player.surface(True)
    page.fill("#step", "5")
    page.locator("#surface .annotation", has_text="momentum").wait_for()
    for chart in ("contours", "surface"):
        under, over = page.evaluate(f"byId('{chart}').data.filter((trace) => trace.name).map((trace) => trace.line)")
        assert under["width"] >= over["width"] + 3 and under["color"] != over["color"]
        assert "●gd" in page.text_content(f"#{chart}") and "●momentum" in page.text_content(f"#{chart}")


def test_a_slow_server_gets_a_sign_and_the_last_choice_of_feature_shows(playground, visit, write, monkeypatch):
    table = write(
        "small,large,y\n" + "".join(f"{x},{1000 + 100 * x * x},{y}\n" for x, y in zip(TEN_X, TEN_Y, strict=True))
    )
    player = Player(page := visit(playground(table, target="y").address))
    page.select_option("#feature", label="small")
    player.rows()
    answering = threading.Event()
    monkeypatch.setattr("gradfit.teaching.play.server.run_race", lambda race: answering.wait(20) and run_race(race))
    page.select_option("#feature", label="large")
    page.select_option("#feature", label="small")
    page.locator("#waiting", has_text="Waiting").wait_for()
    answering.set()
    assert float(player.rows()[-1][2]) == approx(28 / 55) and not page.is_visible("#waiting")
    low, high = page.evaluate("byId('fit').layout.xaxis.range")
    assert -1 < low < min(TEN_X) < max(TEN_X) < high < 4 and page.text_content("#fit .xtitle") == "small"


def test_both_pages_work_in_firefox(playground, firefox, write, tmp_path):
    from marionette_driver import Wait

    def shows(selector, text):
        return Wait(firefox, 20).until(lambda _: text in firefox.find_element("css selector", selector).text)

    firefox.navigate(playground(write(TEN)).address)
    assert shows("#runs", "0.50909091")  # the best slope, 28/55
    (rate := firefox.find_element("id", "rate-value")).clear()
    rate.send_keys("0.01")
    assert shows("#command", "--learning-rate 0.01 ")
    firefox.find_element("id", "next").click()
    assert shows("#runs", "0.0111 0.02055")
    firefox.find_element("id", "contours").click()
    assert shows("#command", "--start=")

    gradfit.fit(TEN_X, TEN_Y, learning_rate=0.01, steps=1).report(path := tmp_path / "fit.html")
    firefox.navigate(path.as_uri())
    firefox.find_element("id", "play").click()
    assert shows("#figures", "intercept 0.0111")
    assert len(firefox.find_elements("css selector", "#contours .scatterlayer .trace")) > 12
