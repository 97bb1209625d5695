import html
import json
import re

import numpy as np
import pytest
from browsers import labels_cover_no_chart
from oracle import TEN_X, TEN_Y
from plotly.offline import get_plotlyjs
from scipy import sparse

import gradfit

CHARTS = ("#fit", "#contours", "#cost")


@pytest.fixture(scope="module")
def three_points(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "fit.html"
    gradfit.fit([1, 2, 4], [2, 4, 7], learning_rate=0.01, cost="ssr", steps=10).report(path)
    return path


@pytest.fixture
def without_plots(monkeypatch):
    """Matplotlib's pictures take nearly all the time that a report does."""
    monkeypatch.setattr("gradfit.teaching.report.choose_panels", lambda *_: [])


def drawings(page):
    return [page.inner_html(f"{chart} .scatterlayer") for chart in CHARTS]


def all_differ(before, after):
    return all(one != other for one, other in zip(before, after, strict=True))


def recorded(path):
    return json.loads(re.search('<script id="recorded".*?>(.*?)</script>', path.read_text("utf-8"))[1])


def test_the_step_slider_moves_all_three_charts_through_the_textbook_numbers(visit, three_points):
    page = visit(three_points)
    assert page.inner_text("#figures").split() == "cost 69 · intercept 0 · x 0".split()  # noqa: SIM905
    before = drawings(page)
    page.fill("#step", "1")
    assert all_differ(before, drawings(page))
    assert re.findall(r"[\d.]+", page.inner_text("#figures")) == ["19.5788", "0.26", "0.76"]


def test_the_rate_slider_runs_from_too_slow_to_divergent_past_the_marked_limit(visit, three_points):
    page = visit(three_points)
    page.fill("#step", "3")
    page.fill("#rate", "0")
    slow, before = page.inner_text("#rate-value"), drawings(page)
    page.fill("#rate", page.get_attribute("#rate", "max"))
    assert all_differ(before, drawings(page))
    assert "not there yet" in slow
    assert "diverges" in page.inner_text("#rate-value")
    assert page.inner_text("#limit") == "stable limit 0.04273"
    assert page.inner_text("#step-value").startswith("3 of")


def test_the_switch_shows_the_runs_on_standardized_columns(visit, three_points):
    page = visit(three_points)
    page.fill("#step", "2")
    before = drawings(page)
    page.check("#standardize")
    assert all_differ(before, drawings(page))
    assert page.inner_text("#limit") == "stable limit 0.3333"  # the curvature of Σr² is 2m = 6 in every direction


def test_play_runs_to_the_last_step_and_stops(visit, three_points):
    page = visit(three_points)
    page.click("#play")
    page.locator("#step-value", has_text="10 of 10").wait_for()
    page.locator("#play", has_text="Play").wait_for()
    assert "0.549499" in page.inner_text("#figures")


def test_the_page_fits_a_phone_and_shows_its_plots_and_worked_step(visit, three_points):
    page = visit(three_points, width=360)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth > 0)") == [True] * 6
    assert "= -76" in page.inner_text("#lesson")


def test_a_matrix_free_fit_plays_its_own_steps(visit, tmp_path):
    x = sparse.random_array((300, 2500), density=0.01, format="csr", random_state=np.random.default_rng(0))
    result = gradfit.fit(x, x @ np.linspace(-1, 1, 2500), l2=1.0)
    result.report(path := tmp_path / "wide.html")
    page = visit(path)
    before = drawings(page)
    page.fill("#step", page.get_attribute("#step", "max"))
    assert all_differ(before, drawings(page))
    assert page.inner_text("#step-value") == f"{result.steps} of {result.steps}"
    assert not page.is_visible("#rate")
    assert path.stat().st_size - len(get_plotlyjs().encode()) < 1_000_000


def test_the_page_forbids_every_other_source(three_points):
    assert "default-src 'none'" in three_points.read_text("utf-8")


def test_a_report_on_least_squares_has_diagnostics(tmp_path):
    x = np.random.default_rng(0).normal(size=(30, 3))
    gradfit.fit(x[:, :2], x[:, 2]).report(path := tmp_path / "fit.html")
    assert all(
        word in path.read_text("utf-8") for word in ("Variance inflation", "Cook", "Durbin-Watson", "Normal Q-Q plot")
    )


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"loss": "quantile", "l1": 0.1}, {"l2": "cv"}])
def test_the_sliders_of_another_objective_say_that_they_show_least_squares(tmp_path, options, without_plots):
    x = np.arange(20.0)
    y = x + np.sin(x) + 30 * (x == 3)
    gradfit.fit(x, y, **options).report(path := tmp_path / "fit.html")
    converged = [run for run in recorded(path)["sides"][1]["runs"] if run["status"] == "converged"]
    assert converged[0]["parameters"][-1][::-1] == pytest.approx(np.polyfit(x, y, 1), 1e-5)
    assert "minimize plain least squares" in path.read_text("utf-8")


