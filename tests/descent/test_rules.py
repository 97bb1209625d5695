"""Each rule on its own, with plain arrays."""

from dataclasses import dataclass

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import lsq_linear, minimize
from sklearn.linear_model import Lasso

from gradfit.descent import rules
from gradfit.descent.active_set import ActiveSetNewton
from gradfit.descent.conjugate import ConjugateGradients
from gradfit.descent.linear import MeanLoss
from gradfit.descent.loop import Reason, descend
from gradfit.descent.losses import Huber
from gradfit.descent.newton import DampedNewton, line_search
from gradfit.descent.penalty import Penalty
from gradfit.descent.proximal import ProximalGradient
from gradfit.descent.quadratic import Quadratic


@dataclass
class PlainHessian:
    matrix: np.ndarray

    def times(self, direction):
        return self.matrix @ direction

    def solve(self, free, gradient):
        move = np.zeros(len(free))
        move[free] = np.linalg.solve(self.matrix[np.ix_(free, free)], gradient[free])
        return move

    def singular(self, free):
        return np.linalg.matrix_rank(self.matrix[np.ix_(free, free)]) < free.sum()


def table(seed=0, rows=60, columns=8):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns)) + random.normal(size=(rows, 1))
    return x, x @ random.normal(size=columns) + random.normal(size=rows)


def quadratic(x, y, l1=0.0, low=-np.inf, high=np.inf, start=0.0):
    ones = np.ones(x.shape[1])
    penalty = Penalty(l1 * ones, 0 * ones, low * ones, high * ones)
    return Quadratic(MeanLoss(x, y).at(start * ones), PlainHessian(x.T @ x / len(y)), penalty)


@pytest.mark.parametrize(
    ("name", "expected"),
    [  # on J = (θ − 2)²/2 from zero at the rate 0.5, worked by hand
        ("gd", [1, 1.5]),
        ("momentum", [1, 2.4]),
        ("nesterov", [1.9, 2.805]),
        ("adagrad", [0.5, 0.8]),
        ("rmsprop", [1.5811388, 1.9219832]),
        ("adam", [0.5, 0.9912875]),
    ],
)
def test_two_steps_of_each_textbook_rule(name, expected):
    cost, seen = MeanLoss(np.ones((1, 1)), np.array([2.0])), []
    descend(cost, rules.Optimizer(0.5, rules.OPTIMIZERS.index(name)), cost.at(np.zeros(1)), 2, record=seen.append)
    assert [point.theta[0] for point in seen] == approx(expected)


@pytest.mark.parametrize(
    "rule", [rules.Optimizer(0.1, rules.ADAM), ConjugateGradients(), ProximalGradient(), ActiveSetNewton()], ids=type
)
def test_a_rule_keeps_nothing_between_steps_but_its_state(rule):
    cost = quadratic(*table(), l1=0 if isinstance(rule, ConjugateGradients) else 0.1)
    point, state = rule.step(cost, cost.origin, rule.start(cost.origin))
    assert np.array_equal(rule.step(cost, point, state)[0].theta, rule.step(cost, point, state)[0].theta)


@pytest.mark.parametrize("scaled", [False, True])
def test_conjugate_gradients_need_one_step_for_each_parameter(scaled):
    x, y = table()
    cost, seen = MeanLoss(x, y), []
    rule = ConjugateGradients(np.arange(1.0, 9) if scaled else None)
    outcome = descend(cost, rule, cost.at(np.zeros(8)), 8, record=seen.append)
    assert outcome.point.theta == approx(np.linalg.lstsq(x, y)[0], abs=1e-5)
    assert [point.cost for point in seen] == approx([cost.at(point.theta).cost for point in seen])
    least = np.linalg.eigvals((rule.scale if scaled else 1) * (x.T @ x) / 60).real.min()
    assert least <= outcome.state.least_curvature < 3 * least


def test_conjugate_gradients_stall_in_a_very_narrow_valley():
    cost = MeanLoss(np.diag(np.geomspace(1, 1e-6, 100)), np.geomspace(1, 1e6, 100))
    assert descend(cost, ConjugateGradients(patience=20), cost.at(np.zeros(100)), 1000).reason == Reason.STALLED


@pytest.mark.parametrize("start", [0.0, 0.7])
@pytest.mark.parametrize(
    ("rule", "steps"), [(ProximalGradient(), 400), (ActiveSetNewton(), 30)], ids=["fista", "newton"]
)
def test_the_lasso_and_bounds_are_solved_with_exact_zeros(rule, steps, start):
    for seed in range(10):
        x, y = table(seed)
        cost, expected = (
            quadratic(x, y, l1=0.4, start=start),
            Lasso(0.4, fit_intercept=False, tol=1e-14).fit(x, y).coef_,
        )
        found = start + descend(cost, rule, cost.origin, steps).point.theta
        assert found == approx(expected, abs=1e-8) and np.array_equal(found == 0, expected == 0)
        cost = quadratic(x, y, low=-0.2, high=1, start=start)
        found = start + descend(cost, rule, cost.origin, steps).point.theta
        assert found == approx(lsq_linear(x, y, (-0.2, 1), method="bvls").x, abs=1e-8)


def test_proximal_steps_stall_once_the_zeros_have_settled():
    cost = quadratic(*table(), l1=0.4)
    outcome = descend(cost, ProximalGradient(patience=5), cost.origin, 400)
    assert outcome.reason == Reason.STALLED and 5 < outcome.steps < 60


def test_one_newton_step_solves_least_squares():
    x, y = table()
    cost = quadratic(x, y)
    outcome = descend(cost, ActiveSetNewton(), cost.origin, 10)
    assert outcome.steps == 1 and outcome.point.theta == approx(np.linalg.lstsq(x, y)[0])


class CurvedLoss(MeanLoss):
    penalty = Penalty.none(8)

    def moved(self, point, move):
        return self.at(point.theta + move)

    def resolves(self, point, move):
        return np.abs(move).max() > 1e-14

    def hessian(self, point, damping):
        r = self.x @ point.theta - self.y
        return PlainHessian(
            self.x.T * (self.loss.curvature(r) + damping * self.loss.derivative(r) / r) @ self.x / len(r)
        )


def test_damped_newton_steps_come_from_where_no_row_has_curvature():
    x, y = table()
    cost, seen = CurvedLoss(x, y, Huber(0.5)), []
    outcome = descend(cost, DampedNewton(), cost.at(np.full(8, 1e6)), 100, record=seen.append)
    expected = minimize(lambda theta: cost.at(theta).cost, np.zeros(8), tol=1e-12).x
    assert outcome.point.theta == approx(expected, abs=1e-5) and outcome.reason == Reason.STALLED
    assert np.all(np.diff([point.cost for point in seen]) < 1e-15)


def test_the_line_search_shortens_a_wild_move_and_refuses_an_uphill_one():
    cost = CurvedLoss(*table(), Huber(0.5))
    start = cost.at(np.zeros(8))
    point, share = line_search(cost, start, -1e9 * start.gradient)
    assert share < 1e-7 and point.cost < start.cost
    assert line_search(cost, start, start.gradient)[0] is None
