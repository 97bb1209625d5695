import numpy as np
import pandas as pd
import pytest
from pytest import approx
from views.engines import in_a_spreadsheet, in_duckdb, in_python, in_sqlite

import gradfit

SIZE, KIND = 'größe "m²"; --', "l'état); DROP TABLE t"
LABELS = ["l'été; --", 'say "hi"', "East", "a\\b, {*}", "AB", "Ab"]


def table():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            SIZE: random.uniform(1, 9, 90),
            KIND: random.choice(LABELS, 90),
            "year": random.integers(1950, 2020, 90),
            "doors": random.choice([2, 4, 5], 90),
            "sold": random.random(90) < 0.5,
            "day": pd.Timestamp("1999-01-01") + pd.to_timedelta(random.integers(0, 9000 * 24, 90), "h"),
            "gap": np.where(random.random(90) < 0.3, np.nan, random.normal(size=90)),
            "some": random.choice(["north", "south", None], 90),
        }
    )
    return frame.assign(y=5 + frame[SIZE] + random.random(90) + ((frame.year - 1980) / 40) ** 3, twice=2 * frame.year)


def new_rows():
    rows = table()[:12].astype({"doors": float})
    rows.loc[0, SIZE], rows.loc[1, SIZE], rows.loc[2, SIZE], rows.loc[7, "twice"] = np.nan, 0, -1, 1
    rows.loc[3, KIND], rows.loc[4, KIND], rows.loc[5, KIND], rows.loc[6, "some"] = "unseen", None, "ab", " NORTH "
    rows.loc[8, "gap"], rows.loc[9, "day"] = 9999, None
    return rows


@pytest.mark.parametrize("engine", [in_sqlite, in_duckdb, in_python, in_a_spreadsheet])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (f"log(y) ~ log(`{SIZE}`) + `{KIND}` + sold:year", {"label_case": "keep"}),
        (f"y ~ year + year^2 + year^3 + I(doors/year) + I(year > 1980 & !(doors == 4)) + sqrt(`{SIZE}`)", {}),
        (f"sqrt(y) ~ gap + some + C(doors) + I(-1/`{SIZE}`)", {"missing": "fill", "na": "9999"}),
        ("I(y^3) ~ day + year + twice + abs(sin(year))", {}),
    ],
)
def test_each_language_gives_the_numbers_and_the_blanks_of_predict(engine, formula, options, tmp_path):
    result, rows = gradfit.fit(table(), formula, **options), new_rows()
    expected = result.predict(rows)
    assert 0 < np.isnan(expected).sum() < 8
    assert np.array(engine(result, rows, tmp_path), float) == approx(expected, rel=1e-9, nan_ok=True)


@pytest.mark.parametrize("engine", [in_sqlite, in_python])
def test_a_model_of_thousands_of_terms_nests_within_the_engines_limits(engine, tmp_path):
    x = np.random.default_rng(0).normal(size=(4, 1100))
    result = gradfit.fit(x, [1, 2, 3, 5], l2=1)
    rows = pd.DataFrame(x, columns=result.terms)
    assert engine(result, rows[:2], tmp_path) == approx(result.predict(rows[:2]))
    with pytest.raises(gradfit.InputError, match="Excel allows 8,192"):
        result.equation("excel")


def test_sqlite_takes_an_empty_text_for_a_gap_and_not_for_zero(tmp_path):
    rows = pd.DataFrame({"x": ["", "NA", "-.5"]})
    assert in_sqlite(gradfit.fit([1, 2, 3], [3, 5, 7]), rows, tmp_path) == [None, None, approx(0)]


def test_a_control_character_never_reaches_the_terminal():
    result = gradfit.fit({"g": ["a\x1b[2J", "b"] * 2, "y": [1, 2, 3, 5]}, "y ~ 0 + g")
    assert "\x1b" not in result.equation() + result.equation("python")
    for language in ("sql", "excel"):
        with pytest.raises(gradfit.InputError, match="control character"):
            result.equation(language)


def test_the_export_command_prints_the_equation(command, write):
    command("fit", write("x,y\n0,3\n2,2\n4,1\n"), "--save", "m.json")
    assert command("export", "m.json")[1] == "y = 3.0 - 0.5*x\n"
    assert "3.0 - 0.5*B2" in command("export", "m.json", "--format", "excel", "--columns", "y,x")[1]


@pytest.mark.parametrize("engine", [in_sqlite, in_duckdb, in_python, in_a_spreadsheet])
def test_labels_with_units_and_loose_accents_match_as_they_were_typed(engine, tmp_path):
    labels = ["5 \N{MICRO SIGN}g/m³", "CO₂", "e\N{COMBINING ACUTE ACCENT}", "m²"]
    rows = pd.DataFrame({"g": labels * 2, "y": [1, 2, 3, 4] * 2})
    assert engine(gradfit.fit(rows, "y ~ g"), rows[:4], tmp_path) == approx([1, 2, 3, 4])


@pytest.mark.parametrize("engine", [in_sqlite, in_duckdb, in_python, in_a_spreadsheet])
def test_a_line_in_one_column_is_blank_only_at_a_gap(engine, tmp_path):
    rows = pd.DataFrame({"x": [4, None]})
    assert np.array(engine(gradfit.fit([1, 2, 3], [3, 5, 7]), rows, tmp_path), float) == approx(
        [9, np.nan], nan_ok=True
    )
