from dataclasses import dataclass

import numpy as np
import pytest
from oracle import correlated, parameters
from pytest import approx
from scipy.optimize import root

import gradfit
from gradfit.descent.losses import LOSSES, Huber, Quantile, ResidualLoss, Squared


@dataclass(frozen=True)
class LogCosh(ResidualLoss):
    name = "logcosh"

    def value(self, eta, y=0.0):
        return np.logaddexp(eta - y, y - eta) - np.log(2)

    def derivative(self, eta, y=0.0):
        return np.tanh(eta - y)

    def curvature(self, eta, y=0.0):
        return 1 - np.tanh(eta - y) ** 2


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("l2", [0, 0.1])
def test_a_new_smooth_loss_needs_only_its_class_and_its_registration(monkeypatch, compiled, l2):
    monkeypatch.setitem(LOSSES, LogCosh.name, LogCosh)
    monkeypatch.setattr("gradfit.passes.compiled.LOADING_SECONDS", 0)
    monkeypatch.setattr("gradfit.passes.compiled.LEAST_SECONDS", 0 if compiled else np.inf)
    x, y = correlated(np.random.default_rng(0), 80, 3)
    y[:2] = 1e4, -1e12
    result = gradfit.fit(x, y, loss="logcosh", l2=l2)

    z = np.column_stack([np.ones(80), (x - x.mean(0)) / x.std(0)])
    best = root(
        lambda b: np.tanh(z @ b - y) @ z / 80 + l2 * b * [0, 1, 1, 1], np.linalg.lstsq(z[2:], y[2:])[0], tol=1e-14
    ).x
    assert parameters(result)[1:] * x.std(0) == approx(best[1:], rel=1e-9)
    assert (result.status, result.to_dict()["error_kind"]) == ("converged", "bound")
    assert "logcosh loss" in str(result)


@pytest.mark.parametrize("loss", [Squared(), Huber(1.5), Quantile(0.8, width=2.0)], ids=str)
def test_the_derivative_and_the_curvature_are_those_of_the_value(loss):
    r, h = np.random.default_rng(0).uniform(-4, 4, 200), 1e-6
    assert loss.derivative(r) == approx((loss.value(r + h) - loss.value(r - h)) / (2 * h), abs=1e-8)
    assert loss.curvature(r) == approx((loss.derivative(r + h) - loss.derivative(r - h)) / (2 * h), abs=1e-8)


@pytest.mark.parametrize("loss", [Huber(1.5), Quantile(0.8), Quantile(0.8, width=2.0)], ids=str)
def test_the_conjugate_is_the_most_that_a_line_can_exceed_the_loss_by(loss):
    r, slopes = np.linspace(-5, 5, 10_001), np.array([-0.7, 0, 0.15])
    assert loss.conjugate(slopes) == approx((np.outer(slopes, r) - loss.value(r)).max(axis=1), abs=1e-6)
