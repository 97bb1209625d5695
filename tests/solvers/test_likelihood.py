"""Logistic and Poisson coefficients, by every way of descending."""

import shutil
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from oracle import correlated, parameters
from pytest import approx
from scipy import optimize, sparse
from scipy.special import expit, gammaln

import gradfit
from gradfit.descent.rules import OPTIMIZERS

FAMILIES = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}
MEANS = {"logistic": expit, "poisson": np.exp}
LAB = np.array([[0.5, 1.5], [1, 1], [1.5, 0.5], [3, 0.5], [2, 2], [1, 2.5]]), [0, 0, 0, 1, 1, 1]
both = pytest.mark.parametrize("loss", FAMILIES)


def table(loss, rows=300, columns=4):
    random = np.random.default_rng(0)
    x, eta = correlated(random, rows, columns, noise=0)
    mean = MEANS[loss]((eta - eta.mean()) / eta.std())
    return x, 1.0 * (random.random(rows) < mean if loss == "logistic" else random.poisson(mean))


def reference(x, y, loss, **options):
    return sm.GLM(y, sm.add_constant(x), FAMILIES[loss], **options).fit(tol=1e-13)


def violation(result, x, y, loss, l1=0.0, l2=0.0, nonnegative=False):
    """Of the conditions that define the optimum, in standardized units."""
    x = x.toarray() if sparse.issparse(x) else x
    errors, spreads = MEANS[loss](result.intercept + x @ result.coefficients) - y, x.std(axis=0)
    slopes = result.coefficients * spreads
    gradient = errors @ (x - x.mean(axis=0)) / spreads / len(y) + l2 * slopes
    at_zero = np.maximum((-gradient if nonnegative else abs(gradient)) - l1, 0)
    return max(abs(errors.mean()), np.where(slopes == 0, at_zero, abs(gradient + l1 * np.sign(slopes))).max())


def test_eight_points_give_the_known_line():
    result = gradfit.fit(np.arange(1, 9), [0, 0, 1, 0, 1, 0, 1, 1], loss="logistic")
    assert parameters(result) == approx([-2.6733796, 0.5940844], abs=1e-7)
    assert result.history.cost[0] == approx(np.log(2)) and (np.diff(result.history.cost) < 1e-15).all()


@both
@pytest.mark.parametrize("rows", [300, 60_000])
def test_weights_and_an_offset_match_statsmodels(loss, rows):
    x, y = table(loss, rows)
    weights, offset = np.random.default_rng(1).uniform(0.5, 2, (2, rows))
    result = gradfit.fit(x, y, loss=loss, weights=weights, offset=offset)
    expected = reference(x, y, loss, freq_weights=weights, offset=offset)
    assert parameters(result) == approx(expected.params, rel=1e-8)
    assert result.history.cost[-1] == approx(-expected.llf / weights.sum())
    assert (result.newton_steps < result.steps) == (rows > 300)


@both
@pytest.mark.parametrize(
    "options", [{"l1": 0.03}, {"l2": 0.1}, {"l1": 0.01, "l2": 0.1}, {"nonnegative": True}], ids=str
)
@pytest.mark.parametrize("shape", [(300, 6), (40_000, 6), (60, 1200)], ids=str)
def test_a_penalized_fit_meets_the_conditions_of_the_optimum(loss, options, shape):
    x, y = table(loss, *shape)
    options = options | {"l2": 0.1} if shape[1] > shape[0] and "nonnegative" in options else options
    assert violation(gradfit.fit(x, y, loss=loss, **options), x, y, loss, **options) < 1e-9


@both
def test_a_lasso_on_tall_sparse_rows_needs_no_working_set(loss, monkeypatch):
    monkeypatch.setattr("gradfit.routes.SPARSE_SUMMARY_WIDTH", 10)
    monkeypatch.setattr("gradfit.solvers.likelihood.working_set_move", None)
    random = np.random.default_rng(0)
    x = sparse.random_array((4000, 1500), density=0.02, rng=random)
    y = 1.0 * (random.logistic(size=4000) < x @ random.normal(size=1500) / 4)
    assert violation(gradfit.fit(x, y, loss=loss, l1=1e-3), x, y, loss, l1=1e-3) < 1e-9


