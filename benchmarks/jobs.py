"""A job is some work on a table in some container, with the peers that people would use for it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import celer
import fereg
import numpy as np
import pandas as pd
import polars as pl
import skglm
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from linearmodels import IV2SLS
from scipy import sparse
from sklearn import linear_model as sk
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

import gradfit
from benchmarks.timing import Calls, table
from gradfit.sklearn import GradientDescentRegressor

ARRAYS = ("array", "array, F order", "float32")
TABLES = ("pandas", "Polars", "CSV", "Parquet")
_MOST_DUMMIES = 30_000_000  # cells. Past this, a peer that needs them written out is far behind glum.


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
    loss: str | None = None  # logistic or poisson, for a target of classes or counts

    def __str__(self) -> str:
        categories = f", categories of {' and '.join(map(str, self.levels))} levels" if self.levels else ""
        return f"{self.rows:,} × {self.columns:,}, {self.container}{categories}"

    @cached_property
    def arrays(self) -> tuple[Any, np.ndarray]:
        if self.container == "sparse":
            random = np.random.default_rng(self.seed)
            x = sparse.random_array((self.rows, self.columns), density=min(0.3, 10 / self.columns), rng=random)
            return x.tocsr(), self._drawn(x @ random.normal(size=self.columns) + random.normal(size=self.rows))
        x, y = table(self.rows, self.columns, 20 if self.penalized else None, self.wild, self.seed)
        x = x / x.std(axis=0) if self.penalized else x
        order, kind = "F" if "F order" in self.container else "C", np.float32 if self.container == "float32" else float
        return np.asarray(x, kind, order), self._drawn(y)

    def _drawn(self, y: np.ndarray) -> np.ndarray:
        if self.loss is None:
            return y
        random, eta = np.random.default_rng(self.seed + 1), (y - y.mean()) / y.std()
        return 1.0 * (
            random.logistic(size=len(y)) < eta if self.loss == "logistic" else random.poisson(np.exp(eta / 2))
        )

    @cached_property
    def table(self) -> Any:
        (x, y), random = self.arrays, np.random.default_rng(self.seed)
        codes = [random.permutation(self.rows) % count for count in self.levels]
        labels = {f"g{j}": pl.Series(code).cast(str).str.zfill(2) + "th" for j, code in enumerate(codes)}
        frame = pl.DataFrame(x, orient="row").with_columns(**labels, y=y if self.loss else y + sum(map(np.sin, codes)))
        if self.container == "pandas, categorical":
            return frame.to_pandas().astype(dict.fromkeys(labels, "category"))
        if self.container in ("pandas", "Polars"):
            return frame.to_pandas() if self.container == "pandas" else frame
        assert self.folder is not None
        getattr(frame, f"write_{self.container.lower()}")(path := self.folder / f"table.{self.container.lower()}")
        return path

    @property
    def tabular(self) -> bool:
        return self.container not in (*ARRAYS, "sparse")

    @property
    def categories(self) -> list[str]:
        return [f"g{j}" for j in range(len(self.levels))]

    def fit(self, **options: Any) -> gradfit.Result:
        if self.tabular:
            return gradfit.fit(self.table, target="y", **options)
        return gradfit.fit(*self.arrays, **options)

    def frame(self) -> Any:
        return getattr(pl, f"read_{self.container.lower()}")(self.table) if isinstance(self.table, Path) else self.table

    def for_glum(self) -> tuple[Any, Any]:
        """X, with categorical columns, and y."""
        if not self.levels:
            return self.for_peers()
        if isinstance(frame := self.frame(), pd.DataFrame):
            x = frame.drop(columns="y")
            return x if "categorical" in self.container else x.astype(
                dict.fromkeys(self.categories, "category")
            ), frame["y"]
        kinds = {name: pl.Enum(frame[name].unique().sort()) for name in self.categories}
        return frame.drop("y").cast(kinds).to_pandas(), frame["y"].to_numpy()

    def slopes_beside_dummies(self) -> np.ndarray:
        """Of the numeric columns of a pandas frame, by the normal equations and one correction."""
        x, y = self.arrays[0], self.table["y"].to_numpy()
        dummies = OneHotEncoder(drop="first").fit_transform(
            self.table[self.categories].astype("category").apply(_codes)
        )
        z = sparse.hstack([x - x.mean(axis=0), np.ones((len(y), 1)), dummies], format="csr")
        products = (z.T @ z).toarray()
        theta = np.linalg.solve(products, y @ z)
        return (theta + np.linalg.solve(products, (y - z @ theta) @ z))[: self.columns]

    def for_peers(self) -> tuple[Any, Any]:
        """X and y. Reading a file and coding its categories are part of a peer's work."""
        if not self.tabular:
            return self.arrays
        frame, names = self.frame(), self.categories
        if isinstance(frame, pd.DataFrame):
            x = frame.drop(columns="y")
            return pd.get_dummies(x, drop_first=True, dtype=float) if names else x, frame["y"]
        x = frame.drop("y")
        x = x.to_dummies(names, drop_first=True) if names else x
        return x.to_numpy(), frame["y"].to_numpy()

    @property
    def strength(self) -> float:
        """A twentieth of the l1 at which every slope is zero."""
        x, y = self.arrays
        return float(np.abs((y - y.mean()) @ x).max()) / self.rows / 20


