"""Two-stage least squares. Each stage is least squares on mixtures of the columns, and so on a mapping of the summary.

The columns are the exogenous terms X, the endogenous terms D, the instruments Z, and the target y. The first stages fit
D on X and Z, and the second fits y on X and their predictions D̂. Its slopes β and γ are right, but its residuals are
not the model's, u = y − Xβ − Dγ. So it is fitted again to y − (D − D̂)γ. That has the same slopes, since D − D̂ is
orthogonal to the terms, and leaves exactly u. Every kind of standard error then follows as for any fit.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes, length
from gradfit.certificates.certificate import Certificate
from gradfit.errors import InputError
from gradfit.messages import counted, listed, option, quoted
from gradfit.passes.block import Block
from gradfit.passes.roles import PARAMETERS, TARGET
from gradfit.passes.several import along_lines
from gradfit.passes.summary import Summary
from gradfit.records import replace
from gradfit.solvers.automatic import run_automatic
from gradfit.solvers.problems import SummaryProblem
from gradfit.solvers.solution import Run
from gradfit.terms.matrix import Coded
from gradfit.terms.plan import Plan, term_name

_UNMOVED = 1e-9  # of an endogenous term's spread: what the instruments predict of it may be mere error


class Stage(Struct, frozen=True):
    problem: SummaryProblem
    run: Run

    @property
    def fitted(self) -> Indexes:
        """The terms that are neither constant nor determined by those before them."""
        return np.flatnonzero(self.problem.design.penalty.movable[1:])


class TwoStages:
    """A mixture of the columns is a vector m, which stands for m · [1, x − center, y − center]."""

    def __init__(self, problem: SummaryProblem, plan: Plan, cost: str, doubt: float = 0.0) -> None:
        """`doubt` is the share of the columns that may be the error of their demeaning. It enters only squared."""
        self._problem = problem
        self._plan = plan
        self._cost = cost
        self.exogenous, self.endogenous, instruments = plan.stages
        self._regressors = np.append(self.exogenous, instruments)  # of the first stages
        if problem.summary.rows <= len(self._regressors) + problem.intercept:
            raise InputError(f"{counted(problem.summary.rows, 'row')} are too few for so many terms and instruments.")

        actual = np.array([self._column(place) for place in self.endogenous])
        self.first = [self._stage(self._regressors, [], column) for column in actual]
        fitted = self.first[0].fitted
        self.instruments = fitted[fitted >= len(self.exogenous)]  # among the regressors
        self._check_instruments()
        predicted = np.array([self._prediction(stage) for stage in self.first])

        target = self._column(TARGET)
        trial = self._stage(self.exogenous, predicted, target)
        strength = self._least_strength(trial)
        gamma = trial.run.line.slopes[self.endogenous]
        self._mixtures = np.array([*predicted, target - gamma @ (actual - predicted)])
        second = self._stage(self.exogenous, predicted, self._mixtures[-1])
        self.second = self._certified(second, trial, (doubt / strength) ** 2)

    def residuals_on_instruments(self) -> Stage:
        """If the instruments are valid, they explain nothing of the model's residuals."""
        own = np.append(self.exogenous, self.endogenous)
        return self._stage(self._regressors, [], self._column(TARGET) - self._prediction(self.second, own))

    def second_summary(self, summary: Summary) -> Summary:
        """Of the second stage's columns, from another summary of the same columns."""
        return _mapped(summary.moved(self._problem.summary.center), self.exogenous, self._mixtures)

    def _column(self, place: int) -> Floats:
        center = self._problem.summary.center
        return np.append(center[place], np.arange(len(center)) == place % len(center))

    def _prediction(self, stage: Stage, terms: Indexes | None = None) -> Floats:
        terms = self._regressors if terms is None else terms
        center, line = self._problem.summary.center, stage.run.line
        mixture = np.zeros(len(center) + 1)
        mixture[0] = line.level + (center[terms] - line.center) @ line.slopes
        mixture[terms + 1] = line.slopes
        return mixture

    def _stage(self, terms: Indexes, more: Floats | Sequence[Floats], target: Floats) -> Stage:
        """The fit of one mixture on some of the columns and on `more` mixtures."""
        problem, mixtures = self._problem, np.array([*more, target])
        center = problem.summary.center
        assert problem.rows is not None
        exogenous_first = self._plan.precedence[self._plan.precedence < len(self.exogenous)]
        problem = replace(
            problem,
            summary=_mapped(problem.summary, terms, mixtures),
            rows=problem.rows.map(partial(_mixed, center=center, terms=terms, mixtures=mixtures)),
            whole=None,
            requested_tolerance=problem.tolerance / 8,  # the stages' errors add up
            precedence=np.append(exogenous_first, np.arange(len(self.exogenous), len(terms) + len(more))),
        )
        return Stage(problem, run_automatic(problem, self._cost))

    def _names(self, places: Indexes) -> str:
        return listed(quoted(self._plan.names[place]) for place in places)

    def _check_instruments(self) -> None:
        """A category may lose some of its levels to the other terms, but no instrument may be lost whole."""
        plan, useful = self._plan, self._regressors[self.instruments]
        others = "the other terms and the fixed effects" if plan.absorbed else "the other terms"
        for term, start, width in zip(plan.terms, plan.starts, plan.widths, strict=True):
            if start > self.endogenous[-1] and not ((start <= useful) & (useful < start + width)).any():
                raise InputError(
                    f"The instrument {quoted(term_name(term))} is constant, or {others} determine it, so it adds "
                    "nothing to them. Leave it out, or use another."
                )
        if len(useful) < len(self.endogenous):
            raise InputError(
                f"There are too few instruments: {self._names(self.endogenous)} need one each, and there is only "
                f"{self._names(useful)}. Add instruments, or move terms to the left of the first '|'."
            )

    def _least_strength(self, second: Stage) -> float:
        """The share of an endogenous term's spread that the instruments predict, and that no other term has."""
        factor, spreads = second.problem.design.factor, self._problem.scaling.x_scale
        own = np.zeros(second.problem.size)
        if factor is not None:
            own[factor.chosen] = 1 / factor.row_lengths
        shares = own[1:][self.endogenous] * (second.problem.scaling.x_scale / spreads[: len(own) - 1])[self.endogenous]
        if len(unmoved := self.endogenous[shares < _UNMOVED]):
            raise InputError(
                f"The instruments do not move {self._names(unmoved)} apart from the other terms"
                f"{' and the fixed effects' * bool(self._plan.absorbed)}, so they cannot tell its effect from theirs."
            )
        return float(shares.min())

    def _certified(self, second: Stage, trial: Stage, error: float) -> Stage:
        """The two fits of the second stage differ by what error the first stages have, which so gives an estimate."""
        run, scaling = second.run, second.problem.scaling
        change = (run.line.slopes - trial.run.line.slopes) * scaling.x_scale / scaling.y_scale
        error += run.certificate.error + length(change) / max(1.0, length(run.optimum.point.theta))
        certificate = Certificate(float(error), "estimate", self._problem.tolerance)
        failure = next((stage.run.failure for stage in (*self.first, second) if stage.run.failure), None)
        if failure is not None:
            certificate = replace(certificate, error=np.inf)
        elif not certificate.converged:
            failure = (
                f"Not converged: the slopes' error is {error:.2g}, and the tolerance is {certificate.tolerance:g}."
                f"\nThe instruments are too weak to tell them that finely.\nUse a larger {option('tolerance')}."
            )
        return replace(second, run=replace(run, certificate=certificate, failure=failure))


def _mapped(summary: Summary, terms: Indexes, mixtures: Floats) -> Summary:
    mapping = np.vstack([np.eye(len(summary.center) + 1)[np.append(0, terms + 1)], mixtures]).T
    mapping[0, 1:] = 0.0  # a mixture's constant becomes its center
    return summary.mapped(mapping, np.append(summary.center[terms], mixtures[:, 0]))


def _mixed(block: Block, center: Floats, terms: Indexes, mixtures: Floats) -> Block:
    *more, y = np.hstack([found for *_, found in along_lines(block, center, mixtures[:, PARAMETERS])])
    y += mixtures[TARGET, TARGET] * (block.net_y - center[TARGET])  # only the last mixture has any of the target
    x = block.x[:, terms]
    if isinstance(x, Coded):
        places = np.append(x.places, np.arange(x.width, x.width + len(more)))
        x = Coded(np.vstack([x.numbers.T, *more]).T, places, x.categories, x.width + len(more))
    elif more:
        x = np.vstack([x.T, *more]).T
    return replace(block, x=x, y=y, offset=None)