@both
def test_a_penalized_fit_matches_glum(loss):
    import glum

    x, y = table(loss)
    family = "binomial" if loss == "logistic" else loss
    peer = glum.GeneralizedLinearRegressor(family=family, alpha=0.04, l1_ratio=0.25, gradient_tol=1e-12).fit(x, y)
    result = gradfit.fit(x, y, loss=loss, l1=0.01, l2=0.03, penalty_scale="raw")
    assert parameters(result) == approx([peer.intercept_, *peer.coef_], rel=1e-7)


@both
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_a_search_follows_the_true_path_and_fits_its_choice(loss, penalty):
    x, y = table(loss, 200, 8)
    result = gradfit.fit(x, y, loss=loss, **{penalty: "cv"})
    path = result.workings.path
    assert path.best > 0 and abs(path.slopes[0]).max() < 1e-2
    assert violation(result, x, y, loss, **{penalty: path.strengths[path.best]}) < 1e-9
    assert path.slopes[path.best] == approx(result.coefficients * x.std(axis=0), abs=1e-3)


@both
def test_sparse_streamed_and_dask_rows_give_the_same_fit(loss, monkeypatch, tmp_path):
    x, y = table(loss)
    expected = reference(x, y, loss).params
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_parquet(path := tmp_path / "rows.parquet")
    monkeypatch.setattr("gradfit.tables.table.is_small", lambda size, columns: False)
    monkeypatch.setattr("gradfit.sources.tables.HELD_CELLS", 0)
    monkeypatch.setattr("gradfit.sources.opening.HELD_CELLS", 0)
    chunked = da.from_array(x, chunks=(100, -1)), da.from_array(y, chunks=100)
    for data, options in (((sparse.csr_array(x), y), {}), ((path,), {"target": "y"}), (chunked, {})):
        assert parameters(gradfit.fit(*data, loss=loss, **options)) == approx(expected, rel=1e-8)


