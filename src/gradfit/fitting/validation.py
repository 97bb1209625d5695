"""Scoring on rows that the fit did not see: a holdout, folds, and the search for a penalty's strength."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from gradfit.arrays import Mask
from gradfit.errors import ConvergenceError, InputError
from gradfit.fitting.fit import rest_of
from gradfit.messages import Note, counted, option
from gradfit.model.model import Model, Score
from gradfit.model.relations import relations_of, undetermined
from gradfit.model.score import Errors, Scored, score_block, score_columns, score_of
from gradfit.model.unseen import averaging_model
from gradfit.options import DescentOptions, Options
from gradfit.passes.block import Block
from gradfit.passes.keys import Key
from gradfit.passes.moments import Moments
from gradfit.passes.stream import merge_pairwise
from gradfit.passes.summary import Summary
from gradfit.records import replace
from gradfit.routes import Job
from gradfit.solvers.inputs import problem_for, with_own_intercept
from gradfit.solvers.path import PenaltyPath, search
from gradfit.solvers.problems import Problem
from gradfit.solvers.solve import descending, solve
from gradfit.sources.encoder import Encoder
from gradfit.sources.source import Prepared, Source, in_memory, merge_summaries
from gradfit.sources.splits import Clusters, Folds, Holdout, Periods, Select, select_rows
from gradfit.terms.columns import Columns
from gradfit.terms.levels import level_codes

_SEARCH_FOLDS = 5
_RARE = 50  # a level with more rows than this does not fall into one fold alone, unless it is in one cluster


def splits_for(source: Source, options: Options) -> tuple[Holdout | None, Folds]:
    evaluation, seed = options.evaluation, options.descent.seed
    count = evaluation.folds or (_SEARCH_FOLDS if options.objective.searched else 1)
    if evaluation.holdout is None and count == 1:
        return None, Folds()
    if not source.local:
        source.count()
    clusters = None if evaluation.cluster is None else source.clusters()
    periods = None
    if source.timeline is not None:
        key = Key.of(source.timeline.periods)[0]
        periods = Periods(key.codes, key.counts)
    holdout = None
    if evaluation.holdout is not None:
        size, last = evaluation.holdout
        holdout = _holdout(source.count(), size, None if last else seed, periods if last and periods else clusters)
    if count == 1 or (units := periods or clusters) is None:
        return holdout, Folds(count, seed)

    left = len(units.sizes) - (holdout.count if holdout and holdout.clusters is units else 0)
    most = left - bool(periods)
    if most < (evaluation.folds or 2):
        fewer = f"Use {option('folds', most)}, or leave" if most > 1 else "Leave"
        raise InputError(
            f"Folds keep {_unit(units)}s whole, and {counted(left, _unit(units))} cannot fill {count} of them. "
            f"{fewer} out {option('time' if periods else 'cluster')}."
        )
    count = min(count, most)
    return holdout, Folds(count + 1, seed, periods, left) if periods else Folds(count, seed, clusters)


def _unit(units: Clusters | Periods | None) -> str:
    return "row" if units is None else "cluster" if isinstance(units, Clusters) else "period"


def _holdout(rows: int, size: float, seed: int | None, units: Clusters | Periods | None) -> Holdout:
    """Without a seed it is of the last rows."""
    among = rows if units is None else len(units.sizes)
    held = int(size) if size >= 1 else max(1, round(size * (rows if seed is None else among)))
    if units is not None and seed is None:
        held = units.covering(held)
    if among - held < 2:
        left = counted(among, _unit(units))
        raise InputError(f"{option('holdout')} takes {held:,} of {left}, and leaves too few to fit.")
    return Holdout(held, among, seed, units)


def split_notes(holdout: Holdout | None, folds: Folds) -> Iterator[Note]:
    held = None if holdout is None else holdout.clusters
    for units in {_unit(units): units for units in (held, folds.clusters) if units is not None}.values():
        words = [f"Validation kept each {_unit(units)} whole."]
        if holdout is not None and held is units:
            last = "the last " * isinstance(units, Periods)
            words.append(f"The holdout is {last}{holdout.count:,} of {counted(holdout.among, _unit(units))}.")
        if folds.forward and folds.clusters is units:
            words.append("The folds ran forward: each was scored by the fit on the periods before it.")
        yield Note(f"whole-{_unit(units)}s", " ".join(words))


def score(source: Source, model: Model, averaging: bool) -> Score:
    """With `averaging`, a new level is given its category's mean effect."""
    return score_of(model, _scored(source, model, (), averaging))


def _scored(source: Source, model: Model, select: Select, averaging: bool) -> Scored:
    model = averaging_model(model) if averaging else model
    of = partial(score_columns, model=model, weights=source.weights, averaging=averaging)
    scored = source.selected(model.plan, select).map(of).fold(Scored.merge) or Scored()
    if not scored.finite:
        source.check_finite()
    return scored


