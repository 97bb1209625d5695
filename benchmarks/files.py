"""From a file to a model."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import gradfit
from benchmarks import jobs
from benchmarks.timing import distance_from, far_behind, least_squares, race, table, target
from gradfit.options import ReadingOptions
from gradfit.tables import open_table

GRADFIT = str(Path(sys.executable).with_name("gradfit"))
# A child's peak memory starts from its parent's, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""
_STATSMODELS = """
import sys, pandas, statsmodels.api as sm
frame = pandas.read_csv(sys.argv[1])
fit = sm.OLS(frame["y"], sm.add_constant(frame.drop(columns="y"))).fit()
print(fit.summary(), file=sys.stderr)
print(list(map(float, fit.params[1:])))
"""
_PANDAS = """
import sys, pandas
from sklearn.linear_model import LinearRegression
frame = getattr(pandas, "read_" + sys.argv[1].rpartition(".")[2])(sys.argv[1])
print(LinearRegression().fit(frame.drop(columns="y"), frame["y"]).coef_.tolist())
"""
_POLARS = """
import sys, polars
from sklearn.linear_model import Ridge
frame = getattr(polars, "read_" + sys.argv[1].rpartition(".")[2])(sys.argv[1])
print(Ridge(alpha=0, solver="cholesky").fit(frame.drop("y").to_numpy(), frame["y"].to_numpy()).coef_.tolist())
"""
_BARE = """
import sys, numpy, polars
z = polars.read_csv(sys.argv[1]).to_numpy()
z = z - z.mean(axis=0)
products = z.T @ z
print(numpy.linalg.solve(products[:-1, :-1], products[-1, :-1]).tolist())
"""


def _output(*command: object) -> str:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout


def _script(code: str, path: Path) -> np.ndarray:
    return np.array(json.loads(_output(sys.executable, "-c", code, path)))


def _fit(path: Path) -> np.ndarray:
    return np.array(list(json.loads(_output(GRADFIT, "fit", path, "--target", "y", "--json"))["coefficients"].values()))


def _compile() -> None:
    """As pip does when it installs a package, and has done for the peers. A checkout may have no bytecode."""
    compileall.compile_dir(Path(gradfit.__file__).parent, quiet=1)


def _frame(rows: int, columns: int) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    x, y = (values.round(6) for values in table(rows, columns))
    return pl.DataFrame(x).with_columns(y=y), x, y


def small_file() -> None:
    _compile()
    frame, x, y = _frame(100, 3)
    with tempfile.TemporaryDirectory() as folder:
        frame.write_csv(path := Path(folder, "small.csv"))
        peers = {"pandas + statsmodels": lambda: _script(_STATSMODELS, path)}
        error = distance_from(least_squares(x, y), x.std(axis=0))
        race("A 100-row CSV, whole process", 2, lambda: _fit(path), peers, error)


def medium_files() -> None:
    _compile()
    for rows, wanted in ((100_000, 0.8), (1_000_000, 1.2)):
        frame, x, y = _frame(rows, 20)
        with tempfile.TemporaryDirectory() as folder:
            frame.write_csv(path := Path(folder, "table.csv"))
            work, peers = (
                f"A CSV of {path.stat().st_size / 1e6:.0f} MB, whole process",
                {"Polars + NumPy": partial(_script, _BARE, path)},
            )
            race(work, wanted, partial(_fit, path), peers, distance_from(least_squares(x, y), x.std(axis=0)))


def categories() -> None:
    """In this process."""
    for rows, levels, wanted in ((45_000, (5, 20), 1), (1_000_000, (50, 50, 50), 2)):
        with tempfile.TemporaryDirectory() as folder:
            data = jobs.Data(rows, 5, "CSV", levels, folder=Path(folder))
            race(f"{data}, {data.table.stat().st_size / 1e6:.0f} MB", wanted, *jobs.least_squares(data))


def _reading(path: Path) -> None:
    def ours() -> int:
        with open_table(path, ReadingOptions()) as opened:
            return sum(batch.frame.height for batch in opened.batches(opened.types(opened.columns)))

    def bare() -> int:
        return sum(batch.height for batch in pl.scan_csv(path).collect_batches())

    race("Reading a clean CSV, with every check", 0.8, ours, {"Polars, no checks": bare}, lambda rows: rows - 5_000_000)


def _growth(name: str, once: list[object], tenfold: list[object]) -> None:
    (seconds, megabytes), (more_seconds, more_megabytes) = (
        map(float, _output(sys.executable, "-c", _MEASURE, GRADFIT, *command).split()) for command in (once, tenfold)
    )
    print(f"\n{name}: {seconds:.3g} s, {megabytes:.0f} MB; tenfold: {more_seconds:.3g} s, {more_megabytes:.0f} MB")
    target(f"{name}, memory", megabytes, 700, " MB", most=True)
    target(f"{name}, time at ten times the rows", more_seconds / seconds, 11, most=True)
    target(f"{name}, memory at ten times the rows", more_megabytes / megabytes, 1.2, most=True)


def large_file() -> None:
    frame, x, y = _frame(5_000_000, 20)
    error = distance_from(least_squares(x, y), x.std(axis=0))
    del x, y
    for kind in ("csv", "parquet"):
        with tempfile.TemporaryDirectory() as folder:
            getattr(frame, f"write_{kind}")(path := Path(folder, f"table.{kind}"))
            os.sync()  # or writing it out would slow whoever runs first
            peers = {"Polars + Ridge": partial(_script, _POLARS, path)}
            peers |= far_behind({"pandas + LinearRegression": partial(_script, _PANDAS, path)})
            work = f"A 5,000,000 × 20 {kind} file of {path.stat().st_size / 1e9:.2f} GB, whole process"
            race(work, 2 if kind == "csv" else 1, partial(_fit, path), peers, error)
            if kind == "csv":
                _reading(path)


def growth() -> None:
    """Takes 12 GB of temporary files."""
    frame = _frame(5_000_000, 20)[0].lazy()
    for kind in ("csv", "parquet"):
        with tempfile.TemporaryDirectory() as folder:
            once, tenfold, model = Path(folder, f"once.{kind}"), Path(folder, f"tenfold.{kind}"), Path(folder, "m.json")
            getattr(frame, f"sink_{kind}")(once)
            getattr(pl.concat([frame] * 10), f"sink_{kind}")(tenfold)
            os.sync()
            fit = ["--target", "y", "--threads", 2, "--save", model]
            _growth(f"fit, {kind}", ["fit", once, *fit], ["fit", tenfold, *fit])
            _growth(f"predict, {kind}", ["predict", model, once], ["predict", model, tenfold])
