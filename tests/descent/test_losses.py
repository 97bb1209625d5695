from dataclasses import dataclass

import numpy as np
import pytest
import statsmodels.api as sm
from oracle import correlated, parameters
from pytest import approx
from scipy.optimize import root

import gradfit
from gradfit.descent.losses import LOSSES, Huber, Likelihood, Logistic, Poisson, Quantile, ResidualLoss, Squared


@dataclass(frozen=True)
class LogCosh(ResidualLoss):
    name = "logcosh"

    def value(self, eta, y=0.0):
        return np.logaddexp(eta - y, y - eta) - np.log(2)

    def derivative(self, eta, y=0.0):
        return np.tanh(eta - y)

    def curvature(self, eta, y=0.0):
        return 1 - np.tanh(eta - y) ** 2


@dataclass(frozen=True)
class Gamma(Likelihood):
    name = "gamma"
    targets = "a positive number"

    def mean(self, eta):
        return np.exp(eta)

    def start(self, y):
        return np.log(y)

    def allows(self, y):
        return y > 0

    def varying(self, eta, y):
        return y * np.exp(-eta) + eta

    def derivative(self, eta, y):
        return 1 - y * np.exp(-eta)

    def curvature(self, eta, y):
        return y * np.exp(-eta)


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


@pytest.mark.parametrize("loss", [Logistic(), Poisson(), Gamma()], ids=str)
def test_a_likelihood_has_the_derivatives_of_its_value_and_is_lowest_at_its_start(loss):
    eta, y, h = np.random.default_rng(0).uniform(-4, 4, 200), np.linspace(0.01, 0.99, 200), 1e-6
    assert loss.derivative(eta, y) == approx((loss.value(eta + h, y) - loss.value(eta - h, y)) / (2 * h), abs=1e-7)
    slope = (loss.derivative(eta + h, y) - loss.derivative(eta - h, y)) / (2 * h)
    assert loss.curvature(eta, y) == approx(slope, abs=1e-7)
    assert loss.mean(loss.start(y)) == approx(y) and loss.derivative(loss.start(y), y) == approx(0 * y, abs=1e-12)


@pytest.mark.parametrize("rows", [80, 60_000])
def test_a_new_likelihood_needs_only_its_class_and_its_registration(monkeypatch, rows):
    monkeypatch.setitem(LOSSES, Gamma.name, Gamma)
    random = np.random.default_rng(0)
    x, eta = correlated(random, rows, 3)
    y = random.gamma(2, np.exp(eta / 3))
    result = gradfit.fit(x, y, loss="gamma")
    expected = sm.GLM(y, sm.add_constant(x), sm.families.Gamma(sm.families.links.Log())).fit(
        rtol=1e-12, tol_criterion="params", atol=0
    )
    assert parameters(result) == approx(expected.params, rel=1e-8)
    assert (result.status, result.to_dict()["error_kind"]) == ("converged", "bound")
