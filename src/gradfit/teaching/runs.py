"""Textbook runs for a lesson. This is where the lessons meet the solvers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.descent import rules
from gradfit.descent.history import History
from gradfit.fitting.assess import assess
from gradfit.fitting.fit import Account, Fit
from gradfit.fitting.targets import check_targets
from gradfit.fitting.workings import Workings
from gradfit.messages import Note
from gradfit.model.model import Model
from gradfit.options import DescentOptions, Options
from gradfit.passes.block import Block
from gradfit.records import replace
from gradfit.solvers.automatic import no_optimum
from gradfit.solvers.inputs import problem_for, start_for, with_own_intercept
from gradfit.solvers.solution import Run
from gradfit.solvers.solve import descending
from gradfit.solvers.textbook import cost_for, run_textbook, safe_rate
from gradfit.solvers.textbook_cost import TextbookCost
from gradfit.sources.source import Prepared, Source
from gradfit.terms.expressions import name_of
from gradfit.terms.plan import Plan
from gradfit.views.pictures import plot_data
from gradfit.views.plots.data import PlotData

_COLUMN_NOTES = ("constant-column", "own-intercept", "collinear-column", "classes")
_OVERSHOOT = 1e3  # a divergent run goes on for long enough to show in a chart


class Trial(NamedTuple):
    run: Run
    converged_at: int | None  # the step from which it stays within the tolerance, in a run that converged


class Runner(Struct, frozen=True):
    """Runs on one table that share a cost, the units of the columns and a start."""

    cost: TextbookCost
    options: DescentOptions
    plan: Plan
    account: Account = Account()

    @property
    def stable_limit(self) -> float:
        """Of plain gradient descent. On a flat cost any rate is stable, and 2 stands in."""
        return rules.stable_limit(rules.GD, self.cost.largest_curvature, 0.0) or 2.0

    @property
    def round_rate(self) -> float:
        """The largest of 1, 2 or 5 times a power of ten that is safe: on all the rows, half the stable limit."""
        size = self.options.batch_size and min(self.options.batch_size, self.cost.problem.summary.rows)
        digits, power = f"{safe_rate(self.cost, size):.9e}".split("e")
        return float(f"{max(digit for digit in (1, 2, 5) if digit <= float(digits))}e{power}")

    def rate_at(self, share: float) -> float:
        """This share of the stable limit, to two digits."""
        return float(f"{share * self.stable_limit:.2g}")

    @property
    def separation_notes(self) -> list[Note]:
        """Why the steps would never end, if there is no optimum."""
        if (separation := self.cost.optimum.separation) is None:
            return []
        return [Note("no-optimum", no_optimum(self.cost.problem, separation).replace("\n", " "))]

    @property
    def given_start(self) -> Floats | None:
        """An intercept and slopes."""
        return start_for(self.cost.problem, self.options)

    def trial(self, optimizer: str, rate: float | None) -> Trial:
        options = replace(self.options, optimizer=optimizer, learning_rate=rate)
        run = run_textbook(self.cost, options, self.given_start, overshoot=_OVERSHOOT)
        return Trial(run, self.converged_at(run.history) if run.status == "converged" else None)

    def converged_at(self, history: History) -> int:
        """The step from which a run that converged stays within the tolerance. Momentum may pass through earlier."""
        cost = self.cost
        row = len(history.step) - 1
        while row and cost.certificate(cost.at(cost.theta(history.parameters[row - 1]))).converged:
            row -= 1
        return int(history.step[row])

    def assessed(self, run: Run, rows: Block | None = None) -> PlotData:
        """The run as a model, with the optimum and any `rows` to draw.

        Its notes are only those about the input: a lesson says for itself how the run went.
        """
        problem = self.cost.problem
        model = assess(Fit(problem, run, self.plan, self.options, account=self.account))
        notes = [note for note in model.notes if note in self.account.notes or note.code in _COLUMN_NOTES]
        model = replace(model, notes=(*notes, *self.separation_notes))
        return replace(plot_data(model, Workings(run, problem=problem)), sample=rows)


@contextmanager
def running(source: Source, prepared: Prepared, options: Options) -> Iterator[Runner]:
    """A runner on these rows, which are checked as `fit` checks them, under the BLAS setting that suits it."""
    prepared = with_own_intercept(prepared, options)
    problem = problem_for(prepared, options)
    check_targets(source, prepared.plan, problem)
    account = Account(prepared.rows_read + prepared.passed_over, notes=tuple(prepared.notes))
    with descending(problem):
        yield Runner(cost_for(problem, options.descent), options.descent, prepared.plan, account)


def textbook_options(options: Options, optimizer: str, standardize: bool) -> Options:
    """Unless told otherwise, a textbook run penalizes the parameters that it descends on."""
    if not standardize and "penalty_scale" not in options.given:
        options = replace(options, objective=replace(options.objective, penalty_scale="raw"))
    return replace(options, descent=replace(options.descent, optimizer=optimizer, standardize=standardize))


def subject_of(model: Model) -> dict[str, Any]:
    return {
        "target": name_of(model.plan.target),
        "rows_read": model.quality.rows_read,
        "rows_used": model.quality.rows_used,
        "cost_name": model.descent.cost_name,
        "notes": [{"code": note.code, "message": note.message} for note in model.notes],
    }


def outcome_of(run: Run) -> dict[str, Any]:
    names = "optimizer", "learning_rate", "stable_limit", "standardized", "status", "failure", "cost"
    return {name: getattr(run, name) for name in names} | {"error_bound": run.error}
