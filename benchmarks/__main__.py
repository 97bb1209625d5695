"""`python -m benchmarks [NAME ...]` prints a table for each benchmark, and a last one of the targets."""

import platform
import sys
import warnings
from contextlib import nullcontext
from importlib.metadata import version

from threadpoolctl import threadpool_info

from benchmarks import arrays, everyday, files, objectives, panels, playground, standard_errors, sweep
from benchmarks.timing import TARGETS, kernels
from gradfit.passes.threads import allowed_cpus

BENCHMARKS = {
    "small": everyday.small,
    "ten-points": everyday.ten_points,
    "one-row": everyday.one_row,
    "partial-fit": everyday.increments,
    "small-objectives": everyday.small_objectives,
    "wide-penalties": everyday.wide_penalties,
    "first-fit": everyday.first_fit,
    "sweep": sweep.sweep,
    "frames": everyday.frames,
    "tall": lambda: arrays.dense(5_000_000, 20, 4),
    "medium": lambda: arrays.dense(500_000, 200, 2),
    "wide": lambda: arrays.dense(50_000, 2000, 1.7),
    "textbook": arrays.textbook,
    "stochastic": arrays.stochastic,
    "inference": arrays.inference,
    "errors": standard_errors.least_squares,
    "robust-errors": standard_errors.robust_losses,
    "folds": arrays.folds,
    "dask": arrays.on_dask,
    "sparse": objectives.sparse_ridge,
    "lasso": objectives.lasso,
    "path": objectives.lasso_path,
    "huber": objectives.huber,
    "median": objectives.median,
    "small-file": files.small_file,
    "medium-files": files.medium_files,
    "categories": files.categories,
    "large-file": files.large_file,
    "panels": lambda: panels.fixed_effects(("random", "ring", "movers"), (1_000_000, 10_000_000)),
    "more-panels": lambda: panels.fixed_effects(("map", "towns"), (1_000_000,)),
    "groups": panels.groups,
    "playground": playground.drag,
}
AS_INSTALLED = ("small", "ten-points", "one-row", "partial-fit", "small-objectives", "wide-penalties", "sweep")

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"Unknown: {', '.join(unknown)}. The benchmarks are {', '.join(BENCHMARKS)}.")
    blas = {pool.get("architecture") for pool in threadpool_info()} - {None}
    libraries = (
        "numpy",
        "numba",
        "polars",
        "pandas",
        "scikit-learn",
        "statsmodels",
        "glum",
        "skglm",
        "celer",
        "dask",
        "dask-ml",
    )
    print(f"{allowed_cpus()} CPUs, BLAS kernels {', '.join(blas)}, Python {platform.python_version()}")
    print(", ".join(f"{name} {version(name)}" for name in libraries))
    for name in sys.argv[1:] or BENCHMARKS:
        with nullcontext() if name in AS_INSTALLED else kernels(loaded=True):
            BENCHMARKS[name]()
    print("\n| Work | Measured | Target | Met |\n| --- | --- | --- | --- |", *TARGETS, sep="\n")
