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


REPEATED = pd.DataFrame([("A", 1, 1), ("B", 2, 5), ("C", 3, 6)] * 4, columns=["s", "x", "y"])


def test_folds_keep_clusters_whole():
    for result in (
        gradfit.fit(REPEATED, formula="y ~ x", cluster="s", folds=3),
        gradfit.fit(REPEATED[["x"]].to_numpy(), REPEATED.y, cluster=REPEATED.s, folds=3),
        gradfit.fit(REPEATED, formula="y ~ x", cluster="s", folds=3, l2=1e-12),
    ):
        assert result.to_dict()["cross_validation"]["r_squared"] == approx(-0.4464, abs=5e-5)
    with pytest.raises(gradfit.InputError, match=r"3 clusters cannot fill 5.*folds=3"):
        gradfit.fit(REPEATED, formula="y ~ x", cluster="s", folds=5)


@pytest.mark.parametrize("holdout", [0.3, 9, "last:0.2"])
def test_a_holdout_keeps_clusters_whole(holdout):
    draw = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"s": draw.permutation(np.arange(60) % 10), "x": draw.normal(size=60), "y": draw.normal(size=60)}
    )
    result = gradfit.fit(frame, formula="y ~ x", cluster="s", holdout=holdout)
    training = frame.iloc[result.workings.sample.drawn.numbers]
    assert set(training.s.value_counts()) == {6} and len(training) == (42 if holdout == 0.3 else 48)
    assert result.to_dict()["holdout"]["rmse"] == approx(result.score(frame.drop(training.index)).rmse)


def test_the_search_for_a_penalty_keeps_clusters_whole():
    draw = np.random.default_rng(1)
    x, y, clusters = np.tile(draw.normal(size=(12, 10)), (5, 1)), np.tile(draw.normal(size=12), 5), np.arange(60) % 12
    assert (
        gradfit.fit(x, y, l2="cv", cluster=clusters).to_dict()["l2"] > 30 * gradfit.fit(x, y, l2="cv").to_dict()["l2"]
    )


def test_where_gaps_are_filled_a_held_out_one_gets_the_training_mean():
    score = gradfit.fit({"x": [1, 2, 3, 4, None], "y": [2, 4, 5, 8, 7]}, missing="fill", holdout=1).to_dict()["holdout"]
    assert (score["rows_unscored"], score["mae"]) == (0, approx(7 - 4.75))


def test_every_row_of_ames_is_scored(public):
    options = {"target": "SalePrice", "features": "Gr Liv Area,Neighborhood,Roof Matl,Condition 2", "folds": 10}
    result = gradfit.fit(public / "real/AmesHousing.csv", **options)
    score = result.to_dict()["cross_validation"]
    assert f"{score['rows_averaged']} rows had a new level" in " ".join(str(result).split())
    assert (score["rows_used"], score["rows_unscored"]) == (2930, 0) and score["rows_averaged"] >= 5


@pytest.mark.parametrize("split", [{"folds": 4}, {"holdout": 10}], ids=str)
def test_a_transformed_target_is_scored_on_both_scales(split):
    draw = np.random.default_rng(4)
    frame = pd.DataFrame({"x": draw.normal(size=40)})
    frame["price"] = np.exp(frame.x + draw.normal(size=40) / 3)
    folds = fold_of(np.arange(40), 4, 0) if "folds" in split else np.where(np.arange(40) < 30, -1, 0)
    logs, predicted = np.log(frame.price), np.zeros(40)
    for fold in set(folds) - {-1}:
        predicted[folds == fold] = np.polyval(
            np.polyfit(frame.x[folds != fold], logs[folds != fold], 1), frame.x[folds == fold]
        )
    logs, predicted = logs[folds >= 0], predicted[folds >= 0]
    score = gradfit.fit(frame, formula="log(price) ~ x", **split).to_dict()[
        "cross_validation" if "folds" in split else "holdout"
    ]
    assert (score["scale"], score["transformed_scale"]) == ("price", "log(price)")
    assert [score["r_squared"], score["transformed_r_squared"], score["transformed_rmse"]] == approx(
        [r2_score(np.exp(logs), np.exp(predicted)), r2_score(logs, predicted), np.mean((logs - predicted) ** 2) ** 0.5]
    )


def test_arrays_are_scored_with_the_target_in_its_own_units():
    table = {"x": [1.0, 2, 3, 4], "y": [2.0, 4, 5, 9]}
    result = gradfit.fit(table, formula="log(y) ~ x")
    assert result.score(table["x"], table["y"]).to_dict() == approx(result.score(table).to_dict())
