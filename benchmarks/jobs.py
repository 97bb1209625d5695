"""A job is some work on a table in some container, with the peers that people would use for it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import celer
import numpy as np
import pandas as pd
import polars as pl
import skglm
import statsmodels.api as sm
from scipy import sparse
from sklearn import linear_model as sk

import gradfit
from benchmarks.timing import Calls, table
from gradfit.sklearn import GradientDescentRegressor

ARRAYS = ("array", "array, F order", "float32")
TABLES = ("pandas", "Polars", "CSV", "Parquet")


@dataclass
class Data:
    """For a penalty the columns have equal spreads and a few of them matter, as is usual there."""

    rows: int
    columns: int
    container: str = "array"
    levels: tuple[int, ...] = ()  # of each category
    penalized: bool = False
    wild: bool = False
    folder: Path | None = None
    seed: int = 0

    def __str__(self) -> str:
        categories = f", categories of {' and '.join(map(str, self.levels))} levels" if self.levels else ""
        return f"{self.rows:,} × {self.columns:,}, {self.container}{categories}"

    @cached_property
    def arrays(self) -> tuple[Any, np.ndarray]:
        if self.container == "sparse":
            random = np.random.default_rng(self.seed)
            x = sparse.random_array((self.rows, self.columns), density=min(0.3, 10 / self.columns), rng=random)
            return x.tocsr(), x @ random.normal(size=self.columns) + random.normal(size=self.rows)
        x, y = table(self.rows, self.columns, 20 if self.penalized else None, self.wild, self.seed)
        x = x / x.std(axis=0) if self.penalized else x
        order, kind = "F" if "F order" in self.container else "C", np.float32 if self.container == "float32" else float
        return np.asarray(x, kind, order), y

    @cached_property
    def table(self) -> Any:
        (x, y), random = self.arrays, np.random.default_rng(self.seed)
        codes = [random.permutation(self.rows) % count for count in self.levels]
        labels = {f"g{j}": pl.Series(code).cast(str).str.zfill(2) + "th" for j, code in enumerate(codes)}
        frame = pl.DataFrame(x, orient="row").with_columns(**labels, y=y + sum(map(np.sin, codes)))
        if self.container in ("pandas", "Polars"):
            return frame.to_pandas() if self.container == "pandas" else frame
        assert self.folder is not None
        getattr(frame, f"write_{self.container.lower()}")(path := self.folder / f"table.{self.container.lower()}")
        return path

    def fit(self, **options: Any) -> gradfit.Result:
        if self.container in TABLES:
            return gradfit.fit(self.table, target="y", **options)
        return gradfit.fit(*self.arrays, **options)

    def for_peers(self) -> tuple[Any, Any]:
        """X and y. Reading a file and coding its categories are part of a peer's work."""
        if self.container not in TABLES:
            return self.arrays
        frame, names = self.table, [f"g{j}" for j in range(len(self.levels))]
        if isinstance(frame, pd.DataFrame):
            x = frame.drop(columns="y")
            return pd.get_dummies(x, drop_first=True, dtype=float) if names else x, frame["y"]
        frame = getattr(pl, f"read_{self.container.lower()}")(frame) if isinstance(frame, Path) else frame
        x = frame.drop("y")
        x = x.to_dummies(names, drop_first=True) if names else x
        return x.to_numpy(), frame["y"].to_numpy()

    @property
    def strength(self) -> float:
        """A twentieth of the l1 at which every slope is zero."""
        x, y = self.arrays
        return float(np.abs((y - y.mean()) @ x).max()) / self.rows / 20


Job = tuple[Callable[[], Any], Calls]


def _fitted(data: Data, **peers: Any) -> Calls:
    return {name: lambda peer=peer: peer.fit(*data.for_peers()).coef_ for name, peer in peers.items()}


def _slopes(data: Data, **options: Any) -> Callable[[], Any]:
    return lambda: data.fit(**options).coefficients


