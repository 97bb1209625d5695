import json
import re

import numpy as np
import pytest
from scipy import sparse

import gradfit

CHARTS = ("#fit", "#contours", "#cost")


@pytest.fixture(scope="module")
def three_points(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "fit.html"
    gradfit.fit([1, 2, 4], [2, 4, 7], learning_rate=0.01, cost="ssr", steps=10).report(path)
    return path


def drawings(page):
    return [page.inner_html(chart) for chart in CHARTS]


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
    x = sparse.random_array((300, 2500), density=0.01, format="csr", rng=np.random.default_rng(0))
    result = gradfit.fit(x, x @ np.linspace(-1, 1, 2500), l2=1.0)
    result.report(path := tmp_path / "wide.html")
    page = visit(path)
    before = drawings(page)
    page.fill("#step", page.get_attribute("#step", "max"))
    assert all_differ(before, drawings(page))
    assert page.inner_text("#step-value") == f"{result.steps} of {result.steps}"
    assert not page.is_visible("#rate")
    assert path.stat().st_size < 1_000_000


def test_the_page_forbids_every_other_source(three_points):
    assert "default-src 'none'" in three_points.read_text("utf-8")


def test_a_report_on_least_squares_has_diagnostics(tmp_path):
    x = np.random.default_rng(0).normal(size=(30, 3))
    gradfit.fit(x[:, :2], x[:, 2]).report(path := tmp_path / "fit.html")
    assert all(word in path.read_text("utf-8") for word in ("Variance inflation", "Cook", "Durbin-Watson", "Plot: qq"))


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"loss": "quantile", "l1": 0.1}, {"l2": "cv"}])
def test_the_sliders_of_another_objective_say_that_they_show_least_squares(tmp_path, options):
    x = np.arange(20.0)
    y = x + np.sin(x) + 30 * (x == 3)
    gradfit.fit(x, y, **options).report(path := tmp_path / "fit.html")
    converged = [run for run in recorded(path)["sides"][1]["runs"] if run["status"] == "converged"]
    assert [float(figure) for figure in converged[0]["figures"][-1][:0:-1]] == pytest.approx(np.polyfit(x, y, 1), 1e-5)
    assert "minimize plain least squares" in path.read_text("utf-8")
