import datetime

import numpy as np
import pandas as pd
import pytest
from oracle import Exact, codes, note, parameters
from pytest import approx

import gradfit
from gradfit import limits

Y = [3.0, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8]
X = [2.0, 7, 1, 8, 2, 8, 1, 8, 2, 8, 4, 5]


def test_the_first_level_in_sorted_order_is_the_baseline():
    result = gradfit.fit({"g": list("ccaabb"), "y": [29, 31, 9, 11, 19, 21]})
    assert (result.intercept, result.to_dict()["coefficients"]) == (10, {"g[b]": 10, "g[c]": 20})


def test_booleans_are_categories_and_dates_are_days():
    days = [datetime.date(1970, 1, 1) + datetime.timedelta(int(x)) for x in X]
    result = gradfit.fit({"day": days, "sale": [y > 4 for y in Y], "y": Y}, target="y")
    assert result.terms == ["day", "sale[true]"]
    assert parameters(result) == approx(Exact(np.column_stack([X, np.array(Y) > 4]), Y).parameters)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        *(
            (name, range(12), "an index or an id")
            for name in ("id", "Order", "customer_id", "PassengerId", "No.", "PID", "Unnamed: 0", "row")
        ),
        ("key", [f"k{n}" for n in range(12)], "an index or an id"),
        ("remark", [f"remark {n}" for n in [*range(11), 0]], "free text"),
        ("nothing", [None] * 12, "empty"),
        *((name, range(12), None) for name in ("year", "t", "paid", "price index", "2020")),
        ("NO", np.arange(12) + 0.5, None),
        ("id", [*range(11), 0], None),
    ],
)
def test_columns_that_are_no_features_are_left_out_with_their_reason(name, values, reason):
    result = gradfit.fit({name: values, "x": X, "y": Y}, target="y")
    assert result.terms == (["x"] if reason else [name, "x"])
    assert (reason or "") in note(result, "column-left-out")


def test_a_named_column_is_always_used():
    table = {"id": range(12), "x": X, "y": Y}
    assert gradfit.fit(table, target="y", features="id,x").terms == ["id", "x"]
    assert gradfit.fit(table, formula="y ~ id + .").terms == ["id", "x"]
    assert gradfit.fit({"z": range(12), "x": X, "y": Y}, target="y", exclude=["z"]).terms == ["x"]


def test_the_target_is_found_only_when_it_is_plain(write):
    assert gradfit.fit({"y": Y, "x": X}).terms == ["x"]
    assert gradfit.fit({"a": Y, "b": X}).terms == ["a"]
    assert gradfit.fit(write("1,2,3\n2,1,5\n4,4,4\n5,0,1\n")).terms == ["column_1", "column_2"]
    with pytest.raises(gradfit.InputError, match=r"target.*'a', 'b' and 'c'"):
        gradfit.fit({"a": X, "b": X, "c": Y})


def with_gaps(count):
    return {"x": [None] * count + X[count:], "g": [*["north", "south"] * 5, "north", "south"], "y": Y}


def test_few_incomplete_rows_are_dropped_and_counted_by_column():
    result = gradfit.fit(with_gaps(2), target="y")
    assert (result.rows_read, result.rows_used) == (12, 10)
    assert "2 rows with gaps in 'x' (2)" in note(result, "rows-dropped")
    assert parameters(result) == approx(Exact(np.column_stack([X, [0, 1] * 6])[2:], Y[2:]).parameters)


def test_many_gaps_are_filled_with_the_mean_and_an_indicator():
    table = with_gaps(3)
    table["g"][-2:] = None, None
    result = gradfit.fit(table, target="y")
    assert result.terms == ["x", "g[south]", "g[(missing)]", "x[missing]"] and "missing-filled" in codes(result)
    design = np.column_stack([[np.mean(X[3:])] * 3 + X[3:], [0, 1] * 5 + [0, 0], np.arange(12) > 9, np.arange(12) < 3])
    expected = Exact(design, Y).parameters
    assert parameters(result) == approx(expected)
    assert result.predict({"x": [None], "g": [None]}) == approx([expected @ [1, np.mean(X[3:]), 0, 1, 1]])


