"""What the data cannot tell is left out, or left blank, in the same way however levels are spelled."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from oracle import note
from pytest import approx

import gradfit
from gradfit.sklearn import GradientDescentRegressor

PEOPLE = {"trait": [0, 0, 1, 1, 1, 1], "x": [1, 2, 1, 3, 2, 5], "y": [1, 3, 5, 8, 2, 9]}
CELLS = {"a": list("ppppqq"), "b": list("uuvvuu"), "y": [1, 2, 4, 5, 8, 9]}
CORNERS = {"a": list("ppqq"), "b": list("uvuv")}


@pytest.mark.parametrize("ids", list(itertools.permutations("abc")))
def test_a_trait_gives_way_to_the_category_that_determines_it(ids):
    result = gradfit.fit(PEOPLE | {"id": np.repeat(ids, 2)}, formula="y ~ trait + x + id")
    fit = result.to_dict()
    assert (fit["coefficients"]["trait"], fit["inference"]["trait"]["p"]) == (0, None)
    assert fit["coefficients"]["x"] == approx(2.0714286)
    assert note(result, "collinear-column").startswith("'trait' is collinear with 'id")


def test_a_coarser_category_gives_way_to_a_finer_one_in_a_fit_and_in_an_update():
    draw = np.random.default_rng(0)
    town = draw.integers(0, 8, 80)
    frame = pd.DataFrame({"region": np.array(list("nnnssseee"))[town], "town": town, "y": draw.normal(size=80)})
    options = {"formula": "y ~ region + C(town)"}
    for result in (gradfit.fit(frame, **options), gradfit.fit(frame[:40], **options).update(frame[40:])):
        tested = {name for name, row in result.to_dict()["inference"].items() if row["p"] is not None}
        assert tested == {"(Intercept)", *(f"town[{number}]" for number in range(1, 8))}
        assert result.coefficients[2:] == approx(smf.ols("y ~ C(town)", frame).fit().params.to_numpy()[1:])
        assert result.model.level_counts["town"] == tuple(np.bincount(town))


@pytest.mark.parametrize("formula", ["y ~ a*b", "y ~ 0 + a:b"])
@pytest.mark.parametrize("options", [{}, {"loss": "huber", "huber_delta": 1}], ids=["squared", "huber"])
def test_a_combination_that_was_never_seen_is_a_blank_with_its_reason(formula, options, tmp_path):
    gradfit.fit(CELLS, formula=formula, **options).save(tmp_path / "model.json")
    result = gradfit.load(tmp_path / "model.json")
    for unseen in ("blank", "average"):
        with pytest.warns(gradfit.GradfitWarning, match=r"row 4: .*do not determine.*'a\[q\]:b\[v\]' was left out"):
            assert result.predict(CORNERS, unseen=unseen) == approx([1.5, 4.5, 8.5, np.nan], nan_ok=True)
    score = result.score(CORNERS | {"y": [2, 4, 8, 100]})
    assert (score.rows_unscored, score.mae) == (1, approx(0.5))


def test_only_rows_that_break_a_relation_among_numbers_are_blank():
    draw = np.random.default_rng(1)
    x = draw.normal(size=(40_000, 2)) + np.array([1e5, 0])
    x = np.column_stack([x, x[:, 0] - 3 * x[:, 1] + 7, np.full(len(x), 2020)])
    result = gradfit.fit(x[:50], x[:50, 1] + draw.normal(size=50))
    x[60, 2], x[70, 3] = x[60, 2] + 1, 2021
    assert list(np.flatnonzero(np.isnan(result.predict(x)))) == [60, 70]
    assert np.isnan(result.predict(x[60], "confidence")).all()


def test_rounding_breaks_no_relation():
    draw = np.random.default_rng(3)
    x, y = draw.uniform(1, 2, (200, 2)), draw.normal(size=200)
    assert np.isfinite(gradfit.fit(x[:, 0], y, degree=25).predict(x[:, 0])).all()
    x = np.column_stack([x, x[:, 0] / 3 + x[:, 1] + 1000, np.full(200, 2020.1)])
    assert np.isfinite(gradfit.fit(x, y).predict(x.astype(np.float32))).all()


def test_an_averaged_level_is_predicted_although_a_trait_was_left_out():
    result = gradfit.fit(PEOPLE | {"id": list("aabbcc")}, formula="y ~ trait + x + id")
    found = result.predict({"trait": [1, 1], "x": [14 / 6] * 2, "id": ["new", "a"]}, unseen="average")
    assert found == approx([np.mean(PEOPLE["y"]), np.nan], nan_ok=True)


def test_penalized_and_minimum_norm_fits_and_the_estimator_still_predict():
    assert np.isfinite(gradfit.fit(CELLS, formula="y ~ a*b", l1=0.1).predict(CORNERS)).all()
    wide = np.random.default_rng(2).normal(size=(4, 9)) * (np.arange(9) > 0)
    assert np.isfinite(gradfit.fit(wide, [1, 2, 3, 5]).predict(np.ones(9))).all()
    assert GradientDescentRegressor().fit([[1, 1], [2, 2], [3, 3]], [2, 4, 6]).predict([[1, 5]]) == approx([6])


@pytest.mark.parametrize("loss", ["squared", "huber", "poisson"])
@pytest.mark.parametrize(
    "dependent", [lambda a: 7 - a, lambda a: 3 * a, lambda a: 0 * a + 5], ids=["shifted", "scaled", "constant"]
)
def test_a_relation_holds_with_ones_own_constant_column_at_any_value(dependent, loss):
    random = np.random.default_rng(0)
    a = random.normal(3, 1, 60)
    x = np.column_stack([np.full(60, 2.0), a, dependent(a)])
    result = gradfit.fit(x, random.poisson(np.exp(a / 3)), intercept=False, loss=loss)
    mixed = random.normal(size=(5, 60)) @ x / 10  # in the span of the training rows, so they determine these
    assert np.isfinite(result.predict(mixed)).all()
    moved = x[:5] * np.array([1.5, 1, 1])
    in_the_span = np.linalg.matrix_rank(np.vstack([x, moved])) == 2
    assert np.isfinite(result.predict(moved)).tolist() == [in_the_span] * 5


def test_the_estimator_shares_the_level_among_constant_columns_if_it_has_no_intercept():
    x, y = np.column_stack([np.ones(5), np.arange(5), np.full(5, 2)]), 10 + 3 * np.arange(5)
    with pytest.warns(gradfit.GradfitWarning) as caught:
        model = GradientDescentRegressor(fit_intercept=False).fit(x, y)
    assert model.coef_ == approx([2, 3, 4])  # the shortest a and b with a + 2b = 10
    assert not any("is 0" in str(each.message) for each in caught)
