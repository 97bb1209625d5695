"""What can be shown of absorbed effects: how many they are, and how far their error can move the slopes.

A demeaned column is z̃ = z* + De, where z* is exactly orthogonal to the dummies D, and e is the error of its effects.
Call ε = ‖De‖ its error. The products of two columns are then off by no more than εᵢεⱼ: the errors enter only squared.
"""

import math
from collections.abc import Sequence

import numpy as np

from gradfit.arrays import UNIT, Floats, Mask, Matrix, length
from gradfit.certificates.certificate import Certificate
from gradfit.descent.loop import Point
from gradfit.objectives.effects.elimination import Elimination, joined, light_below
from gradfit.objectives.effects.graph import Graph
from gradfit.objectives.effects.whitening import whitening
from gradfit.objectives.factor import InverseFactor
from gradfit.passes.keys import Key, combined, cross_table

_EXACT_RANK_LEVELS = 400
_WORKERS_FOR_A_LEVEL = 20  # of the smallest key, in the sample that looks for relations
_CELL_ROUNDING = 2 * UNIT


def effects_rank(elimination: Elimination, only_pairs: bool) -> int:
    """The parameters that the effects amount to. Two keys have one fewer than their levels for each component.

    With more keys, one of them large, only the relations between two keys at a time are seen. Unless `only_pairs`
    relate, that can overstate the rank, and so the standard errors, slightly.
    """
    keys, firms = elimination.keys, elimination.firms
    if not firms:
        return keys[0].size + elimination.year_rank
    units = joined([elimination.level_weights[firm] for firm in firms]) ** -0.5
    if not only_pairs and len(units) <= _EXACT_RANK_LEVELS:
        hessian = [elimination.at(axis).gradient * units for axis in np.diag(units)]
        return keys[0].size + elimination.year_rank + int(whitening(np.array(hessian)).shape[1])

    def added(place: int) -> int:
        return keys[place].size - max(elimination.graphs[earlier, place].component_count for earlier in range(place))

    return keys[0].size + sum(map(added, firms)) + min(elimination.year_rank, sum(map(added, elimination.years)))


def only_pairs_relate(keys: Sequence[Key]) -> bool:
    """Whether a few of the rows show that no three keys determine one another, as worker, year and age would.

    Two rows that differ in one key alone fix the difference of two of its effects. If such rows connect all its
    levels, it is in no relation but the one that shifts them all alike. `keys` are in falling order of size.
    """
    if len(keys) < 3:
        return True
    *others, last = keys
    rows = np.flatnonzero(keys[0].codes < max(keys[0].size // 20, _WORKERS_FOR_A_LEVEL * last.size))
    cells = combined([Key.of(key.codes.take(rows))[0] for key in others])
    sampled = Key(last.codes.take(rows), last.counts)
    table = cross_table(cells, sampled, None, dense=cells.size * last.size < 100_000)
    return Graph(table).component_count == 1 and only_pairs_relate(others)


def tree_bound(graph: Graph, gradient: Floats) -> float:
    """At least gᵀL⁺g, the squared error that a gradient g leaves in the firms' effects.

    Think of g as currents fed into the firms. They take the paths of least energy, and that energy is gᵀL⁺g (Thomson's
    principle). Confined to a spanning tree they can only spend more, and each link carries what its subtree is fed.
    """
    ancestors, resistances = graph.spanning_tree
    currents = np.zeros(len(ancestors))
    currents[: len(gradient)] = gradient
    while ancestors.min() < len(ancestors) - 1:  # each turn doubles the depth that is summed
        currents += np.bincount(ancestors, currents, len(ancestors))
        ancestors = ancestors.take(ancestors)
    return float(resistances.dot(currents * currents))


def hidden_squares(values: Floats, weights: Matrix, current: float) -> float:
    """The squared error that light rows can hide, where they alone link heavy ones.

    Beside any `current` that is known, the rounding of the heavy rows' sums may be crossing such a link. A current c
    spends c² ÷ w there, and no row can hide more than its own w z². One current cannot cross them all in full, so
    the rows' shares add up as independent errors do.
    """
    current += UNIT * weights @ np.abs(values)
    light = weights < light_below(weights)
    weights = weights[light]
    with np.errstate(over="ignore"):
        return length(np.minimum(current**2 / weights, weights * values[light] ** 2))


def slopes_certificate(
    found: Certificate, factor: InverseFactor, point: Point, errors: Floats, rounded: Mask, rows: int, proved: bool
) -> Certificate:
    """Add the demeaning's share to the error `found` for the slopes z on the demeaned columns.

    All is in standardized units. `errors` are those of the intercept, the columns and the target, and `rounded` says
    which of them had cells rounded. With H⁻¹ = TTᵀ, a = Σ εⱼ‖Tⱼ‖ bounds the columns' whitened error and
    b = ε_y + Σ εⱼ|zⱼ| the residual's, so the slopes are within ‖T‖ab ÷ (1 − a²).
    """
    sizes = np.append(np.abs(point.theta), 1.0)
    a = errors[factor.chosen] @ factor.row_lengths
    b = errors @ sizes
    if not a < 0.5:
        return Certificate(math.inf, "bound", found.tolerance)
    gain = factor.norm / (1 - factor.slack) / max(1.0, length(point.theta))
    error = found.error + float(gain * a * b / (1 - a**2))

    residual = math.sqrt(2 * point.cost)
    rounding = gain * _CELL_ROUNDING * float(rounded @ sizes + rounded[factor.chosen] @ factor.row_lengths * residual)
    if proved and (bound := Certificate(error + rounding, "bound", found.tolerance)).converged:
        return bound
    # The roundings of the demeaned cells do not all fall the same way, as the bound has to suppose.
    return Certificate(error + rounding / math.sqrt(rows), "estimate", found.tolerance)