def test_named_features_drop_by_default_and_error_names_the_cell():
    assert gradfit.fit(with_gaps(6), target="y", features=["x"]).rows_used == 6
    with pytest.raises(gradfit.InputError, match="'x' is missing in row 1"):
        gradfit.fit(with_gaps(1), target="y", missing="error")


def test_levels_are_fixed_after_rows_are_dropped():
    table = with_gaps(1) | {"y": [*Y[:-1], None]}
    table["g"][0], table["g"][-1] = "east", "west"
    assert gradfit.fit(table, target="y").terms == ["x", "g[south]"]


def test_gaps_in_a_column_that_is_left_out_drop_no_rows():
    assert gradfit.fit({"id": [None, *range(11)], "x": X, "y": Y}, target="y").rows_used == 12


def test_words_that_differ_in_case_are_one_level_in_fitting_and_predicting():
    result = gradfit.fit({"g": ["north", "North", "north", "south", "south"], "y": [1, 2, 3, 10, 12]})
    assert list(parameters(result)) == [2, 9] and "label-case" in codes(result)
    assert list(result.predict({"g": ["SOUTH"]})) == [11]
    table = {"g": ["Aa", "aa", "Aa", "aa"], "y": [1, 5, 3, 7]}
    with pytest.raises(gradfit.InputError, match="label_case"):
        gradfit.fit(table)
    assert list(gradfit.fit(table, label_case="keep").predict({"g": ["aa", "AA"]})) == approx([6, np.nan], nan_ok=True)


@pytest.mark.parametrize("label_case", [None, "keep"])
def test_levels_that_differ_in_a_closing_mark_stay_apart_and_are_named(label_case):
    table = {"g": ["north", "north", "south", "south", "south.", "south."], "y": [1, 3, 10, 12, 20, 22]}
    result = gradfit.fit(table, label_case=label_case)
    assert list(parameters(result)) == approx([2, 9, 19])
    assert "'south' and 'south.'" in note(result, "similar-levels")
    assert "similar-levels" not in codes(gradfit.fit(table | {"g": ["a", "a", "b+", "b+", "b", "b"]}))


def test_a_repeated_far_off_value_is_kept_and_noted():
    x = [*X[:10], 9999, 9999]
    result = gradfit.fit({"x": x, "y": Y})
    assert "na='9999'" in note(result, "possible-missing-code") and result.rows_used == 12
    assert gradfit.fit({"x": x, "y": Y}, na=[9999]).rows_used == 10


def test_too_many_levels_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "LEVELS", 3)
    with pytest.raises(gradfit.InputError, match="more levels than the limit"):
        gradfit.fit({"g": list("abcd") * 3, "y": Y})


REAL = [
    ("Advertising.csv", "Sales", None, 200, 0.897211),
    ("auto-mpg.data", "column_1", [f"column_{n}" for n in range(2, 9)], 392, 0.821478),
    (
        "AmesHousing.csv",
        "SalePrice",
        "Gr Liv Area,Overall Qual,Year Built,Lot Area,Lot Frontage,Neighborhood",
        2440,
        0.820963,
    ),
    ("housing.csv", "median_house_value", None, 20433, 0.646464),
    ("insurance.csv", "charges", None, 1338, 0.750913),
    ("penguins.csv", "body_mass_g", "flipper_length_mm,bill_length_mm,bill_depth_mm,species,sex", 333, 0.874962),
    ("winequality-red.csv", "quality", None, 1599, 0.360552),
]


@pytest.mark.parametrize(("name", "target", "features", "rows", "r_squared"), REAL)
def test_real_tables_need_no_reading_option(public, name, target, features, rows, r_squared):
    result = gradfit.fit(public / "real" / name, target=target, features=features)
    assert (result.rows_used, result.r_squared) == (rows, approx(r_squared, abs=5e-7))