def _with_ones(data: Data) -> tuple[np.ndarray, np.ndarray]:
    x, y = data.for_peers()
    return np.asarray(y), np.column_stack([np.ones(len(y)), x.toarray() if sparse.issparse(x) else x])


def least_squares(data: Data) -> Job:
    ridge = sk.Ridge(0, solver="sparse_cg", tol=1e-10) if data.container == "sparse" else sk.Ridge(0, solver="cholesky")
    return _slopes(data), _fitted(data, Ridge=ridge, LinearRegression=sk.LinearRegression())


def ridge(data: Data) -> Job:
    return _slopes(data, l2=0.1, penalty_scale="raw"), _fitted(data, Ridge=sk.Ridge(0.1 * data.rows, tol=1e-10))


def lasso(data: Data) -> Job:
    l1, many = data.strength, data.rows * data.columns > 100_000
    peers = {"Lasso": sk.Lasso(l1)} | ({"skglm": skglm.Lasso(l1), "celer": celer.Lasso(l1)} if many else {})
    return _slopes(data, l1=l1, penalty_scale="raw"), _fitted(data, **peers)


def elastic_net(data: Data) -> Job:
    half = data.strength / 2
    return _slopes(data, l1=half, l2=half, penalty_scale="raw"), _fitted(data, ElasticNet=sk.ElasticNet(2 * half))


def nonnegative(data: Data) -> Job:
    return _slopes(data, nonnegative=True), _fitted(data, LinearRegression=sk.LinearRegression(positive=True))


def lasso_search(data: Data) -> Job:
    peer = sk.LassoCV(alphas=100, eps=1e-4 if data.rows > data.columns + 1 else 1e-2, cv=5)  # the same strengths
    return _slopes(data, l1="cv", penalty_scale="raw"), _fitted(data, LassoCV=peer)


def ridge_search(data: Data) -> Job:
    peer = sk.RidgeCV(data.rows * np.geomspace(1e3, 1e-6, 100))  # the same strengths
    return _slopes(data, l2="cv", penalty_scale="raw"), _fitted(data, RidgeCV=peer)


def huber(data: Data) -> Job:
    return _slopes(data, loss="huber"), _fitted(data, HuberRegressor=sk.HuberRegressor(alpha=0))


def median(data: Data) -> Job:
    return _slopes(data, loss="quantile"), {"QuantReg": lambda: sm.QuantReg(*_with_ones(data)).fit(0.5).params[1:]}


def robust_errors(data: Data) -> Job:
    def peer() -> np.ndarray:
        fit = sm.OLS(*_with_ones(data)).fit(cov_type="HC1")
        return fit.params[1:] + 0 * fit.bse[1:]

    return _slopes(data, std_errors="hc1"), {"statsmodels": peer}


def predict(data: Data) -> Job:
    ours, peer = data.fit(), sk.Ridge(0).fit(*data.for_peers())
    new = data.table if data.container in TABLES else data.arrays[0]
    return lambda: ours.predict(new), {"scikit-learn": lambda: peer.predict(data.for_peers()[0])}


def score(data: Data) -> Job:
    ours, peer = data.fit(), sk.Ridge(0).fit(*data.for_peers())
    new = [data.table] if data.container in TABLES else data.arrays
    return lambda: ours.score(*new).r_squared, {"scikit-learn": lambda: peer.score(*data.for_peers())}


def partial_fit(data: Data, calls: int = 100) -> Job:
    def run(kind: Any) -> np.ndarray:
        (x, y), estimator, rows = data.arrays, kind(), max(2, data.rows // calls)
        for start in range(0, data.rows - rows + 1, rows):
            estimator.partial_fit(x[start : start + rows], y[start : start + rows])
        return estimator.coef_

    return partial(run, GradientDescentRegressor), {"SGDRegressor": partial(run, sk.SGDRegressor)}
