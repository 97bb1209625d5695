"""Each way to form a block's products gives the same summary, and the exact extremes."""

import numpy as np
import pytest
from pytest import approx
from scipy.sparse import csr_array

from gradfit.passes.block import Block
from gradfit.passes.moments import measure
from gradfit.passes.summary import summarize, summarize_around


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("width", "mean"), [(3, 0), (14, 1), (14, 1e6), (40, 1)])
def test_a_summary_has_the_covariances_and_the_extremes_of_its_rows(width, mean, order, compiled):
    rows = 1_200_001 // width
    cells = np.random.default_rng(0).normal(mean, 1, (rows, width + 1))
    cells[-1, 0] += 9
    x = np.asarray(cells[:, :-1].copy(), order=order)
    block = Block(x, cells[:, -1].copy(), range(rows), compiled=compiled)
    summary = summarize(block.span(0, rows - 7)).merge(summarize(block.span(rows - 7, rows)))
    assert summary.moved(cells.mean(axis=0)).products[1:, 1:] / rows == approx(np.cov(cells.T, ddof=0), abs=1e-12)
    for moments in (summary.moments, measure(block)):
        assert np.array_equal(moments.extremes, [x.min(axis=0), x.max(axis=0)])


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("width", [1, 6, 7, 22, 63, 200])
def test_products_are_within_their_stated_rounding_under_either_kind_of_blas(
    monkeypatch, width, order, weighted, in_place
):
    monkeypatch.setattr("gradfit.passes.products.blas_multiplies_in_place", lambda: in_place)
    random, rows = np.random.default_rng(width), 300_011 // width
    cells = random.integers(-50, 50, (rows, width + 1))
    weights = random.integers(1, 4, rows) if weighted else np.ones(rows, int)
    x = np.asarray(cells[:, :-1], float, order)
    block = Block(x, 1.0 * cells[:, -1], range(rows), 1.0 * weights if weighted else None, compiled=False)
    for center in (0, 3):
        summary = summarize_around(block, np.full(width + 1, float(center)))
        z = np.column_stack([np.ones(rows), cells - center])  # whole numbers, whose sums are exact
        error = np.abs(summary.products - (z.T * weights) @ z)
        assert (error <= summary.rounding * np.outer(summary.sizes, summary.sizes)).all()


@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_rows_of_any_length_and_order_give_the_dense_products(monkeypatch, weighted):
    monkeypatch.setattr("gradfit.passes.products._worth_filling_in", lambda block: False)
    random = np.random.default_rng(0)
    starts = np.append(0, random.choice([0, 1, 2, 7, 90], 400).cumsum())
    x = csr_array((random.normal(size=starts[-1]), random.integers(30, size=starts[-1]), starts), (400, 30))
    block = Block(x, random.normal(size=400), range(400), random.uniform(1, 5, 400) if weighted else None)
    summary = summarize(block)
    z = np.column_stack([np.ones(400), np.column_stack([x.toarray(), block.y]) - summary.center])
    assert summary.products == approx(block.weighted(z.T) @ z, abs=1e-9)
