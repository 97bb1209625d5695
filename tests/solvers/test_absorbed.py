"""Slopes, errors and degrees of freedom with fixed effects, against the regression on dummies."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from panels import careers, on_dummies, with_numbers, without_singletons
from scipy import sparse
from scipy.sparse.linalg import splu

import gradfit
from gradfit.certificates.effects import tree_bound
from gradfit.objectives.effects import elimination
from gradfit.objectives.effects.graph import Graph, Laplacian
from gradfit.passes.keys import Key, singletons
from gradfit.solvers import absorbed

THREE = ["worker", "firm", "year"]


@pytest.fixture
def by_descent(monkeypatch):
    monkeypatch.setattr(elimination, "_ALL_AT_ONCE", 0)


@pytest.fixture(params=["by descent", "all at once"])
def both_ways(request):
    if request.param == "by descent":
        request.getfixturevalue("by_descent")


def sparse_careers(seed=0, moving=0.15):
    """With so many firms that their table is sparse."""
    return careers(seed, workers=320, firms=160, years=4, moving=moving, kept=0.95)


def with_occupations(seed):
    table = careers(seed, workers=300, firms=140, years=5, moving=0.6)
    table["job"] = np.random.default_rng(seed).integers(135, size=len(table))
    return without_singletons(table, [*THREE, "job"])


def assert_like_dummies(table, keys, features=("a", "b"), weights=None):
    result = gradfit.fit(table, target="y", features=features, absorb=keys, weights=weights)
    truth, inference = on_dummies(table, features, keys, weights), result.model.inference
    assert result.status == "converged"
    assert inference.residual_df == truth.freedom
    np.testing.assert_allclose(result.coefficients, truth.slopes, rtol=1e-9)
    np.testing.assert_allclose(inference.std_errors[1:], truth.errors, rtol=1e-9)
    np.testing.assert_allclose(result.predict(table), truth.fitted, atol=1e-7)
    assert (result.r_squared, result.within_r_squared) == pytest.approx((truth.r_squared, truth.within_r_squared))
    return result


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("keys", [["worker"], ["year", "worker"], ["firm", "worker"], THREE], ids="+".join)
@pytest.mark.parametrize("panel", [careers, sparse_careers])
@pytest.mark.usefixtures("both_ways")
def test_an_unbalanced_panel_equals_the_regression_on_dummies(panel, keys, weights):
    assert_like_dummies(panel(), keys, weights=weights)


@pytest.mark.usefixtures("both_ways")
def test_each_connected_component_gives_back_a_degree_of_freedom():
    result = assert_like_dummies(sparse_careers(moving=0.04), ["worker", "firm"])
    assert result.to_dict()["absorbed"]["components"][0]["count"] > 20
    assert result.model.descent.error_kind == "bound"


@pytest.mark.usefixtures("both_ways")
def test_a_panel_without_movers_has_no_firm_effects_to_find():
    assert_like_dummies(sparse_careers(moving=0.0), THREE, weights="w")


@pytest.mark.usefixtures("both_ways")
def test_several_large_categories_descend_together():
    assert_like_dummies(with_occupations(3), [*THREE, "job"], weights="w")


@pytest.mark.usefixtures("both_ways")
def test_combinations_and_categories_that_others_determine_are_counted_once():
    table = careers(firms=30)
    table = without_singletons(table.assign(cell=table.firm * 10 + table.year), ["worker", "cell"])
    table = table.assign(region=table.firm // 5, age=table.year - table.worker % 7)
    assert_like_dummies(table, ["worker", "firm:year", "year", "region"])
    assert_like_dummies(table, ["worker", "year", "age"])  # age, period and cohort: no two of them show the relation


@pytest.mark.usefixtures("both_ways")
def test_weights_of_very_unequal_size_lose_nothing():
    table = sparse_careers(1, moving=0.5)
    assert_like_dummies(table.assign(w=table.w**3 * 1e-12), THREE, weights="w")


@pytest.mark.parametrize("panel", [careers, sparse_careers])
@pytest.mark.usefixtures("both_ways")
def test_timestamps_keep_their_digits(panel):
    table = panel()
    table["a"], table["y"] = (np.rint(table[name] * 1024) / 1024 for name in ("a", "y"))
    shift = 1.7e9 + 3e7 * (table.year - 2000) + 86400.0 * table.firm
    truth = on_dummies(table, ["a", "b"], THREE)
    result = gradfit.fit(table.assign(a=table.a + shift, y=table.y - 2 * shift), "y ~ a + b | worker + firm + year")
    np.testing.assert_allclose(result.coefficients, truth.slopes, rtol=1e-10)
    np.testing.assert_allclose(result.model.inference.std_errors[1:], truth.errors, rtol=1e-10)


@pytest.mark.parametrize("tolerance", [None, 1e-2, 1e-11])
@pytest.mark.parametrize("few_rows", [0, 10**6], ids=["as if large", "small"])
@pytest.mark.usefixtures("both_ways")
def test_a_feature_that_the_effects_determine_is_left_out_and_named(tolerance, few_rows, monkeypatch):
    monkeypatch.setattr(absorbed, "_FEW_ROWS", few_rows)
    table = sparse_careers(moving=0.4)
    effect = np.sin(table.worker) + np.log(1 + table.firm) + 0.1 * table.year
    table = table.assign(size=effect, both=0.3 * table.a + 1e3 * effect, sex=table.worker % 2)
    result = gradfit.fit(table, "y ~ size + a + both + sex + b | worker + firm + year", tolerance=tolerance)
    truth, said = on_dummies(table, ["a", "b"], THREE), " ".join(note.message for note in result.notes)
    np.testing.assert_allclose(result.coefficients, [0, truth.slopes[0], 0, 0, truth.slopes[1]], rtol=1e-9)
    assert result.model.inference.residual_df == truth.freedom
    assert "The fixed effects determine 'size' and 'sex'" in said
    assert "'both' is collinear with 'a', given the fixed effects" in said


@pytest.mark.usefixtures("both_ways")
def test_a_feature_that_the_effects_nearly_determine_stays():
    table = sparse_careers(moving=0.4)
    table["b"] = np.rint(table.b * 1024) / 1024
    result = gradfit.fit(table.assign(b=table.firm + table.b * 2.0**-20), "y ~ a + b | worker + firm")
    slopes = on_dummies(table, ["a", "b"], ["worker", "firm"]).slopes
    np.testing.assert_allclose(result.coefficients, slopes * [1, 2.0**20], rtol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_a_cubic_in_the_year_is_within_its_stated_error_of_exact_arithmetic(seed):
    table = careers(seed, workers=60)
    result = gradfit.fit(table, "y ~ year + year^2 + year^3 | worker")
    columns = pd.DataFrame({power: table.year**power for power in (1, 2, 3)} | {"y": table.y}).astype(object)
    z = columns.map(Fraction)
    z -= z.groupby(table.worker).transform(lambda cells: sum(cells) / len(cells))
    products = z.to_numpy().T @ z.to_numpy()
    spreads = np.sqrt(products.diagonal().astype(float))
    for pivot in range(3):
        products[pivot] /= products[pivot, pivot]
        products -= np.outer(products[:, pivot] * (np.arange(4) != pivot), products[pivot])
    exact, units = products[:3, 3].astype(float), spreads[:3] / spreads[3]
    assert np.linalg.norm((result.coefficients - exact) * units) <= result.error_bound * np.linalg.norm(exact * units)


@pytest.mark.usefixtures("both_ways")
def test_an_exact_fit_and_a_target_that_the_effects_determine_are_recognized():
    table = sparse_careers(moving=0.4).round({"a": 0})
    exact = gradfit.fit(table.assign(y=3 * table.a + table.firm - table.worker), "y ~ a + b | worker + firm")
    assert exact.coefficients == pytest.approx([3, 0], abs=1e-12)
    assert exact.within_r_squared == pytest.approx(1, abs=1e-15)
    flat = gradfit.fit(table.assign(y=np.sqrt(table.firm)), "y ~ a + b | worker + firm")
    assert flat.within_r_squared is None and not flat.coefficients.any() and flat.r_squared == 1


def _ring(rows):
    return np.arange(rows) % (rows // 20 + 1)


def _grid(rows):
    random, side = np.random.default_rng(0), 75
    places = np.repeat(random.integers(side, size=(2, rows // 4)), 4, axis=1) + random.integers(2, size=(2, rows))
    return places[0] * (side + 1) + places[1]


def _anywhere(rows):
    return np.random.default_rng(0).integers(300, size=rows)


@pytest.mark.parametrize(
    ("firms", "rows", "preconditioner"),
    [(_anywhere, 8000, "diagonal"), (_ring, 60_000, "sparse factor"), (_grid, 80_000, "multigrid")],
)
@pytest.mark.usefixtures("by_descent")
def test_it_chooses_its_preconditioner_and_its_bound_holds(firms, rows, preconditioner):
    table = pd.DataFrame({"worker": np.arange(rows) // 4, "firm": firms(rows)})
    table = with_numbers(without_singletons(table, ["worker", "firm"]))
    result = gradfit.fit(table, "y ~ a | worker + firm")
    assert result.model.absorbed.preconditioner == preconditioner
    assert result.model.absorbed.steps < 150

    codes = [pd.factorize(table[name])[0] for name in ("worker", "firm")]
    dummies = sparse.hstack([sparse.csc_array((np.ones(len(c)), (np.arange(len(c)), c))) for c in codes], "csc")
    products = (dummies.T @ dummies + 1e-9 * sparse.eye_array(dummies.shape[1])).tocsc()
    factor, z = splu(products, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}), table[["a", "y"]].to_numpy()
    for _ in range(4):
        z = z - dummies @ factor.solve(dummies.T @ z)
    slope, unit = z[:, 0] @ z[:, 1] / (z[:, 0] @ z[:, 0]), np.linalg.norm(z[:, 1]) / np.linalg.norm(z[:, 0])
    assert result.model.descent.error_kind == "bound"
    assert abs(result.coefficients[0] - slope) / unit <= result.error_bound <= 1e-9
    np.testing.assert_allclose(result.residuals(table), z @ [-slope, 1], atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_spanning_tree_never_understates_the_error(seed):
    random = np.random.default_rng(seed)
    table = sparse.csr_array(random.lognormal(size=(60, 40)) * (random.random((60, 40)) < 0.03 + 0.02 * seed))
    graph = Graph(table)
    laplacian, error = Laplacian(graph, 1).formed().toarray(), random.normal(size=40)
    assert tree_bound(graph, laplacian @ error) >= error @ laplacian @ error * (1 - 1e-9)


def test_on_a_chain_the_tree_is_the_graph():
    """Each link is two resistances of 1 in a row, and carries the whole current."""
    chain = sparse.csr_array(np.eye(9, 10) + np.eye(9, 10, 1))
    assert tree_bound(Graph(chain), np.array([1.0, *[0] * 8, -1])) == 18


def test_the_result_does_not_depend_on_the_threads():
    table = with_numbers(pd.DataFrame({"worker": np.arange(120_000) // 4, "firm": _ring(120_000)}))
    one, two = (gradfit.fit(table, "y ~ a + b | worker + firm", threads=count) for count in (1, 2))
    assert one.coefficients.tolist() == two.coefficients.tolist()


def test_singletons_are_dropped_until_none_is_left():
    table = careers(workers=200, firms=120, years=3, kept=1.0).sample(frac=0.6, random_state=0)
    kept = without_singletons(table)
    before = table.copy()
    result = gradfit.fit(table, "y ~ a + b | worker + firm + year")
    assert table.equals(before)
    assert (result.rows_used, result.model.absorbed.singletons) == (len(kept), len(table) - len(kept))
    truth = on_dummies(kept, ["a", "b"], THREE)
    np.testing.assert_allclose(result.coefficients, truth.slopes, rtol=1e-9)
    assert result.r_squared == pytest.approx(truth.r_squared)


def test_a_chain_unravels_from_its_ends():
    rows = np.arange(400)
    assert singletons([Key.of(rows // 2)[0], Key.of((rows + 1) // 2)[0]]).all()
