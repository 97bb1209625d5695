"""What can be shown of absorbed effects: how many they are, and how far their error can move the slopes.

A demeaned column is z̃ = z* + De, where z* is exactly orthogonal to the dummies D, and e is the error of its effects.
Call ε = ‖De‖ its error. The products of two columns are then off by no more than εᵢεⱼ: the errors enter only squared.
"""

import math
from collections.abc import Sequence

import numpy as np

from gradfit.arrays import UNIT, Floats, Mask
from gradfit.certificates.certificate import Certificate
from gradfit.objectives.effects.elimination import FLAT, Elimination, joined
from gradfit.objectives.effects.graph import Graph
from gradfit.objectives.factor import InverseFactor
from gradfit.passes.keys import Key, combined, cross_table

_EXACT_RANK_LEVELS = 400
_SAMPLED_LEVELS = 2000
_CELL_ROUNDING = 2 * UNIT


def effects_rank(elimination: Elimination) -> int:
    """The parameters that the effects amount to. Two keys have one fewer than their levels for each component.

    With more keys, one of them large, only the relations between two keys at a time are seen. That can overstate the
    rank, and so the standard errors, slightly.
    """
    keys, graphs, firms = elimination.keys, elimination.graphs, elimination.firms
    if len(keys) > 2 and sum(keys[firm].size for firm in firms) <= _EXACT_RANK_LEVELS:
        return keys[0].size + elimination.year_rank + _firms_rank(elimination)

    def added(place: int) -> int:
        return keys[place].size - max(graphs[earlier, place].component_count for earlier in range(place))

    return keys[0].size + sum(map(added, firms)) + min(elimination.year_rank, sum(map(added, elimination.years)))


def _firms_rank(elimination: Elimination) -> int:
    if not elimination.firms:
        return 0
    units = joined([elimination.level_weights[firm] for firm in elimination.firms]) ** -0.5
    hessian = [elimination.at(axis).gradient * units for axis in np.diag(units)]
    return int(np.count_nonzero(np.linalg.eigvalsh(hessian) > FLAT))


def only_pairs_relate(keys: Sequence[Key]) -> bool:
    """Whether a few of the rows show that no three keys determine one another, as worker, year and age would.

    Two rows that differ in one key alone fix the difference of two of its effects. If such rows connect all its
    levels, it is in no relation but the one that shifts them all alike. `keys` are in falling order of size.
    """
    if len(keys) < 3:
        return True
    rows = np.flatnonzero(keys[0].codes < max(keys[0].size // 20, _SAMPLED_LEVELS))
    cells = combined([Key.of(key.codes.take(rows))[0] for key in keys[:-1]])
    last = Key(keys[-1].codes.take(rows), keys[-1].counts)
    return Graph(cross_table(cells, last, None, dense=False)).component_count == 1 and only_pairs_relate(keys[:-1])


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


def slopes_certificate(
    found: Certificate,
    factor: InverseFactor,
    z: Floats,
    errors: Floats,
    rounded: Mask,
    residual: float,
    rows: int,
    proved: bool,
) -> Certificate:
    """Add the demeaning's share to the error `found` for the slopes z on the demeaned columns.

    All is in standardized units. `errors` are those of the intercept, the columns and the target; `rounded` says which
    of them had cells rounded; and `residual` is the root mean square. With H⁻¹ = TTᵀ, a = Σ εⱼ‖Tⱼ‖ bounds the columns'
    whitened error and b = ε_y + Σ εⱼ|zⱼ| the residual's, so the slopes are within ‖T‖ab ÷ (1 − a²).
    """
    columns = float(errors.take(factor.chosen).dot(factor.row_lengths))
    if columns >= 0.5:
        return Certificate(math.inf, "bound", found.tolerance)
    gain, sizes = factor.norm / (1 - factor.slack) / max(1.0, float(np.linalg.norm(z))), np.append(np.abs(z), 1.0)
    error = found.error + gain * columns * float(errors.dot(sizes)) / (1 - columns**2)
    rounding = gain * _CELL_ROUNDING * float(sizes @ rounded + factor.row_lengths @ rounded[factor.chosen] * residual)
    if proved and (bound := Certificate(error + rounding, "bound", found.tolerance)).converged:
        return bound
    # The roundings of the demeaned cells do not all fall the same way, as the bound has to suppose.
    return Certificate(error + rounding / math.sqrt(rows), "estimate", found.tolerance)
