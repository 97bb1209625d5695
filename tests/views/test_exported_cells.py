"""Whatever a cell holds, an exported expression gives predict's number or a blank, and never another number."""

import datetime
import random
import warnings

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from views.engines import in_duckdb, in_formulas, in_python, in_sqlite

import gradfit

ENGINES = [in_sqlite, in_duckdb, in_python, in_formulas]
START = datetime.datetime(2023, 1, 13)


def day(n, hours=0):
    return START + datetime.timedelta(days=47 * n, hours=hours * n)


# How the cell of each row is written, whether every engine must read it, and the options that gradfit needs.
KINDS = {
    "floats": (lambda n: n * 1.25 - 3, True),
    "single": (lambda n: np.float32(n / 10), True),
    "integers": (lambda n: n - 3, True),
    "tiny": (lambda n: n * 1e-7, True),
    "percentages": (lambda n: f"{n + 9}%", False),
    "thousands": (lambda n: f"{n * 400.5:,}", False),
    "decimal commas": (lambda n: f"{n},5", False),
    "points for thousands": (lambda n: f"{n}.200", False, {"decimal": ","}),
    "money": (lambda n: f"${n}", False),
    "accountants": (lambda n: f"{n}-" if n % 2 else f"({n})", False),
    "minus signs": (lambda n: f"−{n}", False),
    "units": (lambda n: f"{n}.5 kg", False),
    "clock": (lambda n: f"{n}:30:00", False),
    "durations": (lambda n: pd.Timedelta(hours=7 * n), False),
    "stored days": (lambda n: day(n).date(), True),
    "stored times": (lambda n: day(n, 5), True),
    "milliseconds": (lambda n: START + datetime.timedelta(milliseconds=170 * n), True),
    "zoned": (lambda n: pd.Timestamp(day(n, 5), tz="Asia/Kolkata"), False),
    "zoned text": (lambda n: f"{day(n, 5).isoformat()}+02:00", False),
    "day first": (lambda n: f"{day(n):%d/%m/%Y}", False),
    "month names": (lambda n: f"{day(n):%d %b %Y}", False),
    "months": (lambda n: f"{day(n):%Y-%m}", False),
    "digits": (lambda n: int(f"{day(n):%Y%m%d}"), False, {"date_format": "%Y%m%d"}),
}
ODD_NUMBERS = ["", " 7 ", "NA", "5-", "1e", "e5", "--5", "1.2.3", "1,200", "10%", "3 kg", "-", ".", "1e-3", "inf"]
ODD_NUMBERS += ["+.5", "1_000", "0x10", "2024-01-01", "9999", "9999.0", ".-5", "1e2.5", "true", "٣"]
ODD_DATES = ["", "NA", "2024-02-29", "2023-02-29", "1900-02-29", "2024-04-31", "2024-13-01", "2024-00-10", "2024-03"]
ODD_DATES += ["2024-03-05T06:30", "2024-03-05 06:30:15.25", "2024-03-05T06:30:15Z", "2024-03-05 06:30:00-05:00", "2024"]
ODD_DATES += ["2024-03-05 25:00:00", "2024-3-5", "13/01/2024", "2024-03-05 06:30:00 PM", "20240305", "1900-01-01", "5"]
ODD_LABELS = [
    "",
    "NA",
    "north",
    " NORTH",
    "NoRtH",
    "north\xa0",
    "new",
    "far south",
    "far  south",
    "20",
    "20.0",
    "20.00",
]


def fitted(cells, formula="y ~ x", **options):
    rows = pd.DataFrame({"x": cells, "y": np.random.default_rng(0).normal(np.arange(len(cells))) + 50})
    return gradfit.fit(rows, formula, **options), rows[["x"]]


def agreement(engine, result, rows, expected, **options):
    """Which rows got a number."""
    found = np.array(engine(result, rows, None, **options), float)
    given = ~np.isnan(found)
    assert found[given] == approx(np.array(expected)[given], rel=1e-6), (engine, rows[given])
    return given


def alone(result, cell, **options):
    """The prediction for a cell that has no others to say how it is written."""
    try:
        return result.predict({"x": [cell]}, **options)[0]
    except gradfit.InputError:
        return np.nan


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ C(x)"])
@pytest.mark.parametrize("kind", KINDS)
def test_training_cells_give_their_prediction_or_a_blank_that_was_warned_of(kind, formula):
    make, plain, *options = KINDS[kind]
    result, rows = fitted([make(n) for n in range(1, 7)] * 2, formula, **dict(*options) if formula == "y ~ x" else {})
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        result.equation("sql")
    named = any("'x'" in str(warning.message) for warning in warned)
    assert not (named and plain and formula == "y ~ x")
    for engine in ENGINES:
        if kind == "durations" and engine is in_sqlite:
            continue  # pandas stores them there as nanoseconds
        assert agreement(engine, result, rows[:6], result.predict(rows[:6])).all() or named, engine


NUMBER_TERMS = "spline(x, 2) + I(x > 2) + I(floor(x) % 4) + I(min(x, 3) * max(x, pi))"
DATE_TERMS = "quarter(x) + I(x > '2023-06-01') + fourier(x, 365.25, 1)"


