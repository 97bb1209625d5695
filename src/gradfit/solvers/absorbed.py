"""Least squares with fixed effects. The slopes are those of the demeaned target on the demeaned columns."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes
from gradfit.certificates.certificate import Certificate
from gradfit.certificates.effects import effects_rank, only_pairs_relate, slopes_certificate
from gradfit.certificates.rank import OWN_ROUNDING, Alias, find_aliases
from gradfit.descent.losses import SQUARED
from gradfit.messages import counted, option
from gradfit.objectives.effects.elimination import Elimination
from gradfit.objectives.on_summary import SummaryObjective
from gradfit.passes.block import Block
from gradfit.passes.keys import Key, summed
from gradfit.passes.root import rooted
from gradfit.passes.sample import uniform
from gradfit.passes.stream import in_threads
from gradfit.passes.summary import Summary, summarize
from gradfit.records import replace
from gradfit.solvers.automatic import run_automatic
from gradfit.solvers.demeaning import Column, Demeaning, largest_size
from gradfit.solvers.problem import Problem
from gradfit.solvers.solution import Run
from gradfit.sources.source import in_memory

_ROUNDS = 6
_ACCURACY = 1e-8  # of a demeaned column, in the first round. The slopes get twice as many digits
_FEW_ROWS = 50_000  # on so few, all the digits are cheap; and robust errors, with little to average over, need them
_CLEAR = 1e-4  # what is left of a column, or of the residual, must stand this far above its error
_NULL_SIZE, _NULL_ROUNDING = 1e3, 1e-6  # null effects are drawn this large, unless their sums would then pass this


class Absorption(Struct, frozen=True):
    """`problem` and `run` are of the demeaned columns."""

    problem: Problem
    run: Run
    elimination: Elimination
    places: list[int]  # of the caller's keys, among the elimination's
    columns: list[Column]
    rank: int
    determined: list[int]  # the terms that the effects alone determine
    aliases: list[Alias]  # and those that they determine together with earlier terms
    scales: Floats  # the units of the aliases' shares
    steps: int  # the most that any column took
    preconditioner: str | None

    def effects_of(self, shares: Floats) -> list[Floats]:
        """For each key, the effects of this mixture of the terms and the target."""
        totals = [np.zeros(key.size) for key in self.elimination.keys]
        for column, share in zip(self.columns, shares, strict=True):
            for total, own in zip(totals, column.effects or (), strict=False):
                total += share * own
        return [totals[place] for place in self.places]

    def components(self, first: int, second: int) -> tuple[Indexes, Indexes]:
        """The connected component of each level of these two keys."""
        first, second = self.places[first], self.places[second]
        graph = self.elimination.graphs[min(first, second), max(first, second)]
        return (graph.row_components, graph.components) if first < second else (graph.components, graph.row_components)


class AbsorbedDescent:
    def __init__(
        self, block: Block, keys: Sequence[Key], threads: int, tolerance: float | None, in_place: bool
    ) -> None:
        """`in_place` says that the block is a copy, with its columns' cells together, which may be overwritten."""
        order = sorted(range(len(keys)), key=lambda place: -keys[place].size)
        self._places, keys = [order.index(place) for place in range(len(keys))], [keys[place] for place in order]
        self._threads, self._tolerance = threads, tolerance or SQUARED.tolerance
        self._demeaning = Demeaning(Elimination(keys, block.weights, threads), block.weights, threads)
        self._block = block
        if not (in_place and block.x.dtype == block.y.dtype == np.float64):
            self._block = replace(block, x=np.empty(block.x.shape, order="F"), y=np.empty(len(block)))
        pairs = list(zip([*block.x.T, block.y], [*self._block.x.T, self._block.y], strict=True))
        self._columns = in_threads(lambda pair: self._demeaning.column(*pair), pairs, threads)
        self._sizes = np.sqrt([column.squares for column in self._columns])

    def solve(self, cost: str, precedence: Indexes | None) -> Absorption:
        columns, aliases = self._columns, list[Alias]()
        # An error is measured by weight, so a level of little weight needs a smaller one for its effect to be as good.
        lightest = min(float(weights.min()) for weights in self._demeaning.elimination.level_weights)
        accuracy = _ACCURACY * math.sqrt(min(1.0, lightest * len(self._block) / self._block.weight))
        self._refine(accuracy if len(self._block) > _FEW_ROWS else 0.0, goal=_CLEAR)
        problem = self._problem()
        scales = problem.scaling.x_scale
        run = self._run(problem, cost) if self._is_clear(problem) else None
        if run is None or not run.certificate.converged or not self._residual_is_clear(run):
            self._refine(0.0, goal=1e-13)
            problem = self._problem()
            aliases, scales = self._aliases(problem, precedence), problem.scaling.x_scale
            for alias in aliases:
                _clear_out(columns[alias.index - 1])
            problem = self._problem()
            run = self._run(problem, cost)

        aliased, demeaning = {alias.index - 1 for alias in aliases}, self._demeaning
        determined = [term for term, column in enumerate(columns[:-1]) if not column.squares and term not in aliased]
        steps, name = (
            max(column.steps for column in columns),
            None if demeaning.preconditioner is None else demeaning.preconditioner.name,
        )
        if not run.certificate.converged:
            run = replace(run, failure=self._failure(run.certificate, steps))
        effects = demeaning.elimination, self._places, columns, effects_rank(demeaning.elimination)
        return Absorption(problem, run, *effects, determined, aliases, scales, steps, name)

    def null_effects(self) -> list[Floats] | None:
        """Effects that add up to zero in every row, and so could be added to any fit's. None if only pairs relate.

        They are random effects, less those that the descent finds for their sum. That mixes every relation there is.
        """
        keys = self._demeaning.elimination.keys
        if only_pairs_relate(keys):
            return None
        drawn = [uniform(np.arange(key.size), place) - 0.5 for place, key in enumerate(keys)]
        sums = np.empty(len(self._block))
        for rows, total in summed(keys, drawn):
            sums[rows] = total
        column = self._demeaning.column(sums, sums)
        for _ in range(_ROUNDS):
            self._demeaning.improve([column], 0.0)
            if (left := largest_size(sums)) < _NULL_ROUNDING / _NULL_SIZE:
                break
        assert column.effects is not None
        size = _NULL_ROUNDING / max(left, _NULL_ROUNDING / _NULL_SIZE)
        return [size * (drawn[place] - column.effects[place]) for place in self._places]

    def _refine(self, accuracy: float, goal: float) -> None:
        """Until each column's error is below the share `goal` of what is left of it, or stops shrinking."""
        before = [math.inf] * len(self._columns)
        for _ in range(_ROUNDS):
            unsettled = [
                column
                for column, last in zip(self._columns, before, strict=True)
                if goal * math.sqrt(column.squares) < column.error <= last / 10
            ]
            if not unsettled:
                return
            before = [column.error for column in self._columns]
            self._demeaning.improve(unsettled, accuracy)
            for column, size in zip(self._columns, self._sizes, strict=True):
                if column.effects is not None and math.sqrt(column.squares) <= OWN_ROUNDING * size:
                    _clear_out(column)

    def _problem(self) -> Problem:
        rows = in_memory(self._block, self._threads)
        summary = rows.map(summarize).reduce(Summary.merge)
        return Problem(summary, rows, intercept=False, requested_tolerance=self._tolerance / 2, whole=self._block)

    def _shares(self, amounts: Floats) -> Floats:
        """Of what is left of each column, with a 0 in front for the intercept."""
        left = np.sqrt([column.squares or math.inf for column in self._columns])
        return np.append(0.0, amounts / left)

    @property
    def _errors(self) -> Floats:
        return np.array([column.error for column in self._columns])

    @property
    def _doubts(self) -> Floats:
        """How much of each demeaned column may be error, or the rounding of the numbers that it came from."""
        return self._shares(self._errors + OWN_ROUNDING * self._sizes)

    def _is_clear(self, problem: Problem) -> bool:
        """Whether no combination of the columns could be mere error."""
        design = problem.design
        if design is None or design.aliases or design.hessian.row_space or (factor := design.factor) is None:
            return False
        return bool(self._doubts.take(factor.chosen).dot(factor.row_lengths) <= _CLEAR)

    def _residual_is_clear(self, run: Run) -> bool:
        return bool(self._errors.dot(np.append(np.abs(run.line.slopes), 1.0)) <= _CLEAR * math.sqrt(run.squares))

    def _aliases(self, problem: Problem, precedence: Indexes | None) -> list[Alias]:
        assert isinstance(problem.summary, Summary) and problem.rows is not None
        scaling = problem.scaling
        hessian = SummaryObjective.of(rooted(problem.summary, problem.rows), scaling).hessian
        assert hessian.root is not None
        terms = np.arange(problem.size - 1) if precedence is None else precedence
        # Rank is judged as for columns so far from zero that their rounding is as large as these doubts.
        doubted = replace(scaling, x_center=self._doubts[1:-1] / OWN_ROUNDING * scaling.x_scale)
        return find_aliases(hessian.root, hessian.sizes, doubted, np.append(0, terms[~scaling.constant[terms]] + 1))

    def _run(self, problem: Problem, cost: str) -> Run:
        run = run_automatic(problem, cost)
        found = replace(run.certificate, tolerance=self._tolerance)
        if problem.design is None or (factor := problem.design.factor) is None:
            return run
        point, errors = run.optimum.point, self._shares(self._errors)
        residual, rounded = math.sqrt(2 * point.cost), np.array([False, *(not c.quantum for c in self._columns)])
        certificate = slopes_certificate(
            found, factor, point.theta, errors, rounded, residual, len(self._block), self._demeaning.proved
        )
        return replace(run, certificate=certificate, failure=None)

    def _failure(self, certificate: Certificate, steps: int) -> str:
        reached = f"is {certificate.reported:.2g}" if math.isfinite(certificate.error) else "could not be established"
        why, remedy = "Rounding in float64 allows no better", "Use"
        if self._shares(self._errors).max() > _ACCURACY:
            why = f"The effects stopped improving after {counted(steps, 'step')}, as their levels are barely connected"
            remedy = "Absorb fewer columns, or use"
        elif certificate.error > 1e-12:
            why = "What the effects leave of the terms is too nearly collinear to be told apart that finely"
            remedy = "Leave some terms out, subtract a typical value before taking powers, or use"
        happened = f"Not converged: the error of the slopes {reached}, and the tolerance is {self._tolerance:g}."
        return f"{happened}\n{why}.\n{remedy} a larger {option('tolerance')}."


def _clear_out(column: Column) -> None:
    column.demeaned[:], column.squares, column.error = 0.0, 0.0, 0.0
