"""The steps of a fit by group: gather the rows, let the groups descend together, and fit the rest one by one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from gradfit.descent.losses import SQUARED
from gradfit.errors import InputError
from gradfit.fitting.absorbing import check_width
from gradfit.fitting.assess import assess
from gradfit.fitting.steps import fit_model
from gradfit.inference.figures import Quality
from gradfit.messages import Note, counted, quoted
from gradfit.model.extrapolation import reach_of
from gradfit.model.groups import Groups
from gradfit.model.model import Criterion, Descent, KeptSummary, Model
from gradfit.objectives.scaling import Line
from gradfit.options import Options
from gradfit.passes.block import Block
from gradfit.passes.groups import GroupedRows
from gradfit.passes.stream import Stream
from gradfit.passes.threads import blas_threads
from gradfit.records import replace
from gradfit.solvers.groups import StackedFits, Tile, descend_together
from gradfit.solvers.posing import checked_summary
from gradfit.sources.levels import KeyedRows
from gradfit.sources.source import FoldSummaries, Prepared, Source, Spare, in_memory
from gradfit.sources.splits import ONE_FOLD, Folds, Select
from gradfit.terms.columns import Columns
from gradfit.terms.plan import Plan


def fit_groups(source: Source, options: Options) -> tuple[Groups, list[Tile]]:
    prepared = source.prepare(repeatedly=True)
    moments, plan = checked_summary(prepared).moments, prepared.plan
    check_width(prepared, "by")
    rows = KeyedRows.of(source, prepared)
    key, levels = rows.levels(plan.by)
    grouped, tolerance = GroupedRows.of(rows.block, key), options.descent.tolerance or SQUARED.tolerance
    with blas_threads(1):
        tiles = descend_together(grouped, tolerance, rows.threads) if _can_stack(plan, options) else []
    stack = StackedFits.joined([tile.fits for tile in tiles], plan.width)

    left = np.ones(key.size, dtype=bool)
    left[stack.groups.astype(np.int64)] = False
    own = replace(plan, by=())
    found = {group: _fit_apart(grouped, group, own, source.weights, options) for group in np.flatnonzero(left).tolist()}
    failures = {group: why for group, why in found.items() if isinstance(why, str)}
    if len(failures) == key.size:
        raise InputError(f"No group can be fitted. The first is {quoted(levels.spelled(0))}: {failures[0]}")

    assert prepared.summaries is not None and prepared.summaries.sample is not None
    read, used = prepared.passed_over + prepared.rows_read, len(rows.block) - int(key.counts[[*failures]].sum())
    shared = Model(
        Line(0.0, np.zeros(plan.width), np.zeros(plan.width), 0.0),
        Quality(read, used, None, True, None, False, source.weights is not None),
        Descent(
            "converged",
            "auto",
            "summary",
            0,
            None,
            cast(Any, options.descent.cost),
            None,
            "bound",
            tolerance,
            None,
            None,
            True,
            None,
        ),
        Criterion(SQUARED.name, None, None, 0.0, 0.0, "standard", False, (), None),
        plan,
        (*prepared.notes, *rows.notes),
        reach=reach_of(plan, moments, prepared.summaries.sample.drawn),
    )
    apart = {group: model for group, model in found.items() if isinstance(model, Model)}
    groups = Groups(shared, levels, key.counts.astype(float), options.evaluation.confidence, stack, apart, failures)
    return replace(groups, shared=replace(shared, notes=(*shared.notes, *_notes(groups)))), tiles


def _can_stack(plan: Plan, options: Options) -> bool:
    evaluation, objective = options.evaluation, options.objective
    plain = objective.loss_class.quadratic and not objective.penalized and plan.intercept
    extras = evaluation.std_errors != "classical" or evaluation.diagnostics or evaluation.keep_summary
    return plain and not extras and options.descent.automatic and options.descent.start is None


@dataclass
class _Group(Source):
    """One group's rows, already encoded by the whole table's plan."""

    plan: Plan
    block: Block
    weights: str | None

    def count(self) -> int:
        return len(self.block)

    def prepare(
        self,
        select: Select = (),
        folds: Folds = ONE_FOLD,
        repeatedly: bool = False,
        spare: Spare = None,
        needs_summary: bool = False,
    ) -> Prepared:
        summaries = FoldSummaries.of(self.block, folds, matrix_free=False, sample=True)
        return Prepared(self.plan, in_memory(self.block, 1), summaries, len(self.block), [], self.block)

    def spans(self, most: int) -> Stream[Columns]:
        raise NotImplementedError("Only validation reads columns again, and it is refused with groups.")


def _fit_apart(grouped: GroupedRows, group: int, plan: Plan, weights: str | None, options: Options) -> Model | str:
    """The group's model, or why it has none."""
    rows, needed = int(grouped.counts[group]), plan.width + plan.intercept
    # A penalty settles what the rows leave open, and a group needs no coefficient for a level that it lacks.
    if rows < 2 or (rows < needed and not (options.objective.penalized or plan.levels)):
        return _too_few(rows, needed)
    block = grouped.rows_of(group)
    try:
        fitted, _, failure = fit_model(_Group(plan, block, weights), options, for_report=False)
        model = fitted if isinstance(fitted, Model) else assess(fitted)
    except InputError as error:
        return str(error)
    if any(note.code == "minimum-norm" for note in model.notes):
        return _too_few(rows, needed)
    if failure is not None:
        return failure.replace("\n", " ")
    return replace(model, notes=(*model.notes, *_lacking_baselines(model, block))) if model.relations else model


