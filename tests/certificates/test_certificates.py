"""Each certificate, at points that no solver chose: it is never below the truth, and not far above it."""

import numpy as np
import pytest
from interior_point import Program, decimals
from oracle import Exact, correlated
from pytest import approx

from gradfit.certificates.certificate import Certificate
from gradfit.certificates.distance import distance_bound, local_bound, ridge_bound
from gradfit.certificates.gap import lasso_gap, robust_gap
from gradfit.descent.losses import Quantile
from gradfit.objectives.factor import from_products
from gradfit.options import ObjectiveOptions
from gradfit.passes.block import Block
from gradfit.passes.stream import LocalStream
from gradfit.passes.summary import summarize
from gradfit.records import replace
from gradfit.solvers.problems import SummaryProblem

X, Y = correlated(np.random.default_rng(0), 40, 3)
NUDGES = [1e-10, 1e-7, 1e-4]


def problem_of(x=X, y=Y, **objective):
    block = Block(x, y, range(len(y)))
    return SummaryProblem(summarize(block), LocalStream(items=[block]), objective=ObjectiveOptions(**objective))


def near(problem, program, nudge):
    """The optimum in standardized units, and a point beside it that keeps its zeros."""
    best = problem.scaling.standardized(program.optimum.astype(float))
    best[np.abs(best) < 1e-15] = 0.0
    return best, best + nudge * np.array([1, -2, 1, 3]) * np.append(True, best[1:] != 0)


def distance(best, z):
    return np.linalg.norm(z - best) / max(1, np.linalg.norm(best[1:]))


def relative_excess(problem, program, z):
    theta = decimals(problem.scaling.parameters(z))
    return float(program.excess(theta) / program.cost(theta))


def test_the_reference_agrees_with_exact_arithmetic():
    assert Program(X, Y, None, None, None, 1).optimum.astype(float) == approx(Exact(X, Y).parameters, rel=1e-15)


@pytest.mark.parametrize(("error", "converged"), [(9e-10, True), (1.1e-9, False), (np.inf, False), (np.nan, False)])
def test_only_a_figure_within_the_tolerance_is_converged(error, converged):
    assert Certificate(error, "bound", 1e-9).converged == converged


@pytest.mark.parametrize("nudge", NUDGES)
@pytest.mark.parametrize("penalty", [{}, {"l2": 0.3}, {"l1": 0.2}], ids=str)
def test_the_distance_bound(penalty, nudge):
    problem = problem_of(**penalty)
    design, (best, z) = problem.design, near(problem, Program(X, Y, None, None, None, 1, **penalty), nudge)
    point = design.objective.measured(z, design.penalty)
    error = distance_bound(point, design.hessian, design.penalty, problem.scaling, 1e-9).error
    assert distance(best, z) <= error <= 5 * distance(best, z)


@pytest.mark.parametrize("seed", range(5))
def test_each_norm_of_a_factor_is_at_least_the_true_one(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(2000, 60))
    x[:, 1:] += random.uniform(-0.9, 0.9) * x[:, :-1]
    products = x.T @ x / len(x)
    factor = from_products(products, np.arange(60), np.sqrt(products.diagonal()), 1e-13)
    assert np.linalg.eigvalsh(products)[0] ** -0.5 <= factor.sharper_norm < factor.norm


def test_the_distance_bound_doubts_a_zero_that_the_gradient_pulls_off():
    problem = problem_of(l1=0.01)
    design, (best, z) = problem.design, near(problem, Program(X, Y, None, None, None, 1, l1=0.01), 0)
    z[1] = 0.0
    point = design.objective.measured(z, design.penalty)
    assert (
        distance_bound(point, design.hessian, design.penalty, problem.scaling, 1e-9).error >= distance(best, z) > 0.01
    )


@pytest.mark.parametrize("nudge", NUDGES)
def test_the_bound_from_a_ridge_alone(nudge):
    problem = problem_of(l2=0.3)
    best, z = near(problem, Program(X, Y, None, None, None, 1, l2=0.3), nudge)
    error = ridge_bound(problem.on_rows(problem.penalty).at(z), problem.penalty, problem.scaling, 1e-9).error
    assert distance(best, z) <= error <= 10 * distance(best, z)


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("nudge", [1e-10, 1e-7])
def test_the_local_bound_for_huber(nudge, precise):
    problem = problem_of(loss="huber", huber_delta=0.5)
    objective, (best, z) = (
        problem.on_rows(problem.penalty, precise),
        near(problem, Program(X, Y, None, -0.5, 0.5, 1), nudge),
    )
    error = local_bound(objective, objective.at(z), problem.design.whitener, 1e-9).error
    assert distance(best, z) <= error <= 20 * distance(best, z)


def test_nothing_certifies_a_point_far_out_where_the_loss_is_straight():
    """Its gradient is tiny beside its size, and its cost is within 1e-9 of the lowest, which the outlier makes up."""
    x, y = np.repeat([[0.0], [1.0]], 5, axis=0), np.array([-1, -0.5, 0, 0.5, 1, 19, 20, 20, 21, 1e20])
    problem = problem_of(x, y, loss="huber", huber_delta=2.0)
    objective = problem.on_rows(problem.penalty)
    point = objective.at(problem.scaling.standardized(np.array([0, 1e6])))
    assert not local_bound(objective, point, problem.design.whitener, 1e-9).converged
    assert sum(robust_gap(objective, point, objective.hessian(point, 0), problem.design.hessian, objective.loss)) > 0.1


@pytest.mark.parametrize("nudge", [0, *NUDGES, 0.1])
@pytest.mark.parametrize("l2", [0, 0.2])
def test_the_lasso_gap(nudge, l2):
    problem, program = problem_of(l1=0.2, l2=l2), Program(X, Y, None, None, None, 1, l1=0.2, l2=l2)
    z = near(problem, program, nudge)[1]
    gap = lasso_gap(problem.design.objective.measured(z, problem.penalty), problem.penalty, 1e-9).reported
    assert relative_excess(problem, program, z) <= gap <= 100 * nudge + 1e-14


@pytest.mark.parametrize("nudge", [0, 1e-7, 1e-4, 0.1])
@pytest.mark.parametrize("penalty", [{}, {"l1": 0.05}, {"l2": 0.1}], ids=str)
def test_the_quantile_gap(penalty, nudge):
    problem, program = (
        problem_of(loss="quantile", quantile=0.3, **penalty),
        Program(X, Y, None, -0.3, 0.7, 0, **penalty),
    )
    objective = replace(problem.on_rows(problem.penalty), loss=Quantile(0.3, width=1e-4))
    point = objective.at(near(problem, program, nudge)[1])
    gap = sum(robust_gap(objective, point, objective.hessian(point, 0), problem.design.hessian, Quantile(0.3)))
    assert relative_excess(problem, program, point.theta) <= gap
    assert (gap < 1e-5) == (nudge < 1e-6)
