import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from scipy import sparse, stats

import gradfit
from gradfit import InputError

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(0, 10, 40)
Y = 2 + 3 * X + RANDOM.normal(size=40) + 20 * (np.arange(40) < 3)
WEIGHTS = RANDOM.uniform(0.5, 2, 40)


def panel(result, name):
    (axes,) = result.plot(panels=name).axes
    return axes


def remarks(axes):
    return " ".join(text.get_text() for text in axes.texts)


def contours(axes):
    return [line.get_xydata() for line in axes.lines if len(line.get_xdata()) == 97]


@pytest.mark.parametrize(("name", "magic"), [("fit.png", b"\x89PNG"), ("fit.SVG", b"<?xml"), ("fit.pdf", b"%PDF")])
def test_the_extension_chooses_the_format(tmp_path, name, magic):
    gradfit.fit(X, Y).plot(tmp_path / name, ["data"])
    assert (tmp_path / name).read_bytes().startswith(magic)


def test_the_fit_panel_draws_the_rows_and_the_curve_on_named_axes():
    axes = panel(gradfit.fit({"speed": X, "distance": Y}, target="distance", degree=2), "fit")
    x, y = axes.lines[0].get_data()
    assert y == pytest.approx(np.polyval(np.polyfit(X, Y, 2), x))
    assert np.array_equal(axes.collections[0].get_offsets(), np.column_stack([X, Y]))
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("speed", "distance")


def test_several_features_are_drawn_as_predicted_against_actual():
    x = np.column_stack([np.ones(40), X, WEIGHTS])
    points = np.asarray(panel(gradfit.fit(x[:, 1:], Y), "fit").collections[0].get_offsets())
    assert points == pytest.approx(np.column_stack([Y, x @ np.linalg.lstsq(x, Y)[0]]))


def test_the_residual_and_qq_panels_draw_actual_minus_predicted():
    result, residuals = gradfit.fit(X, Y), Y - np.polyval(np.polyfit(X, Y, 1), X)
    drawn, quantiles = (np.asarray(panel(result, name).collections[0].get_offsets()) for name in ("residuals", "qq"))
    assert drawn[:, 1] == pytest.approx(residuals)
    assert quantiles == pytest.approx(np.column_stack([stats.norm.ppf((np.arange(40) + 0.5) / 40), np.sort(residuals)]))


def test_the_cost_and_the_path_are_the_history():
    result = gradfit.fit(X, Y, learning_rate=0.01, steps=20)
    assert np.array_equal(panel(result, "cost").lines[0].get_ydata(), result.history.cost)
    assert any(np.array_equal(line.get_xydata(), result.history.parameters) for line in panel(result, "contours").lines)


@pytest.mark.parametrize(
    ("options", "loss", "accuracy"),
    [
        ({}, lambda r, slope: r**2, 1e-9),
        ({"l2": 0.5}, lambda r, slope: r**2 + 0.5 * slope**2 * np.cov(X, aweights=WEIGHTS, ddof=0), 1e-9),
        ({"loss": "huber", "huber_delta": 1}, lambda r, slope: np.where(abs(r) < 1, r**2 / 2, abs(r) - 0.5), 0.03),
        ({"loss": "quantile", "quantile": 0.8}, lambda r, slope: np.where(r > 0, 0.8 * r, -0.2 * r), 0.03),
    ],
    ids=["squared", "ridge", "huber", "quantile"],
)
def test_the_objective_is_level_along_each_contour(options, loss, accuracy):
    rings = contours(panel(gradfit.fit(X, Y, weights=WEIGHTS, **options), "contours"))
    costs = np.array([[WEIGHTS @ loss(Y - b - w * X, w) for b, w in ring] for ring in rings])
    assert len(rings) == 12
    assert (costs.std(axis=1) < accuracy * costs.mean(axis=1)).all()
    assert (np.diff(costs.mean(axis=1)) > 0).all()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"learning_rate": 1e-3, "steps": 30},
        {"optimizer": "momentum", "steps": 30},
        {"optimizer": "gd", "steps": 30, "l1": 0.5},
        {"optimizer": "adam", "steps": 30, "loss": "huber", "huber_delta": 1},
    ],
)
def test_with_many_parameters_each_step_lies_on_the_contour_of_its_own_cost(options):
    x = np.column_stack([X, WEIGHTS, np.sin(X)])
    result = gradfit.fit(x, Y, **options)
    lowest = gradfit.fit(x, Y, **{name: options.get(name) for name in ("l1", "loss", "huber_delta")}).cost
    axes = panel(result, "contours")
    path = next(line.get_xydata() for line in axes.lines if len(line.get_xdata()) == result.steps + 1)
    assert (path**2).sum(axis=1) + lowest == pytest.approx(result.history.cost)
    assert all(np.ptp(np.hypot(*ring.T)) < 1e-9 for ring in contours(axes))