@both
@pytest.mark.filterwarnings("ignore::gradfit.GradfitWarning")
@pytest.mark.parametrize(
    ("rows", "width"), [(400, 2000), (400, 3), (60_000, 2000)], ids=["small", "matrix-free", "sampled"]
)
def test_rare_levels_of_one_outcome_are_set_aside_on_every_route(loss, rows, width, monkeypatch):
    monkeypatch.setattr("gradfit.routes.SPARSE_SUMMARY_WIDTH", width)
    x, y = table(loss, rows, 1)
    levels = np.array(list("aabbbccccc") + list("de") * (rows // 2 - 5))
    y[:10] = 0, 0, 0, 1, 0, 0, 0, 0, 0, 0
    result = gradfit.fit({"x": x[:, 0], "g": levels, "y": y}, target="y", loss=loss)
    kept = ~np.isin(levels, ["a", "c"])
    expected = reference(np.column_stack([x, levels == "d", levels == "e"])[kept], y[kept], loss)
    assert result.rows_used == rows - 7
    assert result.coefficients[0] == approx(expected.params[1], rel=1e-8)


def test_separable_classes_have_no_optimum_unless_a_penalty_or_a_bound_stops_them():
    for options in ({}, {"nonnegative": True}, {"learning_rate": 0.1}):
        with pytest.raises(gradfit.ConvergenceError, match=r"(?s)separates the classes.*l2") as raised:
            gradfit.fit(*LAB, loss="logistic", **options)
        assert raised.value.result.status == "no-optimum"
    assert gradfit.fit(*LAB, loss="logistic", l2=1e-6).status == "converged"
    assert gradfit.fit(*LAB, loss="logistic", bounds=(0, 3)).coefficients.tolist() == [3, 3]


@pytest.mark.filterwarnings("ignore::gradfit.GradfitWarning")
def test_a_textbook_run_on_separable_classes_gives_the_numbers_of_the_lab():
    result = gradfit.fit(*LAB, loss="logistic", learning_rate=0.1, steps=10_000)
    assert parameters(result) == approx([-14.22240998, 5.28123029, 5.07815608], abs=1e-8)
    assert "never end" in " ".join(note.message for note in result.notes)


@both
@pytest.mark.parametrize("options", [{"optimizer": name, "steps": 1000} for name in OPTIMIZERS], ids=OPTIMIZERS)
def test_every_optimizer_nears_the_optimum_at_its_derived_rate(loss, options):
    x, y = table(loss, 100, 2)
    result = gradfit.fit(x, y, loss=loss, **options)
    distance = np.linalg.norm((result.coefficients - reference(x, y, loss).params[1:]) * x.std(axis=0))
    assert distance <= 2 * result.error_bound + 1e-12 < 1e-3


@both
@pytest.mark.parametrize(
    "options", [{}, {"batch_size": 7, "compiled": False}, {"batch_size": 7, "compiled": True}], ids=str
)
@pytest.mark.parametrize("rows", [20, 2100])
def test_textbook_steps_are_those_of_a_loop_by_hand(loss, options, rows):
    x, y = table(loss, rows, 2)
    x, offset, size = x / x.std(axis=0), np.linspace(-1, 0, rows), options.get("batch_size", rows)
    z, theta = sm.add_constant(x), np.zeros(3)
    for first in [*range(0, rows, size)] * 3:
        batch = slice(first, first + size)
        errors = MEANS[loss](z[batch] @ theta + offset[batch]) - y[batch]
        theta = theta - 0.01 * (errors @ z[batch] / len(errors) + 0.5 * theta * [0, 1, 1])
    options = options | {"shuffle": False} if options else options
    result = gradfit.fit(x, y, loss=loss, offset=offset, learning_rate=0.01, l2=0.5, epochs=3, **options)
    eta = z @ theta + offset
    costs = np.logaddexp(0, eta) - y * eta if loss == "logistic" else np.exp(eta) - y * eta + gammaln(y + 1)
    assert parameters(result) == approx(theta, rel=1e-10)
    assert result.history.cost[-1] == approx(costs.mean() + theta[1:] @ theta[1:] / 4)


def test_a_poisson_fit_comes_back_from_a_start_at_which_the_mean_is_huge():
    x, y = table("poisson", 100, 1)
    start = [60, 0]
    best = optimize.root(lambda b: (np.exp(b[0] + b[1] * x[:, 0]) - y) @ sm.add_constant(x), [0, 0], tol=1e-14).x
    assert parameters(gradfit.fit(x, y, loss="poisson", start=start)) == approx(best, rel=1e-8)


@pytest.mark.parametrize("name", ["offset", "start"])
def test_a_count_that_would_overflow_is_refused_by_the_name_of_its_cause(name):
    x, y = table("poisson", 100, 1)
    with pytest.raises(gradfit.InputError, match=f"{name} is so .* overflow"):
        gradfit.fit(x, y, loss="poisson", **{name: np.full(100, 5000.0) if name == "offset" else [800, 0]})


def test_a_streamed_file_takes_no_more_memory_for_more_rows(monkeypatch, tmp_path):
    monkeypatch.setattr("gradfit.tables.table.is_small", lambda size, columns: False)
    monkeypatch.setattr("gradfit.sources.tables.HELD_CELLS", 0)
    monkeypatch.setattr("gradfit.sources.opening.HELD_CELLS", 0)
    x, y = table("logistic", 10_000)
    peaks = []
    for files in (1, 3, 12):
        pd.DataFrame(x).add_prefix("x").assign(y=y).to_parquet(path := tmp_path / "rows.parquet")
        paths = [shutil.copy(path, tmp_path / f"{number}.parquet") for number in range(files)]
        tracemalloc.start()
        result = gradfit.fit(paths, target="y", loss="logistic", threads=1, compiled=False)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert result.rows_used == files * len(y)
    assert peaks[2] - peaks[1] < 9 * x.nbytes / 2  # the samples for the plots wait to be merged
