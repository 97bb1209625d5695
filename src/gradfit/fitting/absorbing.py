"""The steps of a fit with fixed effects: gather the rows in use, demean, and descend."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from gradfit.arrays import Floats, Indexes
from gradfit.errors import InputError
from gradfit.fitting.fit import Account, Fit
from gradfit.fitting.instruments import instrumented
from gradfit.inference.figures import share_explained
from gradfit.messages import option, quoted
from gradfit.model.absorbed import SLACK, Absorbed, Components, FixedEffects
from gradfit.options import Options
from gradfit.passes.block import Block
from gradfit.passes.keys import Key
from gradfit.passes.moments import Moments
from gradfit.passes.roles import TARGET
from gradfit.passes.sample import uniform
from gradfit.passes.threads import blas_threads
from gradfit.records import replace
from gradfit.routes import SPARSE_SUMMARY_WIDTH
from gradfit.solvers.absorbed import AbsorbedDescent, Slopes
from gradfit.solvers.inputs import checked_summary
from gradfit.sources.levels import Levels
from gradfit.sources.source import Prepared, Source


def fit_absorbed(source: Source, options: Options) -> Fit:
    prepared = source.prepare(repeatedly=True)
    moments, plan = checked_summary(prepared).moments, replace(prepared.plan, intercept=False)
    check_width(prepared, "absorb")
    block, rows = prepared.keyed()
    keys, levels = zip(*map(rows.levels, plan.absorbed), strict=True)
    with blas_threads(1):  # the threads take a column each
        descent = AbsorbedDescent(block, keys, rows.threads, in_place=rows.in_use is not None)
        found = descent.solve(options.descent, plan)
        absorbed = _absorbed(descent, found, keys, levels, moments, rows.singletons)
    fit = Fit(
        found.problem,
        found.run,
        plan,
        options.descent,
        options.evaluation,
        Account.of(source, prepared),
        total_squares=moments.weight * float(moments.spread[TARGET]) ** 2,
        absorbed=absorbed,
        in_clusters=_counted_in_clusters(keys, block, descent.rank),
        absorbed_aliases=found.aliases,
        with_aliases=found.with_aliases,
    )
    return fit if found.stages is None else instrumented(fit, found.stages)


def check_width(prepared: Prepared, name: str) -> None:
    if (plan := prepared.plan).width > SPARSE_SUMMARY_WIDTH:
        largest = max(plan.levels, key=lambda column: len(plan.levels[column]), default=None)
        hint = f" Absorb {quoted(largest)} too." if largest is not None and name == "absorb" else ""
        raise InputError(
            f"{option(name)} takes at most {SPARSE_SUMMARY_WIDTH:,} terms, and the model has {plan.width:,}.{hint}"
        )


def _counted_in_clusters(keys: tuple[Key, ...], block: Block, rank: int) -> int:
    """Effects that are nested in a cluster are paid for by the clusters' own degrees of freedom."""
    ways = [] if block.clusters is None else [np.ascontiguousarray(w) for w in np.atleast_2d(block.clusters.T)]
    return min(rank, 1 + sum(key.size - 1 for key in keys if not any(map(key.nested_in, ways))))


def _absorbed(
    descent: AbsorbedDescent,
    found: Slopes,
    keys: tuple[Key, ...],
    levels: tuple[Levels, ...],
    moments: Moments,
    dropped: int,
) -> Absorbed:
    values = descent.effects_of(-found.run.line.slopes, target=1.0)
    mixture = _left_out_mixture(found, moments)
    null = descent.null_effects()
    components = {pair: descent.components(*pair) for pair in combinations(range(len(keys)), 2)}
    for later in range(1, len(keys)):
        for own in filter(None, (values, null)):
            _move_to_first(own[0], own[later], components[0, later])
    shares: Sequence[Floats | None] = [None] * len(keys)
    null = null if null and max(np.abs(own).max() for own in null) > SLACK / len(keys) else None
    if mixture is not None or null:
        mixture = np.zeros(len(found.run.line.slopes)) if mixture is None else mixture
        shares = descent.effects_of(mixture, target=0.0)
        shares = list(map(np.add, shares, null)) if null else shares
    means = [float(key.counts @ own) / len(key.codes) for key, own in zip(keys, values, strict=True)]
    apart = tuple(
        Components(pair, (numbers[0].astype(float), numbers[1].astype(float)))
        for pair, numbers in components.items()
        if numbers[1].any()
    )
    rows = [key.counts.astype(float) if apart else None for key in keys]
    effects = tuple(map(FixedEffects, levels, values, means, shares, rows))
    within_r_squared = share_explained(found.run.squares, found.total_squares)
    steps = max(column.steps for column in descent.columns)
    preconditioner = descent.demeaning.preconditioner.name if descent.demeaning.elimination.firms else None
    return Absorbed(effects, apart, descent.rank, dropped, within_r_squared, steps, preconditioner, mixture)


def _move_to_first(first: Floats, later: Floats, components: tuple[Indexes, ...]) -> None:
    """Only sums of effects are determined. So the later key's first level in each component is set to 0."""
    references = later[np.unique(components[1], return_index=True)[1]]
    first += references.take(components[0])
    later -= references.take(components[1])


def _left_out_mixture(found: Slopes, moments: Moments) -> Floats | None:
    """One random mixture of the relations by which terms were left out. A row that breaks any of them breaks it."""
    scaling, terms = found.scaling, np.arange(len(found.run.line.slopes))
    if not (scaling.constant[terms].any() or found.aliases):
        return None
    spreads = np.where(moments.spread > 0, moments.spread, 1.0)[terms]
    shares = 1 + uniform(terms, 0)
    mixture = np.where(scaling.constant[terms], shares / spreads, 0.0)
    for alias in found.aliases:
        term, parents = alias.index - 1, alias.parents[1:] - 1
        mixture[term] += shares[term] / scaling.x_scale[term]
        mixture[parents] -= shares[term] * alias.shares[1:] / scaling.x_scale[parents]
    return mixture
