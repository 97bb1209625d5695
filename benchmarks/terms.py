"""A forecast's terms: the month, the weekday and two splines, from a data frame to the fitted model."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

import gradfit
from benchmarks.timing import race


def _frame(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    day = pd.Timestamp("2015-01-01") + pd.to_timedelta(random.integers(0, 3650, rows), "D")
    heat, price = random.normal(15, 8, rows), random.lognormal(1, 0.4, rows)
    sales = np.sin(day.month) + 0.2 * day.weekday + np.cos(heat / 9) - np.log(price) + random.normal(size=rows)
    return pd.DataFrame({"day": day, "heat": heat, "price": price, "sales": sales})


def _by_hand(frame: pd.DataFrame, model: LinearRegression | Ridge, stored_sparse: bool) -> None:
    """scikit-learn has no natural splines. These have as many terms, with knots at quantiles."""
    parts = np.column_stack([frame.day.dt.month, frame.day.dt.weekday])
    dummies = OneHotEncoder(drop="first", sparse_output=stored_sparse).fit_transform(parts)
    splines = SplineTransformer(3, knots="quantile", extrapolation="linear", include_bias=False)
    curves = splines.fit_transform(frame[["heat", "price"]])
    model.fit(sparse.hstack([dummies, curves], "csr") if stored_sparse else np.hstack([dummies, curves]), frame.sales)


def _race(rows: int, wanted: float) -> None:
    frame = _frame(rows)
    peers = {
        "scikit-learn, Cholesky": lambda: _by_hand(frame, Ridge(alpha=0, solver="cholesky"), False),
        "scikit-learn": lambda: _by_hand(frame, LinearRegression(), False),
        "scikit-learn, sparse": lambda: _by_hand(frame, LinearRegression(), True),
    }
    formula = "sales ~ month(day) + weekday(day) + spline(heat, 4) + spline(price, 4)"
    race(f"Calendar terms and two splines, {rows:,} rows", wanted, lambda: gradfit.fit(frame, formula), peers)


def calendar_and_splines() -> None:
    _race(1000, 1)
    _race(1_000_000, 3)
