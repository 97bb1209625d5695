"""A frame of clean numbers skips the reader, and must give all that the reader would."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import gradfit
from gradfit.sources import frames


def table(rows):
    draw = np.random.default_rng(rows)
    frame = pd.DataFrame(draw.uniform(1, 9, (rows, 4)), columns=["a", "b", "c", "y"])
    return frame.assign(n=draw.integers(0, 4, rows), f=draw.normal(size=rows).astype(np.float32))


FORMS = {"pandas": lambda frame: frame, "polars": pl.from_pandas, "dict": lambda frame: frame.to_dict("list")}
FORMS["chunks"] = lambda frame: pl.concat(pl.from_pandas(frame).iter_slices(25), rechunk=False)
OPTIONS = [
    {"target": "y"},
    {"target": "y", "features": "a,c", "folds": 3},
    {"target": "Y", "exclude": "a", "weights": "n", "degree": 2, "holdout": 0.2},
    {"formula": "log(y) ~ a*b + I(n/c)", "l2": 0.1},
    {"formula": "y ~ C(n) + a"},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("few", [0, 10**6], ids=["large", "small"])
def test_a_numeric_frame_gives_what_reading_it_gives(monkeypatch, options, form, few):
    frame = table(60)
    frame.loc[:1, "c"] = 9999
    data = FORMS[form](frame)
    monkeypatch.setattr(frames, "_FEW_CELLS", few)
    quick = gradfit.fit(data, **options)
    figures = quick.predict(data), quick.score(data).to_dict()
    monkeypatch.setattr(frames.NumericFrame, "of", lambda data: None)
    read = gradfit.fit(data, **options)
    assert (quick.terms, quick.notes, quick.rows_used) == (read.terms, read.notes, read.rows_used)
    assert figures[0] == approx(read.predict(data), rel=1e-8) and figures[1] == approx(read.score(data).to_dict())


def test_evenly_spaced_columns_are_not_copied():
    values = np.arange(120_000.0 * 4).reshape(-1, 4)
    frame = frames.NumericFrame.of(pd.DataFrame(values, columns=list("abcd"), copy=False))
    for names, places in ((("a", "b", "c"), [0, 1, 2]), (("b", "d"), [1, 3])):
        matrix = frame.select(names).matrix
        assert np.shares_memory(matrix, values) and np.array_equal(matrix, values[:, places])
    assert frame.select(("a", "b", "d")).matrix is None and frame.select(("b", "a")).matrix is None


@pytest.mark.parametrize("rows", [30, 70_000])
def test_a_result_does_not_change_when_the_caller_s_data_does(rows):
    x = np.random.default_rng(0).normal(size=(rows, 3))
    y = x @ [1, 2, 3] + np.sin(np.arange(rows))
    workings = gradfit.fit(x, y).workings
    blocks = [block for block in (workings.sample.head, workings.sample.drawn, workings.problem.whole) if block]
    assert not any(np.shares_memory(part, given) for block in blocks for part in (block.x, block.y) for given in (x, y))


def test_every_public_name_can_be_imported():
    assert all(getattr(gradfit, name).__name__ == name for name in gradfit.__all__) and "fit" in dir(gradfit)


def test_a_small_fit_imports_no_heavy_library():
    program = (
        "import sys, gradfit; gradfit.fit([1, 2, 4], [2, 4, 7]).predict([3]);"
        "gradfit.fit({'x': [1, 2, 4], 'y': [2, 4, 7]}).predict({'x': 3});"
        "print(*sorted({'sklearn', 'numba', 'polars', 'matplotlib', 'dask', 'pandas', 'scipy'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "\n"


def test_a_gap_in_the_last_row_of_a_large_numeric_frame_is_found_on_any_thread():
    x = np.random.default_rng(0).normal(size=(3, 700_001))
    x[1, -1] = np.nan
    with pytest.warns(gradfit.GradfitWarning, match="Dropped 1 row"):
        result = gradfit.fit({"a": x[0], "b": x[1], "y": 2 * x[0] + x[2]}, target="y", threads=3)
    assert result.coefficients == pytest.approx([2, 0], abs=0.01)
