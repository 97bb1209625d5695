"""Logistic and Poisson fits, from the targets that go in to the figures that come out."""

import itertools
import sqlite3

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from oracle import note
from pytest import approx
from sklearn import metrics

import gradfit
from gradfit import ConvergenceError, GradfitWarning, InputError
from gradfit.sources.splits import fold_of
from gradfit.tables.table import Table

X, Y = list(range(1, 9)), np.array([0, 0, 1, 0, 1, 0, 1, 1])
SMALL = [-2.6733796, 0.5940844]
COUNTS = {"g": list("aaabbbccc"), "x": [1, 2, 3] * 3, "y": [0, 0, 0, 1, 3, 4, 2, 2, 7]}
FAMILIES = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}
TARGETS = {"logistic": "y", "poisson": "n"}

DRAW = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": DRAW.normal(50, 10, 240), "g": DRAW.choice(list("abc"), 240), "firm": np.arange(240) % 20})
TABLE = TABLE.assign(years=DRAW.uniform(0.5, 2, 240), w=DRAW.integers(1, 5, 240))
TABLE["n"] = DRAW.poisson(TABLE.years * np.exp(TABLE.x / 20 - 2.5 - (TABLE.g == "b") / 2))
TABLE["y"] = (TABLE.n > 0) * 1
both = pytest.mark.parametrize("loss", FAMILIES)


def fit(loss, table=TABLE, **options):
    return gradfit.fit(table, f"{TARGETS[loss]} ~ x + g", loss=loss, **options)


def peer(loss, table=TABLE, offset=False, weights=None, **fitting):
    given = {"offset": np.log(table.years) if offset else None, "var_weights": weights and table[weights]}
    return smf.glm(f"{TARGETS[loss]} ~ 1 + x + g", table, family=FAMILIES[loss], **given).fit(tol=1e-14, **fitting)


def parameters(result):
    return [result.intercept, *result.coefficients]


ORDER = [0, 3, 1, 2]  # statsmodels lists categories first


@both
@pytest.mark.parametrize("kind", ["classical", "hc1", "cluster", "hac"])
@pytest.mark.parametrize(("offset", "weights"), [(False, None), (True, "w")])
def test_coefficients_and_each_kind_of_error_match_statsmodels(loss, kind, offset, weights):
    options = {"cluster": {"cluster": "firm"}, "hac": {"lags": 2}}.get(kind, {})
    found = fit(loss, std_errors=kind, offset="log(years)" if offset else None, weights=weights, **options).to_pandas()
    theirs, factor = {
        "classical": ({}, 1),
        "hc1": ({"cov_type": "HC0"}, 240 / 236),
        "cluster": ({"cov_type": "cluster", "cov_kwds": {"groups": TABLE.firm, "use_correction": False}}, 20 / 19),
        "hac": ({"cov_type": "HAC", "cov_kwds": {"maxlags": 2}}, 240 / 236),
    }[kind]
    truth = peer(loss, offset=offset, weights=weights, **theirs)
    assert found.coefficient.to_numpy() == approx(truth.params.iloc[ORDER], rel=1e-9)
    assert found.std_error.to_numpy() == approx(truth.bse.iloc[ORDER] * factor**0.5, rel=1e-7)


@both
@pytest.mark.parametrize("offset", [False, True])
def test_tests_intervals_and_figures_match_statsmodels(loss, offset):
    result = fit(loss, std_errors="classical", offset="log(years)" if offset else None)
    truth = peer(loss, offset=offset)
    expected = np.column_stack(
        [truth.params, truth.bse, truth.tvalues, truth.pvalues, truth.conf_int(), np.exp(truth.params)]
    )
    assert list(result.to_pandas()) == ["coefficient", "std_error", "z", "p", "lower", "upper", "ratio"]
    np.testing.assert_allclose(result.to_pandas(), expected[ORDER], rtol=1e-6)
    figures = [
        result.to_dict()[name] for name in ("deviance", "null_deviance", "log_likelihood", "aic", "bic", "r_squared")
    ]
    explained = 1 - truth.deviance / truth.null_deviance
    assert figures == approx([truth.deviance, truth.null_deviance, truth.llf, truth.aic, truth.bic_llf, explained])
    bands = truth.get_prediction(TABLE, offset=np.log(TABLE.years) * offset).summary_frame()[
        ["mean", "mean_ci_lower", "mean_ci_upper"]
    ]
    np.testing.assert_allclose(result.predict(TABLE, "confidence"), bands, rtol=1e-7)
    wald = truth.wald_test(np.eye(4)[1:3], scalar=True)
    assert (result.test("g").f * 2, result.test("g").p, result.anova()["p"][1]) == approx(
        (wald.statistic, wald.pvalue, wald.pvalue)
    )
    assert f"χ²(2) {wald.statistic:.5g}" in str(result.test("g"))


