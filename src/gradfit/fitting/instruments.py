"""The steps of a fit with instruments: the two stages, and the tests of the instruments."""

import math
from collections.abc import Iterator

import numpy as np

from gradfit.arrays import Indexes
from gradfit.fitting.assess import inferred
from gradfit.fitting.fit import Account, Fit
from gradfit.inference.bread import Withheld, scores_of
from gradfit.inference.covariance import covariance
from gradfit.inference.tests import wald
from gradfit.messages import Note, listed, quoted
from gradfit.model.model import Instruments
from gradfit.options import Options
from gradfit.passes.roles import TERMS
from gradfit.records import replace
from gradfit.routes import Job
from gradfit.solvers.inputs import problem_for
from gradfit.solvers.problems import SummaryProblem
from gradfit.solvers.two_stage import Stage, TwoStages
from gradfit.sources.source import Source

_WEAK = 10  # Staiger and Stock's (1997) rule of thumb for a first stage's F


def fit_instrumented(source: Source, options: Options) -> Fit:
    prepared = source.prepare(repeatedly=options.evaluation.std_errors != "classical", job=Job(needs_summary=True))
    problem = problem_for(prepared, options)
    assert isinstance(problem, SummaryProblem)
    stages = TwoStages(problem, prepared.plan, options.descent.cost)
    second = stages.second
    account = replace(Account.of(source, prepared), means=problem.summary.moments.mean_with())
    fit = Fit(second.problem, second.run, prepared.plan, options.descent, options.evaluation, account)
    return instrumented(replace(fit, total_squares=problem.total_squares), stages)


def instrumented(fit: Fit, stages: TwoStages) -> Fit:
    """The fit of the second stage, with the tests of its instruments, which leave its plan."""
    whole, plan, account = fit.plan, fit.plan.without_instruments(), fit.account
    names = tuple(whole.names[place + len(stages.endogenous)] for place in stages.instruments)
    tests = [_strength(fit, stage, stages.instruments) for stage in stages.first]
    first_stage = {whole.names[place]: f for place, (f, _) in zip(stages.endogenous, tests, strict=True)}
    found = Instruments(names, first_stage, tests[0][1], None)
    if found.surplus and fit.run.failure is None:
        found = replace(found, overidentification=_overidentification(fit, stages))
    extremes = account.extremes_for(whole)
    account = replace(
        account,
        notes=(*account.notes, *_weakness(found)),
        level_counts={name: account.level_counts[name] for name in plan.levels},
        extents={name: extent for name, extent in account.extents.items() if name in plan.features},
        sample=None,
        extremes=None if extremes is None else extremes[:, : len(plan.numeric_places)],
    )
    return replace(fit, plan=plan, account=account, instruments=found)


def _strength(fit: Fit, stage: Stage, instruments: Indexes) -> tuple[float | None, int | None]:
    """F for the hypothesis that the instruments add nothing to this first stage, and its degrees of freedom."""
    try:
        inference, root, _ = inferred(replace(fit, problem=stage.problem, run=stage.run))
    except Withheld:
        return None, None
    slopes = stage.run.line.slopes * stage.problem.scaling.x_scale
    return wald(slopes[instruments], root[instruments + 1], root), inference.test_df


def _overidentification(fit: Fit, stages: TwoStages) -> float | None:
    """A Wald test of the instruments' slopes in a fit of the residuals, in the directions that no slope of the model
    could make up for. Its covariance is that under the hypothesis: of the residuals as they are (Hansen, 1982).
    """
    stage, places = stages.residuals_on_instruments(), stages.instruments
    problem, rows = stage.problem, stage.problem.summary.rows
    if stage.run.failure or fit.run.squares <= 1e-24 * fit.problem.total_squares:
        return None
    scores = scores_of(problem, stage.run)
    scores = replace(scores, theta=np.zeros(problem.size), center=np.append(scores.center[TERMS], 0.0))
    sigma = math.sqrt(fit.run.squares / (rows - (fit.absorbed.parameters if fit.absorbed else 0)))
    evaluation = fit.evaluation
    found = covariance(
        evaluation.std_errors, scores, problem.rows, rows, rows, sigma, evaluation.lags, fit.account.timeline
    )

    spreads = problem.scaling.x_scale[places]
    strengths = np.array([first.run.line.slopes[places] * spreads for first in stages.first])
    contrasts = np.linalg.qr(strengths.T, mode="complete")[0].T[len(strengths) :] * spreads
    f = wald(contrasts @ stage.run.line.slopes[places], contrasts @ found.root[places + 1], found.root)
    clusters = min(found.clusters, default=rows)
    small_sample_factor = clusters / (clusters - 1) * (rows - 1) / rows  # which the covariance has, and J has not
    return None if f is None or clusters <= len(places) else f * len(contrasts) * small_sample_factor


def _weakness(found: Instruments) -> Iterator[Note]:
    if weak := [f"{f:.3g} for {quoted(term)}" for term, f in found.first_stage.items() if f is not None and f < _WEAK]:
        message = (
            f"The instruments are weak: the first stage's F is {listed(weak)}, which is below {_WEAK}. The estimates "
            "may be biased toward those of least squares, and their intervals too narrow."
        )
        yield Note("weak-instruments", message, warn=True)
