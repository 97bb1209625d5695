"""Scoring on rows that the fit did not see: a holdout, folds, and the search for a penalty's strength."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from gradfit.arrays import Indexes, Mask
from gradfit.descent.path import PenaltyPath, search
from gradfit.descent.problem import Problem, Run
from gradfit.descent.scaling import Line
from gradfit.errors import ConvergenceError, InputError
from gradfit.messages import counted, option
from gradfit.model.model import Model, Score
from gradfit.model.score import Both, Errors, errors_of, merge_both, score_of
from gradfit.options import Options
from gradfit.passes.block import Block
from gradfit.passes.moments import Moments
from gradfit.passes.sample import held_out
from gradfit.passes.stream import merge_pairwise
from gradfit.passes.summary import Summary
from gradfit.solvers.posing import descending, problem_for, solve
from gradfit.sources.source import Folds, Prepared, Select, Source, merge_summaries, select_rows
from gradfit.terms.plan import Plan

Scored = tuple[int, Both | None]


def _side(positions: Indexes, inside: bool, count: int, rows: int, seed: int | None) -> Mask:
    mask = held_out(positions, count, rows, seed)
    return mask if inside else ~mask


def holdout_sides(source: Source, options: Options) -> tuple[Select, Select]:
    """The training rows, and the held-out ones."""
    if options.evaluation.holdout is None:
        return (), ()
    (size, last), rows = options.evaluation.holdout, source.count()
    count = int(size) if size >= 1 else max(1, round(size * rows))
    if rows - count < 2:
        raise InputError(f"{option('holdout')} takes {count:,} of {counted(rows, 'row')}, and leaves too few to fit.")
    side = partial(_side, count=count, rows=rows, seed=None if last else options.descent.seed)
    return (partial(side, inside=False),), (partial(side, inside=True),)


def _scored(encoded: tuple[int, Block | None], plan: Plan, line: Line) -> Scored:
    return encoded[0], None if encoded[1] is None else errors_of(encoded[1], plan, line)


def _merge(first: Scored, second: Scored) -> Scored:
    return first[0] + second[0], merge_pairwise([first[1], second[1]], merge_both)


def _errors(source: Source, plan: Plan, line: Line, select: Select) -> Scored:
    return source.encoded(plan, select).map(partial(_scored, plan=plan, line=line)).fold(_merge) or (0, None)


def score(source: Source, model: Model, select: Select = ()) -> Score:
    rows, errors = _errors(source, model.plan, model.line, select)
    return score_of(model.plan, model.quality.centered, rows, *(errors or (None, None)))


def _splits(problem: Problem, prepared: Prepared, folds: Folds) -> Iterator[tuple[int, Problem, Problem]]:
    """For each fold that has rows: the other folds, and itself. Their summaries are already at hand."""
    assert prepared.summaries is not None
    parts = prepared.summaries.parts
    if problem.summary.rows < max(folds.count, 4):
        raise InputError(f"{counted(problem.summary.rows, 'row')} are too few for {folds.count} {option('folds')}.")
    later: list[Summary | Moments | None] = [None]
    for part in parts[:0:-1]:
        later.append(merge_summaries([part, later[-1]]))
    earlier = None

    def subset(summary: Summary | Moments, fold: int, inside: bool) -> Problem:
        chosen = partial(select_rows, select=folds.select(fold, inside))
        whole = chosen(problem.whole) if problem.whole is not None and problem.small else None
        return replace(problem, summary=summary, rows=prepared.rows.map(chosen), whole=whole)

    for fold, part in enumerate(parts):
        others = merge_summaries([earlier, later.pop()])
        if part is not None and others is not None:
            yield fold, subset(others, fold, False), subset(part, fold, True)
        earlier = merge_summaries([earlier, part])


def search_strength(problem: Problem, prepared: Prepared, folds: Folds) -> PenaltyPath:
    with descending(problem):
        return search(problem, ((training, held) for _, training, held in _splits(problem, prepared, folds)))


def _line(run: Run, fold: int) -> Line:
    if run.failure is not None:
        raise ConvergenceError(f"Without fold {fold + 1}: {run.failure}")
    return run.line


def cross_validate(
    source: Source, problem: Problem, prepared: Prepared, select: Select, folds: Folds, options: Options
) -> Score:
    """Pooled over the folds. A fold is fitted from the rows only if the others would lead to another plan."""
    plan, errors = prepared.plan, []
    apart = source.folds_with_own_levels(prepared, select, folds)
    for fold, training, held in _splits(problem, prepared, folds):
        if isinstance(held.summary, Summary) and plan.missing != "fill" and fold not in apart:
            errors.append(Errors.from_summary(held.summary, _line(solve(training, options.descent), fold)))
            continue
        own = source.prepare(select + folds.select(fold, False))
        descent = replace(options.descent, start=None) if own.plan.names != plan.names else options.descent
        line = _line(solve(problem_for(own, options), descent), fold)
        if (scored := _errors(source, own.plan, line, select + folds.select(fold, True))[1]) is not None:
            errors.append(scored[0])
    pooled = merge_pairwise(errors, Errors.merge)
    return replace(score_of(plan, problem.scaling.centered, problem.summary.rows, pooled), mae=None)