def test_counts_get_robust_errors_by_default_and_classes_classical_ones():
    assert [fit(loss).to_dict()["std_errors"] for loss in FAMILIES] == ["classical", "hc1"]


@pytest.mark.parametrize(
    "labels", [(0, 1), (False, True), ("no", "yes"), ("zero", "Yes"), ("cat", "dog"), ("false", "true")]
)
@pytest.mark.parametrize("form", ["arrays", "beside", "column", "file"])
def test_a_target_may_be_numbers_booleans_or_two_labels(labels, form, tmp_path):
    frame = pd.DataFrame({"x": X, "y": np.array(labels)[Y]})
    frame.to_csv(tmp_path / "t.csv", index=False)
    data = {
        "arrays": (X, list(frame.y)),
        "beside": (frame, frame.y),
        "column": (frame,),
        "file": (tmp_path / "t.csv",),
    }[form]
    gradfit.fit(*data, loss="logistic").save(tmp_path / "m.json")
    result = gradfit.load(tmp_path / "m.json")
    assert parameters(result) == approx(SMALL)
    assert result.score(*data).accuracy == 0.75
    assert result.residuals(*data) == approx(Y - result.predict(X))


@pytest.mark.parametrize(("labels", "positive"), [(("a", "b"), "a"), ((1, 2), 1), ((0, 1), 0), ((False, True), False)])
def test_positive_names_the_label_that_counts_as_one(labels, positive):
    y = np.array(labels)[Y]
    for data in (X, y), ({"x": X, "y": y},):
        result = gradfit.fit(*data, loss="logistic", positive=positive)
        assert parameters(result) == approx(-np.array(SMALL)) and result.score(*data).accuracy == 0.75
        assert f"'{positive}' counts as 1".lower() in note(result, "classes").lower()


def test_the_later_declared_level_counts_as_one():
    y = pd.Series(pd.Categorical(np.array(["low", "high"])[Y], ["low", "high"]))
    for data in (X, y), (pd.DataFrame({"x": X, "y": y}),):
        assert parameters(gradfit.fit(*data, loss="logistic")) == approx(SMALL)


def test_shares_with_their_trials_are_the_trials_one_by_one():
    shares = TABLE.groupby("g", as_index=False).agg(y=("y", "mean"), trials=("y", "size"))
    found, rows = (
        gradfit.fit(shares, "y ~ 1 + I(g == 'b')", loss="logistic", weights="trials"),
        gradfit.fit(TABLE, "y ~ I(g == 'b')", loss="logistic"),
    )
    np.testing.assert_allclose(found.to_pandas(), rows.to_pandas(), rtol=1e-7)
    assert found.log_likelihood == approx(rows.log_likelihood)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0, 1, 2, 0], {"loss": "logistic"}, "'y' is 2 in row 3.*0 or 1"),
        (list("abca"), {"loss": "logistic"}, "3 labels: 'a', 'b' and 'c'"),
        (list("aaaa"), {"loss": "logistic"}, "1 label: 'a'"),
        ([1, 1, 1, 1], {"loss": "logistic"}, "is 1 in every row.*both classes"),
        (list("abba"), {"loss": "logistic", "positive": "c"}, "no label of 'y', which has 'a' and 'b'"),
        ([1, -1, 2, 0], {"loss": "poisson"}, "'y' is -1 in row 2.*not negative"),
        ([1, 3, 2, 0], {"loss": "poisson", "offset": [0, 0, np.inf, 0]}, "row 3"),
        ([1, 3, 2, 0], {"loss": "poisson", "positive": 1}, "positive applies only with loss='logistic'"),
    ],
)
def test_a_target_that_cannot_be_fitted_is_named(y, options, message):
    for data in ([1, 2, 3, 4], y), ({"x": [1, 2, 3, 4], "y": y},):
        with pytest.raises(InputError, match=message):
            gradfit.fit(*data, **options)


