import json
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

import gradfit

ERRORS = {
    "classical": ({}, {}),
    "hc2": ({"std_errors": "hc2"}, {"cov_type": "HC2"}),
    "hac": ({"std_errors": "hac", "lags": 2}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 2, "use_correction": True}}),
    "cluster": ({"cluster": "firm"}, {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(150) % 25}}),
}


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(50, 9, 150), "b": random.uniform(1, 4, 150), "firm": np.arange(150) % 25})
    frame = frame.assign(
        g=random.choice(list("pqr"), 150), h=random.choice(list("uv"), 150), w=random.uniform(1, 3, 150)
    )
    return frame.assign(y=0.1 * frame.a + frame.b * (frame.g == "q") + random.normal(size=150))


def both(frame, formula, kind="classical", weighted=False):
    ours, theirs = ERRORS[kind]
    result = gradfit.fit(frame, formula, weights="w" if weighted else None, keep_summary=True, **ours)
    peer = smf.wls(formula, frame, weights=frame.w if weighted else 1.0).fit(use_t=True, **theirs)
    return result, peer


def as_peer(name):
    return name.replace("[", "[T.").replace("(Intercept)", "Intercept")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ERRORS)
def test_frames_covariances_and_tests_match_statsmodels_after_saving(frame, kind, weighted, tmp_path):
    result, peer = both(frame, "y ~ g + a + b", kind, weighted)
    result.save(tmp_path / "model.json")
    result = gradfit.load(tmp_path / "model.json")
    table = result.to_pandas()
    assert list(map(as_peer, table.index)) == list(peer.params.index) and table.index.name == "term"
    assert list(table) == ["coefficient", "std_error", "t", "p", "lower", "upper"]
    expected = np.column_stack([peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int()])
    assert table.to_numpy() == approx(expected, rel=1e-7) == result.to_polars().drop("term").to_numpy()
    assert result.covariance == approx(peer.cov_params().to_numpy(), rel=1e-7)

    for ours, theirs in [("a = 0.1, b = 2*g[q]", None), ("g", "g[q] = 0, g[r] = 0"), ("a = b = g[r]", None)]:
        found, wanted = result.test(ours), peer.f_test(as_peer(theirs or ours))
        assert (found.f, found.p) == approx((wanted.fvalue, wanted.pvalue), rel=1e-7, abs=0)
        assert (found.df, found.test_df) == (2, wanted.df_denom)
    found, wanted = result.test("(Intercept) + 50*a - b/2 = 3"), peer.t_test("Intercept + 50*a - b/2 = 3")
    ends = wanted.conf_int()[0]
    assert (found.estimate, found.std_error, found.p, found.lower, found.upper) == approx(
        (wanted.effect[0], wanted.sd[0, 0], float(wanted.pvalue), *ends), rel=1e-7
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("formula", ["y ~ g + a", "y ~ g*h*b + a", "y ~ 0 + a*b"])
def test_the_anova_matches_statsmodels(frame, formula, weighted):
    classical = sm.stats.anova_lm(both(frame, formula, weighted=weighted)[1], typ=2)
    for kind in ("classical", "hc2"):
        result, peer = both(frame, formula, kind, weighted)
        found = result.anova().to_pandas()
        expected = sm.stats.anova_lm(peer, typ=2).loc[found.index]
        assert len(found) == len(classical) - 1
        assert found[["df", "f", "p"]].to_numpy() == approx(expected[["df", "F", "PR(>F)"]].to_numpy(), rel=1e-7)
        assert found.sum_squares.to_numpy() == approx(classical.sum_sq[found.index].to_numpy(), rel=1e-7)


@pytest.mark.filterwarnings("ignore:The design matrix is rank")
def test_an_anova_with_an_empty_cell_compares_the_models_with_and_without_each_term(frame):
    rows = frame[(frame.g != "r") | (frame.h != "v")]
    squares = {right: smf.ols(f"y ~ {right}", rows).fit().ssr for right in ("g", "h", "g + h", "g*h")}
    table = gradfit.fit(rows, "y ~ g*h").anova()
    assert table["df"].tolist() == [2, 1, 1]
    assert table["sum_squares"] == approx(
        [squares["h"] - squares["g + h"], squares["g"] - squares["g + h"], squares["g + h"] - squares["g*h"]]
    )


def test_terms_are_named_as_the_table_prints_them(frame):
    table = frame.rename(columns={"a": "size, m", "b": "2020"}).assign(g=frame.g.replace("q", "q = 1, 'x'"))
    result = gradfit.fit(table, "y ~ `size, m` + `size, m`^2 + log(`2020`) + `2020` + g + I(w > 2) + g:w")
    t = result.to_pandas().t
    for name in [name for name in t.index if name != "2020"]:
        assert result.test(f"{name} = 0").f == approx(t[name] ** 2)
    assert result.test("`2020`").f == approx(t["2020"] ** 2) and result.test("I(w>2)").df == 1
    assert (result.test("g").df, result.test("g:w").df) == (5, 3)


def test_a_restriction_that_others_imply_changes_nothing(frame):
    result = gradfit.fit(frame, "y ~ a + b + w")
    assert result.test("a = b, b = w, a = w").to_dict()["df"] == 2
    assert result.test("a = b, b = w, a = w").f == approx(result.test(["a = b", "b = w"]).f)


def test_a_constant_column_of_ones_own_has_the_covariance_of_an_intercept(frame):
    x = np.column_stack([frame.a, np.full(150, 2.0)])
    assert gradfit.fit(x, frame.y, intercept=False).covariance == approx(
        sm.OLS(frame.y.to_numpy(), x).fit().cov_params()
    )


@pytest.mark.parametrize("unseen", ["blank", "average"])
def test_an_interval_follows_ones_own_constant_column_to_another_value(frame, unseen):
    table, formula = frame.assign(c=2.0), "y ~ b:h + a + c - 1"
    new = table[:4].assign(c=[2.0, 0.0, 1.0, 5.0])
    found = gradfit.fit(table, formula).predict(new, "confidence", unseen=unseen)
    assert found[:, 1:] == approx(smf.ols(formula, table).fit().get_prediction(new).conf_int())


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("a*b = 0", "linear"),
        ("a > 0", "linear"),
        ("", "linear"),
        ("a = 1/0", "linear"),
        ("aa = 0", "no term 'aa'"),
        ("g[p] = 0", r"no term 'g\[p\]'. That level is the baseline.*write 0"),
        ("b:a = 0", "no interaction so written"),
        ("a = 0, a = 1", "contradict"),
        ("a = a", "restricts no"),
        ("twice = 0", "no standard error"),
        ("g, a, b", "only 3 clusters"),
    ],
)
def test_a_test_that_cannot_be_made_says_why(frame, hypothesis, message):
    result = gradfit.fit(frame.assign(twice=2 * frame.a, firm=frame.firm % 3), "y ~ g + a + b + twice", cluster="firm")
    with pytest.raises(gradfit.InputError, match=message):
        result.test(hypothesis)