@pytest.mark.parametrize(
    ("kind", "terms"),
    [
        *((kind, NUMBER_TERMS) for kind in ("floats", "single", "thousands", "accountants")),
        *((kind, DATE_TERMS) for kind in ("stored times", "zoned text", "day first", "months")),
        *((kind, "hour(x) + year(x)") for kind in ("stored times", "zoned")),
        ("single", "I(x <= 0.3) + I(x == 0.7)"),
    ],
)
def test_curves_calendars_and_conditions_never_give_another_number(kind, terms):
    result, rows = fitted([KINDS[kind][0](n) for n in range(1, 13)] * 2, f"y ~ {terms}")
    given = [agreement(engine, result, rows[:8], result.predict(rows[:8])).all() for engine in ENGINES]
    assert all(given) or kind not in ("floats", "stored times")


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_a_probability_or_a_count_is_given_for_the_same_cells(loss):
    result = gradfit.fit({"x": [1.5, 2, 3, 4, 5, 6], "y": [0, 0, 1, 0, 1, 1]}, loss=loss)
    odd = [*ODD_NUMBERS, "-9999", "-1"]
    expected = [alone(result, cell) for cell in odd]
    for engine in ENGINES[:3]:
        assert agreement(engine, result, pd.DataFrame({"x": odd}), expected).sum() > 2
    rows = pd.DataFrame({"x": [-9999, 0.5, 9999, None]})
    assert agreement(in_formulas, result, rows, result.predict(rows))[1]


@pytest.mark.parametrize("options", [{}, {"missing": "fill"}, {"missing": "fill", "na": ["9999", "1900-01-01"]}])
@pytest.mark.parametrize(("kind", "odd", "read"), [("floats", ODD_NUMBERS, 3), ("stored days", ODD_DATES, 5)])
def test_an_odd_cell_never_gives_another_number(kind, odd, read, options):
    result, _ = fitted([*map(KINDS[kind][0], range(8)), None], **options)
    expected = [alone(result, cell) for cell in odd]
    for engine in ENGINES:
        given = agreement(engine, result, pd.DataFrame({"x": odd}), expected)
        assert given.sum() >= read or engine is in_formulas
        assert given[:1].all() == bool(options)


@pytest.mark.parametrize("unseen", ["blank", "average"])
@pytest.mark.parametrize("levels", [["north", "far south", None], ["far south", "far  south", "20"], ["20", "30", "a"]])
def test_an_odd_label_never_gives_another_number(levels, unseen):
    result, _ = fitted(levels * 3 + levels[:1], categorical="x", missing="fill")
    expected = [alone(result, cell, unseen=unseen) for cell in ODD_LABELS]
    for engine in ENGINES:
        given = agreement(engine, result, pd.DataFrame({"x": ODD_LABELS}), expected, unseen=unseen)
        assert given[ODD_LABELS.index("new")] == (unseen == "average")


def arithmetic(draw, depth=2):
    if not depth:
        return draw.choice(["a", "b", "a", "b", "2", "(a > 0)", "(b <= 1)"])
    left, right = arithmetic(draw, depth - 1), arithmetic(draw, draw.randrange(depth))
    forms = [
        "({} + {})",
        "({} - {})",
        "({} * {})",
        "({} / {})",
        "({} ^ {})",
        "({} > 0 & {} < 2)",
        "({} > 0 | !({} > 1))",
    ]
    return draw.choice(
        [*forms, "log({})", "sqrt({})", "exp({})", "abs({})", "floor({})", "({} % {})", "min({}, {})", "({} ^ 3)"]
    ).format(left, right)


def test_drawn_arithmetic_gives_the_numbers_and_the_blanks_of_predict():
    draw = random.Random(0)
    grid = pd.DataFrame([(a, b) for a in (-2, -0.5, 0, 1, 3) for b in (-1, 0, 0.5, 2)], columns=["a", "b"])
    table = pd.DataFrame(np.random.default_rng(0).uniform(0.1, 2, (30, 3)), columns=["a", "b", "y"])
    checked = 0
    for term in ["(a > 0.5)/(b > 0)", "a^b", "(0 - 2)^(b > 1) * a", *(arithmetic(draw) for _ in range(25))]:
        try:
            result = gradfit.fit(table, f"y ~ I({term})")
        except gradfit.InputError:
            continue  # it has no value on the training rows
        checked += 1
        for engine in ENGINES:
            given = agreement(engine, result, grid, result.predict(grid))
            assert given.any(), term
    assert checked > 15


def test_export_warns_on_the_command_line_and_takes_unseen(command, write):
    command("fit", write("x,g,y\n10%,a,1\n20%,b,3\n30%,a,2\n50%,b,7\n60%,a,5\n"), "--target", "y", "--save", "m.json")
    status, out, err = command("export", "m.json", "--format", "python", "--unseen", "average")
    assert (status, "column 'x'" in err) == (0, True)
    row = {"x": 0.25, "g": "new"}
    assert eval(out, {"row": row}) == approx(gradfit.load("m.json").predict(row, unseen="average")[0])
    assert "does not apply" in command("export", "m.json", "--unseen", "average")[2]
