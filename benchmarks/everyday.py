"""The tables and calls that most people have."""

import subprocess
import sys
import tempfile

import numpy as np
from sklearn.linear_model import Lasso, Ridge

import gradfit
from benchmarks import jobs
from benchmarks.jobs import Data
from benchmarks.timing import distance_from, least_squares, race, target, timed

_FIRST_FIT = """
import sys, time, numpy as np
if sys.argv[1] == "gradfit":
    from gradfit import fit
else:
    from sklearn.linear_model import LinearRegression
    fit = LinearRegression().fit
x = np.random.default_rng(0).normal(size=(250_000, 10))
y = x.sum(axis=1) + np.sin(np.arange(len(x)))
start = time.perf_counter()
fit(x, y)
print(time.perf_counter() - start)
"""


def _against(data: Data, slopes: np.ndarray) -> object:
    return distance_from(slopes, data.arrays[0].std(axis=0))


def _plain(data: Data, wanted: float) -> None:
    race(str(data), wanted, *jobs.least_squares(data), _against(data, least_squares(*data.arrays)))


def small() -> None:
    _plain(Data(10, 1), 1.5)
    _plain(Data(100, 5), 2)
    for rows in (1000, 10_000, 40_000, 150_000):
        _plain(Data(rows, 10), 2)
    for shape, wanted in (((2000, 90), 1), ((10_000, 100), 1), ((5000, 500), 1.2), ((10_000, 1000), 1.2)):
        _plain(Data(*shape), wanted)


def ten_points() -> None:
    x, y = np.arange(0.8, 2.7, 0.2), np.array([0.7, 0.65, 0.9, 0.95, 1.1, 1.15, 1.2, 1.4, 1.55, 1.5])
    z = np.column_stack([np.ones(10), x])

    def bare() -> np.ndarray:
        theta, path, costs = np.zeros(2), [], []
        for _ in range(4000):
            residuals = z @ theta - y
            costs.append(residuals @ residuals / 20)
            theta = theta - 0.01 * (z.T @ residuals) / 10
            path.append(theta)
        return np.array(path)

    def ours() -> np.ndarray:
        return gradfit.fit(x, y, learning_rate=0.01, steps=4000).history.parameters[1:]

    work, expected = "4,000 textbook steps on ten points, history kept", bare()
    race(work, 1, ours, {"NumPy loop": bare}, lambda path: np.abs(path - expected).max())


def frames() -> None:
    for container in ("pandas", "Polars", "array"):
        data = Data(2_000_000, 20, container)
        if container != "array":
            _plain(data, 4)
        x, y = data.arrays
        slopes = least_squares(x, y)
        best = y.mean() + (x - x.mean(axis=0)) @ slopes
        race(f"predict, {data}", 1.2, *jobs.predict(data), lambda found, best=best: np.abs(found - best).max())
        r_squared = 1 - np.var(y - best) / y.var()
        race(f"score, {data}", 1.2, *jobs.score(data), lambda found, truth=r_squared: abs(found - truth))
    plain, robust = (timed(lambda options=options: data.fit(**options))[0] for options in ({}, {"std_errors": "hc1"}))
    target(f"HC1 errors against a plain fit, {data}", robust / plain, 4, most=True)


def categories() -> None:
    """The error is that of the numeric columns' slopes."""
    shapes = {
        (500, (5,)): 1,
        (20_000, (10, 20, 30)): 2,
        (600_000, (5, 12, 24, 50, 60, 150)): 2,
        (2_000_000, (8, 40)): 2,
    }
    for (rows, levels), wanted in shapes.items():
        for container in ("pandas, categorical", "pandas"):
            data = Data(rows, 4, container, levels)
            error = _against(data, data.slopes_beside_dummies())
            race(str(data), wanted, *jobs.least_squares(data), lambda slopes, error=error: error(slopes[:4]))


def one_row() -> None:
    data = Data(1000, 10, "pandas")
    x, y = data.for_peers()
    ours, peer, row = data.fit(), Ridge(0).fit(x, y), x[:1]
    for form, given in (("frame", row), ("dict", row.iloc[0].to_dict())):
        peers, error = {"scikit-learn": lambda: peer.predict(row)}, lambda found: abs(found - peer.predict(row))[0]
        race(f"predict, one row as a {form}", 2, lambda given=given: ours.predict(given), peers, error)


def increments() -> None:
    data = Data(1000, 10, penalized=True)
    race(
        "100 calls of partial_fit, ten rows each",
        1,
        *jobs.partial_fit(data),
        _against(data, least_squares(*data.arrays)),
    )


def _lasso_error(data: Data) -> object:
    return _against(data, Lasso(data.strength, tol=1e-14, max_iter=100_000).fit(*data.arrays).coef_)


def small_objectives() -> None:
    data = Data(1000, 10, penalized=True)
    race(f"Lasso, {data}", 1, *jobs.lasso(data), _lasso_error(data))
    data = Data(1000, 10, penalized=True, wild=True)
    race(f"Huber, {data}", 1.5, *jobs.huber(data))
    race(f"Median, {data}", 1.5, *jobs.median(data))


def wide_penalties() -> None:
    for shape in ((1000, 2000), (500, 20_000), (10_000, 1000)):
        data = Data(*shape, penalized=True)
        race(f"Lasso, {data}", 1.5, *jobs.lasso(data), _lasso_error(data))
        if data.rows < data.columns:
            race(f'l1="cv", {data}', 2, *jobs.lasso_search(data))
    data = Data(1000, 2000, penalized=True)
    race(f"Ridge, {data}", 1.2, *jobs.ridge(data), _against(data, Ridge(100, solver="svd").fit(*data.arrays).coef_))
    race(f'l2="cv", {data}', 1, *jobs.ridge_search(data))


def first_fit() -> None:
    """In a new process, with an empty folder for Numba's cache."""

    def seconds(library: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            command = ["env", f"NUMBA_CACHE_DIR={folder}", sys.executable, "-c", _FIRST_FIT, library]
            return float(subprocess.run(command, capture_output=True, check=True).stdout)

    ours, peer = (min(seconds(library) for _ in range(3)) for library in ("gradfit", "scikit-learn"))
    print(f"\nThe first fit: gradfit {ours:.3g} s, LinearRegression {peer:.3g} s")
    target("The first fit after installing, 250,000 × 10", peer / ours, 1)
