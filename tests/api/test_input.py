import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracle import parameters
from pytest import approx
from scipy import sparse

import gradfit

X, Y = [1, 2, 4], [2, 4, 7]
TABLE = {"x": X, "y": Y}


@pytest.mark.parametrize(
    "arguments",
    [
        (X, Y),
        (np.array(X)[:, None], np.array(Y)[:, None]),
        (np.array(X, dtype=">f4"), tuple(Y)),
        (np.array(X, dtype=np.float16), np.array(Y, dtype=np.uint8)),
        (np.array([[4, 0], [2, 0], [1, 0]], dtype=float)[::-1, :1], Y),
        (pd.Series(X), pd.Series(Y)),
        (pd.DataFrame({"x": X}), pd.Series(Y, name="y")),
        (pl.DataFrame({"x": X}), Y),
        (TABLE,),
        (pd.DataFrame(TABLE),),
        (pl.DataFrame(TABLE),),
        (pl.LazyFrame(TABLE),),
        (pa.table(TABLE),),
    ],
)
def test_every_shape_and_container_gives_the_same_fit(arguments):
    result = gradfit.fit(*arguments)
    assert list(parameters(result)) == approx([1 / 2, 23 / 14], rel=1e-15) and result.terms == ["x"]
    assert result.score(*arguments).r_squared == approx(result.r_squared)
    assert pickle.loads(pickle.dumps(result)).predict(14) == approx([23.5])


big = np.ones((300_000, 8))
big[250_000, 3] = np.inf


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([1, np.nan, 3], Y), {}, r"X has NaN in row 2, column 1"),
        ((X, [1, 2, np.inf]), {}, r"y has infinity in row 3"),
        ((big, np.arange(len(big))), {}, r"infinity in row 250001, column 4 \(X\[250000, 3\]\)"),
        ((sparse.csr_array([[0, 1], [0, np.nan], [1, 0]]), Y), {}, "NaN in row 2, column 2"),
        (([1, np.nan, 3], Y), {"degree": 2}, "NaN in row 2"),
        ((np.ma.masked_equal(X, 2), Y), {}, "NaN in row 2"),
        ((X, [1, 2]), {}, "X has 3 rows, and y has 2"),
        ((pd.DataFrame({"x": X}), [1, 2]), {}, "X has 3 rows, and y has 2"),
        (([[1, 2], [3], [4, 5]], Y), {}, "unequal lengths.*row 2"),
        (([], []), {}, "no rows"),
        (([1], [2]), {}, "only one row"),
        (({"x": [1], "y": [2]},), {}, "only one row"),
        (([1, "two", 3], Y), {}, "'two' in row 2"),
        ((["one", 2, 3], Y), {}, "'one' in row 1"),
        ((X, np.ones((3, 2))), {}, "one column"),
        ((np.array(X) * 1j, Y), {}, "real numbers"),
        ((X,), {}, "need a target"),
        ((None, Y), {}, "real numbers"),
        ((np.array(X) * 1e200, Y), {}, "'x' pass the limit"),
        ((np.array(X) * 1e-200, Y), {}, "'x' varies by less than"),
        ((X, np.array(Y) * 1e-200), {}, "'y' varies by less than"),
        ((TABLE,), {"target": "yy"}, "no column 'yy'.*Did you mean 'y'"),
        ((TABLE,), {"learning_rate": -0.1}, "learning_rate must be a number above zero"),
        ((TABLE,), {"learningrate": 0.1}, "Did you mean 'learning_rate'"),
        ((TABLE,), {"steps": 10}, "steps does not apply to the automatic descent"),
        ((TABLE,), {"degree": 1000}, "degree must be"),
        ((TABLE,), {"start": [1]}, "start needs 2 numbers"),
        ((TABLE,), {"start": [1e300, 0]}, "overflows"),
        ((np.array(X) * 1e100, np.array(Y) * 1e-100), {"bounds": (0.1, 1)}, "overflows"),
        ((TABLE,), {"seed": 1}, "nothing in this run is random"),
        ((TABLE,), {"learning_rate": 0.1, "momentum": 0.5}, "momentum applies only"),
        ((TABLE,), {"l1": -1}, "l1 must be"),
        ((TABLE,), {"l1": "cv", "l2": "cv"}, "l1 and l2"),
        ((TABLE,), {"bounds": {"x": (2, 1)}}, "bounds.*crossed"),
        ((TABLE,), {"bounds": {"x": (-2, -1)}, "nonnegative": True}, "crossed: bounds and nonnegative"),
        ((TABLE,), {"bounds": {"z": (0, 1)}}, "bounds names 'z'"),
        ((TABLE,), {"loss": "quantile", "quantile": 1}, "quantile must be"),
        ((TABLE,), {"quantile": 0.3}, "quantile applies only with loss='quantile'"),
        ((TABLE,), {"loss": "quantile", "learning_rate": 0.1}, "learning_rate cannot be combined with loss='quantile'"),
        ((TABLE,), {"l1": 1, "optimizer": "adam"}, "l1 cannot be combined with this optimizer"),
        ((TABLE,), {"l2": 1, "std_errors": "hc1"}, "std_errors cannot be combined with l2"),
        ((TABLE,), {"std_errors": "cluster"}, "needs cluster"),
        ((TABLE,), {"folds": 5}, "too few for 5 folds"),
        ((TABLE,), {"holdout": 2}, "too few"),
        ((X, Y), {"separator": ";"}, "separator applies to tables"),
        ((np.eye(3, 5000), Y), {"loss": "huber"}, "loss cannot apply to a matrix-free fit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_message_that_names_the_place(arguments, options, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit(*arguments, **options)


def test_columns_are_matched_by_name_when_predicting():
    result = gradfit.fit({"area": [50, 60, 80, 90], "rooms": [1, 3, 2, 4], "y": [140, 220, 230, 310]}, target="y")
    assert result.predict(pd.DataFrame({"note": ["a"], "Rooms": [2], "area": [70]})) == approx([210])
    assert result.predict([70, 2]) == approx([210])
    with pytest.raises(gradfit.InputError, match="needs the column 'rooms'"):
        result.predict({"area": [70]})
    with pytest.raises(gradfit.InputError, match="2 features, and X has 3 columns"):
        result.predict([[1, 2, 3]])


def test_an_unseen_level_is_a_blank_with_a_warning():
    result = gradfit.fit({"zone": ["north", "north", "south", "south"], "y": [10, 12, 20, 22]})
    with pytest.warns(gradfit.GradfitWarning, match="row 2: unseen level 'east'"):
        assert list(result.predict({"zone": ["south", "east"]})) == approx([21, np.nan], nan_ok=True)
    score = result.score({"ZONE": ["south", "east", "north"], "Y": [22, 0, 10]})
    assert (score.rows_used, score.rows_unscored, score.rmse, score.mae, float(score)) == (
        2,
        1,
        1,
        1,
        approx(1 - 2 / 72),
    )


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}], ids=str)
@pytest.mark.parametrize("rows", [50, 120_000])
def test_what_is_worked_out_later_does_not_depend_on_the_callers_arrays(rows, options):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(rows, 2)), random.normal(size=rows)
    expected, result = gradfit.fit(x, y, **options).to_dict(), gradfit.fit(x, y, **options)
    x[:], y[:] = 7.0, np.nan
    assert result.to_dict() == expected and expected["inference"] is not None
