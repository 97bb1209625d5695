"""Rows that are given apart are paired as the user meant, or not at all."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from oracle import note, parameters
from pytest import approx

import gradfit
from gradfit.sklearn import GradientDescentRegressor

B = pd.DataFrame({"x": [1, 2, 3, 4], "y": [2, 4, 5, 8]})
WIDE = B.assign(z=[0.0, 1, 0, 0], w=[1, 3, 2, 1.5], g=["a", "a", "b", "c"])
BACKWARD = WIDE[::-1]


@pytest.mark.parametrize(
    "call",
    [
        lambda: gradfit.fit(B[["x"]], BACKWARD.y),
        lambda: gradfit.fit(B.x, BACKWARD.y),
        lambda: gradfit.fit(B, weights=BACKWARD.w),
        lambda: gradfit.fit(B.x.to_numpy(), B.y, weights=BACKWARD.w),
        lambda: gradfit.fit(B, cluster=BACKWARD.g),
        lambda: gradfit.fit({"x": B.x, "y": BACKWARD.y}),
        lambda: gradfit.fit(B).score(B[["x"]], BACKWARD.y),
        lambda: gradfit.fit(B).update(B[["x"]], BACKWARD.y),
        lambda: gradfit.fit(B).predict(B, "prediction", weights=BACKWARD.w),
        lambda: gradfit.fit(WIDE, formula="y ~ x + z").predict({"x": B.x, "z": BACKWARD.z}),
        lambda: gradfit.explain(B[["x"]], BACKWARD.y),
    ],
)
def test_indexes_that_differ_are_an_error_with_both_ways_to_pair(call):
    with pytest.raises(gradfit.InputError, match=r"indexes of .* differ.*by label.*reindex.*by position.*to_numpy"):
        call()


def test_both_ways_to_pair_work():
    assert gradfit.fit(B[["x"]], BACKWARD.y.reindex(B.index)).coefficients == approx([1.9])
    assert gradfit.fit(B[["x"]], BACKWARD.y.to_numpy()).coefficients == approx([-1.9])
    with pytest.raises(gradfit.InputError) as unrelated:
        gradfit.fit(B[["x"]], B.y.set_axis([7, 8, 9, 10]))
    assert "by label" not in str(unrelated.value)


def test_the_estimator_pairs_by_position_as_its_peers_do():
    assert GradientDescentRegressor().fit(B[["x"]], BACKWARD.y, B.y * 0 + 1).coef_ == approx([-1.9])


def test_a_series_of_named_values_is_one_row_read_by_name():
    table = {"x": [1, 2, 3, 5], "z": [1, 0, 4, 2], "y": [12, 2, 43, 25.0]}
    result = gradfit.fit(table | {"y": [11, 2, 43, 25]}, target="y")
    assert result.predict(pd.Series({"z": 4, "x": 2})) == approx([42])
    assert result.predict(pd.DataFrame(table).assign(remark="a").iloc[2]) == approx([43])
    with pytest.raises(gradfit.InputError, match="needs the column 'z'"):
        result.predict(pd.Series({"zz": 4, "x": 2}))
    assert gradfit.fit(B).predict(pd.Series({"ann": 1, "bob": 2})) == approx([1.9, 3.8])


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas], ids=["pandas", "polars"])
@pytest.mark.parametrize("columns", [["x", "y", "w"], ["x", "y", "w", "g"]], ids=["numbers", "labels"])
def test_a_column_that_is_passed_again_is_the_same_as_naming_it(convert, columns):
    frame = convert(pd.concat([WIDE, WIDE.assign(y=[1, 5, 5, 7], x=[2, 2, 4, 1])], ignore_index=True)[columns])
    clusters = {"cluster": "g"} if "g" in columns else {}
    named = gradfit.fit(frame, target="y", weights="w", **clusters)
    passed = gradfit.fit(
        frame, frame["y"], weights=frame["w"], **{role: frame[name] for role, name in clusters.items()}
    )
    assert passed.terms == ["x"] and passed.to_dict() == named.to_dict()


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas])
def test_the_bare_values_of_a_column_name_it_as_the_target(convert):
    frame = B.assign(z=[2, 0, 0, 1])[["z", "y", "x"]]
    for y in (B.y.to_numpy(), B.y.tolist(), B[["y"]]):
        assert gradfit.fit(convert(frame), y).to_dict() == gradfit.fit(frame, target="y").to_dict()


def test_a_function_of_the_target_s_column_does_not_leave_that_column_as_a_feature():
    assert gradfit.fit(B, np.log(B.y)).coefficients == approx([np.polyfit(B.x, np.log(B.y), 1)[0]])
    lagged = pd.DataFrame({"t": range(6), "y": [3.0, 1, 4, 1, 5, 9]})
    assert gradfit.fit(lagged, lagged.y.shift(-1)).terms == ["t", "y"]


IDS = [
    [10**18 + 32 * group for group in range(4)],
    ["001Dna0", "001DnA0", "001dna0", "001DNA0"],
]


@pytest.mark.parametrize("ids", IDS, ids=["long", "cased"])
@pytest.mark.parametrize("form", ["csv", "pandas", "beside"])
def test_cluster_ids_are_exact(ids, form, tmp_path):
    draw = np.random.default_rng(0)
    frame = pd.DataFrame({"x": draw.normal(size=20), "y": draw.normal(size=20), "id": ids * 5})
    frame.to_csv(tmp_path / "ids.csv", index=False)
    data = {"csv": tmp_path / "ids.csv", "pandas": frame, "beside": frame[["x", "y"]]}[form]
    result = gradfit.fit(data, target="y", cluster=ids * 5 if form == "beside" else "id")
    peer = sm.OLS(frame.y, sm.add_constant(frame.x)).fit(cov_type="cluster", cov_kwds={"groups": np.arange(20) % 4})
    assert result.to_dict()["inference"]["x"]["std_error"] == approx(peer.bse["x"])


def test_a_word_is_one_cluster_in_any_letter_case():
    table = WIDE[["x", "y"]].assign(state=["Texas", "TEXAS", "Ohio", "Iowa"])
    cased, plain = (gradfit.fit(each, cluster="state").to_dict() for each in (table, table.assign(state=WIDE.g)))
    # The clusters are added up in the order of their keys, which can change the last bit.
    assert cased.pop("inference") == {term: approx(row, rel=1e-13) for term, row in plain.pop("inference").items()}
    assert cased == plain


def test_an_id_of_18_digits_is_left_out_like_any_other():
    result = gradfit.fit(B.assign(id=IDS[0]), target="y")
    assert result.terms == ["x"] and "'id': it is an index or an id" in note(result, "column-left-out")


def unnumbered(frame, sizes):
    edges = np.cumsum([0, *sizes])
    return dd.from_map(frame.iloc.__getitem__, list(map(slice, edges, edges[1:])), meta=frame[:0])


def test_dask_rows_are_paired_or_refused():
    x = unnumbered(B[["x"]], [2, 2])
    for y in (unnumbered(B.y, [2, 2]), da.from_array(B.y.to_numpy(), 3)):
        assert gradfit.fit(x, y).coefficients == approx([1.9])
    assert gradfit.fit(dd.from_pandas(B[["x"]], 2), dd.from_pandas(B.y, 3)).coefficients == approx([1.9])
    whole = unnumbered(B, [2, 2])
    assert gradfit.fit(whole, whole.y).terms == ["x"]
    for sizes in ([1, 3], [1, 1, 2]):
        with pytest.raises(gradfit.InputError, match=r"partitioned differently.*one data frame"):
            gradfit.fit(x, unnumbered(B.y, sizes))
    with pytest.raises(gradfit.InputError, match=r"indexes of .* differ"):
        gradfit.fit(x, unnumbered(BACKWARD.y, [2, 2]))


def test_a_dask_frame_whose_order_changes_cannot_hold_rows_out_until_it_is_persisted():
    draw = np.random.default_rng(0)
    frame = pd.DataFrame(draw.normal(size=(40, 2)), columns=["x", "y"])
    shuffled = dd.from_pandas(frame, 2).map_partitions(lambda part: part.sample(frac=1), meta=frame[:0])
    assert parameters(gradfit.fit(shuffled)) == approx(parameters(gradfit.fit(frame)))
    with pytest.raises(gradfit.InputError, match=r"another order.*persist"):
        gradfit.fit(shuffled, holdout=0.25)
    kept = shuffled.persist()
    assert gradfit.fit(kept, holdout=0.25).to_dict()["holdout"] == approx(
        gradfit.fit(kept.compute(), holdout=0.25).to_dict()["holdout"]
    )
