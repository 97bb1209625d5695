import numpy as np
import pytest
from pytest import approx
from scipy import stats

from gradfit.inference.tests import f_tail, t_critical, t_tail

FREEDOMS = [1, 2, 3, 7, 30, 999, 2001, 10**5, 5 * 10**6, 10**9]


@pytest.mark.parametrize("freedom", FREEDOMS)
def test_t_tails_and_critical_values_match_scipy(freedom):
    values = [0, *np.geomspace(1e-4, 35, 60)]
    assert [t_tail(-t, freedom) for t in values] == approx(2 * stats.t.sf(values, freedom), rel=1e-10, abs=0)
    tails = np.array([0.99, 0.5, 0.1, 0.05, 0.01, 1e-9])
    assert [t_critical(tail, freedom) for tail in tails] == approx(stats.t.isf(tails / 2, freedom), rel=1e-9)


@pytest.mark.parametrize("first", [1, 2, 5, 20, 301, 4000])
@pytest.mark.parametrize("second", FREEDOMS[:-1])
def test_f_tails_match_scipy(first, second):
    values = [*np.geomspace(1e-3, 50, 40), 0.99, 1, 1.01]
    assert [f_tail(f, first, second) for f in values] == approx(stats.f.sf(values, first, second), rel=1e-8, abs=1e-250)


def test_the_ends_of_the_range():
    assert [t_tail(t, 5) for t in (1e-200, 1e200, np.inf)] == [1, 0, 0] and np.isnan(t_tail(np.nan, 5))
