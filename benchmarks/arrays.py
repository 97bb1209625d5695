"""Least squares on arrays."""

from collections.abc import Callable

import dask.array as da
import numpy as np
import statsmodels.api as sm
from distributed import Client, LocalCluster, wait
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LinearRegression, Ridge, SGDRegressor
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import StandardScaler

import gradfit
from benchmarks.timing import (
    distance_from,
    extra_bytes,
    far_behind,
    least_squares,
    race,
    table,
    target,
)
from gradfit.passes.dask import environment_restored


def dense(rows: int, columns: int, wanted: float) -> None:
    x, y = table(rows, columns)

    def scaled_sgd() -> np.ndarray:
        scaler = StandardScaler()
        return SGDRegressor(random_state=0).fit(scaler.fit_transform(x), y).coef_ / scaler.scale_

    def ours(compiled: bool) -> Callable[[], np.ndarray]:
        return lambda: gradfit.fit(x, y, compiled=compiled).coefficients

    def read() -> None:
        x.ravel() @ x.ravel()

    peers = {
        "Ridge, cholesky": lambda: Ridge(alpha=0, solver="cholesky").fit(x, y).coef_,
        "glum": lambda: GeneralizedLinearRegressor(family="normal", alpha=0).fit(x, y).coef_,
    }
    peers |= far_behind({"LinearRegression": lambda: LinearRegression().fit(x, y).coef_})
    peers |= far_behind({"statsmodels": lambda: sm.OLS(y, sm.add_constant(x)).fit().params[1:]})
    beside = {"gradfit, compiled": ours(True), "one read of the array": read}
    beside |= far_behind({"SGDRegressor, scaled": scaled_sgd}) if columns == 20 else {}
    work, error = f"{rows:,} × {columns:,}", distance_from(least_squares(x, y), x.std(axis=0))
    # By default, a process takes the kernels after many such fits. The row is for one that has done few.
    times = race(work, wanted, ours(False), peers, error, beside)
    if columns == 20:
        quickest = times["gradfit, compiled"]
        target(f"{work}, compiled", min(times[name] for name in peers) / quickest, 12)
        target(f"{work}, compiled, against one read", quickest / times["one read of the array"], 3, most=True)
        for order in "CF":
            x = np.asarray(x, order=order)
            extra = extra_bytes(lambda x=x: gradfit.fit(x, y))
            target(f"{work}, extra memory in {order} order", 100 * extra / x.nbytes, 10, "%", most=True)


def textbook() -> None:
    x, y = table(1_000_000, 20)
    z = np.column_stack([np.ones(len(y)), x])
    rate, iterates = 1 / np.linalg.eigvalsh(z.T @ z / len(y))[-1], []

    def plain_loop() -> np.ndarray:
        path = [np.zeros(21)]
        for _ in range(4000):
            path.append(path[-1] - rate * (z.T @ (z @ path[-1] - y)) / len(y))
        iterates.append(np.array(path))
        return iterates[-1]

    def ours() -> np.ndarray:
        return gradfit.fit(x, y, learning_rate=rate, steps=4000).history.parameters

    first = ours()
    race(
        "4,000 textbook steps on 1,000,000 × 20",
        300,
        ours,
        {"NumPy loop": plain_loop},
        lambda path: np.abs(path - first).max(),
    )
    target("The same, largest difference in any iterate", np.abs(iterates[-1] - first).max(), 1e-9, "", most=True)


def stochastic() -> None:
    x, y = table(1_000_000, 20)
    x = StandardScaler().fit_transform(x)
    race(
        "Five stochastic epochs on 1,000,000 × 20",
        2,
        lambda: gradfit.fit(x, y, batch_size=1, epochs=5).coefficients,
        {"SGDRegressor": lambda: SGDRegressor(max_iter=5, tol=None, penalty=None, random_state=0).fit(x, y).coef_},
        distance_from(least_squares(x, y), x.std(axis=0)),
    )


def inference() -> None:
    x, y = table(5_000_000, 20)

    def ours() -> np.ndarray:
        result = gradfit.fit(x, y)
        str(result)
        return result.coefficients

    def peer() -> np.ndarray:
        fit = sm.OLS(y, sm.add_constant(x)).fit()
        _ = fit.bse, fit.tvalues, fit.pvalues, fit.conf_int(), fit.rsquared_adj, fit.f_pvalue, fit.aic, fit.bic
        return fit.params[1:]

    error = distance_from(least_squares(x, y), x.std(axis=0))
    race("The full table on 5,000,000 × 20", 30, ours, {"statsmodels": peer}, error)


def folds() -> None:
    x, y = table(1_000_000, 20)
    r_squared = gradfit.fit(x, y).r_squared
    race(
        "10-fold cross-validation on 1,000,000 × 20",
        10,
        lambda: gradfit.fit(x, y, folds=10).to_dict()["cross_validation"]["r_squared"],
        {"cross_val_score, Ridge": lambda: cross_val_score(Ridge(alpha=0, solver="cholesky"), x, y, cv=10).mean()},
        lambda score: abs(score - r_squared),
    )


def on_dask() -> None:
    from dask_ml.linear_model import LinearRegression as DaskRegression

    x, y = table(2_000_000, 20)
    error = distance_from(least_squares(x, y), x.std(axis=0))
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with environment_restored(), LocalCluster(**settings, silence_logs=50) as cluster, Client(cluster) as client:
        dx, dy = client.persist([da.from_array(x, (250_000, 20)), da.from_array(y, 250_000)])
        wait([dx, dy])
        race(
            "2,000,000 × 20 on two Dask workers",
            3,
            lambda: gradfit.fit(dx, dy).coefficients,
            {"dask-ml": lambda: DaskRegression().fit(dx, dy).coef_},
            error,
            {"dask.array.linalg.lstsq": lambda: da.linalg.lstsq(dx - dx.mean(0), dy - dy.mean())[0].compute()},
        )
