import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from oracle import codes, correlated, note
from pytest import approx
from scipy import sparse, stats

import gradfit


def errors(result):
    return np.array([row["std_error"] for row in result.to_dict()["inference"].values()], dtype=float)


def by_definition(x, y, together):
    """The sandwich, where `together` is the weight of each pair of rows."""
    design = sm.add_constant(x)
    inverse = np.linalg.pinv(design)
    shares = inverse * (y - design @ (inverse @ y))
    return np.diag(shares @ together @ shares.T)


@pytest.mark.parametrize("cluster", [["firm", "year"], "firm, year", "frame", "series", "array"])
def test_two_way_clusters_give_statas_errors_on_grunfelds_firms(cluster):
    firms = sm.datasets.grunfeld.load_pandas().data[:200]
    both = firms[["firm", "year"]]
    given = {"frame": both, "series": (firms.firm, firms.year), "array": both.to_numpy()}.get(str(cluster), cluster)
    result = gradfit.fit(firms, formula="invest ~ value + capital", cluster=given)
    assert errors(result) == approx([19.50561, 0.01635175, 0.07847391], rel=5e-7)
    assert result.model.inference.test_df == 9 and "over 10 and 20 clusters" in str(result)


@pytest.mark.parametrize("counts", [(12, 9), (60, 40), (400, 400)])
def test_two_way_clusters_follow_their_definition_however_often_pairs_repeat(counts):
    random = np.random.default_rng(5)
    first, second = (random.integers(0, count, 600) for count in counts)
    x, y = correlated(random, 600, 2)
    x, y = x + np.sin(first)[:, None], y + 3 * np.cos(first) + 3 * np.sin(second)
    fewest = min(len(set(first)), len(set(second)))
    together = (first[:, None] == first) | (second[:, None] == second)
    result = gradfit.fit(x, y, cluster=[first, second])
    assert "indefinite-covariance" not in codes(result)
    assert errors(result) ** 2 == approx(by_definition(x, y, together) * fewest / (fewest - 1) * 599 / 597, rel=1e-9)


@pytest.mark.parametrize("lags", [0, 1, 7, 150, 299])
def test_newey_west_reaches_across_chunks_shorter_than_its_lags(lags):
    x, y = correlated(np.random.default_rng(6), 300, 2)
    together = np.maximum(1 - np.abs(np.subtract.outer(np.arange(300), np.arange(300))) / (lags + 1), 0)
    for data in x, da.from_array(x, ((1, 4, 95, 2, 198), 2)):
        found = errors(gradfit.fit(data, y, std_errors="hac", lags=lags))
        assert found**2 == approx(by_definition(x, y, together) * 300 / 297, rel=1e-9)


KINDS = [
    {"std_errors": "hc1"},
    {"std_errors": "hc2"},
    {"std_errors": "hac", "lags": 5},
    {"cluster": "g"},
    {"cluster": ["g", "h"]},
    {"loss": "huber"},
    {"loss": "quantile", "cluster": "g", "tolerance": 1e-10},
]


@pytest.mark.parametrize("options", KINDS, ids=str)
def test_files_and_dask_give_the_errors_of_a_frame(options, tmp_path):
    random = np.random.default_rng(7)
    x, y = correlated(random, 400, 2)
    groups = {"g": random.integers(0, 40, 400), "h": random.integers(0, 30, 400)}
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y, "w": random.uniform(1, 3, 400), **groups})
    paths = [tmp_path / f"{start}.csv" for start in (0, 200)]
    for path, part in zip(paths, (frame[:200], frame[200:]), strict=True):
        part.to_csv(path, index=False)
    expected, *others = (
        errors(gradfit.fit(data, formula="y ~ a + b", weights="w", **options))
        for data in (frame, paths, dd.from_pandas(frame, 3))
    )
    assert others == [approx(expected, rel=1e-7)] * 2


