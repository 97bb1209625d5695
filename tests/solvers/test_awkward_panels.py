"""With fixed effects and weights from 1e-8 to 1e8, nothing that is called converged is wrong."""

import itertools
from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import pytest
from panels import without_singletons

import gradfit
from gradfit.objectives.effects import elimination

WEIGHTS = {
    "any size": lambda random, table: 10 ** random.uniform(-8, 8, len(table)),
    "two sizes": lambda random, table: np.where(random.random(len(table)) < 0.3, 1e-8, 1e8),
    "a few heavy": lambda random, table: np.where(random.random(len(table)) < 0.1, 1e8, 1.0),
    "by level": lambda random, table: 10 ** random.uniform(-8, 8, 99)[table.iloc[:, -1]],
    "moderate": lambda random, table: 10 ** random.uniform(-2.9, 2.9, len(table)),
}


def awkward_panel(random, factors, weights):
    rows = int(random.integers(50, 90))
    keys = {name: random.integers(random.integers(3, 13), size=rows) for name in "abcd"[:factors]}
    if factors > 1 and random.random() < 0.5:  # few workers move
        keys["b"] = np.where(random.random(rows) < 0.2, keys["b"], keys["a"] // 2)
    table = without_singletons(pd.DataFrame(keys), list(keys))
    effects = sum(random.normal(size=99)[table[name]] for name in keys)
    x, z, noise = random.normal(size=(3, len(table)))
    return table.assign(w=WEIGHTS[weights](random, table), x=x + effects, z=z, y=z - x + 3 * effects + noise), list(
        keys
    )


def on_dummies_in_decimals(table, keys, terms):
    """The slopes, the units in which their error is stated, and the residual degrees of freedom, in 90 digits."""
    dummies = np.hstack([pd.get_dummies(table[key]).to_numpy(float) for key in keys])
    z, w = (np.vectorize(Decimal)(each) for each in (np.hstack([dummies, table[[*terms, "y"]]]), table.w.to_numpy()))
    with localcontext(prec=90):
        products, rank = (z.T * w) @ z, 0
        for pivot in range(z.shape[1] - 1):
            if pivot == dummies.shape[1]:
                norms = np.sqrt(products.diagonal()[pivot:].astype(float))
            if products[pivot, pivot] > 1e-50:
                row, rank = products[pivot] / products[pivot, pivot], rank + 1
                products -= np.outer(products[:, pivot], row)
                products[pivot] = row
    return products[dummies.shape[1] : -1, -1].astype(float), norms[:-1] / norms[-1], len(table) - rank


def converges_rightly(table, keys, terms=("x", "z")):
    try:
        result = gradfit.fit(table, target="y", features=terms, absorb=keys, weights="w")
    except gradfit.ConvergenceError:
        return False
    slopes, units, freedom = on_dummies_in_decimals(table, keys, terms)
    error = np.linalg.norm((result.coefficients - slopes) * units) / max(1, np.linalg.norm(slopes * units))
    assert error <= (result.error_bound + 3e-16 if result.model.descent.error_kind == "bound" else 1e-9)
    assert result.model.inference.residual_df == freedom
    return True


def failures(seed):
    random = np.random.default_rng(seed)
    cases = itertools.product([1, 2, 3, 4], WEIGHTS)
    return [case for case in cases if not converges_rightly(*awkward_panel(random, *case))]


@pytest.mark.parametrize("seed", range(2))
def test_small_categories_converge_to_the_regression_on_dummies(seed):
    assert not failures(seed)


@pytest.mark.parametrize("few_levels", [0, 6])
def test_categories_that_descend_converge_to_it_or_say_that_they_did_not(few_levels, monkeypatch):
    monkeypatch.setattr(elimination, "_FEW_LEVELS", few_levels)
    monkeypatch.setattr(elimination, "_ALL_AT_ONCE", 0)
    assert len(failures(few_levels)) <= 2


def two_firms(light):
    table = pd.DataFrame({"a": [0, 0, 1, 1, 2, 2, 3, 3, 4, 4], "b": [0, 0, 0, 0, 1, 1, 1, 1, 0, 1]})
    table = table.assign(
        x=[1, 2, 2, 5, 3, 1, 4, 6, 0, 1e6], y=[2, 1, 4, 2, 1, 3, 5, 3, 0, 9e6], w=[1] * 8 + [light] * 2
    )
    return table


@pytest.mark.parametrize(("light", "few_levels"), [(1e-10, 0), (1e-10, 128), (1e-16, 128), (1e-22, 128)])
def test_one_light_worker_joins_two_firms(light, few_levels, monkeypatch):
    monkeypatch.setattr(elimination, "_FEW_LEVELS", few_levels)
    monkeypatch.setattr(elimination, "_ALL_AT_ONCE", 0)
    assert converges_rightly(two_firms(light), ["a", "b"], ["x"])


def test_so_does_one_that_is_light_only_beside_the_many_rows():
    table = two_firms(2e-6)
    many = pd.concat([table[:8].loc[np.tile(np.arange(8), 50_000)], table[8:]])
    slopes = on_dummies_in_decimals(table.assign(w=[50_000] * 8 + [2e-6] * 2), ["a", "b"], ["x"])[0]
    result = gradfit.fit(many, "y ~ x | a + b", weights="w")
    assert (result.coefficients, result.model.absorbed.parameters) == (pytest.approx(slopes, rel=1e-9), 6)
