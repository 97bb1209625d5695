"""The cost over a plane of two parameters, as contours.

The cost is convex, so each contour crosses each ray from a lower point once. Following rays, and not a grid, keeps
the contours smooth in a valley of any narrowness.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gradfit.arrays import Floats
from gradfit.descent.penalty import Penalty
from gradfit.descent.quantile import quantile_loss
from gradfit.passes.block import Block
from gradfit.passes.gradient import UNLIMITED, row_totals
from gradfit.passes.root import square_root
from gradfit.passes.summary import Summary, stack_roots
from gradfit.views.plots.evidence import Evidence, thinned

_ANGLES = np.linspace(0, 2 * np.pi, 97)
_RADII = np.array([0, *np.geomspace(0.02, 20, 14)])  # the path's farthest point is at 1
_LEVELS = (np.arange(1, 13) / 7) ** 2  # the path's highest point is at 1; a quadratic's contours come out evenly spaced
_FLATTEST = 1e-4  # a valley between collinear terms has no end, and is drawn as a very long one


@dataclass(frozen=True)
class Landscape:
    """Points are rows of two coordinates. With one parameter only, the second coordinate is the cost."""

    names: tuple[str, str]
    contours: list[Floats]
    center: Floats
    remark: str

    def window(self, path: Floats) -> Floats:
        """A box around the path and, unless the path would shrink to a speck, around the innermost contours."""
        seen = np.vstack([path, self.center, 1.4 * self.center - 0.4 * path[0]])
        reach = 4 * np.ptp(seen, axis=0)
        reach[reach == 0] = reach.max() or np.inf
        return box_around(np.vstack([seen, self.contours[1].clip(self.center - reach, self.center + reach)]), 0.12)


def plane(evidence: Evidence) -> list[int]:
    """The parameters to draw: the two strongest slopes or, if there are fewer, the intercept too."""
    slopes = sorted(int(index) + 1 for index in evidence.by_effect[:2])
    if len(slopes) == 2 or not evidence.model.quality.centered:
        return slopes or [1]
    if evidence.model.plan.intercept:
        return [0, *slopes]
    constant = np.flatnonzero(evidence.spreads == 0).tolist()
    return [next(index + 1 for index in constant if evidence.column(index)[0]), *slopes]  # the user's own ones


def _columns_from_summary(summary: Summary, terms: list[int], center: Floats) -> Floats:
    """A few rows [1, terms − their centers, residual] that have the same mean products as all the table's rows."""
    size, origin = len(summary.products), summary.center
    picker = np.zeros((size, len(terms) + 2))
    picker[[0, *(term + 1 for term in terms)], range(len(terms) + 1)] = 1.0
    picker[:, -1] = [center[0] + origin[:-1] @ center[1:] - origin[-1], *center[1:], -1.0]
    picked = summary.mapped(picker, origin[[*terms, -1]])
    return square_root(picked.products / summary.weight)


def _slice(evidence: Evidence, chosen: list[int], center: Floats, centered: bool) -> tuple[Block, Floats]:
    """Rows whose residuals at θ = [0, d] are the model's after a move of d from `center`; and their root."""
    terms, summary = [index - 1 for index in chosen if index], evidence.summary
    if summary is not None and evidence.model.objective.loss == "squared":
        z, offset = _columns_from_summary(summary, terms, center), summary.center[terms]
        weights = np.ones(len(z))
    else:
        rows, ones = evidence.rows, np.ones(len(evidence.rows))
        z = np.column_stack([ones, *map(evidence.column, terms), rows.x @ center[1:] + center[0] - rows.y])
        offset, weights = np.zeros(len(terms)), rows.weighted(ones) / rows.weight
    if centered and 0 not in chosen and evidence.spreads[terms].all():
        offset = -(weights * z[:, 0]) @ z[:, 1:-1]
    z[:, 1:-1] += np.outer(z[:, 0], offset)
    x = z[:, int(0 not in chosen) : -1]
    return Block(x, -z[:, -1], range(len(x)), weights), stack_roots(x * np.sqrt(weights)[:, None])