def _lacking_baselines(model: Model, block: Block) -> Iterator[Note]:
    """Without the baseline, a level's coefficient keeps its name but is not comparable with other groups'."""
    plan = model.plan
    for term, start, width in zip(plan.terms, plan.starts, plan.widths, strict=True):
        if len(term) > 1 or term[0].kind != "category":
            continue
        counts = block.x[:, start : start + width].sum(axis=0)
        stand_ins = start + np.flatnonzero((counts > 0) & (model.line.slopes[start : start + width] == 0))
        if counts.sum() == len(block) and len(stand_ins):
            baseline = quoted(f"{term[0].of}[{plan.levels[str(term[0].of)][0]}]")
            instead = quoted(plan.names[stand_ins[-1]])
            message = f"No row has the baseline {baseline}, so this group's levels are measured against {instead}."
            yield Note("lacks-baseline", message, warn=True)


def _too_few(rows: int, needed: int) -> str:
    return f"It has {counted(rows, 'row')}, too few for {counted(needed, 'coefficient')}."


def _notes(groups: Groups) -> Iterator[Note]:
    partial = {group: why for group, why in groups.problems.items() if group not in groups.failures}
    for code, what, reasons in (
        ("groups-unfitted", "no fit", groups.failures),
        ("groups-collinear", "a term left out", partial),
    ):
        if reasons:
            first, verb = min(reasons), "has" if len(reasons) == 1 else "have"
            count = f"{len(reasons):,} of {counted(len(groups.levels), 'group')} {verb} {what}"
            yield Note(
                code, f"{count}. The first is {quoted(groups.levels.spelled(first))}: {reasons[first]}", warn=True
            )


def with_summary(model: Model, tiles: list[Tile], place: int) -> Model:
    """The model of the group at this place in the stack, with what tests, intervals and updates need."""
    for tile in tiles:
        if place < len(tile.kept):
            break
        place -= len(tile.kept)
    assert model.inference is not None and model.inference.residual_sd is not None
    at = int(tile.kept[place])
    summary, root = tile.summaries.summary(at), np.eye(model.plan.width + 1)
    summary = summary.moved(summary.moments.mean_with())
    root[1:, 1:] = np.linalg.cholesky(tile.inverses[at])
    root *= model.inference.residual_sd / math.sqrt(summary.weight)
    return replace(model, kept=KeptSummary(summary, tile.scales[at], root, {}, model.quality.weighted))
