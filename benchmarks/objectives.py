"""Penalties, robust losses and sparse data."""

import numpy as np
import skglm
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.stats import norm
from sklearn.linear_model import HuberRegressor, Lasso, LassoCV, Ridge

import gradfit
from benchmarks.timing import THOROUGH, distance_from, extra_bytes, far_behind, race, table, target


def sparse_ridge() -> None:
    rows, columns, random = 1_000_000, 100_000, np.random.default_rng(0)
    popularity = 1 / np.arange(10, columns + 10)  # Zipf's law, as for words
    places = random.choice(columns, 20 * rows, p=popularity / popularity.sum()).astype(np.int32)
    starts = np.arange(0, 20 * rows + 1, 20, dtype=np.int32)
    x = sparse.csr_array((random.exponential(size=20 * rows), places, starts), (rows, columns))
    x.sum_duplicates()
    y = x @ random.normal(size=columns) + random.normal(size=rows)

    means, squares = x.mean(axis=0), (x * x).sum(axis=0)
    curvature = LinearOperator((columns, columns), lambda v: x.T @ (x @ v - means @ v) + v)
    truth = cg(curvature, x.T @ (y - y.mean()), rtol=1e-16, maxiter=300, M=sparse.diags_array(1 / (squares + 1)))[0]

    def ours() -> np.ndarray:
        return gradfit.fit(x, y, l2=1 / rows, penalty_scale="raw").coefficients

    peers = {
        f"Ridge, {solver}": lambda solver=solver: Ridge(1, solver=solver, tol=1e-10).fit(x, y).coef_
        for solver in ("lsqr", *["sparse_cg"] * THOROUGH)
    }
    race("Sparse ridge, 1,000,000 × 100,000", 8, ours, peers, distance_from(truth, np.sqrt(squares / rows - means**2)))
    size = x.data.nbytes + x.indices.nbytes + x.indptr.nbytes
    target("The same, memory with the matrix ÷ the matrix", 1 + extra_bytes(ours) / size, 1.5, most=True)


def _exact_lasso(x: np.ndarray, y: np.ndarray, strength: float) -> np.ndarray:
    return Lasso(strength, precompute=True, tol=1e-15, max_iter=100_000).fit(x, y).coef_


def lasso() -> None:
    x, y = table(200_000, 200, used=20)
    peers = {
        "Lasso, precomputed": lambda: Lasso(0.1, precompute=True).fit(x, y).coef_,
        "skglm": lambda: skglm.Lasso(0.1).fit(x, y).coef_,
        "glum": lambda: GeneralizedLinearRegressor(family="normal", alpha=0.1, l1_ratio=1).fit(x, y).coef_,
    }
    error = distance_from(_exact_lasso(x, y, 0.1), x.std(axis=0))
    race("Lasso, 200,000 × 200", 1.5, lambda: gradfit.fit(x, y, l1=0.1, penalty_scale="raw").coefficients, peers, error)


def lasso_path() -> None:
    x, y = table(200_000, 200, used=20)

    def ours() -> tuple[float, np.ndarray]:
        result = gradfit.fit(x, y, l1="cv", penalty_scale="raw")
        return result.model.objective.l1, result.coefficients

    def peer() -> tuple[float, np.ndarray]:
        fit = LassoCV(alphas=100, eps=1e-4, cv=5).fit(x, y)  # the same strengths
        return fit.alpha_, fit.coef_

    def error(fit: tuple[float, np.ndarray]) -> float:
        return distance_from(_exact_lasso(x, y, fit[0]), x.std(axis=0))(fit[1])

    race("Lasso, 100 strengths × 5 folds", 10, ours, {"LassoCV": peer}, error)


def _reweighted(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Huber's estimate by reweighted least squares, with the scale from the median residual, as in statsmodels."""
    theta, weights = np.zeros(x.shape[1]), np.ones(len(y))
    for _ in range(30):
        weighted = x.T * weights
        theta += np.linalg.solve(weighted @ x, weighted @ (y - x @ theta))
        sizes = np.abs(y - x @ theta)
        delta = 1.345 * np.median(sizes) / norm.ppf(0.75)
        weights = delta / np.maximum(sizes, delta)
    return theta


def huber() -> None:
    x, y = table(1_000_000, 20, wild=True)
    spreads, design = x.std(axis=0), sm.add_constant(x)
    standardized = (x - x.mean(axis=0)) / spreads
    truth = _reweighted(sm.add_constant(standardized), y)[1:] / spreads
    peers = {"HuberRegressor": lambda: HuberRegressor(alpha=0).fit(standardized, y).coef_ / spreads}
    peers |= far_behind({"RLM": lambda: sm.RLM(y, design).fit().params[1:]})
    race(
        "Huber, 1,000,000 × 20",
        15,
        lambda: gradfit.fit(x, y, loss="huber").coefficients,
        peers,
        distance_from(truth, spreads),
    )


def median() -> None:
    x, y = table(200_000, 20, wild=True)
    design = sm.add_constant(x)

    def ours(tolerance: float | None = None) -> np.ndarray:
        result = gradfit.fit(x, y, loss="quantile", tolerance=tolerance)
        return np.append(result.intercept, result.coefficients)

    lowest = np.abs(design @ ours(1e-9) - y).mean()
    peers = {"QuantReg": lambda: sm.QuantReg(y, design).fit(0.5).params}
    race("Median, 200,000 × 20", 10, ours, peers, lambda theta: np.abs(design @ theta - y).mean() / lowest - 1)