def _cost(evidence: Evidence, rows: Block, chosen: list[int], center: Floats) -> Callable[[Floats], float]:
    """The mean loss and the penalty, after a move from `center`."""
    objective, origin = evidence.model.objective, np.zeros(len(chosen) + 1)
    limits = UNLIMITED if objective.huber_delta is None else (-objective.huber_delta, objective.huber_delta)
    spreads = np.concatenate([[0.0], evidence.spreads])[chosen]
    units = spreads if objective.penalty_scale == "standard" else np.sign(spreads)
    penalty = Penalty(objective.l1 * units, objective.l2 * units**2, -np.inf + units, np.inf + units)

    def cost(move: Floats) -> float:
        totals, residuals = row_totals(rows, origin, np.concatenate([[0.0], move]), limits)
        quantile = objective.quantile
        loss = totals.loss if quantile is None else float(rows.weighted(quantile_loss(residuals, quantile)).sum())
        return loss + penalty.cost(center[chosen] + move)

    return cost


@np.errstate(all="ignore")
def landscape(evidence: Evidence, path: Floats, centered: bool) -> Landscape:
    """Contours that span `path`, a row of parameters for each step, with the other parameters held at their best.

    `centered` holds the prediction at the columns' means in place of the intercept, as a standardized descent does.
    """
    chosen, history = plane(evidence), evidence.history
    center = history.parameters[history.cost.argmin()] if evidence.optimum is None else evidence.optimum
    rows, root = _slice(evidence, chosen, center, centered and evidence.model.quality.centered)
    cost, moves = _cost(evidence, rows, chosen, center), path[:, chosen] - center[chosen]
    if len(chosen) == 2:  # a sample may miss a rare term altogether
        root[0, 0] = root[0, 0] or 1.0
        root[1, 1] = max(abs(root[1, 1]), _FLATTEST * abs(root[0, 1]) * (0 not in chosen)) or 1.0
    reach = np.linalg.norm(moves @ root.T, axis=1).max() or np.sqrt(rows.weighted(rows.y) @ rows.y) or 1.0
    names = ["intercept" if index == 0 else f"slope of {evidence.term(index - 1)}" for index in chosen]
    others = len(center) - len(chosen) - (not evidence.model.plan.intercept)
    remarks = [f"other parameters at their {'best' if evidence.optimum is not None else 'lowest'}"] * (others > 0)
    if (evidence.summary is None or evidence.model.objective.loss != "squared") and evidence.sampling:
        remarks.append(f"{len(evidence.rows):,} sampled rows")
    if len(chosen) == 1:
        grid = np.linspace(-1.3, 1.3, len(_ANGLES)) * reach / (abs(root[0, 0]) or 1.0)
        costs = [evidence.cost_factor * cost(np.array([move])) for move in grid]
        curve = np.column_stack([center[chosen] + grid, costs])
        return Landscape((names[0], "cost"), [curve], curve[len(curve) // 2], "; ".join(remarks))
    rays = np.linalg.solve(root, reach * np.array([np.cos(_ANGLES), np.sin(_ANGLES)])).T
    lowest = cost(np.zeros(2))
    rises = np.maximum.accumulate([[cost(radius * ray) - lowest for radius in _RADII] for ray in rays], axis=1)
    top = max(map(cost, moves[thinned(len(moves), 40)])) - lowest
    levels = np.sqrt(_LEVELS * (top if top > 0 else rises[:, len(_RADII) // 2].max()))
    radii = np.array([np.interp(levels, np.sqrt(rise), _RADII) for rise in rises])
    contours = [center[chosen] + radius[:, None] * rays for radius in radii.T]
    return Landscape((names[0], names[1]), contours, center[chosen], "; ".join(remarks))


def box_around(points: Floats, margin: float) -> Floats:
    """The rows (low, high) of a box around these points, with room to spare."""
    low, high = points.min(axis=0), points.max(axis=0)
    room = margin * np.where(high - low > 1e-9 * np.abs(high), high - low, np.where(high == 0, 1.0, np.abs(high)))
    return np.array([low - room, high + room])
