import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from oracle import TEN_X, TEN_Y, codes, correlated, note, parameters
from pytest import approx
from statsmodels.stats.outliers_influence import OLSInfluence
from statsmodels.stats.stattools import durbin_watson

import gradfit


@pytest.fixture(params=["own", "insurance.csv", "penguins.csv", "Advertising.csv"])
def table(request):
    if request.param == "own":
        x, y = correlated(np.random.default_rng(0), 90, 3)
        return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "g": list("pqr") * 30, "y": y})
    target = {"insurance.csv": "charges", "penguins.csv": "body_mass_g", "Advertising.csv": "Sales"}[request.param]
    frame = pd.read_csv(request.getfixturevalue("public") / "real" / request.param).dropna().reset_index(drop=True)
    return frame.loc[:, ~frame.columns.str.startswith("Unnamed")].rename(columns={target: "y", "year": "season"})


def design_of(table, result):
    dummies = pd.get_dummies(table, prefix_sep="[").astype(float)
    return sm.add_constant(dummies[[term.removesuffix("]") for term in result.terms]].to_numpy())


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["classical", "hc1", "hc2", "hc3", "hac", "cluster"])
def test_every_figure_matches_statsmodels(table, kind, weighted, tmp_path):
    random = np.random.default_rng(1)
    weights, groups = random.uniform(0.2, 3, len(table)) if weighted else None, random.integers(0, 25, len(table))
    options = {"cluster": groups} if kind == "cluster" else {"lags": 3} if kind == "hac" else {}
    result = gradfit.fit(
        table, target="y", weights=weights, std_errors=kind, confidence=0.9, keep_summary=True, **options
    )
    design, fit = design_of(table, result), result.to_dict()
    covariance = {"classical": "nonrobust", "cluster": "cluster"}.get(kind, kind.upper())
    settings = {"cluster": {"groups": groups}, "hac": {"maxlags": 3, "use_correction": True}}
    peer = sm.WLS(table.y.to_numpy(), design, weights if weighted else 1.0).fit(
        cov_type=covariance, cov_kwds=settings.get(kind), use_t=True
    )
    columns = np.array([list(row.values()) for row in fit["inference"].values()])
    assert parameters(result) == approx(peer.params, rel=1e-7)
    assert columns == approx(
        np.column_stack([peer.bse, peer.tvalues, peer.pvalues, peer.conf_int(0.1)]), rel=1e-7, abs=1e-300
    )
    ours = [
        fit[name] for name in ("r_squared", "adjusted_r_squared", "residual_sd", "f_statistic", "f_p", "aic", "bic")
    ]
    theirs = [peer.rsquared, peer.rsquared_adj, peer.scale**0.5, peer.fvalue, peer.f_pvalue, peer.aic, peer.bic]
    assert ours == approx(theirs, rel=1e-7, abs=1e-300)

    result.save(tmp_path / "model.json")
    predicted = peer.get_prediction(design[:5], weights=np.ones(5))
    if kind == "cluster":  # statsmodels forgets here what its own coefficient table uses: one less than the clusters
        predicted.dist_args = (len(set(groups)) - 1,)
    for interval in ("confidence", "prediction"):
        expected = np.column_stack([predicted.predicted_mean, predicted.conf_int(interval == "prediction", 0.1)])
        weight = 1 if interval == "prediction" else None
        assert gradfit.load(tmp_path / "model.json").predict(table[:5], interval, weights=weight) == approx(
            expected, rel=1e-7
        )


@pytest.mark.parametrize("weighted", [False, True])
def test_diagnostics_match_statsmodels(table, weighted):
    weights = np.random.default_rng(2).uniform(0.2, 3, len(table)) if weighted else np.ones(len(table))
    result = gradfit.fit(table, target="y", diagnostics=True, weights=weights if weighted else None)
    design, found = design_of(table, result), result.to_dict()["diagnostics"]
    whitened = sm.OLS(table.y.to_numpy() * weights**0.5, design * weights[:, None] ** 0.5).fit()
    inflation = [
        1 / (1 - sm.WLS(design[:, j], np.delete(design, j, 1), weights).fit().rsquared)
        for j in range(1, design.shape[1])
    ]
    assert list(found["variance_inflation"].values()) == approx(inflation, rel=1e-7)
    assert found["durbin_watson"] == approx(durbin_watson(whitened.resid), rel=1e-7)
    cook = OLSInfluence(whitened).cooks_distance[0]
    assert [row["row"] for row in found["influential"]] == list(np.argsort(-cook)[:5] + 1)
    assert [row["cooks_distance"] for row in found["influential"]] == approx(np.sort(cook)[:-6:-1], rel=1e-7)
    assert "Durbin-Watson" in str(result)


def test_robust_errors_and_diagnostics_merge_across_blocks():
    x, y = correlated(np.random.default_rng(3), 420_000, 5)
    groups = np.arange(len(y)) % 997
    fit = gradfit.fit(x, y, cluster=groups, diagnostics=True).to_dict()
    peer = sm.OLS(y, sm.add_constant(x)).fit(cov_type="cluster", cov_kwds={"groups": groups})
    assert [row["std_error"] for row in fit["inference"].values()] == approx(peer.bse, rel=1e-7)
    assert fit["diagnostics"]["durbin_watson"] == approx(durbin_watson(peer.resid), rel=1e-9)


def test_without_an_intercept_the_figures_match_statsmodels():
    x, y = correlated(np.random.default_rng(4), 30, 2)
    fit, peer = gradfit.fit(x, y, intercept=False).to_dict(), sm.OLS(y, x).fit()
    assert [row["std_error"] for row in fit["inference"].values()] == approx(peer.bse)
    assert [fit["adjusted_r_squared"], fit["f_statistic"], fit["aic"]] == approx(
        [peer.rsquared_adj, peer.fvalue, peer.aic]
    )


