import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from oracle import note, parameters
from pytest import approx

import gradfit


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "year": np.repeat(np.arange(1930, 1960), 4),
            "zone": ["east", "north", "l'ouest"] * 40,
            "day": pd.date_range("2024-01-01", periods=120).strftime("%Y-%m-%d"),
            "sold": [True, False] * 60,
            "x": random.uniform(1, 5, 120),
            "sd": random.uniform(0.5, 2, 120),
            "gap": np.where(random.random(120) < 0.2, np.nan, random.normal(size=120)),
        }
    )
    return frame.assign(y=frame.x + (frame.year > 1945) + frame.sd * random.normal(size=120))


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("year >= 1940 & zone != 'east'", "year >= 1940 and zone != 'east'"),
        ("zone = 'l''ouest' or not x < 3", 'zone == "l\'ouest" or x >= 3'),
        ("zone in ('EAST', \"north\") and 1935 < year <= 1950", "zone in ('east', 'north') and 1935 < year <= 1950"),
        ("year not in [1930, 1931]", "year > 1931"),
        ("day < '2024-03-01'", "day < '2024-03-01'"),
        ("sold", "sold"),
        ("sold == false", "not sold"),
        ("!(gap > 0)", "gap <= 0"),
        ("gap > 0 | log(x) > 1", "gap > 0 or log(x) > 1"),
    ],
)
def test_where_keeps_the_rows_that_pandas_keeps(frame, where, query):
    result, kept = gradfit.fit(frame, "y ~ x", where=where), frame.query(query)
    assert parameters(result) == approx(np.polyfit(kept.x, kept.y, 1)[::-1])
    assert (result.rows_used, result.rows_read) == (len(kept), 120)
    assert f"{120 - len(kept)} rows" in note(result, "rows-filtered")
    assert result.predict(frame, where=where) == approx(result.predict(kept))
    assert result.score(frame, where=where).rows_used == len(kept)


@pytest.mark.parametrize("route", ["streamed", "dask"])
@pytest.mark.parametrize("options", [{}, {"holdout": 10, "folds": 3}, {"cluster": "year", "folds": 3}], ids=str)
def test_a_filtered_stream_gives_the_fit_of_a_table_without_those_rows(frame, route, options, tmp_path, monkeypatch):
    monkeypatch.setattr("gradfit.tables.table.is_small", lambda size, columns: False)
    data = [tmp_path / f"{start}.csv" for start in range(4)]
    for start, path in enumerate(data):
        frame[30 * start : 30 * start + 30].to_csv(path, index=False)
    data = dd.from_pandas(frame, 4) if route == "dask" else data
    found = gradfit.fit(data, "y ~ x + zone", where="year > 1938 & year < 1951", **options).to_dict()
    expected = gradfit.fit(frame.query("1938 < year < 1951"), "y ~ x + zone", **options).to_dict()
    assert found["rows_read"] == 120
    for part in ("coefficients", "holdout", "cross_validation"):
        assert found.get(part) == approx(expected.get(part))


