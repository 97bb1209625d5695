"""Logistic and Poisson regression. gradfit's time includes its standard errors, which the fast peers do not give."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, PoissonRegressor

import gradfit
from benchmarks.timing import Calls, distance_from, extra_bytes, far_behind, race, table, target

FAMILIES = {"logistic": "binomial", "poisson": "poisson"}


def _targets(eta: np.ndarray, loss: str) -> np.ndarray:
    random = np.random.default_rng(1)
    eta = (eta - eta.mean()) / eta.std()
    return 1.0 * (
        random.random(len(eta)) < expit(1.5 * eta - 0.5) if loss == "logistic" else random.poisson(np.exp(eta / 2))
    )


def _optimum(x: np.ndarray, y: np.ndarray, loss: str) -> np.ndarray:
    """The slopes, by plain Newton steps on standardized columns."""
    z = sm.add_constant((x - x.mean(axis=0)) / x.std(axis=0))
    theta = np.zeros(z.shape[1])
    for _ in range(9):
        mean = expit(z @ theta) if loss == "logistic" else np.exp(z @ theta)
        weighted = z * np.sqrt(mean * (1 - mean) if loss == "logistic" else mean)[:, None]
        theta -= np.linalg.solve(weighted.T @ weighted, (mean - y) @ z)
    return theta[1:] / x.std(axis=0)


def _ours(*data: Any, **options: Any) -> Callable[[], np.ndarray]:
    def fit() -> np.ndarray:
        result = gradfit.fit(*data, **options)
        assert result.model.inference is not None
        return result.coefficients

    return fit


def _scikit_learn(x: Any, y: np.ndarray, loss: str, solver: str) -> Callable[[], np.ndarray]:
    if loss == "logistic":
        return lambda: LogisticRegression(C=np.inf, solver=solver).fit(x, y).coef_[0]
    return lambda: PoissonRegressor(alpha=0, solver=solver).fit(x, y).coef_


def _glum(x: Any, y: np.ndarray, loss: str) -> Callable[[], np.ndarray]:
    return lambda: GeneralizedLinearRegressor(family=FAMILIES[loss], alpha=0, drop_first=True).fit(x, y).coef_


def dense(rows: int, columns: int, wanted: float) -> None:
    x, eta = table(rows, columns)
    for loss, model in (("logistic", sm.Logit), ("poisson", sm.Poisson)):
        y = _targets(eta, loss)
        peers: Calls = {solver: _scikit_learn(x, y, loss, solver) for solver in ("newton-cholesky", "lbfgs")}
        peers["glum"] = _glum(x, y, loss)
        slow = {"statsmodels": lambda y=y, model=model: model(y, sm.add_constant(x)).fit(disp=0).params[1:]}
        peers |= slow if x.size <= 1_000_000 else far_behind(slow)
        ours = _ours(x, y, loss=loss)
        race(
            f"{loss.capitalize()}, {rows:,} × {columns}",
            wanted,
            ours,
            peers,
            distance_from(_optimum(x, y, loss), x.std(axis=0)),
        )
        if x.nbytes > 1e8:
            target("The same, extra memory ÷ the array", extra_bytes(ours) / x.nbytes, 0.2, most=True)


def small() -> None:
    dense(200, 4, 1)
    dense(5000, 10, 1)
    dense(100_000, 10, 3)


def large() -> None:
    dense(2_000_000, 20, 3)
    dense(200_000, 200, 3)


def categories() -> None:
    rows, random = 600_000, np.random.default_rng(0)
    codes = {f"g{count}": random.integers(0, count, rows) for count in (3, 8, 20, 40, 80, 150)}
    x = pd.DataFrame(
        {name: pd.Categorical.from_codes(c, [f"l{i:03}" for i in range(c.max() + 1)]) for name, c in codes.items()}
    )
    eta = sum(random.normal(size=c.max() + 1)[c] for c in codes.values())
    for loss in FAMILIES:
        y = _targets(eta, loss)
        tight = GeneralizedLinearRegressor(family=FAMILIES[loss], alpha=0, drop_first=True, gradient_tol=1e-12)
        error = distance_from(tight.fit(x, y).coef_, 1.0)
        ours = _ours(x.assign(y=y), target="y", loss=loss)
        race(f"{loss.capitalize()}, 600,000 rows of six categories", 2.5, ours, {"glum": _glum(x, y, loss)}, error)


def lasso_search() -> None:
    """scikit-learn gets standardized columns and its own ten strengths, where gradfit tries 25."""
    x, eta = table(50_000, 200, used=20)
    x, y = (x - x.mean(axis=0)) / x.std(axis=0), _targets(eta, "logistic")
    peers = {
        f"LogisticRegressionCV, {solver}": lambda solver=solver: LogisticRegressionCV(
            l1_ratios=[1], solver=solver, scoring="neg_log_loss"
        ).fit(x, y)
        for solver in ("saga", "liblinear")
    }
    race("Logistic lasso, searched, 50,000 × 200", 2, lambda: gradfit.fit(x, y, loss="logistic", l1="cv"), peers)