def _codes(column: pd.Series) -> pd.Series:
    return column.cat.codes


Job = tuple[Callable[[], Any], Calls]


def _fitted(data: Data, **peers: Any) -> Calls:
    return {name: lambda peer=peer: peer.fit(*data.for_peers()).coef_ for name, peer in peers.items()}


def _glum(data: Data, **options: Any) -> Calls:
    """On categorical columns, where it is quickest."""
    peer = GeneralizedLinearRegressor(**{"family": "normal", "alpha": 0, "drop_first": True} | options)
    return {"glum": lambda: peer.fit(*data.for_glum()).coef_}


def _formula(data: Data, skipped: int = 0, categories: bool = True) -> str:
    return f"y ~ {' + '.join([*(f'column_{j}' for j in range(skipped, data.columns)), *data.categories * categories])}"


def _fereg(data: Data, formula: str | None = None, fit: Any = fereg.feols, **options: Any) -> Calls:
    """It takes only tables. On hundreds of columns it is far behind."""
    if not data.tabular or data.columns > 200 or (not formula and data.rows * sum(data.levels) > _MOST_DUMMIES):
        return {}
    lean = {"lean": True, "copy_data": False, "store_data": False}
    return {"fereg": lambda: fit(formula or _formula(data), data.frame(), **lean, **options).coef().to_numpy()[1:]}


def _with_categories(data: Data, **options: Any) -> Calls:
    return _glum(data, **options) if data.levels else {}


def _slopes(data: Data, **options: Any) -> Callable[[], Any]:
    return lambda: data.fit(**options).coefficients


def _with_ones(data: Data) -> tuple[np.ndarray, np.ndarray]:
    x, y = data.for_peers()
    return np.asarray(y), np.column_stack([np.ones(len(y)), x.toarray() if sparse.issparse(x) else x])


def least_squares(data: Data) -> Job:
    ridge = sk.Ridge(0, solver="sparse_cg", tol=1e-10) if data.container == "sparse" else sk.Ridge(0, solver="cholesky")
    if data.rows * sum(data.levels) > _MOST_DUMMIES:
        return _slopes(data), _glum(data)
    peers = _with_categories(data) | _fitted(data, Ridge=ridge, LinearRegression=sk.LinearRegression()) | _fereg(data)
    return _slopes(data), peers


def ridge(data: Data) -> Job:
    peers = _with_categories(data, alpha=0.1, l1_ratio=0) | _fitted(data, Ridge=sk.Ridge(0.1 * data.rows, tol=1e-10))
    return _slopes(data, l2=0.1, penalty_scale="raw"), peers


def lasso(data: Data) -> Job:
    l1, many = data.strength, data.rows * data.columns > 100_000
    peers = {"Lasso": sk.Lasso(l1)} | ({"skglm": skglm.Lasso(l1), "celer": celer.Lasso(l1)} if many else {})
    return _slopes(data, l1=l1, penalty_scale="raw"), _with_categories(data, alpha=l1, l1_ratio=1) | _fitted(
        data, **peers
    )


