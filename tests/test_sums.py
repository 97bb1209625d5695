"""Sums by code, whichever library adds them."""

import numpy as np
import pandas as pd
import pytest

from gradfit import sums


@pytest.mark.parametrize("size", [1, 7, 3000])
@pytest.mark.parametrize("rows", [0, 511, 513, 20_001])
def test_numpy_and_scipy_agree_to_the_bit_and_with_pandas(monkeypatch, rows, size):
    random = np.random.default_rng(rows)
    codes, values = random.integers(size, size=rows), random.normal(size=2 * rows)[::2]
    found = []
    for repays in (False, True):
        monkeypatch.setattr(sums, "_scipy_repays", lambda rows, repays=repays: repays)
        found.append([each(codes, values, size) for each in (sums.sums_by_code, sums.short_sums_by_code)])
        assert np.array_equal(sums.counts_by_code(codes, size), np.bincount(codes, minlength=size))
    assert np.array_equal(*found)
    expected = pd.Series(values).groupby(codes).sum().reindex(range(size), fill_value=0.0).to_numpy()
    assert found[0] == [pytest.approx(expected, abs=1e-11)] * 2
