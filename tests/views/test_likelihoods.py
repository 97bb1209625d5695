"""Pictures of logistic and Poisson fits."""

import json
import re

import numpy as np
import pytest
import statsmodels.api as sm
from PIL import Image
from pytest import approx
from scipy import special, stats

import gradfit

RANDOM = np.random.default_rng(0)
X, Z = RANDOM.uniform(-2, 2, (2, 150))
YEARS = RANDOM.uniform(1, 5, 150)
TARGETS = {"logistic": (RANDOM.random(150) < special.expit(1.5 * X - Z)) * 1.0, "poisson": RANDOM.poisson(np.exp(X))}
FAMILIES = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}
SEPARABLE = [[0.5, 1.5], [1, 1], [1.5, 0.5], [3, 0.5], [2, 2], [1, 2.5]], [0, 0, 0, 1, 1, 1]
each_loss = pytest.mark.parametrize("loss", TARGETS)


def panel(result, name):
    (axes,) = result.plot(panels=name).axes
    return axes


def peer(loss, x, **more):
    return sm.GLM(TARGETS[loss], sm.add_constant(x), FAMILIES[loss], **more).fit(tol=1e-12)


@each_loss
def test_the_curve_and_its_band_are_on_the_scale_of_the_target(loss):
    axes, model = panel(gradfit.fit(X, TARGETS[loss], loss=loss, std_errors="classical"), "fit"), peer(loss, X)
    x, heights = axes.lines[0].get_data()
    assert len(x) > 50 and heights == approx(model.predict(sm.add_constant(x)))
    x, ends = axes.collections[1].get_paths()[0].vertices.T
    assert np.abs(model.get_prediction(sm.add_constant(x)).conf_int() - ends[:, None]).min(axis=1).max() < 1e-6


@pytest.mark.parametrize(("formula", "miss"), [("y ~ x + z", 1e-6), ("y ~ x*z + z^2", 0.002)])
def test_two_features_get_the_boundary_at_which_the_probability_is_one_half(formula, miss):
    y = TARGETS["logistic"]
    result = gradfit.fit({"x": X, "z": Z, "y": y}, formula, loss="logistic")
    axes = panel(result, "fit")
    x, z = axes.lines[0].get_data()
    assert len(x) > 20 and result.predict({"x": x, "z": z}) == approx(np.full(len(x), 0.5), abs=miss)
    assert axes.collections[0].get_offsets().data == approx(np.column_stack([X, Z])[y == 1])


@each_loss
def test_the_contours_and_the_surface_are_those_of_the_likelihood(loss):
    y, offset = TARGETS[loss], np.log(YEARS)
    result = gradfit.fit(X, y, loss=loss, offset=offset, learning_rate=0.1, steps=20)
    lines = [np.array(line.get_data_3d(), float) for line in panel(result, "surface").lines]
    assert sorted({line.shape[1] for line in lines}) == [1, 21, 97]
    for intercepts, slopes, costs in lines:
        means = FAMILIES[loss].link.inverse(intercepts + np.outer(X, slopes) + offset[:, None])
        logs = (stats.poisson if loss == "poisson" else stats.bernoulli).logpmf(y[:, None], means)
        assert costs == approx(-logs.mean(axis=0), 0.005)


def test_large_counts_get_their_pearson_residuals_and_an_offset_counts():
    y = RANDOM.poisson(YEARS * np.exp(4 + X / 3))
    model = sm.GLM(y, sm.add_constant(X), FAMILIES["poisson"], exposure=YEARS).fit(tol=1e-12)
    result = gradfit.fit(X, y, loss="poisson", offset=np.log(YEARS))
    expected = np.column_stack([model.mu, model.resid_pearson])
    assert panel(result, "residuals").collections[0].get_offsets().data == approx(expected[model.mu.argsort()])
    assert panel(result, "fit").collections[0].get_offsets().data == approx(np.column_stack([y, model.mu]))


def test_binned_residuals_show_a_missing_square_and_not_the_order_of_the_rows():
    x = RANDOM.integers(-3, 4, 2000)

    def spread(log_odds):
        y = RANDOM.random(2000) < special.expit(log_odds)
        result = gradfit.fit(x[y.argsort()], np.sort(y) * 1, loss="logistic")
        return panel(result, "residuals").collections[0].get_offsets()[:, 1].std()

    assert 0.8 < spread(x / 2) < 1.2 and spread(x / 2 + x**2 / 2 - 2) > 2


def test_separable_classes_are_animated_and_drawn_with_no_optimum(tmp_path):
    result = gradfit.fit(*SEPARABLE, loss="logistic", learning_rate=0.5, steps=5)
    assert "optimum" not in [text.get_text() for text in panel(result, "contours").texts]
    result.animate(tmp_path / "fit.gif")
    with Image.open(tmp_path / "fit.gif") as gif:
        assert gif.n_frames == 6


@each_loss
def test_the_reports_rates_descend_on_the_fits_own_loss(loss, visit, tmp_path, monkeypatch):
    monkeypatch.setattr("gradfit.teaching.report.choose_panels", lambda *_: [])
    x = np.column_stack([X, Z])
    gradfit.fit(x, TARGETS[loss], loss=loss).report(path := tmp_path / "fit.html")
    runs = json.loads(re.search('<script id="recorded".*?>(.*?)</script>', path.read_text("utf-8"))[1])
    best = min(runs["sides"][1]["runs"], key=lambda run: run["cost"][-1])
    assert best["parameters"][-1] == approx(peer(loss, x).params, abs=1e-3)
    page = visit(path)
    page.fill("#step", "1")
    before = page.inner_html("#fit .scatterlayer")
    page.fill("#step", "50")
    assert page.inner_html("#fit .scatterlayer") != before and "least squares" not in page.inner_text("main")
    assert ("Decision boundary" in page.text_content("#fit")) == (loss == "logistic")
    assert "squared residuals" not in page.inner_text("#lesson")


def test_rows_that_were_set_aside_are_not_drawn(tmp_path):
    table = {"g": list("aaabbbccc"), "x": [1, 2, 3] * 3, "y": [0, 0, 0, 1, 3, 4, 2, 2, 7]}
    with pytest.warns(gradfit.GradfitWarning):
        result = gradfit.fit(table, "y ~ x + g", loss="poisson")
    axes = panel(result, "fit")
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["b", "c"]
    assert axes.lines[1].get_ydata() == approx(result.predict({"x": axes.lines[1].get_xdata(), "g": "c"}))


def test_the_fall_of_a_cost_that_stays_far_from_zero_fills_the_reports_chart(visit, tmp_path, monkeypatch):
    monkeypatch.setattr("gradfit.teaching.report.choose_panels", lambda *_: [])
    y = np.random.default_rng(0).poisson(YEARS * np.exp(X / 3))
    result = gradfit.fit(X + 5, y, loss="poisson", offset=np.log(YEARS))
    result.report(path := tmp_path / "fit.html")
    low, high = visit(path).evaluate("byId('cost').layout.yaxis.range")
    first = -stats.poisson.logpmf(y, YEARS).mean()
    assert low < result.cost < first < high and first - result.cost > (high - low) / 2
