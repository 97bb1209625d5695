"""On tables made to mislead logistic and Poisson fits, no bound is short and no separation is missed."""

import itertools
from decimal import Decimal, localcontext

import numpy as np
from interior_point import _solve, decimals
from scipy.optimize import linprog
from scipy.special import expit

from gradfit.options.conflicts import fit_options
from gradfit.solvers.inputs import problem_for
from gradfit.solvers.solve import solve
from gradfit.sources.opening import open_source

KINDS = ["plain", "rare events", "rare levels", "large counts", "timestamps", "complete", "partial", "twins", "far row"]
PENALTIES = [{}, {}, {"l2": 0.01}, {"l1": 0.01}]


def awkward_table(random, kind, loss, weighted):
    rows, columns = int(random.integers(15, 60)), int(random.integers(1, 4))
    x = random.normal(size=(rows, columns))
    if kind in ("rare levels", "partial"):
        levels = np.append(np.arange(4), random.choice(4, rows - 4, p=[0.1, 0.8, 0.05, 0.05]))
        x = np.column_stack([x, np.eye(4)[levels, 1:]])
    eta = x @ random.normal(size=x.shape[1]) - 3 * (kind == "rare events")
    if kind == "large counts":
        eta = eta * random.choice([0.1, 4]) + 20
    y = random.random(rows) < expit(eta) if loss == "logistic" else random.poisson(np.exp(np.minimum(eta, 20.7)))
    y = y.astype(float)
    if kind == "large counts" and loss == "logistic":
        y = random.binomial(5, expit(x[:, 0])) / 5
    elif kind == "timestamps":
        x[:, 0] = 1.7e9 + x[:, 0] * random.choice([1, 1e6])
    elif kind == "complete":
        y = (1.0 if loss == "logistic" else y) * (eta > np.median(eta))
    elif kind == "partial":
        x[:, 0] = np.round(x[:, 0])
        y = y * (levels != random.integers(4)) if random.random() < 0.5 else np.where(x[:, 0], x[:, 0] > 0, y)
    elif kind == "twins":
        x = np.column_stack([x, x[:, 0] + random.choice([1e-2, 1e-4, 1e-5]) * random.normal(size=rows)])
    elif kind == "far row":
        x[0] *= random.choice([1e2, 1e4])
    if len(set(y)) == 1:
        y[0] = y[0] == 0
    return x, y, 10 ** random.uniform(-3, 3, rows) if weighted else None


def separated_rows(x, y, loss):
    """By one linear program over all the rows."""
    z = np.linalg.qr(np.column_stack([np.ones(len(y)), x - x.mean(axis=0)]))[0]
    sides = 1.0 * (y == 1) * (loss == "logistic") - (y == 0)
    rows, size = z.shape
    slack = np.hstack([-sides[:, None] * z, np.eye(rows)])
    fixed = np.hstack([z, np.zeros((rows, rows))]) * (sides == 0)[:, None]
    limits = [(None, None)] * size + [(0, 1)] * rows
    found = linprog(np.repeat([0, -1], z.shape[::-1]), slack, np.zeros(rows), fixed, np.zeros(rows), limits)
    return found.x[size:] > 0.5


def distance(x, y, weights, loss, line, used, l1=0.0, l2=0.0):
    """To the optimum, by Newton steps in 60 digits. A lasso's zeros are checked, and then left out."""
    with localcontext(prec=60):
        w = decimals(np.ones(len(y)) if weights is None else weights)
        w, x, y = w / w.sum(), decimals(x[:, used]), decimals(y)
        means = w @ x
        spreads = np.array([variance.sqrt() for variance in w @ (x - means) ** 2], dtype=object)
        z = np.column_stack([w / w, (x - means) / spreads])
        slopes = decimals(line.slopes)[used]
        found = np.append(Decimal(line.level) + (means - decimals(line.center)[used]) @ slopes, slopes * spreads)
        best, penalized = found.copy(), np.append(0, np.ones(len(slopes), dtype=int)).astype(object)
        free, signs = (found != 0) | (penalized * l1 == 0), np.sign(found) * penalized
        for _ in range(4):
            mean = np.exp(z @ best)
            mean, curvature = (mean / (1 + mean), mean / (1 + mean) ** 2) if loss == "logistic" else (mean, mean)
            gradient = (w * (mean - y)) @ z + Decimal(l2) * penalized * best + Decimal(l1) * signs
            hessian = (z.T * (w * curvature)) @ z + Decimal(l2) * np.diag(penalized)
            best[free] -= (step := _solve(hessian[free][:, free], gradient[free]))
        assert abs(step).max() < 1e-25 and (abs(gradient[~free]) <= l1 * (1 + 1e-9)).all()
        error = max(((found - best) ** 2).sum().sqrt() - abs(best).sum() * Decimal(2**-52), 0)
        return float(error) / max(1, np.linalg.norm(best[1:].astype(float)))


def failures(seed):
    random, failed = np.random.default_rng(seed), []
    for case in itertools.product(KINDS, ["logistic", "poisson"], PENALTIES, [False, True]):
        kind, loss, penalty, weighted = case
        x, y, weights = awkward_table(random, kind, loss, weighted)
        options = fit_options({"loss": loss, "weights": weights, **penalty})
        with open_source(x, y, options) as source:
            problem = problem_for(source.prepare(repeatedly=True), options)
            run = solve(problem, options.descent)
        kept = np.ones(len(y), dtype=bool) if penalty else ~separated_rows(x, y, loss)
        assert (run.status == "no-optimum") == (kept.sum() < 2), case
        if run.status == "converged":
            problem = run.separation.rest(problem) if run.separation else problem
            assert problem.whole.numbers.tolist() == np.flatnonzero(kept).tolist(), case
            used = problem.ranked_penalty.movable[1:]
            if 0 < used.sum() < kept.sum() and (run.certificate.kind == "bound" or not penalty):
                rows = x[kept], y[kept], None if weights is None else weights[kept]
                assert distance(*rows, loss, run.line, used, **penalty) <= (
                    run.error if run.certificate.kind == "bound" else 1e-9
                ), case
        elif run.status != "no-optimum":
            failed.append((*case, run.failure))
    return failed


def test_no_bound_is_short_and_the_rows_set_aside_are_those_that_a_linear_program_finds():
    assert not failures(0)


def test_the_same_holds_without_a_summary_though_near_twins_may_fail(monkeypatch):
    monkeypatch.setattr("gradfit.routes.SUMMARY_WIDTH", 0)
    assert sum(kind != "twins" for kind, *_ in failures(1)) <= 2
