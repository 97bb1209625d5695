import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx

import gradfit

X = np.arange(1.0, 9)
NOISE = np.array([0.4, -0.5, 0.6, -0.3, 0.2, -0.6, 0.5, -0.3])


def band_of(transformed, at):
    """The prediction and its interval on the transformed scale."""
    found = sm.OLS(transformed, sm.add_constant(X)).fit().get_prediction([1.0, at])
    return found.predicted_mean[0], *found.conf_int(obs=True)[0]


@pytest.mark.parametrize(
    ("target", "forward", "back", "limit"),
    [
        ("I(1/y)", lambda y: 1 / y, lambda v: 1 / v, math.inf),
        ("I(-2/y)", lambda y: -2 / y, lambda v: -2 / v, -math.inf),
        ("y^-1", lambda y: 1 / y, lambda v: 1 / v, math.inf),
        ("y^-0.5", lambda y: y**-0.5, lambda v: v**-2, math.inf),
        ("y^2", np.square, np.sqrt, 0.0),
        ("y^2", np.square, lambda v: -np.sqrt(v), 0.0),
        ("y^0.5", np.sqrt, np.square, 0.0),
        ("exp(y)", np.exp, np.log, -math.inf),
    ],
)
@pytest.mark.parametrize("container", [dict, pd.DataFrame])
def test_an_interval_ends_where_the_transformation_does(target, forward, back, limit, container):
    y = back(X + NOISE)
    middle, low, high = band_of(forward(y), 0.5)
    assert low < 0 < middle
    result = gradfit.fit(container({"x": X, "y": y}), f"{target} ~ x")
    assert result.predict({"x": 0.5}, "prediction")[0] == approx([back(middle), *sorted([limit, back(high)])])
    assert eval(result.equation("python"), {"math": math, "row": {"x": 0.5}}) == approx(back(middle))


def test_a_half_power_is_the_square_root():
    rows, new = {"x": X, "y": (X + NOISE) ** 2}, {"x": [-3.0, 4.0]}
    power, root = (gradfit.fit(rows, f"{target} ~ x").predict(new) for target in ("y^0.5", "sqrt(y)"))
    assert power[0] == 0 and power == approx(root)


def test_a_square_of_both_signs_is_predicted_as_it_is_written():
    y = np.sqrt(X + NOISE) * (-1) ** X
    result = gradfit.fit({"x": X, "y": y}, "y^2 ~ x")
    assert result.predict({"x": 4})[0] == approx(band_of(y**2, 4)[0])


def test_a_square_keeps_its_sign_when_it_is_scored_and_updated():
    rows = pd.DataFrame({"x": X, "y": -np.sqrt(X + NOISE)})
    result = gradfit.fit(rows, "y^2 ~ x", folds=4)
    assert result.score(rows).r_squared > 0.8 and result.to_dict()["cross_validation"]["r_squared"] > 0.6
    assert result.update(rows).predict(rows) == approx(result.predict(rows))
    with pytest.raises(gradfit.InputError, match="other sign"):
        result.update(rows.abs())