def held_out(source: Source, training: Prepared, model: Model, select: Select) -> Scored:
    """Leaving the hardest rows unscored would flatter the model, so a new level or a first gap gets a mean."""
    plan = training.plan
    if plan.missing == "fill":
        plan = replace(plan, fills={name: total / count for name, (count, total) in training.observed.items()})
    relations = model.relations if model.objective.is_likelihood else ()  # rows like separated ones have no mean
    model = replace(model, plan=plan, level_counts=training.level_counts, relations=relations, kept=None)
    return _scored(source, model, select, averaging=True)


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
        # Copying the rows out once saves choosing them again in each of many passes.
        copied = problem.shape.small or problem.route != "summary"
        if problem.whole is None or not copied or (whole := chosen(problem.whole)) is None:
            return replace(problem, summary=summary, rows=prepared.rows.map(chosen), whole=None)
        return replace(problem, summary=summary, rows=in_memory(whole, prepared.rows.threads), whole=whole)

    for fold, part in enumerate(parts):
        others = earlier if folds.forward else merge_summaries([earlier, later.pop()])
        if part is not None and others is not None:
            yield fold, subset(others, fold, False), subset(part, fold, True)
        earlier = merge_summaries([earlier, part])


def search_strength(problem: Problem, prepared: Prepared, folds: Folds) -> PenaltyPath:
    with descending(problem):
        return search(problem, ((training, held) for _, training, held in _splits(problem, prepared, folds)))


def _refitted(model: Model, problem: Problem, descent: DescentOptions, fold: int) -> Model:
    """Enough of a fold's model to score with."""
    if (run := solve(problem, descent)).failure is not None:
        raise ConvergenceError(f"Without fold {fold + 1}: {run.failure}")
    relations = () if run.separation is None else relations_of(rest_of(problem, run))
    return replace(model, line=run.line, relations=relations, kept=None)


def cross_validate(
    source: Source, problem: Problem, prepared: Prepared, model: Model, select: Select, folds: Folds, options: Options
) -> Score:
    """Pooled over the folds. A fold is fitted from the rows only if the others would lead to another plan."""
    plan, parts, models = prepared.plan, [], {}
    apart = _folds_with_own_levels(source, prepared, select, folds)
    rows = 0
    for fold, training, held in _splits(problem, prepared, folds):
        rows += held.summary.rows
        if plan.missing == "fill" or plan.has_splines or fold in apart or not isinstance(held.summary, Summary):
            own = source.prepare(select + folds.select(fold, False), job=Job.of(options, prefers_summary=True))
            descent = replace(options.descent, start=None) if own.plan.names != plan.names else options.descent
            refitted = _refitted(model, problem_for(with_own_intercept(own, options), options), descent, fold)
            parts.append(held_out(source, own, refitted, select + folds.select(fold, True)))
        elif isinstance(plan.target, str) and plan.offset is None and not model.objective.is_likelihood:
            errors = Errors.from_summary(held.summary, _refitted(model, training, options.descent, fold).line)
            parts.append(Scored(modelled=errors, own=errors))
        else:  # these errors are not in the summary
            models[fold] = _refitted(model, training, options.descent, fold)
    if models:
        of = partial(_scored_by_fold, models=models, folds=folds)
        parts.append(prepared.rows.map(of).reduce(Scored.merge))
    pooled = replace(merge_pairwise(parts, Scored.merge) or Scored(), rows=rows)
    return replace(score_of(model, pooled), mae=None)


def _scored_by_fold(block: Block, models: dict[int, Model], folds: Folds) -> Scored | None:
    numbers = folds.of(block)
    held = ((model, block.where(numbers == fold)) for fold, model in models.items())
    parts = (score_block(own, model, undetermined(model, own.x)) for model, own in held if own)
    return merge_pairwise(parts, Scored.merge)


def _folds_with_own_levels(source: Source, prepared: Prepared, select: Select, folds: Folds) -> set[int]:
    """The folds whose fit never sees some level: they hold all its rows or, going forward, none came before."""
    rare = [name for name, rows in prepared.level_counts.items() if min(rows) <= _RARE or folds.clusters is not None]
    if not rare:
        return set()
    of = partial(_levels_by_fold, encoder=Encoder(prepared.plan, source.weights), names=rare, folds=folds)
    present = source.selected(None, select).map(of).reduce(np.logical_or)
    if folds.forward:
        return set(range(present.argmax(axis=1).max() + 1))
    return set(present[present.sum(axis=1) == 1].argmax(axis=1).tolist())


def _levels_by_fold(columns: Columns, encoder: Encoder, names: list[str], folds: Folds) -> Mask:
    """For each level of these categories, whether each fold has it."""
    columns, plan, present = encoder.usable(columns), encoder.plan, []
    for name in names:
        present.append(np.zeros((len(plan.levels[name]), folds.count), dtype=bool))
        present[-1][level_codes(plan, name, columns), folds.of(columns)] = True
    return np.concatenate(present)
