"""The inner loop of cluster-robust errors."""

from gradfit.arrays import Floats, Indexes, Matrix
from gradfit.passes.compiled.compiler import kernel


@kernel(reorder=False)
def add_by_place(sums: Floats, places: Indexes, x: Matrix, center: Floats, slopes: Floats) -> None:
    """sums[places[i]] += slopes[i] × [1, x[i] − center]"""
    for i in range(len(slopes)):
        total, slope = sums[places[i]], slopes[i]
        total[0] += slope
        for j in range(x.shape[1]):
            total[1 + j] += slope * (x[i, j] - center[j])