@pytest.mark.parametrize("ask", [lambda r: r.covariance, lambda r: r.test("a"), lambda r: r.anova()])
def test_what_needs_a_covariance_is_withheld_or_asks_for_the_summary(frame, ask, tmp_path):
    lasso = gradfit.fit(frame, "y ~ a", l1=0.1)
    with pytest.raises(gradfit.InputError, match="penalty"):
        ask(lasso)
    gradfit.fit(frame, "y ~ a").save(tmp_path / "model.json")
    with pytest.raises(gradfit.InputError, match="keep_summary"):
        ask(gradfit.load(tmp_path / "model.json"))
    assert lasso.to_pandas().std_error.isna().all() and lasso.to_polars()["p"].null_count() == 2


def test_a_saved_robust_fit_keeps_its_covariance(frame, tmp_path):
    result = gradfit.fit(frame, "y ~ a + g", loss="huber", keep_summary=True)
    result.save(tmp_path / "model.json")
    loaded = gradfit.load(tmp_path / "model.json")
    assert np.diag(loaded.covariance) == approx(result.to_pandas().std_error.to_numpy() ** 2)
    assert loaded.anova().to_dict()["sum_squares"] == [None, None] and loaded.anova()["f"][1] == approx(
        result.test("g").f
    )


def test_a_fit_on_dask_has_the_same_anova_and_effects(frame):
    here, there = (gradfit.fit(data, "y ~ g*log(b) + a") for data in (frame, dd.from_pandas(frame, 3)))
    assert there.anova()["f"] == approx(here.anova()["f"])
    assert there.effects("b")["upper"] == approx(here.effects("b")["upper"])


def test_without_pandas_the_message_offers_polars(frame, monkeypatch):
    result = gradfit.fit(frame, "y ~ a")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(gradfit.InputError, match="to_polars"):
        result.to_pandas()


def test_the_fit_command_prints_tests_and_the_anova(frame, command):
    frame.to_csv("t.csv", index=False)
    arguments = "fit", "t.csv", "--formula", "y ~ g + a", "--test", "g", "--anova"
    found, peer = json.loads(command(*arguments, "--json")[1]), both(frame, "y ~ g + a")[1]
    assert (
        found["tests"][0]["f"] == approx(found["anova"]["f"][0], rel=1e-7) == peer.f_test("g[T.q] = g[T.r] = 0").fvalue
    )
    assert "Test of g[q] = 0 and g[r] = 0\nF(2, 146)" in (printed := command(*arguments)[1]) and "Type II" in printed


def test_the_anova_says_why_a_term_has_no_f(frame):
    rows = frame.assign(twice=2 * frame.a, firm=frame.firm % 2)
    printed = " ".join(str(gradfit.fit(rows, "y ~ g + a + twice", cluster="firm").anova()).split())
    assert "too few clusters" in printed and "adds nothing to the others" in printed
    assert "withheld" not in str(gradfit.fit(rows, "y ~ g + a").anova())


@pytest.mark.parametrize("label", ["5 \N{MICRO SIGN}g", "1 m²", "e\N{COMBINING ACUTE ACCENT}", "a\xa0b", "2.0"])
def test_a_label_is_named_as_the_table_has_it_in_a_test_a_baseline_and_a_condition(frame, label):
    rows, plain = frame.assign(g=frame.g.replace({"q": label, "p": "(none)"})), gradfit.fit(frame, "y ~ g")
    assert gradfit.fit(rows, "y ~ g").test(f"g[{label}]").f == approx(plain.test("g[q]").f)
    assert gradfit.fit(rows, "y ~ g", baseline={"g": label}).intercept == approx(frame.y[frame.g == "q"].mean())
    assert gradfit.fit(rows, "y ~ a", where=f"g != '{label}'").rows_used == (frame.g != "q").sum()
