"""`python -m benchmarks [NAME ...]` prints a table for each benchmark, and a last one of the targets."""

import platform
import sys
import time
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context

from threadpoolctl import threadpool_info

from benchmarks import (
    arrays,
    everyday,
    files,
    likelihoods,
    marking,
    objectives,
    panels,
    playground,
    standard_errors,
    sweep,
    terms,
)
from benchmarks.timing import TARGETS, THOROUGH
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
    "newer-sweep": sweep.newer_sweep,
    "frames": everyday.frames,
    "categories": everyday.categories,
    "terms": terms.calendar_and_splines,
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
    "small-likelihoods": likelihoods.small,
    "large-likelihoods": likelihoods.large,
    "category-likelihoods": likelihoods.categories,
    "logistic-path": likelihoods.lasso_search,
    "small-file": files.small_file,
    "medium-files": files.medium_files,
    "category-files": files.categories,
    "large-file": files.large_file,
    "panels": lambda: panels.fixed_effects(("random", "ring", "movers"), (1_000_000, 10_000_000)),
    "more-panels": lambda: panels.fixed_effects(("map", "towns"), (1_000_000,)),
    "small-panels": lambda: panels.fixed_effects(tuple(panels.PANELS), (20_000,)),
    "first-panel": panels.first_fit,
    "instruments": panels.instruments,
    "groups": panels.groups,
    "playground": playground.drag,
    "check": marking.marking,
}
SLOW = {"growth": files.growth}  # run only if they are named, or with THOROUGH=1
_LIBRARIES = "numpy numba polars pandas scikit-learn statsmodels glum fereg skglm celer dask dask-ml"


def _run(name: str) -> list[str]:
    (BENCHMARKS | SLOW)[name]()
    sys.stdout.flush()
    return TARGETS


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    known = BENCHMARKS | SLOW
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"Unknown: {', '.join(unknown)}. The benchmarks are {', '.join(known)}.")
    blas = {pool.get("architecture") for pool in threadpool_info()} - {None}
    print(f"{allowed_cpus()} CPUs, BLAS kernels {', '.join(blas)}, Python {platform.python_version()}")
    print(", ".join(f"{name} {version(name)}" for name in _LIBRARIES.split()), flush=True)
    targets = []
    for name in sys.argv[1:] or (known if THOROUGH else BENCHMARKS):
        start = time.perf_counter()
        # Each has a process of its own, so that no row gains from the kernels that earlier work has earned.
        with ProcessPoolExecutor(1, get_context("fork")) as process:
            try:
                targets += process.submit(_run, name).result()
            except Exception:
                traceback.print_exc()
                targets.append(f"| {name} | failed | | NO |")
        print(f"\n({name} took {time.perf_counter() - start:.0f} s)", flush=True)
    print("\n| Work | Measured | Target | Met |\n| --- | --- | --- | --- |", *targets, sep="\n")