def test_the_compiled_passes_match_statsmodels():
    random = np.random.default_rng(8)
    x, y = correlated(random, 101_000, 20)
    groups = np.column_stack([random.integers(0, 700, len(y)), random.integers(0, 300, len(y))])
    peer = sm.OLS(y, sm.add_constant(x)).fit()
    assert errors(gradfit.fit(x, y, std_errors="hc1")) == approx(peer.HC1_se, rel=1e-9)
    lagged = peer.get_robustcov_results("HAC", maxlags=2, use_correction=True).bse
    assert errors(gradfit.fit(x, y, std_errors="hac", lags=2)) == approx(lagged, rel=1e-9)
    both = sm.stats.sandwich_covariance.cov_cluster_2groups(peer, groups, use_correction=False)[0]
    factor = 300 / 299 * (len(y) - 1) / peer.df_resid
    assert errors(gradfit.fit(x, y, cluster=groups)) ** 2 == approx(np.diag(both) * factor, rel=1e-9)


def test_a_sparse_matrix_has_the_errors_of_its_dense_copy():
    random = np.random.default_rng(9)
    x, y = random.normal(size=(300, 4)) * (random.random((300, 4)) < 0.3), random.normal(size=300)
    expected = sm.OLS(y, sm.add_constant(x)).fit().HC1_se
    assert errors(gradfit.fit(sparse.csr_array(x), y, std_errors="hc1")) == approx(expected, rel=1e-9)


@pytest.mark.parametrize("options", [{"std_errors": "hc2"}, {"loss": "huber"}], ids=str)
def test_a_cubic_in_the_year_has_the_leading_error_of_a_centered_one(options):
    years = np.arange(1950.0, 2030)
    y = np.random.default_rng(10).normal(size=80)
    raw, centered = (errors(gradfit.fit(x, y, degree=3, **options))[-1] for x in (years, years - 1990))
    assert raw == approx(centered, rel=1e-6)


def test_hubers_errors_follow_their_definition():
    random = np.random.default_rng(11)
    x, weights = random.normal(size=(200, 2)), random.uniform(1, 4, 200)
    y = x @ [1, 2] + random.standard_t(2, 200)
    result = gradfit.fit(x, y, loss="huber", huber_delta=1.2, weights=weights)
    design, r = sm.add_constant(x), y - result.predict(x)
    shares = np.linalg.solve(design.T * weights * (np.abs(r) <= 1.2) @ design, design.T * weights * r.clip(-1.2, 1.2))
    assert errors(result) ** 2 == approx((shares**2).sum(axis=1) * 200 / 197, rel=1e-8)


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"loss": "quantile", "quantile": 0.75}], ids=str)
def test_robust_intervals_cover_95_percent_of_the_time_when_variances_are_unequal(options):
    random, hits = np.random.default_rng(0), []
    for _ in range(300):
        x = random.uniform(0, 3, (300, 3))
        noise = random.normal(size=300) - stats.norm.ppf(options.get("quantile", 0.5))
        table = gradfit.fit(x, x.sum(axis=1) + (0.5 + x[:, 0]) * noise, **options).to_dict()["inference"]
        hits += [row["lower"] < 1 < row["upper"] for row in list(table.values())[1:]]
    assert 0.93 <= np.mean(hits) <= 0.97


@pytest.mark.parametrize("quantile", [0.5, 0.9])
def test_a_quantiles_intervals_cover_on_200_rows_with_heavy_tails(quantile):
    random, hits, shift = np.random.default_rng(0), [], stats.t.ppf(quantile, 3)
    for _ in range(300):
        x = random.uniform(0, 3, (200, 3))
        y = x.sum(axis=1) + (0.5 + x[:, 0]) * (random.standard_t(3, 200) - shift)
        table = gradfit.fit(x, y, loss="quantile", quantile=quantile).to_dict()["inference"]
        hits += [row["lower"] < 1 < row["upper"] for row in list(table.values())[1:]]
    assert 0.93 <= np.mean(hits) <= 0.97


def test_a_median_has_errors_though_one_groups_rows_are_not_among_the_nearest():
    y = np.append(np.linspace(-1, 1, 198), [-0.4, 0.4])
    assert np.isfinite(errors(gradfit.fit(np.arange(200) >= 198, y, loss="quantile"))).all()