def test_an_exposure_of_zero_and_a_new_label_are_named(write):
    with pytest.raises(InputError, match=r"line 3.*'years' is 0"):
        gradfit.fit(write("x,years,y\n1,1,2\n2,0,0\n3,2,5\n"), target="y", loss="poisson", offset="log(years)")
    result = gradfit.fit({"x": X, "y": np.array(["no", "yes"])[Y]}, loss="logistic")
    with pytest.raises(InputError, match="'maybe' in row 2"):
        result.score({"x": [1, 2], "y": ["no", "maybe"]})


def test_separated_rows_are_set_aside_named_and_not_predicted():
    with pytest.warns(GradfitWarning) as caught:
        result = gradfit.fit(COUNTS, "y ~ g + x", loss="poisson")
    assert "3 rows that 'g[a]'" in str(caught[0].message)
    assert (result.coefficients[-1], result.rows_used, result.rows_read) == (approx(0.6790393), 6, 9)
    with pytest.warns(GradfitWarning, match="separated rows"):
        assert np.isnan(result.predict({"g": ["a", "b"], "x": 1})).tolist() == [True, False]
    assert list(result.effects("g")["g"]) == ["b", "c"]
    assert result.marginal_effects(COUNTS)["term"] == ["g[c]", "x"]


def test_separable_classes_have_no_optimum_and_a_textbook_run_never_ends():
    x, y = [(0.5, 1.5), (1, 1), (1.5, 0.5), (3, 0.5), (2, 2), (1, 2.5)], [0, 0, 0, 1, 1, 1]
    with pytest.raises(ConvergenceError, match="l2") as raised:
        gradfit.fit(x, y, loss="logistic")
    assert raised.value.result.status == "no-optimum" and "No optimum" in str(raised.value.result)
    result = gradfit.fit(x, y, loss="logistic", learning_rate=0.1, steps=10_000)
    assert parameters(result) == approx([-14.22240998, 5.28123029, 5.07815608])
    assert any("never end" in own.message for own in result.notes)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_an_offset_may_be_an_expression_a_column_or_an_array(loss, tmp_path):
    table, logs = TABLE[["x", "years", "n"]], np.log(TABLE.years.to_numpy())
    family = FAMILIES.get(loss, sm.families.Gaussian())
    expected = smf.glm("n ~ x", table, family=family, offset=logs).fit(tol=1e-14).fittedvalues
    for data, offset, new in [
        ((table,), "log(years)", {}),
        ((table.assign(years=logs),), "years", {}),
        ((table[["x", "n"]],), logs, {"offset": logs}),
        ((table.x.to_numpy(), table.n), logs, {"offset": logs}),
    ]:
        gradfit.fit(*data, loss=loss, offset=offset).save(tmp_path / "m.json")
        result = gradfit.load(tmp_path / "m.json")
        assert result.predict(data[0], **new) == approx(expected, rel=1e-8)
        assert result.score(*data, **new).rmse == approx(metrics.root_mean_squared_error(table.n, expected))
    with pytest.raises(InputError, match="need offset"):
        result.predict([1.0])


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
@pytest.mark.parametrize("intercept", ["", " - 1"])
def test_a_score_gives_no_credit_for_the_offset(loss, intercept):
    family = {"squared": sm.families.Gaussian, "logistic": sm.families.Binomial, "poisson": sm.families.Poisson}[loss]()
    table = TABLE.assign(y=(TABLE.n > TABLE.n.median()) * 1 if loss == "logistic" else TABLE.n)
    result, rows = gradfit.fit(table, "y ~ x" + intercept, loss=loss, offset="log(years)"), table.tail(60)
    assert result.score(table).r_squared == approx(result.r_squared)

    logs = np.log(rows.years)
    null = family.fitted(logs) if intercept else smf.glm("y ~ 1", rows, family=family, offset=logs).fit().mu
    share = 1 - family.deviance(rows.y, result.predict(rows)) / family.deviance(rows.y, null)
    assert result.score(rows).r_squared == approx(share)


