"""Calendar terms, curves and conditions, exported and run by other programs."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from views.engines import in_duckdb, in_formulas, in_python, in_sqlite

import gradfit


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(1)
    edges = pd.to_datetime(["1999-12-31 23:00", "2000-02-29 00:00", "2000-03-01 07:00", "1969-01-01 00:00"])
    day = edges.append(pd.Timestamp("1995-01-01") + pd.to_timedelta(random.integers(0, 24 * 4000, 196), "h"))
    frame = pd.DataFrame({"day": day, "x": random.uniform(-20, 50, 200), "zone": random.choice(["east", "north"], 200)})
    return frame.assign(y=random.normal(size=200))


@pytest.mark.parametrize("engine", [in_sqlite, in_duckdb, in_python, in_formulas])
@pytest.mark.parametrize(
    ("terms", "missing"),
    [
        ("month(day) + weekday(day) + year(day) + I(hour(day)) + I(day >= '2000-03-01 07:00')", "drop"),
        ("I(month(day + 1)) + year(day + 1) + fourier(day, 365.25, 1)", "drop"),
        ("spline(x, 3) + spline(x, 2):I(zone != 'north')", "drop"),
        ("I(x % 7) + floor(x/pi) + min(x, 20) + max(x, -x, 3)", "drop"),
        ("year(day) + x", "fill"),
        ("quarter(day) + spline(x, 2) + I(zone == 'north')", "fill"),
    ],
)
def test_an_exported_term_gives_the_prediction(frame, terms, missing, engine, tmp_path):
    frame = frame.apply(lambda cells: cells.mask(cells.index % 20 == 4 + list(frame).index(cells.name)))
    result, rows = gradfit.fit(frame, f"y ~ {terms}", missing=missing), frame[:9]
    found = np.array(engine(result, rows, tmp_path), dtype=float)
    assert found == approx(result.predict(rows), abs=1e-9, nan_ok=True)


@pytest.mark.parametrize("engine", [in_sqlite, in_duckdb, in_python])
def test_an_exported_condition_compares_as_gradfit_does(engine, tmp_path):
    rows = pd.DataFrame(
        {"dose": np.float32([0.1, 0.2, 0.3, 0.2]), "n": 10**18 + np.array([1, 1, 1, 0]), "y": [1, 1, 3, 7]}
    )
    result = gradfit.fit(rows, "y ~ I(dose <= 0.2) + I(n == 1000000000000000001)")
    assert np.array(engine(result, rows, tmp_path), dtype=float) == approx([1, 1, 3, np.nan], nan_ok=True)


@pytest.mark.filterwarnings("ignore::gradfit.GradfitWarning")
@pytest.mark.parametrize("engine", [in_sqlite, in_duckdb, in_python, in_formulas])
def test_an_averaged_level_is_exempt_from_a_relation_as_it_is_in_predict(engine, tmp_path):
    result = gradfit.fit({"g": list("aabb"), "trait": [1.5, 1.5, 4, 4], "y": [1, 3, 7, 9]}, "y ~ g + trait")
    rows = pd.DataFrame({"g": ["b", "b", "new"], "trait": [4, 2.5, 2.5]})
    found = np.array(engine(result, rows, tmp_path, unseen="average"), dtype=float)
    assert found == approx([8, np.nan, 5], nan_ok=True)
    assert found == approx(result.predict(rows, unseen="average"), nan_ok=True)
