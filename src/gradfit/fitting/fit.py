"""A finished fit, before it is assessed. Plain, absorbed, grouped and updated fits all end in one of these."""

from functools import reduce

from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.certificates.rank import Alias
from gradfit.messages import Note
from gradfit.model.absorbed import Absorbed
from gradfit.model.extrapolation import extremes_of
from gradfit.model.model import Instruments
from gradfit.options import DescentOptions, EvaluationOptions
from gradfit.passes.extremes import widest
from gradfit.passes.sample import Sample
from gradfit.passes.summary import Summary
from gradfit.passes.timeline import Timeline
from gradfit.solvers.problems import Problem
from gradfit.solvers.solution import Run
from gradfit.sources.source import Prepared, Source
from gradfit.terms.extend import Observed
from gradfit.terms.extents import Extent
from gradfit.terms.plan import Plan


class Account(Struct, frozen=True):
    """What the pass learned of the input, and no solver needs."""

    rows_read: int = 0
    weighted: bool = False
    notes: tuple[Note, ...] = ()
    observed: Observed = {}
    level_counts: dict[str, tuple[int, ...]] = {}
    extents: dict[str, Extent] = {}
    sample: Sample | None = None
    timeline: Timeline | None = None
    extremes: Floats | None = None  # the rows (lowest, highest) of the numeric terms, unless the sample shows them
    means: Floats | None = None  # of the terms, where the problem has their predictions in their place

    @classmethod
    def of(cls, source: Source, prepared: Prepared, *notes: Note, held_out: bool = False) -> "Account":
        assert prepared.summaries is not None
        extremes = reduce(widest, (part.extremes for part in prepared.summaries.parts if part is not None))
        numeric = prepared.plan.numeric_places
        return cls(
            prepared.passed_over + (source.count() if held_out else prepared.rows_read),
            source.weights is not None,
            (*prepared.notes, *notes),
            prepared.observed,
            prepared.level_counts,
            prepared.extents,
            prepared.summaries.sample,
            source.timeline,
            extremes[:, numeric] if numeric and extremes is not None else None,
        )

    def extremes_for(self, plan: Plan) -> Floats | None:
        return extremes_of(plan, self.sample.kept.x) if self.extremes is None and self.sample else self.extremes


def rest_of(problem: Problem, run: Run) -> Problem:
    """The problem that the run solved, which lacks any separated rows."""
    return problem if run.separation is None else run.separation.rest(problem)


class Fit(Struct, frozen=True):
    problem: Problem
    run: Run
    plan: Plan
    descent: DescentOptions
    evaluation: EvaluationOptions = EvaluationOptions()
    account: Account = Account()
    searched: str | None = None  # the penalty whose strength was cross-validated

    # With fixed effects or instruments, the problem's columns are not the table's own.
    total_squares: float | None = None  # of the target as it was
    instruments: Instruments | None = None
    absorbed: Absorbed | None = None
    in_clusters: int = 0  # how many of the effects' parameters clustered errors count
    absorbed_aliases: list[Alias] = []  # the terms that the effects determine together with earlier terms
    with_aliases: Summary | None = None  # for tests, which compare models in which an alias may stand for its parents

    @property
    def aliases(self) -> list[Alias]:
        return self.absorbed_aliases if self.absorbed else list(self.problem.aliases)