def test_a_row_without_an_offset_is_a_blank():
    with pytest.warns(GradfitWarning, match=r"row 2: 'log\(years\)' is not a finite"):
        found = fit("poisson", offset="log(years)").predict({"x": 50, "g": "a", "years": [1, 0, None]})
    assert np.isnan(found).tolist() == [False, True, True]


def test_scores_match_scikit_learn_s():
    new = TABLE.round({"x": -1})  # with ties
    result, weighted = fit("logistic"), {"sample_weight": new.w}
    score, p = result.score(new, weights="w"), result.predict(new)
    assert [score.log_loss, score.mean_deviance / 2] == approx([metrics.log_loss(new.y, p, **weighted)] * 2)
    assert score.auc == approx(metrics.roc_auc_score(new.y, p, **weighted))
    assert score.accuracy == approx(metrics.accuracy_score(new.y, p > 0.5, **weighted))
    result = fit("poisson")
    score, mean = result.score(new, weights="w"), result.predict(new)
    assert score.mean_deviance == approx(metrics.mean_poisson_deviance(new.n, mean, **weighted))
    assert (score.r_squared, score.auc) == (approx(metrics.d2_tweedie_score(new.n, mean, power=1, **weighted)), None)


@both
def test_a_holdout_and_folds_are_scored_by_fits_that_did_not_see_them(loss):
    def deviance(training, held):
        predicted = peer(loss, training, offset=True).predict(held, offset=np.log(held.years))
        return FAMILIES[loss].deviance(held[TARGETS[loss]].to_numpy(), predicted.to_numpy())

    found, folds = fit(loss, offset="log(years)", holdout=40).to_dict(), fold_of(np.arange(240), 3, 0)
    assert found["holdout"]["mean_deviance"] == approx(deviance(TABLE[:200], TABLE[200:]) / 40)
    pooled = sum(deviance(TABLE[folds != fold], TABLE[folds == fold]) for fold in range(3)) / 240
    assert fit(loss, offset="log(years)", folds=3).to_dict()["cross_validation"]["mean_deviance"] == approx(pooled)


@both
def test_each_group_gets_its_own_fit(loss, tmp_path):
    table = TABLE.assign(half=TABLE.firm % 2)
    fit(loss, table, by="half", offset="log(years)").save(tmp_path / "m.json")
    fits = gradfit.load(tmp_path / "m.json")
    for half, rows in table.groupby("half"):
        truth = peer(loss, rows, offset=True)
        assert fits.to_pandas().loc[half, "ratio"].to_numpy() == approx(np.exp(truth.params.iloc[ORDER]))
        assert fits.predict(rows) == approx(truth.fittedvalues)


@both
def test_effects_and_exported_expressions_give_the_prediction(loss):
    result, table = fit(loss, offset="log(years)"), TABLE.head(20)
    with sqlite3.connect(":memory:") as database:
        table.to_sql("t", database)
        found = database.execute(f"select {result.equation('sql')} from t").fetchall()
    database.close()
    assert list(itertools.chain(*found)) == approx(result.predict(table), rel=1e-12)
    assert result.equation().startswith({"logistic": "logit(P(y = 1)) = ", "poisson": "log(E[n]) = "}[loss])
    assert result.equation().endswith(" + log(years)")
    at_the_mean = {"x": TABLE.x.mean(), "g": list("abc"), "years": 1}
    assert result.effects("g")["prediction"] == approx(result.predict(at_the_mean))


