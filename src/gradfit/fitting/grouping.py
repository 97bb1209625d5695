"""The steps of a fit by group: gather the rows, let the groups descend together, and fit the rest one by one."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.fitting.absorbing import check_width
from gradfit.fitting.assess import assess, kept_summary
from gradfit.fitting.fit import Account, Fit, rest_of
from gradfit.fitting.targets import check_targets
from gradfit.inference.figures import Quality
from gradfit.messages import Note, counted, quoted
from gradfit.model.extrapolation import reach_of
from gradfit.model.groups import Groups
from gradfit.model.model import Model
from gradfit.objectives.scaling import Line
from gradfit.options import Options
from gradfit.passes.block import joined
from gradfit.passes.groups import GroupedRows
from gradfit.passes.root import square_root
from gradfit.passes.stream import LocalStream
from gradfit.passes.threads import blas_threads
from gradfit.records import replace
from gradfit.solvers.groups import StackedFits, Tile, descend_together
from gradfit.solvers.inputs import problem_for, with_own_intercept
from gradfit.solvers.solve import solve
from gradfit.sources.encoder import Encoder
from gradfit.sources.source import FoldSummaries, Prepared, Source, in_memory
from gradfit.sources.splits import ONE_FOLD
from gradfit.terms.extents import Extent
from gradfit.terms.matrix import dense
from gradfit.terms.plan import Factor, Plan


class Accounts(Struct, frozen=True):
    """What an `Account` holds, with a row for each group."""

    whole: Account
    extremes: Floats
    level_counts: dict[str, Floats]
    extents: dict[str, Floats]

    @classmethod
    def of(cls, source: Source, plan: Plan, grouped: GroupedRows, whole: Account) -> "Accounts":
        """What the terms do not show takes a design of its own: each level, and each feature that is no term."""
        hidden = [name for name in whole.extents if name in plan.measured and name not in plan.bare]
        factors = [
            *(Factor(plan.measured[name]) for name in hidden),
            *(Factor(plan.groupings[name], "all-levels") for name in plan.levels),
        ]
        extremes = grouped.extremes(grouped.block.x, plan.numeric_places)
        if not factors:
            return cls(whole, extremes, {}, {})
        fills = {name: whole.extents[name].mean for name in hidden} | plan.fills
        plan = replace(plan, terms=tuple((factor,) for factor in factors), fills=fills)
        blocks = source.selected(plan, ()).map(Encoder(plan, source.weights).for_fitting)
        assert isinstance(blocks, LocalStream)
        block = joined(list(blocks))
        block = block.take(np.searchsorted(block.numbers, grouped.block.numbers))
        x = dense(block.x)
        counts = np.split(grouped.sums(x), plan.starts[len(hidden) :], axis=1)[1:]
        weight, extents = grouped.sums(block.weighted(np.ones(len(block)))), {}
        for place, name in enumerate(hidden):
            means = grouped.sums(block.weighted(x[:, place])) / weight
            extents[name] = np.column_stack([weight, means, grouped.extremes(x, [place])[:, :, 0]])
        return cls(whole, extremes, dict(zip(plan.levels, counts, strict=True)), extents)

    def of_group(self, group: int) -> Account:
        return replace(
            self.whole,
            level_counts={name: tuple(map(int, rows[group])) for name, rows in self.level_counts.items()},
            extents={name: Extent(*rows[group].tolist()) for name, rows in self.extents.items()},
            extremes=self.extremes[group],
        )


class Summaries(Struct, frozen=True):
    """What the groups in the stack need for tests, intervals and updates. It is not saved."""

    tiles: list[Tile]
    accounts: Accounts

    def added_to(self, model: Model, group: int, place: int) -> Model:
        """For the group at this place in the stack."""
        for tile in self.tiles:
            if place < len(tile.kept):
                break
            place -= len(tile.kept)
        at = int(tile.kept[place])
        root = None if model.inference is None else square_root(tile.covariances[at]).T
        account = self.accounts.of_group(group)
        return replace(model, kept=kept_summary(tile.summaries.summary(at), tile.scales[at], root, model.plan, account))


def fit_groups(source: Source, options: Options) -> tuple[Groups, Summaries]:
    prepared = source.prepare(repeatedly=True)
    check_width(prepared, "by")
    check_targets(source, prepared.plan, problem_for(prepared, options))
    plan, (block, rows) = prepared.plan, prepared.keyed()
    key, levels = rows.levels(plan.by)
    grouped, whole = GroupedRows.of(block, key, rows.threads), Account.of(source, prepared)
    baselines = tuple(note for note in whole.notes if note.code == "baselines")
    accounts = Accounts.of(source, plan, grouped, replace(whole, rows_read=0, notes=baselines, sample=None))
    with blas_threads(1):
        tiles = descend_together(grouped, plan.intercept, options, rows.threads)
    stack = StackedFits.joined([tile.fits for tile in tiles], plan.width)

    alone, stacked = partial(_fit_alone, grouped, accounts, replace(plan, by=()), options), stack.groups.astype(int)
    found = {group: alone(group) for group in np.delete(np.arange(key.size), stacked).tolist()}
    failures = {group: why for group, why in found.items() if isinstance(why, str)}
    apart = {group: model for group, model in found.items() if isinstance(model, Model)}
    # The options decide the same for every group, so one ordinary fit says what the stack's have in common.
    example = alone(stacked[0]) if len(stacked) else next(iter(apart.values()), failures.get(0, ""))
    if isinstance(example, str):
        raise InputError(f"No group can be fitted. The first is {quoted(levels.spelled(0))}: {example}")

    used = int(key.counts[stacked].sum()) + sum(model.quality.rows_used for model in apart.values())
    quality = Quality(whole.rows_read, used, None, plan.intercept, None, False, whole.weighted)
    no_line = Line(0.0, np.zeros(plan.width), np.zeros(plan.width), 0.0)
    classes = (note for note in example.notes if note.code == "classes")
    shared = Model(no_line, quality, example.descent, example.objective, plan, (*whole.notes, *classes))
    groups = Groups(
        shared,
        levels,
        key.counts.astype(float),
        options.evaluation.confidence,
        stack,
        apart,
        failures,
        None if example.inference is None else example.inference.kind,
        tuple(note for note in example.notes if len(stacked) and note.code != "binary-target"),
        reach_of(accounts.extremes),
        accounts.level_counts,
    )
    return replace(groups, shared=replace(shared, notes=(*shared.notes, *_notes(groups)))), Summaries(tiles, accounts)


def _fit_alone(grouped: GroupedRows, accounts: Accounts, plan: Plan, options: Options, group: int) -> Model | str:
    """The group's model, or why it has none."""
    rows, needed = int(grouped.counts[group]), plan.width + plan.intercept
    too_few = f"It has {counted(rows, 'row')}, too few for {counted(needed, 'coefficient')}."
    # A penalty settles what the rows leave open, and a group needs no coefficient for a level that it lacks.
    if rows < 2 or (rows < needed and not (options.objective.penalized or plan.levels)):
        return too_few
    block = grouped.rows_of(group)
    summaries = FoldSummaries.of(block, ONE_FOLD, matrix_free=False, sample=False)
    try:
        prepared = with_own_intercept(Prepared(plan, in_memory(block, 1), summaries, rows, [], block), options)
        problem = problem_for(prepared, options)
        run = solve(problem, options.descent)
        account = accounts.of_group(group)
        model = assess(Fit(rest_of(problem, run), run, prepared.plan, options.descent, options.evaluation, account))
    except InputError as error:
        return str(error)
    if any(note.code == "minimum-norm" for note in model.notes):
        return too_few
    return model if run.failure is None else run.failure.replace("\n", " ")


def _notes(groups: Groups) -> Iterator[Note]:
    incomplete = {group: why for group, why in groups.problems.items() if group not in groups.failures}
    for code, what, reasons in (
        ("groups-unfitted", "no fit", groups.failures),
        ("groups-collinear", "a term left out", incomplete),
    ):
        if reasons:
            first, verb = min(reasons), "has" if len(reasons) == 1 else "have"
            count = f"{len(reasons):,} of {counted(len(groups.levels), 'group')} {verb} {what}"
            yield Note(
                code, f"{count}. The first is {quoted(groups.levels.spelled(first))}: {reasons[first]}", warn=True
            )
