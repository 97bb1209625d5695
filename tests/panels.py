"""Small panels, and the regression on dummies that judges a fit with fixed effects."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits


def careers(seed=0, workers=150, firms=20, years=6, moving=0.3, kept=0.85):
    """An unbalanced panel without singletons, whose features are correlated with the effects."""
    random = np.random.default_rng(seed)
    firm = np.repeat(random.integers(firms, size=(workers, 1)), years, axis=1)
    for year in range(1, years):
        moves = random.random(workers) < moving
        firm[moves, year:] = random.integers(firms, size=(moves.sum(), 1))
    rows = np.arange(workers * years)
    table = pd.DataFrame({"worker": rows // years, "firm": firm.ravel(), "year": 2000 + rows % years})
    return with_numbers(without_singletons(table[random.random(len(table)) < kept]), seed)


def with_numbers(table, seed=0):
    random = np.random.default_rng(seed + 1)
    effects = sum(random.normal(size=table[name].max() + 1)[table[name]] for name in table)
    a, b, noise = random.normal(size=(3, len(table)))
    a, b = a + effects, b + 0.5 * a
    y = 2 * a - b + effects + noise * (1 + abs(b))
    return table.assign(a=a, b=b, w=random.lognormal(size=len(table)), y=y).reset_index(drop=True)


def without_singletons(table, keys=("worker", "firm", "year")):
    while (alone := np.any([table.groupby(key)[key].transform("size") == 1 for key in keys], axis=0)).any():
        table = table[~alone]
    return table


@dataclass
class OnDummies:
    slopes: np.ndarray
    errors: np.ndarray
    freedom: int
    fitted: np.ndarray
    r_squared: float
    within_r_squared: float


@threadpool_limits.wrap(limits=1)
def on_dummies(table, features, absorbed, weights=None):
    """By the singular values of the dummies themselves."""
    root = np.sqrt(np.ones(len(table)) if weights is None else table[weights].to_numpy())[:, None]
    codes = [table.groupby(key.split(":")).ngroup().to_numpy() for key in absorbed]
    basis, values, _ = np.linalg.svd(np.hstack([np.eye(c.max() + 1)[c] for c in codes]) * root, full_matrices=False)
    basis = basis[:, values > 1e-9 * values[0]]
    z = table[[*features, "y"]].to_numpy(float) * root
    z -= basis @ (basis.T @ z)
    x, y = z[:, :-1], z[:, -1]
    inverse = np.linalg.pinv(x)
    residuals, freedom = y - x @ (inverse @ y), len(y) - basis.shape[1] - len(features)
    squares, total = residuals @ residuals, np.cov(table.y, aweights=root[:, 0] ** 2, ddof=0) * (root**2).sum()
    errors = np.linalg.norm(inverse, axis=1) * np.sqrt(squares / freedom)
    fitted = table.y.to_numpy() - residuals / root[:, 0]
    return OnDummies(inverse @ y, errors, freedom, fitted, 1 - squares / total, 1 - squares / (y @ y))
