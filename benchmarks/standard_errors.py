"""Each kind of standard error, with its fit, against statsmodels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import statsmodels.api as sm

import gradfit
from benchmarks.timing import race, table

SIZES = {(1000, 10): 1, (300_000, 20): 5}  # and the lead that is wanted at each


def _race(kind: str, x: np.ndarray, y: np.ndarray, options: dict[str, Any], peer: Callable[[], Any]) -> None:
    """The error is the largest relative difference from gradfit's, since some conventions differ."""

    def ours() -> np.ndarray:
        return gradfit.fit(x, y, **options).model.inference.std_errors

    own, work = ours(), f"{kind} errors, {len(x):,} × {x.shape[1]}"
    race(work, SIZES[x.shape], ours, {"statsmodels": peer}, lambda errors: np.abs(errors / own - 1).max())


def least_squares() -> None:
    for rows, columns in SIZES:
        x, y = table(rows, columns)
        random = np.random.default_rng(0)
        groups = np.column_stack([random.integers(0, count, rows) for count in (rows // 20, 50)])
        kinds = {
            "HC2": ({"std_errors": "hc2"}, "HC2", None),
            "Newey-West": ({"std_errors": "hac", "lags": 4}, "HAC", {"maxlags": 4, "use_correction": True}),
            "Two-way clustered": ({"cluster": groups}, "cluster", {"groups": groups}),
        }
        for kind, (options, *theirs) in kinds.items():

            def peer(x: np.ndarray = x, y: np.ndarray = y, theirs: Any = theirs) -> np.ndarray:
                return sm.OLS(y, sm.add_constant(x)).fit(cov_type=theirs[0], cov_kwds=theirs[1]).bse

            _race(kind, x, y, options, peer)


def _robust(rows: int, columns: int) -> None:
    x, y = table(rows, columns, wild=True)
    _race("Huber", x, y, {"loss": "huber"}, lambda: sm.RLM(y, sm.add_constant(x)).fit().bse)
    _race("Median", x, y, {"loss": "quantile"}, lambda: sm.QuantReg(y, sm.add_constant(x)).fit(0.5).bse)


def robust_losses() -> None:
    for size in SIZES:
        _robust(*size)