def opening_run(path):
    runs = recorded(path)
    if runs["opening"] is None:
        return runs["own"]["runs"][0]
    side, rung = runs["opening"]
    return runs["sides"][side]["runs"][rung]


@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate": 0.01, "steps": 2500},
        {"learning_rate": 0.1},
        {"optimizer": "adam", "steps": 300},
        {"learning_rate": 0.1, "steps": 150, "l2": 1},
    ],
)
def test_the_page_opens_on_the_fits_own_run_thinned_to_its_last_step(tmp_path, options, without_plots):
    result = gradfit.fit(TEN_X, TEN_Y, **options)
    result.report(path := tmp_path / "fit.html")
    run = opening_run(path)
    assert len(run["steps"]) <= 101 < run["steps"][-1] == result.steps
    assert run["parameters"] == result.history.parameters[run["steps"]].tolist()
    assert run["status"] == result.status


@pytest.fixture(scope="module")
def houses(tmp_path_factory):
    """A default report on columns of very different sizes, and prices in the hundreds of thousands."""
    random = np.random.default_rng(0)
    table = {
        "rooms": random.integers(1, 6, 40),
        "area": random.uniform(800, 4000, 40),
        "age": random.uniform(0, 50, 40),
    }
    table["price"] = 9e4 + 140 * table["area"] - 9e3 * table["rooms"] - 50 * table["age"] + random.normal(0, 2e4, 40)
    gradfit.fit(table, target="price").report(path := tmp_path_factory.mktemp("page") / "houses.html")
    return table, path


def test_a_default_report_opens_on_the_rate_of_its_worked_step(houses):
    table, path = houses
    worked, run = gradfit.explain(table, target="price").to_dict(), opening_run(path)
    assert run["rate"] == worked["learning_rate"]
    assert run["parameters"][1] == pytest.approx(worked["steps"][0]["updated"], 1e-12)
    assert f"α = {run['rate']:g}." in path.read_text("utf-8")


def test_the_path_never_climbs_the_contours_while_the_cost_falls(houses):
    for side in recorded(houses[1])["sides"]:
        for run in side["runs"]:
            assert np.hypot(*run["path"]) ** 2 + side["lowest"] == pytest.approx(run["cost"], 1e-3)


def test_the_cost_chart_keeps_one_readable_scale_and_says_where_a_run_converged(visit, houses):
    table, path = houses
    page = visit(path)
    ticks = page.locator("#cost .ytick").all_text_contents()
    assert len(set(ticks)) == len(ticks) >= 3 and max(map(len, ticks)) < 10
    page.check("#standardize")
    assert page.locator("#cost .ytick").all_text_contents() == ticks
    rate = float(page.inner_text("#rate-value").partition(":")[0])
    result = gradfit.fit(table, target="price", standardize=True, learning_rate=rate)
    assert f"converged at step {result.steps}" in page.text_content("#cost")
    assert f"lowest cost {result.cost:.0f}" in page.text_content("#cost")
    assert "half-mse" in page.inner_text("#units") and "table's own units" in page.inner_text("#units")

    title, remark = (text.bounding_box() for text in page.locator("#contours .annotation-text").all())
    assert title["x"] + title["width"] < remark["x"] or title["y"] + title["height"] <= remark["y"]

    page.fill("#step", "2")
    assert page.get_attribute("#step", "aria-valuetext").startswith("step 2 of 100: cost")
    assert page.get_attribute("#rate", "aria-valuetext").startswith(f"{rate}: converged")
    assert "predicted price against actual price" in page.get_attribute("#fit", "aria-label")
    assert "actual − predicted against normal quantile" in page.locator("img").last.get_attribute("alt")
    page.check("#own")
    assert page.inner_text("#rate-value").startswith("automatic: converged")


def test_on_a_phone_the_names_stay_in_view_and_the_charts_fit_beside_their_controls(visit, houses):
    page = visit(houses[1], 390, 740)
    assert page.is_visible("#model .hint")
    page.eval_on_selector("#model .scroller", "scroller => scroller.scrollLeft = 1000")
    for cell in ("#model tbody th", "#model tbody td:last-child"):
        box = page.locator(cell).first.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 390
    top, bottom = page.locator(".controls").bounding_box(), page.locator("#cost").bounding_box()
    assert bottom["y"] + bottom["height"] - top["y"] <= 740


