"""A column of one value is constant whatever is done with it, and one that stands in for the intercept acts as one."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import gradfit


def with_a_discount(rows, value):
    random = np.random.default_rng(rows)
    table = pd.DataFrame({"x": random.normal(size=rows), "discount": np.where(np.arange(rows) % 3, value, np.nan)})
    return table.assign(y=table.x + 2 * table.discount.isna() + random.normal(size=rows))


@pytest.fixture
def with_ones():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"one": 1.0, "x": random.normal(size=2000), "w": random.uniform(0.3, 3, 2000)})
    return table.assign(y=10 + table.x + random.normal(size=2000), g=random.choice(["a", "b"], 2000))


@pytest.mark.parametrize("rows", [45, 90, 333, 1000])
@pytest.mark.parametrize("value", [0.1, 0.7, 19.95, 1 / 3])
def test_a_column_of_one_value_and_gaps_is_constant_in_a_fit_and_in_updates(rows, value):
    table = with_a_discount(rows, value)
    table = pd.concat([table, table[table.discount.isna()]], ignore_index=True)  # the last update sees only gaps
    right = smf.ols("y ~ x + discount.isna()", table).fit().params
    whole = gradfit.fit(table, target="y")
    updated = gradfit.fit(table[:30], target="y").update(table[30:rows]).update(table[rows:])
    for result in whole, updated:
        assert result.coefficients == approx([right["x"], 0, right["discount.isna()[T.True]"]])


def test_a_fold_that_holds_the_only_other_value_is_scored_as_in_any_units():
    table = with_a_discount(90, 1.0)
    table.loc[4, "discount"] = 2
    whole_numbers, tenths = (
        gradfit.fit(table.assign(discount=table.discount / unit), target="y", folds=5).to_dict() for unit in (1, 10)
    )
    assert tenths["cross_validation"]["rmse"] == approx(whole_numbers["cross_validation"]["rmse"])


def test_each_weighted_group_takes_its_column_of_ones_for_the_intercept(with_ones):
    table = pd.concat([with_ones[:rows].assign(k=rows) for rows in range(10, 130)])  # of each size, as rounding differs
    result = gradfit.fit(table, "y ~ one + x - 1", weights="w", by="k")
    right = {key: smf.wls("y ~ x", own, weights=own.w).fit().rsquared for key, own in table.groupby("k")}
    assert {key: result[key].r_squared for key in right} == approx(right)


@pytest.mark.parametrize("ask", [lambda fit, _: fit.anova(), lambda fit, rows: fit.marginal_effects(rows)])
@pytest.mark.parametrize("terms", ["x", "x + g"])
def test_a_column_of_ones_gives_the_tables_that_an_intercept_gives(with_ones, terms, ask):
    own, usual = (gradfit.fit(with_ones, formula) for formula in (f"y ~ one + {terms} - 1", f"y ~ {terms}"))
    pd.testing.assert_frame_equal(ask(own, with_ones).to_pandas(), ask(usual, with_ones).to_pandas())


def test_a_line_with_a_column_of_ones_is_inverted(with_ones):
    own, usual = (gradfit.fit(with_ones, formula).invert(10) for formula in ("y ~ one + x - 1", "y ~ x"))
    assert own == approx(usual)


def test_the_command_heads_an_inverse_with_the_column_that_varies(with_ones, command):
    gradfit.fit(with_ones, "y ~ one + x - 1", keep_summary=True).save("model.json")
    status, printed, _ = command("invert", "model.json", 10)
    assert (status, printed.split()[:4]) == (0, ["y", "x", "lower", "upper"])