def test_the_printout_and_the_table_speak_of_deviance_and_ratios():
    result = fit("logistic", folds=3)
    assert all(words in str(result) for words in ("Logistic regression", " z ", "Odds ratio", "Deviance", "AUC"))
    assert all(words in str(gradfit.table([result, fit("poisson")])) for words in ("Deviance explained", "3-fold AUC"))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: fit("poisson", absorb="firm"), "loss cannot be combined with absorb"),
        (lambda: fit("poisson", diagnostics=True), "diagnostics cannot be combined with loss"),
        (lambda: fit("logistic", std_errors="hc3"), "hc3 cannot.*Use classical"),
        (lambda: fit("logistic").update(TABLE), "logistic loss needs all the rows"),
        (lambda: fit("poisson").predict(TABLE, "prediction"), "poisson fit has interval='confidence'"),
        (lambda: fit("poisson").predict(TABLE, offset=0), "fitted without one"),
        (lambda: gradfit.fit(TABLE, "n ~ x | g", offset="years"), "offset cannot be combined with absorb"),
    ],
)
def test_what_cannot_apply_is_refused_by_name(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()


def test_least_squares_on_zeros_and_ones_names_the_logistic_loss():
    assert "loss='logistic'" in note(gradfit.fit(X, Y), "binary-target")
    assert not gradfit.fit(X, Y / 2).notes


def test_the_public_tables_give_their_published_values(public):
    admit = gradfit.fit(public / "real/admit.csv", "admit ~ gre + gpa + C(rank)", loss="logistic")
    assert parameters(admit)[:3] == approx([-3.989979, 0.002264, 0.804038], abs=1e-6)
    assert (admit.to_pandas().std_error["gpa"], admit.deviance) == approx((0.331819, 458.517492), abs=1e-6)
    exams = gradfit.fit(path := public / "real/ex2data1.txt", loss="logistic")
    assert [*parameters(exams), exams.cost] == approx([-25.161334, 0.206232, 0.201472, 0.203498], abs=1e-6)
    assert exams.score(path).accuracy == 0.89
    a, b, y = np.loadtxt(public / "real/ex2data2.txt", delimiter=",").T
    x = np.column_stack([a**i * b**j for i in range(7) for j in range(7 - i) if i + j])
    chips = gradfit.fit(x, y, loss="logistic", l2=1 / 118, penalty_scale="raw")
    assert (chips.intercept, chips.score(x, y).accuracy) == approx((1.272740, 0.830508), abs=2e-6)


def test_a_large_file_that_fits_in_memory_is_parsed_once(tmp_path, monkeypatch):
    TABLE.assign(y=np.where(TABLE.y, "yes", "no")).to_csv(tmp_path / "t.csv", index=False)
    monkeypatch.setattr("gradfit.tables.raw.SMALL_BYTES", 0)
    batches, ends = Table.batches, []

    def counted(*arguments):
        yield from batches(*arguments)
        ends.append(arguments)

    monkeypatch.setattr(Table, "batches", counted)
    assert parameters(fit("logistic", tmp_path / "t.csv", holdout=40)) == approx(
        peer("logistic", TABLE[:200]).params.iloc[ORDER]
    )
    assert len(ends) == 1


def test_a_two_by_two_table_has_woolf_s_error_for_its_odds_ratio():
    found = gradfit.fit({"g": ["a", "b"], "y": [0.2, 0.5]}, loss="logistic", weights=[10, 20]).to_pandas().loc["g[b]"]
    assert (found.ratio, found.std_error) == approx((4, (1 / 2 + 1 / 8 + 1 / 10 + 1 / 10) ** 0.5))


def test_a_series_of_labels_may_have_gaps():
    y = pd.Series([*np.array(["no", "yes"])[Y], None], name="passed")
    assert parameters(gradfit.fit(pd.DataFrame({"x": [*X, 9]}), y, loss="logistic")) == approx(SMALL)


def test_groups_take_an_offset_as_an_array_too():
    logs, named = np.log(TABLE.years), gradfit.fit(TABLE, "n ~ x", loss="poisson", by="g", offset="log(years)")
    given = gradfit.fit(TABLE, "n ~ x", loss="poisson", by="g", offset=logs)
    assert given.predict(TABLE, offset=logs) == approx(named.predict(TABLE))
