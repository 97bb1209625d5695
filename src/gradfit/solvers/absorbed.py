"""Least squares with fixed effects. The slopes are those of the demeaned target on the demeaned columns."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import compress

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes
from gradfit.certificates.certificate import Certificate
from gradfit.certificates.effects import effects_rank, only_pairs_relate, slopes_certificate
from gradfit.certificates.rank import OWN_ROUNDING, Alias, find_aliases
from gradfit.descent.losses import SQUARED
from gradfit.messages import option
from gradfit.objectives.effects.elimination import Elimination
from gradfit.objectives.on_summary import SummaryObjective
from gradfit.objectives.scaling import Scaling
from gradfit.options import DescentOptions
from gradfit.passes.block import Block
from gradfit.passes.keys import Key, summed
from gradfit.passes.roles import TARGET
from gradfit.passes.root import rooted
from gradfit.passes.sample import uniform
from gradfit.passes.stream import LocalStream, in_threads
from gradfit.passes.summary import Summary, summarize_around
from gradfit.records import replace
from gradfit.solvers.automatic import run_automatic
from gradfit.solvers.demeaning import Demeaning, largest_size
from gradfit.solvers.problems import SummaryProblem
from gradfit.solvers.solution import Run
from gradfit.solvers.two_stage import TwoStages
from gradfit.terms.plan import Plan

_ROUNDS = 6
_SPAN_ROWS = 2**17  # so few that the copies which a pass makes of them stay in the cache
_ACCURACY = 1e-8  # of a demeaned column, in the first round. The slopes get twice as many digits
_FEW_ROWS = 50_000  # robust errors have little to average over on so few, and more digits are cheap
_ACCURACY_OF_FEW = 1e-11
_MARGIN = 1e-4  # an error must be below this share of what is left of a column, or of the residual
_ALL_DIGITS = 1e-13
_GREATEST_DOUBT = 1e-10  # a larger error is a failure to converge, and no reason to call terms collinear
_NULL_SIZE = 1e3  # null effects are drawn this large,
_NULL_ROUNDING = 1e-6  # unless their sums would then pass this


class Slopes(Struct, frozen=True):
    """Of the demeaned columns."""

    problem: SummaryProblem  # in which the aliases are columns of zeros
    run: Run
    scaling: Scaling  # from before they were cleared. Its constant terms are those that the effects alone determine
    total_squares: float  # of the demeaned target
    stages: TwoStages | None  # with instruments. `problem` and `run` are then the second stage's
    aliases: list[Alias] = []  # the terms that the effects determine together with earlier terms
    with_aliases: Summary | None = None


class AbsorbedDescent:
    """Demeans the columns when it is made. `solve` then finds the slopes, and demeans further if they need it."""

    def __init__(self, block: Block, keys: Sequence[Key], threads: int, in_place: bool) -> None:
        """`in_place` says that the block is a copy, with its columns' cells together, which may be overwritten."""
        order = sorted(range(len(keys)), key=lambda place: -keys[place].size)
        self._places = np.argsort(order).tolist()  # of the caller's keys, among the elimination's
        keys = [keys[place] for place in order]
        self._threads = threads
        self.demeaning = demeaning = Demeaning(Elimination(keys, block.weights, threads), threads)
        # Which effects the rows determine does not depend on their weights, and light rows would obscure it.
        light = demeaning.elimination.has_light_rows
        self._structure = Demeaning(Elimination(keys, None, threads), threads) if light else demeaning
        self._only_pairs = self._structure.elimination.has_full_rank or only_pairs_relate(keys)
        self.rank = effects_rank(self._structure.elimination, self._only_pairs)

        # No table is given as one matrix, so a matrix that owns its memory is a copy too.
        x = (
            block.x
            if block.x.dtype == float and (in_place or block.x.flags.owndata)
            else np.empty(block.x.shape, order="F")
        )
        self._block = replace(block, x=x, y=block.y if in_place else np.empty(len(block)))
        pairs = list(zip([*block.x.T, block.y], [*self._block.x.T, self._block.y], strict=True))
        self.columns = in_threads(lambda pair: demeaning.column(*pair), pairs, threads)
        self._roundings = OWN_ROUNDING * np.array([column.norm for column in self.columns])

        # An error is measured by weight, so a level of little weight needs a smaller one for its effect to be as good.
        lightest = min(map(np.min, demeaning.elimination.level_weights)) * len(block) / block.weight
        accuracy = _ACCURACY if len(block) > _FEW_ROWS else _ACCURACY_OF_FEW
        self._refine(accuracy * math.sqrt(min(1.0, lightest)), goal=_MARGIN)

    def solve(self, options: DescentOptions, plan: Plan) -> Slopes:
        problem = self._problem(options)
        if self._terms_are_distinct(problem):
            found = self._slopes(problem, options, plan)
            residual_error = self._errors @ np.abs(self._mixture(found.run.line.slopes, 1.0))
            if found.run.certificate.converged and residual_error <= _MARGIN * math.sqrt(found.run.squares):
                return found

        self._refine(0.0, goal=_ALL_DIGITS)
        problem = self._problem(options)
        assert problem.rows is not None
        summary, scaling = rooted(problem.summary, problem.rows), problem.scaling
        if aliases := self._aliases(summary, scaling, plan):
            for alias in aliases:
                self.columns[alias.index - 1].clear()
            problem = self._problem(options)
        found = self._slopes(problem, options, plan)
        aliases = [alias for alias in aliases if alias.index < found.problem.size]  # an instrument is no term
        summary = found.stages.second_summary(summary) if found.stages else summary
        return replace(found, scaling=scaling, aliases=aliases, with_aliases=summary)

    def _mixture(self, terms: Floats, target: float) -> Floats:
        """A share for each column, and so 0 for any instruments."""
        return np.concatenate([terms, np.zeros(self._block.width - len(terms)), [target]])

    def effects_of(self, terms: Floats, target: float) -> list[Floats]:
        """For each key, the effects of this mixture of the terms and the target."""
        shares = self._mixture(terms, target)
        totals = [np.zeros_like(own) for own in self.columns[0].effects]
        for share, column in zip(shares, self.columns, strict=True):
            for total, own in zip(totals, column.effects, strict=True):
                total += share * own
        return [totals[place] for place in self._places]

    def components(self, first: int, second: int) -> tuple[Indexes, ...]:
        """The connected component of each level of these two keys."""
        first, second = self._places[first], self._places[second]
        elimination = self._structure.elimination
        if elimination.has_full_rank:
            return tuple(np.zeros(elimination.keys[place].size, dtype=np.int64) for place in (first, second))
        graph = elimination.graphs[min(first, second), max(first, second)]
        return (graph.row_components, graph.components) if first < second else (graph.components, graph.row_components)

    def null_effects(self) -> list[Floats] | None:
        """Effects that add up to zero in every row, and so could be added to any fit's. None if only pairs relate.

        They are random effects, less those that the descent finds for their sum. That mixes every relation there is.
        """
        if self._only_pairs:
            return None
        keys = self._structure.elimination.keys
        drawn = [uniform(np.arange(key.size), place) - 0.5 for place, key in enumerate(keys)]
        sums = np.concatenate([total for _, total in summed(keys, drawn)])
        column = self._structure.column(sums, sums)
        for _ in range(_ROUNDS):
            self._structure.improve([column], 0.0)
            if (left := largest_size(sums)) < _NULL_ROUNDING / _NULL_SIZE:
                break
        size = _NULL_ROUNDING / max(left, _NULL_ROUNDING / _NULL_SIZE)
        return [size * (drawn[place] - column.effects[place]) for place in self._places]

    def _refine(self, accuracy: float, goal: float) -> None:
        """Until each column's error is below the share `goal` of what is left of it, or stops shrinking tenfold."""
        before = np.full(len(self.columns), math.inf)
        for _ in range(_ROUNDS):
            errors = self._errors
            unsettled = list(compress(self.columns, (errors > goal * self._norms) & (errors <= before / 10)))
            if not unsettled:
                return
            before = errors
            self.demeaning.improve(unsettled, accuracy)
            for column in compress(self.columns, self._norms <= self._roundings):
                column.clear()  # the effects determine it

    def _problem(self, options: DescentOptions) -> SummaryProblem:
        """Half the tolerance is left for the demeaning."""
        rows = LocalStream[Block](items=list(self._block.spans(_SPAN_ROWS)), threads=self._threads)
        origin = np.zeros(len(self.columns))  # which is the mean of a demeaned column
        summary = rows.map(partial(summarize_around, center=origin)).reduce(Summary.merge)
        if (weights := self._block.weights) is not None:
            summary = replace(summary, log_weights=float(np.log(weights).sum()))
        tolerance = (options.tolerance or SQUARED.tolerance) / 2
        return SummaryProblem(summary, rows, intercept=False, requested_tolerance=tolerance, whole=self._block)

    @property
    def _errors(self) -> Floats:
        return np.array([column.error for column in self.columns])

    @property
    def _norms(self) -> Floats:
        return np.array([column.norm for column in self.columns])

    def _shares(self, amounts: Floats) -> Floats:
        """Of what is left of each column, with a 0 in front for the intercept."""
        return np.append(0.0, amounts / [column.norm or math.inf for column in self.columns])

    def _terms_are_distinct(self, problem: SummaryProblem) -> bool:
        """Whether no combination of them could be mere error, or the rounding of the numbers that they came from."""
        design = problem.design
        if design.aliases or design.hessian.row_space or (factor := design.factor) is None:
            return False
        return bool(self._shares(self._errors + self._roundings)[factor.chosen] @ factor.row_lengths <= _MARGIN)

    def _aliases(self, summary: Summary, scaling: Scaling, plan: Plan) -> list[Alias]:
        hessian = SummaryObjective.of(summary, scaling).hessian
        assert hessian.root is not None
        terms = plan.precedence
        if plan.stage_terms:  # an instrument that equals an endogenous term is perfect, and no alias
            exogenous, _, instruments = plan.stages
            terms = np.append(terms[terms < len(exogenous)], instruments)
        doubts = np.minimum(self._shares(self._errors), _GREATEST_DOUBT) + self._shares(self._roundings)
        # Rank is judged as for columns so far from zero that their rounding is as large as these doubts.
        doubted = replace(scaling, x_center=doubts[1:TARGET] / OWN_ROUNDING * scaling.x_scale)
        return find_aliases(hessian.root, hessian.sizes, doubted, np.append(0, terms[~scaling.constant[terms]] + 1))

    def _slopes(self, problem: SummaryProblem, options: DescentOptions, plan: Plan) -> Slopes:
        errors, tolerance = self._shares(self._errors), 2 * problem.tolerance
        if plan.stage_terms:
            stages = TwoStages(replace(problem, requested_tolerance=tolerance), plan, options.cost, errors.sum())
            return Slopes(stages.second.problem, stages.second.run, problem.scaling, problem.total_squares, stages)
        run = run_automatic(problem, options.cost)
        if (factor := problem.design.factor) is not None:
            certificate = slopes_certificate(
                replace(run.certificate, tolerance=tolerance),
                factor,
                run.optimum.point,
                errors,
                rounded=np.array([False, *(not column.quantum for column in self.columns)]),
                rows=len(self._block),
                proved=self.demeaning.proved,
            )
            failure = None if certificate.converged else self._failure(certificate)
            run = replace(run, certificate=certificate, failure=failure)
        return Slopes(problem, run, problem.scaling, problem.total_squares, None)

    def _failure(self, certificate: Certificate) -> str:
        reached = f"is {certificate.reported:.2g}" if math.isfinite(certificate.error) else "could not be established"
        happened = f"Not converged: the error of the slopes {reached}, and the tolerance is {certificate.tolerance:g}."
        if certificate.error <= 1e-12:
            why = "Rounding in float64 allows no better.\nUse"
        elif self.demeaning.elimination.has_light_rows:
            why = "Some rows weigh so little that they are lost beside the others.\nLeave those out, or use"
        elif self._shares(self._errors).max() > _ACCURACY:
            why = "The effects stopped improving, as their levels are barely connected.\nAbsorb fewer columns, or use"
        else:
            why = (
                "What the effects leave of the terms is too nearly collinear to be told apart that finely.\n"
                "Leave some terms out, subtract a typical value before taking powers, or use"
            )
        return f"{happened}\n{why} a larger {option('tolerance')}."