def test_the_tables_of_the_islr_book(public):
    sales = gradfit.fit(public / "real/Advertising.csv", target="Sales")
    assert parameters(sales) == approx([2.938889, 0.045765, 0.188530, -0.001037], abs=5e-7)
    assert [row["std_error"] for row in sales.to_dict()["inference"].values()] == approx(
        [0.3119, 0.0014, 0.0086, 0.0059], abs=5e-5
    )
    cars = gradfit.fit(public / "real/Auto.csv", formula="mpg ~ horsepower + horsepower^2")
    assert parameters(cars) == approx([56.900100, -0.466190, 0.001231], abs=5e-7) and cars.rows_used == 392
    assert [row["std_error"] for row in cars.to_dict()["inference"].values()] == approx(
        [1.8004, 0.0311, 0.0001], abs=5e-5
    )


def test_95_percent_intervals_cover_95_percent_of_the_time():
    random, truth, hits = np.random.default_rng(0), np.array([1.0, 2.0, -1.0]), []
    for _ in range(3000):
        x = random.normal(size=(9, 2))
        mean = truth[0] + x @ truth[1:]
        y = mean + random.normal(size=9)
        result = gradfit.fit(x[1:], y[1:])
        ends = [(row["lower"], row["upper"]) for row in result.to_dict()["inference"].values()]
        ends += [result.predict(x[:1], interval)[0, 1:] for interval in ("confidence", "prediction")]
        hits.append([low <= value <= high for (low, high), value in zip(ends, [*truth, mean[0], y[0]], strict=True)])
    assert np.mean(hits, axis=0) == approx([0.95] * 5, abs=0.01)


def test_weights_have_their_known_answer_and_zero_leaves_a_row_out():
    table = {"x": [1, 2, 3, 4, 9], "y": [1, 3, 2, 5, 0], "w": [1, 3, 2, 1, 0]}
    for result in gradfit.fit(table, weights="w"), gradfit.fit(table["x"], table["y"], weights=table["w"]):
        assert list(parameters(result)) == approx([0.65, 0.85]) and result.rows_used == 4
        assert result.to_dict()["inference"]["x"]["std_error"] == approx(0.6810, abs=5e-5)


@pytest.mark.parametrize(("weight", "fault"), [(-1, "negative"), (None, "missing")])
def test_a_bad_weight_names_its_row(weight, fault):
    table = {"x": [1, 2, 3], "y": [1, 3, 2], "w": [1, weight, 2]}
    with pytest.raises(gradfit.InputError, match=f"row 2.*{fault}"):
        gradfit.fit(table, weights="w")
    with pytest.raises(gradfit.InputError, match=f"row 2.*{fault}"):
        gradfit.fit(table["x"], table["y"], weights=table["w"])


@pytest.mark.parametrize(
    ("rows", "options", "reason"),
    [
        (10, {"learning_rate": 0.01, "steps": 5}, "only at the optimum"),
        (10, {"l2": 0.1}, "penalty"),
        (10, {"loss": "huber", "huber_delta": 1e-4}, "too few rows"),
        (2, {}, "degrees of freedom"),
    ],
)
def test_figures_that_would_mislead_are_withheld_with_the_reason(rows, options, reason):
    result = gradfit.fit(TEN_X[:rows], TEN_Y[:rows], **options)
    assert result.to_dict()["inference"] is None and reason in note(result, "inference-withheld")
    with pytest.raises(gradfit.InputError, match=reason):
        result.predict([1], "confidence")


def test_a_converged_textbook_run_has_the_same_errors_and_intervals():
    textbook, automatic = gradfit.fit(TEN_X, TEN_Y, learning_rate=0.3), gradfit.fit(TEN_X, TEN_Y)
    assert textbook.predict([0, 5], "prediction") == approx(automatic.predict([0, 5], "prediction"))


def test_an_aliased_term_has_no_error_and_the_others_keep_theirs():
    table = gradfit.fit(np.column_stack([TEN_X, TEN_X]), TEN_Y).to_dict()["inference"]
    assert set(table["x2"].values()) == {None}
    assert table["x1"] == approx(gradfit.fit(TEN_X, TEN_Y).to_dict()["inference"]["x"])


@pytest.mark.parametrize("rows", [20, 100_000])
def test_an_exact_fit_names_the_features_that_leak(rows):
    a, b, c = np.round(np.random.default_rng(0).normal(size=(3, rows)), 2)
    result = gradfit.fit({"a": a, "b": b, "c": c, "total": np.round(a + c, 2)}, target="total")
    assert "determined by 'a' and 'c'" in note(result, "exact-fit")
    row = result.to_dict()["inference"]["a"]
    assert (row["std_error"], row["t"], row["p"]) == (0, None, None)
    assert "exact-fit" not in codes(gradfit.fit(np.column_stack([a, c]), a + c + 1e-11 * b))


def test_a_report_has_the_variance_inflation_of_a_table_too_large_to_keep(tmp_path):
    x = np.random.default_rng(0).normal(size=(80_000, 3)).cumsum(axis=1)
    gradfit.fit(x[:, :2], x[:, 2]).report(path := tmp_path / "fit.html")
    inflation = 1 / (1 - np.corrcoef(x.T)[0, 1] ** 2)
    assert all(words in path.read_text("utf-8") for words in ("Variance inflation", f">{inflation:.4g}<"))