def test_the_other_real_references(public, tmp_path):
    real = public / "real"
    assert parameters(gradfit.fit(real / "ex1data1.txt")) == approx([-3.895781, 1.193034], abs=5e-7)
    assert parameters(gradfit.fit(real / "ex1data2.txt")) == approx([89597.909543, 139.210674, -8738.019112], abs=5e-7)
    bikes = gradfit.fit(real / "SeoulBikeData.csv", target="Rented Bike Count", exclude="Date")
    assert bikes.r_squared == approx(0.550440, abs=5e-7) and "Temperature(°C)" in bikes.terms
    insurance = gradfit.fit(real / "insurance.csv", target="charges").to_dict()
    assert [insurance["intercept"], insurance["coefficients"]["smoker[yes]"]] == approx([-11938.5, 23848.5], abs=0.05)
    header, *lines = (real / "prostate.data").read_text().splitlines()
    (tmp_path / "train.data").write_text("\n".join([header, *(line for line in lines if line.endswith("1"))]))
    prostate = gradfit.fit(tmp_path / "train.data", target="lpsa", features=header.split()[:8])
    assert (prostate.rows_used, prostate.r_squared) == (67, approx(0.694371, abs=5e-7))


def test_all_of_ames_fits_with_no_option_but_the_target(public):
    result = gradfit.fit(public / "real/AmesHousing.csv", target="SalePrice")
    assert result.rows_used == 2930 and "'PID'" in note(result, "column-left-out")
    assert "'Gr Liv Area' is collinear with '1st Flr SF'" in note(result, "collinear-column")
    frame = pd.read_csv(public / "real/AmesHousing.csv", keep_default_na=False, na_values=["", "NA"])
    frame, y = frame.drop(columns=["Order", "PID", "SalePrice"]), frame.SalePrice.to_numpy(float)
    frame = frame.astype({"MS SubClass": str})  # codes such as 020
    design = pd.concat([pd.get_dummies(frame).fillna(0), frame.isna()], axis=1).to_numpy(float)
    design = (design - design.mean(0)) / np.maximum(design.std(0), 1e-9)
    assert result.r_squared == approx(np.var(design @ np.linalg.lstsq(design, y - y.mean(), rcond=1e-10)[0]) / y.var())


SAMPLES = {"sample": ["s1", "s1", "s2", "s2", "s3", "s3"], "x": [1, 1, 2, 2, 4, 4], "y": [1, 3, 4, 6, 9, 11]}


def test_a_category_that_determines_every_other_feature_is_a_label():
    result = gradfit.fit(SAMPLES, target="y")
    assert result.terms == ["x"] and result.coefficients == approx([np.polyfit(SAMPLES["x"], SAMPLES["y"], 1)[0]])
    assert "'sample': it determines every other feature" in note(result, "column-left-out")
    assert gradfit.fit(SAMPLES | {"vial": list("ppqqrr"), "id": range(6)}, target="y").terms == ["x"]
    assert "sample[s2]" in gradfit.fit(SAMPLES, target="y", features="sample,x").terms


@pytest.mark.parametrize("x", [[1, 1, 2, 2, 4, 5], [7] * 6], ids=["varies-within", "constant"])
def test_a_category_that_adds_something_stays(x):
    assert "sample[s2]" in gradfit.fit(SAMPLES | {"x": x}, target="y").terms


def test_a_late_row_can_show_that_a_category_is_no_label():
    table = {"g": ["a", "b"] * 200, "x": [1, 2] * 199 + [1, 3], "y": np.sin(np.arange(400))}
    assert gradfit.fit(table, target="y").terms == ["g[b]", "x"]


def test_a_row_with_no_feature_is_dropped_before_the_rule_is_chosen():
    table = {"x": [1, 2, 3, 4, None, None], "y": [2, 4, 5, 8, 1, 9]}
    result = gradfit.fit(table)
    assert (result.terms, result.rows_used, result.r_squared) == (["x"], 4, approx(0.962667, abs=5e-7))
    assert "missing='fill'" in note(result, "rows-dropped") and gradfit.fit(table, missing="fill").rows_used == 6


