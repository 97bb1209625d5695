"""A matrix T with TᵀST = I, and a column for each direction in which S is not flat. S has no entry above 1."""

import numpy as np

from gradfit.arrays import Floats
from gradfit.passes.threads import blas_threads

_FLAT = 1e-11  # a curvature below this is rounding
_FLAT_IN_A_ROOT = 1e-12
_FEW = 64  # up to here, eigenvectors are quick, and spare a small fit the import of SciPy


def whitening(matrix: Floats) -> Floats:
    if len(matrix) <= _FEW:
        curvatures, axes = np.linalg.eigh(matrix)
        return np.asarray(axes[:, curvatures > _FLAT] / np.sqrt(curvatures[curvatures > _FLAT]))
    from scipy.linalg.lapack import dpstrf, dtrtri

    if matrix.max() <= _FLAT:  # LAPACK would take the first pivot however small
        return matrix[:, :0]
    with blas_threads(1):
        triangle, pivots, rank, _ = dpstrf(matrix, tol=_FLAT)  # Cholesky's method, taking the largest pivot first
        inverse = np.zeros((len(matrix), rank))
        inverse[pivots[:rank] - 1] = np.triu(dtrtri(triangle[:rank, :rank])[0])
    return inverse


def whitening_of_root(root: Floats) -> Floats:
    """For S = RᵀR. The root has twice the digits."""
    _, lengths, axes = np.linalg.svd(root, full_matrices=False)
    return np.asarray(axes[lengths > _FLAT_IN_A_ROOT].T / lengths[lengths > _FLAT_IN_A_ROOT])
