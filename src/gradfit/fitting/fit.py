"""A finished fit, before it is assessed. Plain, absorbed, grouped and updated fits all end in one of these."""

from functools import reduce

from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.certificates.rank import Alias
from gradfit.messages import Note
from gradfit.model.absorbed import Absorbed
from gradfit.model.extrapolation import extremes_of
from gradfit.model.instruments import Instruments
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


class Absorbing(Struct, frozen=True):
    """What fixed effects took out of the columns before the descent."""

    absorbed: Absorbed
    total_squares: float  # of the target as it was, around its mean
    in_clusters: int  # how many of their parameters clustered errors count
    aliases: list[Alias]  # the terms that they determine together with earlier terms
    with_aliases: Summary | None  # for tests, which compare models in which an alias may stand for its parents


def rest_of(problem: Problem, run: Run) -> Problem:
    """The problem that the run solved, which lacks any separated rows."""
    return problem if run.separation is None else run.separation.rest(problem)


class Instrumenting(Struct, frozen=True):
    """The fit is a second stage, whose terms and target are not the table's own."""

    instruments: Instruments
    total_squares: float  # of the target as it was


class Fit(Struct, frozen=True):
    problem: Problem
    run: Run
    plan: Plan
    descent: DescentOptions
    evaluation: EvaluationOptions = EvaluationOptions()
    account: Account = Account()
    absorbing: Absorbing | None = None
    searched: str | None = None  # the penalty whose strength was cross-validated
    instrumenting: Instrumenting | None = None

    @property
    def aliases(self) -> list[Alias]:
        if self.absorbing is not None:
            return self.absorbing.aliases
        return list(self.problem.aliases)
