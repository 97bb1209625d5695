"""Each use of a column takes its own view of it, and changes no other."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from oracle import note, parameters
from pytest import approx

import gradfit

X, Y = [1, 2, 3, 4, 5, 6], [1, 2, 3, 14, 15, 16]
MOMENTS = pd.to_datetime(["2020-01-01 10:00:00.1", "2020-01-01 10:00:00.2"])
IDS = {
    "long integers": ([10**18, 10**18 + 1], "id > 0"),
    "codes": (["1.1", "1.10"], "id > 0"),
    "moments": (MOMENTS, "id > '2019-01-01'"),
}


def held_in(container, frame, folder):
    if container == "csv":
        frame.to_csv(folder / "t.csv", index=False)
        return folder / "t.csv"
    return pl.from_pandas(frame) if container == "polars" else frame


def test_c_makes_a_category_only_in_its_own_term(tmp_path):
    frame = pd.DataFrame({"b": [0] * 4 + [1] * 4, "year": [1, 2, 3, 4] * 2, "y": [1, 3, 2, 5, 2, 6, 7, 12]})
    result, peer = gradfit.fit(frame, "y ~ C(year) + b + b:year"), smf.ols("y ~ C(year) + b + b:year", frame).fit()
    assert result.terms == ["year[2]", "year[3]", "year[4]", "b", "b:year"]
    assert parameters(result) == approx(peer.params.to_numpy()) and result.coefficients[-1] == approx(2)
    result.save(tmp_path / "model.json")
    assert gradfit.load(tmp_path / "model.json").predict(frame) == approx(peer.fittedvalues.to_numpy())
    at_the_mean = peer.predict(frame[:4].assign(b=0.5))
    assert result.effects("year").to_pandas()["prediction"].to_numpy() == approx(at_the_mean.to_numpy())
    later = gradfit.fit(frame[frame.year < 4], "y ~ C(year) + b + b:year").update(frame[frame.year == 4])
    assert parameters(later) == approx(peer.params.to_numpy())


def test_the_dot_leaves_a_column_to_its_c():
    assert gradfit.fit({"g": [1, 1, 2, 2, 3, 3], "x": [1, 2, 3, 5, 4, 8], "y": Y}, "y ~ . + C(g)").terms == [
        "x",
        "g[2]",
        "g[3]",
    ]


@pytest.mark.parametrize("container", ["pandas", "polars", "csv"])
@pytest.mark.parametrize("kind", IDS)
def test_where_merges_no_keys(kind, container, tmp_path):
    ids, where = IDS[kind]
    frame = pd.DataFrame({"id": np.repeat(ids, 3), "x": X, "y": Y})
    data = held_in(container, frame, tmp_path)
    absorbed = gradfit.fit(data, "y ~ x | id", where=where)
    assert absorbed.coefficients == approx([1]) and absorbed.predict(data) == approx(Y)
    assert absorbed.predict(data, where=where) == approx(Y)
    assert gradfit.fit(data, "y ~ x", by="id", where=where).predict(data) == approx(Y)
    data = held_in(container, frame := frame.assign(x=[1, 5, 2, 2, 3, 9]), tmp_path)
    peer = smf.ols("y ~ x", frame).fit(cov_type="cluster", cov_kwds={"groups": [0, 0, 0, 1, 1, 1]})
    errors = gradfit.fit(data, "y ~ x", cluster="id", where=where).to_pandas()["std_error"]
    assert errors.to_numpy() == approx(peer.bse.to_numpy())


@pytest.mark.parametrize("container", ["pandas", "polars", "csv"])
@pytest.mark.parametrize(
    ("cells", "condition", "picked"),
    [
        (np.float32([0.1, 0.2, 0.3]), "c <= 0.2", [1, 1, 0]),
        (np.float32([-0.1, -0.2, -0.3]), "-0.2 == c", [0, 1, 0]),
        ([16777216.0, 16777217.0, 16777218.0], "c >= 16777217", [0, 1, 1]),
        (["0.6%", "0.7%", "0.8%"], "c >= 0.007", [0, 1, 1]),
        ([10**18, 10**18 + 1, 10**18 + 2], "c == 1000000000000000001", [0, 1, 0]),
        ([-(10**18), -(10**18) - 1, 5], "c < -1000000000000000000", [0, 1, 0]),
        (["1.1", "1.10", "1.2"], "c == '1.10'", [0, 1, 0]),
        (pd.Categorical(["Mass", "MASS", "Ohio"]), "c in ('Ohio', 'Utah')", [0, 0, 1]),
        (["north", "NORTH", "south"], "c == 'North'", [1, 1, 0]),
        ([True, False, True], "c == true", [1, 0, 1]),
        (
            pd.to_datetime(["2020-03-15 07:10", "2020-03-15 07:11", "2020-03-15 07:12"]),
            "c <= '2020-03-15 07:11'",
            [1, 1, 0],
        ),
    ],
)
def test_a_condition_picks_the_rows_that_a_person_would(cells, condition, picked, container, tmp_path):
    frame = pd.concat([pd.DataFrame({"c": cells, "picked": picked})] * 3, ignore_index=True)
    frame = frame.assign(x=np.arange(9.0), y=2.0 + 5 * frame.picked + np.arange(9))
    data = held_in(container, frame, tmp_path)
    assert gradfit.fit(data, "y ~ x", where=condition).rows_used == 3 * sum(picked)
    result = gradfit.fit(data, f"y ~ x + I({condition})")
    assert parameters(result) == approx([2, 1, 5])
    result.save(tmp_path / "model.json")
    assert gradfit.load(tmp_path / "model.json").predict(data) == approx(frame.y.to_numpy())


def test_a_test_of_its_numbers_leaves_a_category_one():
    frame = pd.DataFrame({"k": pd.Categorical([30, 30, 10, 10, 20, 20, 5], [30, 20, 10, 5]), "y": [*Y, 0]})
    assert gradfit.fit(frame, "y ~ k", where="k > 5").terms == ["k[20]", "k[10]"]
    assert gradfit.fit(frame, "y ~ C(k)", where="k > 5").terms == ["k[20]", "k[10]"]


def test_declared_levels_stay_apart_in_every_use():
    frame = pd.DataFrame({"state": pd.Categorical(["Mass"] * 3 + ["MASS"] * 3), "x": X, "y": Y})
    assert gradfit.fit(frame, "y ~ x | state").predict(frame) == approx(Y)
    assert sorted(gradfit.fit(frame, "y ~ x", by="state")) == ["MASS", "Mass"]
    assert gradfit.fit(frame, "y ~ x", where="state == 'MASS'").rows_used == 3
    frame["x"] = [1, 5, 2, 2, 3, 9]
    errors = [gradfit.fit(frame, "y ~ x", cluster=ids).to_pandas()["std_error"] for ids in ("state", [0] * 3 + [1] * 3)]
    assert errors[0].to_numpy() == approx(errors[1].to_numpy())


@pytest.mark.parametrize("use", ["absorb", "by", "cluster"])
def test_keys_get_the_notes_that_features_get(use):
    frame = {"site": ["centre", "centre", "Centre"] + ["centre."] * 3, "x": X, "y": [1, 2, 4, 14, 15, 17]}
    result = gradfit.fit(frame, "y ~ x", **{use: "site"})
    assert "'centre' and 'centre.'" in note(result, "similar-levels")
    assert use == "cluster" or "'Centre' as 'centre'" in note(result, "label-case")


@pytest.mark.parametrize("stray", ["c", None])
def test_the_baseline_comes_from_the_rows_in_use(stray):
    frame = pd.DataFrame({"id": [stray, *"aaabbb"], "g": [*"pqrqqrr"], "y": [9, *Y]})
    result = gradfit.fit(frame, "y ~ g | id")
    assert result.terms == ["g[r]"] and "g[q]" in note(result, "baselines")
    assert result.coefficients[0] == approx(smf.ols("y ~ g + id", frame[1:]).fit().params["g[T.r]"])


def test_a_baseline_applies_in_an_interaction_whose_other_part_is_absorbed():
    frame = pd.DataFrame({"id": np.repeat([*"abcd"], 3), "year": [1, 2, 3] * 4, "treat": [1] * 6 + [0] * 6})
    frame["y"] = [1, 2, 7, 2, 2, 8, 1, 2, 2, 3, 3, 4]
    result = gradfit.fit(frame, "y ~ treat:C(year) | id + year", baseline={"year": 2})
    assert result.terms == ["treat:year[1]", "treat:year[3]"]
    assert result.coefficients == approx([0, 5], abs=1e-9)
    with pytest.raises(gradfit.InputError, match="other part is not a term"):
        gradfit.fit(frame.assign(treat=np.arange(12) ** 2), "y ~ treat:C(year) | id + year", baseline={"year": 2})


def test_a_level_is_found_by_the_key_that_pandas_gives_it(tmp_path):
    moments = pd.to_datetime(["2021-03-01 00:00:00.0", "2021-03-01 00:00:00.1"])
    for ids, container in (np.float32([0.1, 0.2]), "pandas"), (moments, "csv"), (moments, "pandas"):
        frame = pd.DataFrame({"id": np.repeat(ids, 3), "x": X, "y": Y})
        fits = gradfit.fit(held_in(container, frame, tmp_path), "y ~ x", by="id")
        assert [fits[key].intercept for key, _ in frame.groupby("id")] == approx([0, 10], abs=1e-9)
