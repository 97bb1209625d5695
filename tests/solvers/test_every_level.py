"""Under a penalty every level has a term, so the columns are collinear and only the penalty settles the fit."""

import numpy as np
import pandas as pd
import pytest
from interior_point import Program, decimals
from oracle import parameters
from pytest import approx

import gradfit

FORMULAS = ["y ~ x + g + h", "y ~ x*g + h", "y ~ g*h + x", "y ~ 0 + g + h + x", "y ~ x:g + x:h", "y ~ x:x + x + g:g"]


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": random.normal(3, 2, rows), "g": random.choice(list("abcde"), rows)})
    frame["h"] = random.choice(list("uvw"), rows, p=[0.7, 0.2, 0.1])
    return frame.assign(y=frame.x + 3 * (frame.g == "b") - 2 * (frame.h == "w") + random.normal(size=rows))


@pytest.mark.parametrize("scale", ["standard", "raw"])
@pytest.mark.parametrize("l2", [1e-5, 1e-9])
@pytest.mark.parametrize("formula", FORMULAS)
def test_a_slight_ridge_is_updated_to_the_fit_on_all_the_rows(formula, l2, scale):
    frame = table(300).sort_values("g")  # so that the update brings new levels
    options = {"formula": formula, "l2": l2, "penalty_scale": scale}
    updated = gradfit.fit(frame[:150], **options).update(frame[150:220]).update(frame[220:])
    assert updated.status == "converged"
    assert updated.coefficients == approx(gradfit.fit(frame, **options).coefficients, abs=2e-8)


def program_of(frame, *loss, **penalty):
    return Program(pd.get_dummies(frame[["x", "g", "h"]]).to_numpy(float), frame.y.to_numpy(), None, *loss, **penalty)


@pytest.mark.parametrize("l2", [1e-6, 1e-12])
def test_the_bound_of_such_an_update_holds(l2):
    frame = table(60)
    updated = gradfit.fit(frame[:30], "y ~ x + g + h", l2=l2).update(frame[30:])
    assert program_of(frame, None, None, 1, l2=l2).distance(decimals(parameters(updated))) <= updated.error_bound


@pytest.mark.parametrize("l1", [1e-3, 1e-4, 1e-5])
def test_a_faint_lasso_finds_the_least_squares_fit_with_the_least_penalty(l1):
    frame = table(200)
    frame["y"] = 1e7 * frame.y
    result = gradfit.fit(frame, "y ~ g", l1=l1, penalty_scale="raw")
    means = frame.groupby("g").y.mean()
    assert result.coefficients == approx((means - means.median()).to_numpy(), abs=0.1)


def test_a_ridge_takes_up_the_rounding_in_a_quantile_gap():
    frame = table(60)
    result = gradfit.fit(frame, "y ~ x + g + h", loss="quantile", quantile=0.05, l2=0.1, tolerance=1e-9)
    program = program_of(frame, -0.05, 0.95, 0, l2=0.1)
    assert program.excess(decimals(parameters(result))) / program.cost(program.optimum) <= result.error_bound <= 1e-9