def test_a_constant_column_that_shares_the_intercepts_steps_does_not_take_the_path_off_the_contours():
    result = gradfit.fit(np.column_stack([np.full(40, 3.0), X]), Y, learning_rate=0.01, steps=9)
    path = next(line.get_xydata() for line in panel(result, "contours").lines if len(line.get_xdata()) == 10)
    assert (path**2).sum(axis=1) + gradfit.fit(X, Y).cost == pytest.approx(result.history.cost)


def test_the_steepest_direction_is_that_of_the_largest_curvature():
    z = np.column_stack([np.ones(40), X, WEIGHTS])
    result = gradfit.fit(z[:, 1:], Y, learning_rate=0.05, steps=9)
    values, vectors = np.linalg.eigh(z.T @ z / 40)
    along = (result.history.parameters - np.linalg.lstsq(z, Y)[0]) @ vectors[:, -1] * np.sqrt(values[-1] / 2)
    across = next(line.get_xdata() for line in panel(result, "contours").lines if len(line.get_xdata()) == 10)
    assert across == pytest.approx(-along * np.sign(along[0]))


def test_the_surface_is_the_cost_with_the_path_on_it():
    result = gradfit.fit(X, Y, learning_rate=0.01, steps=20, cost="mse")
    lines = [np.array(line.get_data_3d(), float) for line in panel(result, "surface").lines]
    assert sorted({line.shape[1] for line in lines}) == [1, 21, 97]
    for intercepts, slopes, costs in lines:
        assert costs == pytest.approx(((intercepts + np.outer(X, slopes) - Y[:, None]) ** 2).mean(axis=0))
    with pytest.raises(InputError, match="needs two parameters"):
        panel(gradfit.fit(X, Y, intercept=False), "surface")


def test_the_legend_of_a_penalty_path_names_no_term_that_is_zero_and_covers_no_curve():
    noise = np.random.default_rng(1).normal(size=(40, 12))
    result = gradfit.fit(np.column_stack([X, noise]), Y, l1="cv")
    axes = panel(result, "path")
    axes.figure.draw_without_rendering()
    kept = {name for name, slope in zip(result.terms, result.coefficients, strict=True) if slope}
    assert len(kept) < 7
    assert {text.get_text() for text in axes.get_legend().get_texts()[:-1]} == kept
    assert not axes.get_legend().get_window_extent().overlaps(axes.get_window_extent())


def test_one_parameter_descends_a_parabola():
    (curve,) = contours(panel(gradfit.fit(X, Y, intercept=False, cost="ssr", learning_rate=1e-4, steps=5), "contours"))
    assert curve[:, 1] == pytest.approx([((slope * X - Y) ** 2).sum() for slope in curve[:, 0]])


def test_a_penalty_search_draws_its_path_and_marks_the_lowest_validation_error():
    result = gradfit.fit(np.column_stack([X, WEIGHTS]), Y, l1="cv")
    path, validation = result.plot(panels="path,validation").axes
    strengths, errors = validation.lines[0].get_data()
    assert strengths[errors.argmin()] == validation.lines[1].get_xdata()[0] == result.to_dict()["l1"]
    assert path.lines[0].get_ydata()[errors.argmin()] == pytest.approx(result.coefficients[0] * X.std(), 1e-4)


def test_a_large_table_is_sampled_and_the_plot_says_so():
    x = RANDOM.normal(size=5000)
    axes = panel(gradfit.fit(x, np.sin(x)), "fit")
    assert len(axes.collections[0].get_offsets()) == 2000
    assert "2,000 of 5,000 rows" in remarks(axes)


def test_a_long_run_is_thinned_and_keeps_its_last_step():
    steps = panel(gradfit.fit([1, 2, 4], [2, 4, 7], learning_rate=1e-4, steps=10_000), "cost").lines[0].get_xdata()
    assert len(steps) <= 1500
    assert (steps[0], steps[-1]) == (0, 10_000)