def test_a_row_with_no_feature_is_dropped_even_if_gaps_are_filled():
    table = pd.DataFrame(with_gaps(4))
    blank = pd.concat([table, pd.DataFrame({"y": [50.0, 70]})], ignore_index=True)
    result, expected = gradfit.fit(blank, target="y"), gradfit.fit(table, target="y")
    assert result.to_dict()["coefficients"] == approx(expected.to_dict()["coefficients"])
    assert "2 rows with no feature" in note(result, "rows-dropped")
    assert expected.update(blank[6:]).rows_used == 18


def test_a_lasso_does_not_call_the_two_levels_of_a_category_collinear():
    assert "collinear-column" not in codes(gradfit.fit({"g": list("ab") * 6, "x": X, "y": Y}, target="y", l1=0.1))


def test_dates_in_a_column_called_name_are_a_feature():
    days = [datetime.date(1970, 1, 1) + datetime.timedelta(day) for day in range(12)]
    assert gradfit.fit({"Name": days, "x": X, "y": Y}, target="y").terms == ["Name", "x"]


@pytest.mark.parametrize("names", ["abc", "azc", "cab"])
@pytest.mark.parametrize(("penalty", "shrunk"), [({"l1": 2}, 2 * 2**0.5), ({"l2": 1}, 4)], ids=["lasso", "ridge"])
def test_under_a_penalty_no_level_is_a_baseline(names, penalty, shrunk):
    result = gradfit.fit({"g": np.repeat(list(names), 2), "y": [9, 11, 19, 21, 29, 31]}, **penalty)
    assert result.terms == [f"g[{name}]" for name in sorted(names)]
    assert result.predict({"g": list(names)}) == approx([10 + shrunk, 20, 30 - shrunk])


def test_a_target_of_true_and_false_is_one_and_zero(write, tmp_path):
    path = write("x,y\n1,False\n2,False\n3,True\n4,True\n")
    for data in (path, pd.read_csv(path)):
        gradfit.fit(data).save(tmp_path / "model.json")
        result = gradfit.load(tmp_path / "model.json")
        assert [*result.coefficients, result.score(path).r_squared] == approx([0.4, 0.8])


def test_declared_levels_keep_their_order_and_their_spelling_and_only_those_in_use_are_saved(tmp_path):
    size = pd.Categorical(["small", "Small", "large", "NA"] * 2, ["small", "secret", "NA", "Small", "large"])
    result = gradfit.fit(pd.DataFrame({"size": size, "y": [1, 2, 3, 4, 3, 4, 5, 6]}))
    assert result.to_dict()["coefficients"] == approx({"size[NA]": 3, "size[Small]": 1, "size[large]": 2})
    assert result.terms == ["size[NA]", "size[Small]", "size[large]"]
    assert result.predict({"size": ["NA", "SMALL"]}) == approx([5, np.nan], nan_ok=True)
    result.save(tmp_path / "model.json")
    assert "secret" not in (tmp_path / "model.json").read_text()


def test_a_model_remembers_not_na(write, tmp_path):
    path = write("region,y\nEU,1\nEU,3\nNA,5\nNA,7\n")
    gradfit.fit(path, not_na="NA").save(tmp_path / "model.json")
    assert gradfit.load(tmp_path / "model.json").predict(path) == approx([2, 2, 6, 6])


def test_an_unreadable_column_that_nobody_named_can_be_excluded(write):
    path = write("x,z,y\n1,1.5,2\n2,2.5,4\n3,oops,5\n4,0.5,8\n")
    with pytest.raises(gradfit.InputError, match="exclude='z'"):
        gradfit.fit(path, target="y")
    assert gradfit.fit(path, target="y", exclude="z").coefficients == approx([1.9])
