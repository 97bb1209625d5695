"""Sparse matrices, as one-hot encoders and word counts give them."""

import numpy as np
import pytest
from pytest import approx
from scipy import sparse

import gradfit
from gradfit.solvers import problems


def test_a_sparse_matrix_with_timestamps_keeps_the_digits_of_its_predictions():
    x = np.column_stack([1.7e12 + np.arange(200.0), np.arange(200) % 7 == 0])
    y = 0.3 * np.arange(200) + 2 * x[:, 1] + np.sin(np.arange(200))
    shifted = np.column_stack([np.ones(200), x - [1.7e12, 0]])
    expected = shifted @ np.linalg.lstsq(shifted, y)[0]
    assert gradfit.fit(x, y).predict(sparse.csr_array(x)) == approx(expected, abs=1e-10)


@pytest.mark.parametrize("offset", [0, 1e4, 1.7e9])
@pytest.mark.parametrize("rows", [50, 20_000])
def test_sparse_rows_are_predicted_as_dense_ones(rows, offset):
    random = np.random.default_rng(3)
    x = sparse.random(rows, 12, 0.3, random_state=3).toarray()
    x[:, 0] = offset + random.normal(size=rows)
    result = gradfit.fit(x, (x - x.mean(axis=0)) @ random.normal(size=12) + random.normal(size=rows) + 5)
    expected = (x - x[0]) @ result.coefficients + result.predict(x[:1])
    for form in (np.asarray, sparse.csr_array):
        assert result.predict(form(x)) == approx(expected, abs=1e-9)


def one_hot(rows=12_000, levels=(60, 40, 20)):
    random = np.random.default_rng(4)
    x = sparse.hstack([sparse.csr_array(np.eye(count)[random.integers(count, size=rows)]) for count in levels]).tocsr()
    return x, x @ random.normal(size=x.shape[1]) + random.normal(size=rows), random.exponential(size=rows)


@pytest.mark.parametrize("form", [sparse.csr_array, lambda x: x.toarray()], ids=["sparse", "dense"])
def test_a_dummy_for_every_level_needs_no_qr_pass(form, monkeypatch):
    monkeypatch.setattr(problems, "rooted", None)
    x, y, weights = one_hot()
    result, kept = gradfit.fit(form(x), y, weights=weights), np.delete(np.arange(120), [59, 99, 119])
    design = np.column_stack([np.ones(len(y)), x.toarray()[:, kept]])
    expected = np.linalg.lstsq(design * np.sqrt(weights)[:, None], y * np.sqrt(weights))[0]
    assert np.flatnonzero(result.coefficients == 0).tolist() == [59, 99, 119]
    assert result.coefficients[kept] == approx(expected[1:], abs=1e-10)
    assert result.predict(form(x)) == approx(design @ expected, abs=1e-9)


def test_a_column_that_is_only_nearly_collinear_keeps_its_coefficient():
    x, y, wobble = one_hot()
    near = x[:, [0]].toarray()[:, 0] + 1e-7 * wobble
    result = gradfit.fit(np.column_stack([x.toarray(), near]), y + 100 * wobble)
    assert result.coefficients[-1] == approx(1e9, rel=1e-2)


def test_keep_summary_keeps_the_digits_that_an_update_needs():
    x, y, _ = one_hot(levels=(10,) * 20)
    updated = gradfit.fit(x[100:], y[100:], keep_summary=True, tolerance=1e-10).update(x[:100], y[:100])
    assert updated.coefficients == approx(gradfit.fit(x, y).coefficients, abs=1e-9)
