import numpy as np
import pandas as pd
import pytest
from oracle import Exact, correlated, parameters
from pytest import approx
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gradfit
from gradfit.sources.splits import fold_of, held_out


@pytest.mark.parametrize("holdout", [20, "last:20", "last:0.2"])
def test_the_last_rows_can_be_held_out(holdout):
    x, y = correlated(np.random.default_rng(0), 100, 3)
    result, expected = gradfit.fit(x, y, holdout=holdout), Exact(x[:80], y[:80]).parameters
    predicted, score = expected[0] + x[80:] @ expected[1:], result.to_dict()["holdout"]
    assert parameters(result) == approx(expected) and (result.rows_read, result.rows_used) == (100, 80)
    assert [score["r_squared"], score["mae"]] == approx(
        [r2_score(y[80:], predicted), mean_absolute_error(y[80:], predicted)]
    )


def test_a_share_is_exact_seeded_and_fair_to_every_row():
    masks = np.array([held_out(np.arange(53), 11, 53, seed) for seed in range(2000)])
    assert set(masks.sum(axis=1)) == {11} and masks.mean(axis=0) == approx(np.full(53, 11 / 53), abs=0.07)
    x, y = correlated(np.random.default_rng(1), 53, 2)
    assert parameters(gradfit.fit(x, y, holdout=0.2, seed=7)) == approx(Exact(x[~masks[7]], y[~masks[7]]).parameters)


def test_folds_are_equal_and_do_not_depend_on_how_rows_are_split():
    folds = fold_of(np.arange(1003), 10, 3)
    assert set(np.bincount(folds)) == {100, 101} and not np.array_equal(folds, fold_of(np.arange(1003), 10, 4))
    assert np.array_equal(fold_of(np.arange(555, 1003), 10, 3), folds[555:])


def test_a_holdout_teaches_the_model_nothing():
    table = {"x": [1, None, 3, 5, 4, 1000, 2], "g": [*"ababa", "a", "c"], "y": [1, 2, 3, 5, 3, 6, 7]}
    result = gradfit.fit(table, target="y", missing="fill", holdout=2)
    alone = gradfit.fit({name: values[:5] for name, values in table.items()}, target="y", missing="fill")
    assert result.to_dict()["coefficients"] == alone.to_dict()["coefficients"]
    assert (result.to_dict()["holdout"]["rows_used"], result.to_dict()["holdout"]["rows_averaged"]) == (2, 1)


@pytest.mark.parametrize(("rows", "l2"), [(100, 0), (100, 0.5), (400_000, 0)])
def test_cross_validation_matches_refitting_each_fold(rows, l2):
    x, y = correlated(np.random.default_rng(2), rows, 5)
    peer = make_pipeline(StandardScaler(), Ridge(l2 * rows * 0.75) if l2 else LinearRegression())
    predicted = cross_val_predict(peer, x, y, cv=PredefinedSplit(fold_of(np.arange(rows), 4, 1)))
    score = gradfit.fit(x, y, folds=4, seed=1, l2=l2).to_dict()["cross_validation"]
    assert [score["r_squared"], score["rmse"]] == approx(
        [r2_score(y, predicted), np.mean((predicted - y) ** 2) ** 0.5], rel=1e-9
    )


@pytest.mark.parametrize("rare", ["aaa", "zzz"], ids=["baseline", "other"])
@pytest.mark.parametrize("missing", ["drop", "fill"])
def test_rows_whose_level_the_other_folds_lack_are_counted_and_get_the_mean_effect(rare, missing):
    random = np.random.default_rng(3)
    frame = pd.DataFrame(
        {"x": random.normal(size=60), "g": [rare, *random.choice(["one", "two"], 59)], "y": random.normal(size=60)}
    )
    frame.loc[10:20, "x"] = np.nan
    folds, errors = fold_of(np.arange(60), 3, 0), []
    for fold in range(3):
        refitted = gradfit.fit(frame[folds != fold], formula="y ~ x*g", missing=missing)
        errors += list(refitted.predict(frame[folds == fold], unseen="average") - frame.y[folds == fold])
    score = gradfit.fit(frame, formula="y ~ x*g", missing=missing, folds=3).to_dict()["cross_validation"]
    assert (score["rows_unscored"], score["rows_averaged"], score["rmse"]) == (
        0,
        1,
        approx(np.nanmean(np.square(errors)) ** 0.5),
    )
