"""Sums by code: the work behind categories, fixed effects and clusters."""

import sys
from copy import copy
from functools import lru_cache

import numpy as np

from gradfit import loading
from gradfit.arrays import Floats, Indexes, Matrix

_FEW_ROWS = 2**13  # NumPy has added so many before SciPy has begun
_IMPORT_SECONDS = 0.1
_SAVED_SECONDS = 6e-10  # for each row


def sums_by_code(codes: Indexes, values: Floats | None, size: int) -> Floats:
    """Every code is from 0 to `size` − 1. None stands for ones."""
    return np.asarray(_sums_in_runs(codes, values, size, len(codes))[0])


def short_sums_by_code(codes: Indexes, values: Floats | None, size: int) -> Floats:
    """The same, a run of rows at a time, which rounds less."""
    if values is None or len(codes) <= _run_for(size):
        return sums_by_code(codes, values, size)
    return np.asarray(np.add.reduce(_sums_in_runs(codes, values, size, _run_for(size))))


def depth_of(rows: int, size: int) -> int:
    """The most additions that any one term of those goes through."""
    return min(rows, _run_for(size)) + rows // _run_for(size)


def _run_for(size: int) -> int:
    return max(512, 4 * size)


def counts_by_code(codes: Indexes, size: int) -> Indexes:
    if len(codes) <= _FEW_ROWS:
        return np.bincount(codes, minlength=size)
    return sums_by_code(codes, None, size).astype(np.int64)


def _sums_in_runs(codes: Indexes, values: Floats | None, size: int, run: int) -> Floats:
    """A row of sums for each run of so many rows. NumPy and SciPy add in the same order, and so agree to the bit.

    A sparse row that names a column several times has their sum there. SciPy writes it out in half the time that
    NumPy takes to add, and lets other threads work meanwhile.
    """
    rows = len(codes)
    runs = 1 if run >= rows else -(-rows // run)
    if rows > _FEW_ROWS and _scipy_repays(rows):
        table = copy(_empty_table(runs, size))
        table.data = np.ones(rows, np.int32 if run < 2**31 else float) if values is None else np.asarray(values, float)
        table.indices = codes
        table.indptr = np.minimum(np.arange(runs + 1) * run, rows)
        return np.asarray(table.toarray(), float)
    cells = codes if runs == 1 else codes + np.arange(0, runs * size, size).repeat(run)[:rows]
    sums = np.zeros((runs, size))
    np.add.at(sums.reshape(-1), cells, 1.0 if values is None else values)
    return sums


def _scipy_repays(rows: int) -> bool:
    """Any one of SciPy's packages brings most of what the others need."""
    if "scipy.sparse" in sys.modules or "scipy.special" in sys.modules:
        return True
    return loading.is_due("sums by code", rows * _SAVED_SECONDS, _IMPORT_SECONDS)


@lru_cache(maxsize=64)  # to copy one is far quicker than to make one
def _empty_table(rows: int, columns: int) -> Matrix:
    from scipy.sparse import csr_array

    return csr_array((rows, columns))
