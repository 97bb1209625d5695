"""On tables made to mislead a solver, nothing that is called converged is wrong."""

import itertools
import re

import numpy as np
from interior_point import Program, decimals
from oracle import parameters

import gradfit

LOSSES = [
    {},
    {"loss": "huber"},
    {"loss": "huber", "huber_delta": 0.5},
    {"loss": "quantile"},
    {"loss": "quantile", "quantile": 0.85},
]
PENALTIES = [{}, {"l1": 0.02}, {"l2": 0.05}, {"l1": 0.01, "l2": 0.01}]
KINDS = ["categories", "ties", "mostly zero", "fill values", "far cells", "far row"]


def awkward_table(random, kind, weighted):
    rows, columns = int(random.integers(16, 36)), int(random.integers(1, 4))
    x = random.normal(size=(rows, columns))
    if kind == "categories" or (kind in ("mostly zero", "fill values") and random.random() < 0.5):
        x = np.eye(columns + 1)[
            np.append(np.arange(columns + 1), random.integers(0, columns + 1, rows - columns - 1)), 1:
        ]
    y = 3 + x @ random.normal(0, 3, columns) + random.standard_t(2, rows)
    if kind == "ties":
        x, y = np.round(x + np.eye(rows, columns) * 4), np.round(y / 2)
    elif kind == "mostly zero":
        y = np.where(random.random(rows) < 0.7, 0.0, random.lognormal(2, 1.5, rows))
    elif kind == "fill values":
        y[-random.integers(1, 3) :] = random.choice([-9999, 1e9, 1e20, 9.97e36])
    elif kind == "far cells":
        x[random.integers(rows), 0] = random.choice([1e6, 1e9, 1e12])
    elif kind == "far row":
        x[random.integers(rows)] = random.choice([1e4, 1e8, 1e11])
    weights = None
    if weighted:
        weights = (
            10 ** random.uniform(-8, 8, rows) if random.random() < 0.5 else np.where(np.arange(rows) < 2, 1e8, 1.0)
        )
    return x, y, weights


def program_for(result, x, y, weights):
    fit = result.to_dict()
    delta, tau = fit["huber_delta"], fit["quantile"]
    shape = (-tau, 1 - tau, 0) if tau else (-delta, delta, 1) if delta else (None, None, 1)
    return Program(x, y, weights, *shape, fit["l1"], fit["l2"])


def check(result, x, y, weights):
    """The certificate is true as it is documented, and also beside the ordinary targets, whatever the extreme ones."""
    left_out = " ".join(
        re.split("collinear|constant", note.message)[0] for note in result.notes if "-column" in note.code
    )
    kept = np.array([f"'{term}'" not in left_out for term in result.terms])
    x, theta = x[:, kept], decimals(parameters(result)[np.append(True, kept)])
    program = program_for(result, x, y, weights)
    if result.to_dict()["error_kind"] == "bound":
        assert program.distance(theta, 1000 if result.route == "rows" else program.y_spread) <= result.error_bound
    else:
        ordinary = float(program.cost(theta, far=None if result.route == "summary" else 1e4))
        rounding = 1e-13 * float(program.w @ (abs(program.x) @ abs(theta)) * program.high.max())
        assert float(program.excess(theta)) <= result.error_bound * ordinary + rounding


def failures(seed):
    random, failed = np.random.default_rng(seed), []
    for kind, loss, penalty, weighted in itertools.product(KINDS, LOSSES, PENALTIES, [False, True]):
        x, y, weights = awkward_table(random, kind, weighted)
        try:
            result = gradfit.fit(x, y, weights=weights, **loss, **penalty)
        except gradfit.ConvergenceError as error:
            failed.append((kind, loss, penalty, weighted, str(error)))
        else:
            check(result, x, y, weights)
    return failed


def test_nothing_called_converged_is_wrong_and_under_one_fit_in_a_hundred_fails():
    assert len(failures(0)) < 0.01 * len(KINDS) * len(LOSSES) * len(PENALTIES) * 2