def elastic_net(data: Data) -> Job:
    half = data.strength / 2
    peers = _with_categories(data, alpha=2 * half, l1_ratio=0.5) | _fitted(data, ElasticNet=sk.ElasticNet(2 * half))
    return _slopes(data, l1=half, l2=half, penalty_scale="raw"), peers


def nonnegative(data: Data) -> Job:
    peers = _with_categories(data, lower_bounds=0) | _fitted(data, LinearRegression=sk.LinearRegression(positive=True))
    return _slopes(data, nonnegative=True), peers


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

    def by_glum() -> np.ndarray:
        return (
            GeneralizedLinearRegressor(alpha=0, drop_first=True)
            .fit(*data.for_glum(), store_covariance_matrix=True)
            .coef_
        )

    peers = _fereg(data, vcov="hetero") | ({"glum": by_glum} if data.levels else {}) | {"statsmodels": peer}
    return _slopes(data, std_errors="hc1"), peers


def predict(data: Data) -> Job:
    ours, peer = data.fit(), sk.Ridge(0).fit(*data.for_peers())
    new = data.table if data.tabular else data.arrays[0]
    peers = {"scikit-learn": lambda: peer.predict(data.for_peers()[0])}
    if data.levels:
        glum = GeneralizedLinearRegressor(alpha=0, drop_first=True).fit(*data.for_glum())
        peers["glum"] = lambda: glum.predict(data.for_glum()[0])
    return lambda: ours.predict(new), peers


def score(data: Data) -> Job:
    ours, peer = data.fit(), sk.Ridge(0).fit(*data.for_peers())
    new = [data.table] if data.tabular else data.arrays
    return lambda: ours.score(*new).r_squared, {"scikit-learn": lambda: peer.score(*data.for_peers())}


def partial_fit(data: Data, calls: int = 100) -> Job:
    def run(kind: Any) -> np.ndarray:
        (x, y), estimator, rows = data.arrays, kind(), max(2, data.rows // calls)
        for start in range(0, data.rows - rows + 1, rows):
            estimator.partial_fit(x[start : start + rows], y[start : start + rows])
        return estimator.coef_

    return partial(run, GradientDescentRegressor), {"SGDRegressor": partial(run, sk.SGDRegressor)}


def _with_errors(data: Data, *formula: str, **options: Any) -> Callable[[], Any]:
    if formula:
        return lambda: gradfit.fit(data.table, *formula, **options).model.inference
    return lambda: data.fit(**options).model.inference


def logistic(data: Data) -> Job:
    peers = {solver: sk.LogisticRegression(C=np.inf, solver=solver) for solver in ("newton-cholesky", "lbfgs")}
    return _with_errors(data, loss="logistic"), _fitted(data, **peers) | _glum(data, family="binomial")


def poisson(data: Data) -> Job:
    peers = {solver: sk.PoissonRegressor(alpha=0, solver=solver) for solver in ("newton-cholesky", "lbfgs")}
    others = _glum(data, family="poisson") | _fereg(data, fit=fereg.fepois)
    return _with_errors(data, loss="poisson"), _fitted(data, **peers) | others


def instruments(data: Data) -> Job:
    def by_linearmodels() -> Any:
        y, x = _with_ones(data)
        return IV2SLS(y, np.delete(x, [1, 2], axis=1), x[:, 1], x[:, 2]).fit(cov_type="unadjusted").std_errors

    formula = f"{_formula(data, skipped=2)} | column_0 ~ column_1"
    return _with_errors(data, formula), _fereg(data, formula) | {"linearmodels": by_linearmodels}


def splines(data: Data) -> Job:
    def peer() -> Any:
        x, y = map(np.asarray, data.for_peers())
        curve = SplineTransformer(3, knots="quantile", include_bias=False).fit_transform(x[:, :1])
        return sk.Ridge(0, solver="cholesky").fit(np.hstack([curve, x[:, 1:]]), y)

    formula = f"{_formula(data, skipped=1)} + spline(column_0, 4)"
    return lambda: gradfit.fit(data.table, formula).coefficients, {"scikit-learn": peer}


def fixed_effects(data: Data) -> Job:
    formula = f"{_formula(data, categories=False)} | {' + '.join(data.categories)}"
    return _with_errors(data, formula), _fereg(data, formula)