def test_terms_are_ranked_and_sortable_with_the_zeros_folded_away(visit, tmp_path, without_plots):
    x = np.random.default_rng(0).normal(size=(200, 5))
    table = dict(zip("abcde", (x * [1, 1, 1000, 1, 1]).T, strict=True)) | {"y": x @ [0, 1, 3, 0, -2]}
    gradfit.fit(table, target="y", l1=0.3).report(path := tmp_path / "fit.html")
    page = visit(path)
    names = page.locator("#model tbody th")
    assert names.all_inner_texts() == ["(Intercept)", "c", "e", "b"]
    assert page.inner_text("#zeros").strip() == "2 terms are zero"
    assert page.text_content("#zeros p") == "a, d"
    page.click("#model button:text('Effect')")
    assert names.all_inner_texts() == ["c", "e", "b", "(Intercept)"]
    page.click("#model button:text('Effect')")
    assert names.all_inner_texts() == ["b", "e", "c", "(Intercept)"]
    assert page.inner_text("#model .order") == "By the size of Effect, smallest first."
    links = [link.get_attribute("href") for link in page.locator("nav a").all()]
    assert links == [f"#{section.get_attribute('id')}" for section in page.locator("section").all()]


def test_on_a_phone_a_finger_reaches_any_step_and_a_swipe_only_scrolls(phone, houses):
    page = phone.open(houses[1])
    page.eval_on_selector(".controls", "controls => controls.scrollIntoView()")
    assert page.locator("#step").bounding_box()["width"] > 300 and labels_cover_no_chart(page)
    page.tap("#step")
    rung = page.input_value("#rate")
    reached = int(page.input_value("#step"))
    for button in ("#next", "#next", "#back"):
        page.tap(button)
    assert 45 < reached < 55 and page.inner_text("#step-value") == f"{reached + 1} of 100"
    for place, down in (("#contours", -40), ("#rate", 30)):
        before, top = page.inner_text(".controls"), page.evaluate("scrollY")
        phone.swipe(80, phone.middle(place)[1], 0, down)
        assert page.evaluate("scrollY") != top and page.inner_text(".controls") == before
    assert page.input_value("#rate") == rung
    phone.swipe(*phone.middle("#step"), 170, 0)
    assert page.inner_text("#step-value") == "100 of 100"


def test_the_keyboard_alone_sorts_by_size_and_steps(visit, houses):
    page = visit(houses[1])

    def tab_to(words):
        assert any(page.keyboard.press("Tab") or page.inner_text(":focus") == words for _ in range(30))

    tab_to("Coefficient")
    page.keyboard.press("Enter")
    slopes = [float(cell) for cell in page.locator("#model td:nth-child(2)").all_inner_texts()]
    assert min(slopes) < 0 and slopes == sorted(slopes, key=abs, reverse=True)
    assert "Strongest first" not in page.inner_text("#model")
    tab_to("+1")
    for key in ("Enter", "Tab", "ArrowRight"):
        page.keyboard.press(key)
    assert page.inner_text("#step-value") == "2 of 100"


def test_the_page_has_the_tests_that_were_asked_for_and_prints_what_is_folded(visit, command, write, without_plots):
    table = write("x,z,y\n" + "".join(f"{x},{x % 0.3},{y}\n" for x, y in zip(TEN_X, TEN_Y, strict=True)))
    printed = command("fit", table, "--target", "y", "--anova", "--test", "x = 1", "--report", "fit.html")[1]
    shown = visit(table.parent / "fit.html").inner_text("#tests")
    assert shown.split()[1:] == [word for word in printed[printed.index("term  ") :].split() if word.strip("-")]
    command("fit", table, "--target", "y", "--l1", 0.05, "--report", "fit.html")
    page = visit(table.parent / "fit.html")
    assert not page.is_visible("#zeros p")
    page.evaluate("addEventListener('beforeprint', () => (window.printed = byId('zeros').innerText))")
    page.pdf()
    assert page.evaluate("printed").split()[-1] == "z" and not page.is_visible("#zeros p")


@pytest.mark.parametrize(
    ("options", "own"),
    [
        ({"optimizer": "momentum", "standardize": True}, True),  # its first velocity is the gradient
        ({"optimizer": "adam"}, False),
        ({"batch_size": 2}, False),
        ({"l1": 0.1}, False),
    ],
)
def test_the_worked_step_is_the_runs_own_first_or_says_that_it_is_not(tmp_path, options, own, without_plots):
    result = gradfit.fit(
        TEN_X, TEN_Y, learning_rate=0.03, **{"epochs" if "batch_size" in options else "steps": 3}, **options
    )
    result.report(path := tmp_path / "fit.html")
    lesson = html.unescape(path.read_text("utf-8").partition('<section id="lesson">')[2].partition("</section>")[0])
    assert "α = 0.03." in lesson and "None was given" not in lesson
    assert ("is the first step of the fit's own run" in lesson) == own != ("not the fit's own first step" in lesson)
