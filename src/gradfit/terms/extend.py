"""Widening a saved plan to cover more rows, and expressing the wider plan's columns in the saved one's."""

import math
import sys
from collections.abc import Mapping

import numpy as np

from gradfit.arrays import Floats
from gradfit.messages import Note
from gradfit.records import replace
from gradfit.terms.expressions import columns_in, evaluate
from gradfit.terms.levels import levels_of
from gradfit.terms.plan import Factor, Plan
from gradfit.terms.planning import fill_for, filled_gaps, with_fills
from gradfit.terms.tally import Tally

Observed = dict[str, tuple[int, float]]  # for each numeric feature, the count and the sum of its cells


def observed_in(tally: Tally, before: Observed | None = None) -> Observed:
    earlier = {name: (before or {}).get(name, (0, 0.0)) for name in tally.sums}
    return {
        name: (n + tally.eligible - tally.gaps[name], total + tally.sums[name]) for name, (n, total) in earlier.items()
    }


def extended(plan: Plan, tally: Tally, observed: Observed) -> tuple[Plan, list[Note]]:
    """The plan with the new rows' levels and gaps. `observed` covers the old rows and the new."""
    levels = {}
    notes: list[Note] = []
    for name, old in plan.levels.items():
        counts = {**tally.labels[name], **dict.fromkeys(old, sys.maxsize)}  # old spellings stay
        levels[name], merged = levels_of(name, counts, plan)
        notes += merged
    # Within a product, the saved cross-products cannot follow a change in the value that fills a gap.
    inputs = ([column for factor in term for column in columns_in(factor.of)] for term in plan.terms)
    fixed = {name for columns in inputs if len(columns) > 1 for name in columns if name in plan.fills}
    numbers = set(plan.numbers)
    fills = {
        name: plan.fills[name] if name in fixed else fill_for(name, total / count, tally, plan)
        for name, (count, total) in observed.items()
        if name in plan.fills or (name in numbers and filled_gaps(tally, name, plan))
    }
    return with_fills(replace(plan, levels=levels), fills), notes


def column_map(old: Plan, new: Plan, center: Floats) -> tuple[Floats, Floats]:
    """A matrix and a center c with [1, new columns − c] = [1, old columns − `center`] @ matrix, on the old rows."""
    size = old.width + 2
    by_factors = {frozenset(factor.key for factor in term): term for term in old.terms}
    places = {key: 1 + place for place, key in enumerate((t, cell) for t in old.terms for cell in old.cells(t))}

    def unit(place: int) -> Floats:
        return np.eye(1, size, place).ravel()

    def column(cell: Mapping[Factor, str | None]) -> Floats:
        """A product of factors at given levels, as a combination of 1 and the old columns."""
        if not cell:
            return unit(0)
        term = by_factors.get(frozenset(cell))
        if term is None or any(level not in old.codes[str(f.of)] for f, level in cell.items() if level is not None):
            return np.zeros(size)
        for factor in term:
            key = factor.key
            if factor.kind == "category" and cell[key] == old.levels[str(factor.of)][0]:  # the baseline is all the rest
                rest = sum((column({**cell, key: level}) for level in old.levels_of(factor)), np.zeros(size))
                return column({other: level for other, level in cell.items() if other != key}) - rest
        result = unit(places[term, tuple(cell[f.key] for f in term)])
        name = columns_in(term[0].of)[0]
        if term[0].kind == "number" and name in old.fills and new.fills[name] != old.fills[name]:
            result += (evaluate(term[0].of, new.fills) - evaluate(term[0].of, old.fills)) * column(
                {Factor(name, "missing"): None}
            )
        return result

    cells = (zip(term, cell, strict=True) for term in new.terms for cell in new.cells(term))
    columns = [column({factor.key: level for factor, level in cell}) for cell in cells]
    matrix = np.column_stack([unit(0), *columns, unit(size - 1)])
    point = np.concatenate([[1.0], center])
    parts = [(point * weights)[weights != 0].tolist() for weights in matrix.T[1:]]
    new_center = np.array([math.fsum(terms) for terms in parts])
    matrix[0, 1:] = [math.fsum([*terms, -total]) for terms, total in zip(parts, new_center, strict=True)]
    return matrix, new_center