@pytest.mark.parametrize("rate", [0.1, 1e40])
def test_a_diverged_run_can_be_plotted(tmp_path, rate):
    with pytest.raises(gradfit.ConvergenceError) as caught:
        gradfit.fit(X, Y, learning_rate=rate)
    assert "diverged" in caught.value.result.plot(tmp_path / "fit.png").axes[1].get_title("left")


@pytest.mark.parametrize(
    ("x", "y", "options"),
    [
        (sparse.csr_array(np.column_stack([X * (X > 5), WEIGHTS])), Y, {"nonnegative": True}),
        (np.column_stack([X, 1.8 * X + 32]), Y, {}),
        (np.column_stack([np.ones(40), X]), Y, {"intercept": False}),
        (1.6e12 + 500 * np.arange(12), 7.0 + 2 * np.arange(12), {}),
        (X, np.zeros(40), {}),
    ],
    ids=["sparse", "collinear", "own-ones", "timestamps", "constant-target"],
)
def test_awkward_tables_draw_every_panel_with_finite_numbers(x, y, options):
    panels = gradfit.fit(x, y, **options).plot().axes
    assert len(panels) == 6
    assert all(np.isfinite(line.get_xydata()).all() for axes in panels for line in axes.lines)


def test_what_cannot_be_drawn_is_refused_with_the_reason(tmp_path):
    result = gradfit.fit(X, Y)
    result.save(tmp_path / "model.json")
    updated = result.update([1, 2], [3, 5])
    assert [axes.get_title("left") for axes in updated.plot().axes] == ["Cost"]
    for attempt, reason in [
        (lambda: gradfit.load(tmp_path / "model.json").plot(), "loaded model"),
        (lambda: gradfit.load(tmp_path / "model.json").report(tmp_path / "fit.html"), "loaded model"),
        (lambda: updated.plot(panels="residuals"), "updated model keeps none"),
        (lambda: result.plot(panels="path"), "l1='cv'"),
        (lambda: result.plot(panels="pie"), "one of data, fit"),
        (lambda: result.plot(panels=[]), "empty"),
        (lambda: result.plot(tmp_path / "fit.jpg"), ".png, .svg or .pdf"),
    ]:
        with pytest.raises(InputError, match=reason):
            attempt()


def test_a_figure_shows_in_a_notebook_and_leaves_the_settings_alone():
    settings = matplotlib.rcParams.copy()
    assert gradfit.fit(X, Y).plot(panels="data")._repr_png_().startswith(b"\x89PNG")
    assert dict.__eq__(settings, matplotlib.rcParams)


def test_matplotlib_is_imported_only_to_draw_and_pyplot_never():
    script = """
import sys, gradfit, gradfit.cli
result = gradfit.fit([1, 2, 4], [2, 4, 7])
str(gradfit.explain([1, 2, 4], [2, 4, 7]))
print("matplotlib" in sys.modules, "jinja2" in sys.modules)
result.plot(panels="data")
print("matplotlib.pyplot" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False"] * 3


def test_the_contours_of_a_larger_model_are_drawn_as_circles():
    x = np.random.default_rng(0).normal(size=(30, 3)) * [1, 5, 2]
    figure = gradfit.fit(x, x @ [1, 2, 3] + 9, learning_rate=0.01, steps=20).plot(panels=["contours"])
    figure.draw_without_rendering()
    (axes,) = figure.axes
    width, height = np.ptp(axes.transData.transform(axes.lines[0].get_xydata()), axis=0)
    assert width == pytest.approx(height, rel=1e-3)


def test_a_spline_is_drawn_as_a_curve_through_its_rows_and_a_wave_as_predicted_against_actual():
    table = {"x": X**3, "y": np.sin(X)}
    result = gradfit.fit(table, "y ~ spline(x, 4)")
    axes = panel(result, "fit")
    x, heights = axes.lines[0].get_data()
    assert axes.get_xlabel() == "x" and heights == pytest.approx(result.predict({"x": x}))
    assert axes.collections[0].get_offsets().data == pytest.approx(np.column_stack([X**3, np.sin(X)]), abs=1e-6)
    assert panel(gradfit.fit(table, "y ~ fourier(x, 100, 2)"), "fit").get_xlabel() == "actual y"