def test_a_fault_in_a_filtered_table_names_its_own_row():
    with pytest.raises(gradfit.InputError, match="row 4"):
        gradfit.fit({"x": [-1, 1, 2, 0, 3], "y": [1, 2, 4, 3, 5]}, "y ~ log(x)", where="x >= 0")


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("zone == east", "a label goes in quotes"),
        ("zone > 'east'", "==, != or in"),
        ("zone == 3", "holds labels"),
        ("year == 'new'", "holds numbers"),
        ("day > 2020", "holds dates"),
        ("day < 20240301", "holds dates"),
        ("year", "true or false"),
        ("year > 3000", "None of the 120 rows"),
        ("__import__('os')", "no function"),
        ("year >", "where ends"),
    ],
)
def test_a_condition_that_makes_no_sense_is_explained(frame, where, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit(frame, "y ~ x", where=where)


def test_formulas_have_comparisons_and_waves(frame, tmp_path):
    result = gradfit.fit("y ~ I(year > 1945) + abs(x - 3) + sin(x) + cos(2*x) + I(x < 2 | x > 4)", frame)
    peer = smf.ols("y ~ I(1*(year > 1945)) + abs(x - 3) + np.sin(x) + np.cos(2*x) + I(1*((x<2)|(x>4)))", frame).fit()
    assert result.terms == ["I(year > 1945)", "abs(x-3)", "sin(x)", "cos(2*x)", "I(x < 2 | x > 4)"]
    assert parameters(result) == approx(peer.params.to_numpy())
    result.save(tmp_path / "model.json")
    assert gradfit.load(tmp_path / "model.json").predict(frame) == approx(peer.fittedvalues.to_numpy())
    assert np.isnan(result.predict({"year": None, "x": 2}))


def test_weights_may_be_an_expression(frame):
    table, peer = frame[["x", "sd", "y"]], smf.wls("y ~ x", frame, weights=frame.sd**-2).fit()
    result = gradfit.fit(table[:60], target="y", weights="1/sd^2").update(table[60:])
    assert result.terms == ["x"] and parameters(result) == approx(peer.params.to_numpy())
    ends = peer.get_prediction(frame, weights=frame.sd**-2).conf_int(obs=True)
    assert result.predict(table, "prediction")[:, 1:] == approx(ends)
    assert gradfit.fit(frame[["x", "y"]], weights="1/x^2").terms == ["x"]
    with pytest.raises(gradfit.InputError, match=r"row 2.*infinite"):
        gradfit.fit({"x": [1, 0, 2], "y": [1, 2, 4]}, weights="1/x")


@pytest.mark.parametrize("baseline", [{"zone": "north"}, "zone=North"])
def test_a_baseline_is_the_level_that_the_others_are_measured_against(frame, baseline):
    result = gradfit.fit(frame[:60], "y ~ zone + x", baseline=baseline).update(frame[60:])
    assert result.terms == ["zone[east]", "zone[l'ouest]", "x"]
    assert parameters(result) == approx(smf.ols("y ~ C(zone, Treatment('north')) + x", frame).fit().params.to_numpy())


def test_a_baseline_makes_a_column_of_numbers_a_category(frame):
    assert "year[1930]" in gradfit.fit(frame, "y ~ year", baseline={"year": 1945}).terms


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ zone", {"baseline": "zone=nord"}, "no level 'nord'"),
        ("y ~ x", {"baseline": "zone=north"}, "not one of the model's features"),
        ("y ~ zone", {"baseline": "zone=north", "l2": 1}, "a term of its own"),
        ("y ~ C(zone, Treatment('north'))", {}, r"baseline=\{'zone': 'south'\}"),
        ("y ~ factor(year)", {}, r"C\(name\)"),
        ("y ~ year > 1945", {}, r"inside I\(\)"),
        ("y ~ I(x + 'east')", {}, "can only be compared with a column"),
        ("y ~ x", {"alpha": 0.1}, "learning_rate .* l1 .* l2"),
        ("y ~ x", {"lr": 0.1}, "Use learning_rate"),
        ("y ~ x", {"max_iter": 100}, "tolerance .* steps"),
    ],
)
def test_a_slip_or_a_habit_from_another_tool_gets_its_hint(frame, formula, options, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit(frame, formula, **options)


def test_the_command_line_has_the_same_hints_and_options(frame, command):
    frame.to_csv("t.csv", index=False)
    assert "Use --learning-rate" in command("fit", "t.csv", "--lr", 0.1)[2]
    printed = command("fit", "t.csv", "--formula", "y ~ zone", "--baseline", "zone=north", "--where", "x > 2")[1]
    assert "against 'zone[north]'" in printed and f"{(frame.x > 2).sum()} of 120 rows" in printed


def test_an_update_chooses_its_rows_as_the_fit_did(frame, tmp_path):
    first, second, third = frame[:40], frame[40:80], frame[80:]
    gradfit.fit(first, "y ~ x", where="zone != 'east'", keep_summary=True).save(tmp_path / "model.json")
    result = gradfit.load(tmp_path / "model.json")
    chosen = frame.zone != "east"
    assert parameters(result.update(second).update(third)) == approx(
        smf.ols("y ~ x", frame[chosen]).fit().params.values
    )

    chosen = pd.concat([first[chosen[:40]], second[second.year > 1945]])
    assert parameters(result.update(second, where="year > 1945")) == approx(
        smf.ols("y ~ x", chosen).fit().params.values
    )
    assert result.score(frame).rows_used == len(result.predict(frame)) == len(frame)


def test_an_update_names_the_condition_that_its_rows_cannot_meet(frame):
    result = gradfit.fit(frame, "y ~ x", where="zone != 'east'")
    for rows in [(frame[["x", "y"]],), (frame[frame.zone == "east"],), (frame.x.to_numpy(), frame.y.to_numpy())]:
        with pytest.raises(gradfit.InputError, match=r"fitted with where=.*east"):
            result.update(*rows)