@pytest.mark.parametrize("options", [{}, {"cluster": np.arange(40_000) // 2}, {"std_errors": "hac"}])
def test_a_quantiles_errors_approach_their_limit_for_normal_noise(options):
    x, noise = np.random.default_rng(12).normal(size=(2, 40_000))
    limit = np.sqrt(0.8 * 0.2 / 40_000) / stats.norm.pdf(stats.norm.ppf(0.8))
    assert errors(gradfit.fit(x, x + noise, loss="quantile", quantile=0.8, **options)) == approx([limit] * 2, rel=0.08)


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_errors_are_withheld_when_most_rows_lie_on_a_robust_fit(loss):
    x = np.arange(50.0)
    assert "exactly on the fit" in note(gradfit.fit(x, x + 9 * (x % 10 == 3), loss=loss), "inference-withheld")


def test_an_error_that_is_zero_but_for_rounding_is_withheld():
    result = gradfit.fit({"g": list("AAABBB"), "y": [1, 3, 5, 2, 4, 7]}, formula="y ~ g", cluster="g")
    fit = result.to_dict()
    assert {value for row in fit["inference"].values() for value in row.values()} == {None}
    assert fit["f_statistic"] is None and "whole clusters" in note(result, "vanishing-errors")
    alone = gradfit.fit({"g": list("AAABBBC"), "y": [1, 3, 5, 2, 4, 7, 3]}, formula="y ~ g", std_errors="hc1")
    assert np.isnan(alone.predict({"g": ["A", "C"]}, "confidence")).tolist() == [[False] * 3, [False, True, True]]


def test_a_negative_two_way_variance_is_repaired_with_a_note():
    first, second = np.divmod(np.arange(16), 4)
    result = gradfit.fit(np.arange(16.0) ** 2, (-1.0) ** (first + second), cluster=[first, second])
    assert "indefinite-covariance" in codes(result) and not (errors(result) <= 0).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": 2}, "applies only with std_errors='hac'"),
        ({"std_errors": "hac", "lags": 6}, "too many for 6 rows"),
        ({"cluster": ["g", "x", "y"]}, "one column or two"),
        ({"loss": "huber", "std_errors": "hc3"}, "Use hc1, hac or cluster"),
        ({"std_errors": "hc2"}, "HC2 errors are undefined"),
    ],
)
def test_errors_that_cannot_be_had_are_refused(options, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit({"g": list("AABBBC"), "x": [1, 5, 2, 4, 3, 8], "y": [1, 3, 5, 2, 4, 7]}, target="y", **options)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("loss", ["squared", "poisson", "huber"])
@pytest.mark.parametrize(
    "errors", [{"std_errors": "hc1"}, {"std_errors": "hac"}, {"cluster": "c"}, {"cluster": ["c", "d"]}], ids=str
)
def test_the_line_through_a_level_of_two_rows_has_no_robust_errors(errors, loss, seed):
    random = np.random.default_rng(seed)
    table = {"x": random.normal(50 * (seed % 2), 1, 302), "g": [*"bc" * 150, "a", "a"], "y": 1 + random.poisson(3, 302)}
    table |= {"c": random.integers(15, size=302), "d": random.integers(25, size=302)}
    table["y"][-2:] = 2, 5
    result = gradfit.fit(table, "y ~ x * g", loss=loss, **errors)
    found = result.to_pandas().std_error
    assert found.index[found.isna()].tolist() == ["(Intercept)", "x"]
    assert np.isnan(result.anova().to_pandas().f["x"]) and result.model.inference.f_statistic is None


def test_no_group_has_a_robust_error_for_a_baseline_of_one_row():
    y = np.random.default_rng(0).normal(size=40 * 61)
    table = {"k": np.repeat(np.arange(40), 61), "g": [*"bc" * 30, "a"] * 40, "y": y}
    found = gradfit.fit(table, "y ~ g", by="k", std_errors="hc1").to_pandas()
    assert found.term[found.std_error.isna()].tolist() == ["(Intercept)"] * 40


def test_nearly_collinear_powers_keep_their_errors_where_the_clusters_are_terms_too():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(2, 600)).T, columns=["y", "x"])
    table["state"] = np.repeat([f"s{number}" for number in range(30)], 20)
    table["year"] = np.tile(np.arange(2000, 2020), 30)
    table["t"] = table.year - 2010
    found = []
    for name in "year", "t":
        powers = [name, f"{name}^2", f"{name}^3", f"{name}^4"]
        result = gradfit.fit(table, f"y ~ x + state + {' + '.join(powers)}", cluster="state")
        found.append([*result.predict(table[:1], "confidence")[0], result.test(", ".join(powers)).f])
    assert found[0] == approx(found[1], rel=1e-4)
