"""The cost over a plane, as contours. Each point of a path lies on the contour of its own cost.

A model of two parameters has the plane of those two. A larger one has no such pair: on a slice through its cost, a path
can climb the contours while its cost falls. So its plane is made of the steepest direction and of all the others.
"""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.descent.history import History
from gradfit.passes.block import Block
from gradfit.passes.roles import TARGET, TERMS
from gradfit.passes.root import square_root
from gradfit.records import replace
from gradfit.views.plots.data import PlotData, box_around, column_of, linear, thinned

_ANGLES = np.linspace(0, 2 * np.pi, 97)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_LEVELS = (np.arange(1, 13) / 7) ** 2  # the path's highest point is at 1; a quadratic's contours come out evenly spaced
_POWER_STEPS = 50


class Landscape(Struct, frozen=True):
    """Points are rows of two coordinates. With one parameter only, the second coordinate is the cost."""

    names: tuple[str, str]
    contours: list[Floats]  # from the innermost; with one parameter, the cost's curve
    costs: Floats  # of the contours; empty with one parameter
    center: Floats
    place: Callable[[History], Floats]  # a run → its points
    remark: str = ""
    circular: bool = False  # distance from the center means the same in every direction, so the axes share a scale

    def window(self, path: Floats, contours: int = 2) -> Floats:
        """A box around the path and, unless the path would shrink to a speck, around the innermost contours."""
        if not len(self.costs):
            return box_around(np.vstack([path, *self.contours]), 0.08)
        seen = np.vstack([path, self.center, 1.4 * self.center - 0.4 * path[0]])
        reach = 4 * np.ptp(seen, axis=0)
        reach[reach == 0] = reach.max() or np.inf
        inner = self.contours[contours - 1].clip(self.center - reach, self.center + reach)
        return box_around(np.vstack([seen, inner]), 0.12)

    def standardized(self, matrix: Floats) -> "Landscape":
        """In the coordinates of a descent on standardized columns: each point times the matrix."""
        across, up = self.names
        return replace(
            self,
            names=(f"{across}, standardized", f"{up}, standardized"),
            contours=[contour @ matrix for contour in self.contours],
            center=self.center @ matrix,
            place=lambda history: self.place(history) @ matrix,
        )

    def mesh(self, contours: int, lowest: float) -> Floats:
        """The center and the first contours, as the grids x, y and cost of a surface."""
        rings = np.array([np.broadcast_to(self.center, _CIRCLE.shape), *self.contours[:contours]])
        heights = np.array([lowest, *self.costs[:contours]])
        return np.array(np.broadcast_arrays(rings[..., 0], rings[..., 1], heights[:, None]))


def free_parameters(fit: PlotData) -> list[int]:
    """The places of the parameters that change the predictions independently. The intercept's place is 0."""
    slopes = sorted(int(index) + 1 for index in fit.by_effect)
    if not fit.model.quality.centered:
        return slopes or [1]
    if fit.model.plan.intercept:
        return [0, *slopes]
    constant = np.flatnonzero(fit.spreads == 0).tolist()
    return [next(index + 1 for index in constant if fit.column(index)[0]), *slopes]  # the user's own ones


@np.errstate(all="ignore")
def landscape(fit: PlotData, visited: History, standardized: bool) -> Landscape:
    """Contours that span the visited points of a descent, which ran on standardized columns or on the table's own."""
    free = free_parameters(fit)
    others_move = np.delete(np.ptp(visited.parameters, axis=0), free).any()  # as a constant column's slope can
    if len(free) > 2 or (others_move and not standardized):
        return _of_the_directions(fit, visited, standardized)
    return _of_the_parameters(fit, visited, free)


def _of_the_parameters(fit: PlotData, visited: History, free: list[int]) -> Landscape:
    """The cost is convex, so each contour crosses each ray from the optimum once.

    Following rays, and not a grid, keeps the contours smooth in a valley of any narrowness.
    """
    center = fit.center[free]
    objective = fit.model.objective
    ones, rows = _rows(fit)
    x = np.column_stack([column_of(rows, index - 1) if index else ones for index in free])
    best = rows.x @ fit.center[1:] + ones * fit.center[0] + (0.0 if rows.offset is None else rows.offset)
    spreads = np.append(0.0, fit.spreads)[free]
    units = spreads if objective.penalty_scale == "standard" else np.sign(spreads)

    def cost(moves: Floats) -> Floats:
        """After each of several moves from the optimum."""
        losses = fit.loss.value(best + moves @ x.T, rows.y)
        penalized = (center + moves) * units
        penalties = objective.l1 * np.abs(penalized) + objective.l2 * penalized**2 / 2
        return np.asarray(fit.cost_factor * (rows.weighted(losses).sum(axis=1) + penalties.sum(axis=1)))

    moves = visited.parameters[:, free] - center
    root = np.linalg.qr(np.vstack([x * np.sqrt(rows.weighted(np.ones(len(x))))[:, None], np.zeros(len(free))])).R
    root[np.diag_indices_from(root)] = np.where(root.diagonal(), root.diagonal(), 1.0)  # a sample may miss a rare term
    if len(free) == 2 and 0 not in free:  # a valley between collinear terms has no end, and is drawn as a very long one
        root[1, 1] = max(abs(root[1, 1]), 1e-4 * abs(root[0, 1]))
    reach = np.linalg.norm(moves @ root.T, axis=1).max() or fit.model.quality.rmse or 1.0
    names = [f"slope of {fit.term(index - 1)}" if index else "intercept" for index in free]
    remark = fit.sampling if rows.x is fit.rows.x else ""

    def place(history: History) -> Floats:
        return np.column_stack([history.parameters[:, free], history.cost])[:, :2]

    if len(free) == 1:
        grid = np.linspace(-1.3, 1.3, len(_ANGLES))[:, None] * reach / abs(root[0, 0])
        curve = np.column_stack([center + grid, cost(grid)])
        return Landscape((names[0], "cost"), [curve], np.empty(0), curve[len(curve) // 2], place, remark)
    rays = np.linalg.solve(root, reach * _CIRCLE.T).T
    # The path's farthest point is at 1. Only a quadratic can be interpolated across wide gaps.
    marks = np.append(0, np.geomspace(0.02, 20, 14 if fit.loss.quadratic else 50))
    along = np.array([cost(radius * rays) for radius in marks]).T
    lowest = along[0, 0]
    rises = np.maximum.accumulate(along - lowest, axis=1)
    top = cost(moves[thinned(len(moves), 40)]).max() - lowest
    levels = _LEVELS * (top if top > 0 else rises[:, len(marks) // 2].max())
    radii = np.array([np.interp(np.sqrt(levels), rise, marks) for rise in np.sqrt(rises)])
    contours = [center + radius[:, None] * rays for radius in radii.T]
    return Landscape((names[0], names[1]), contours, lowest + levels, center, place, remark)


def _rows(fit: PlotData) -> tuple[Floats, Block]:
    """The intercept's column and the rows, whose weights add up to 1.

    For squared loss, a few rows with the same mean products stand in for all those of the table.
    """
    if fit.summary is None or not fit.loss.quadratic:
        ones = np.ones(len(fit.rows))
        return ones, replace(fit.rows, weights=fit.rows.weighted(ones) / fit.rows.weight)
    root = square_root(fit.summary.products / fit.summary.weight)
    table = root[:, 1:] + np.outer(root[:, 0], fit.summary.center)
    return root[:, 0], Block(table[:, TERMS], table[:, TARGET], range(len(root)), np.ones(len(root)))


def _of_the_directions(fit: PlotData, visited: History, standardized: bool) -> Landscape:
    """A point lies at the distance √(cost − lowest cost) from the optimum, so the contours are circles.

    Its angle is that between its error in the predictions and the change in them along the steepest direction. For
    least squares, the square of each coordinate is then the part of the cost that is left in those directions.
    """
    roots = np.sqrt(fit.rows.weighted(np.ones(len(fit.rows))))
    steepest, change = _steepest(fit, roots, standardized)

    def place(history: History) -> Floats:
        errors = linear(fit.rows.x, history.parameters - fit.center) * roots
        cosines = np.nan_to_num(errors @ change / np.linalg.norm(errors, axis=1)).clip(-1, 1)
        distances = np.sqrt(np.maximum(history.cost - fit.lowest_cost, 0))
        return np.asarray(distances[:, None] * np.column_stack([cosines, np.sqrt(1 - cosines**2)]))

    if place(visited)[0, 0] > 0:  # so that the descent runs from left to right
        change = -change
    top = visited.cost.max() - fit.lowest_cost
    levels = _LEVELS * (top if top > 0 else fit.lowest_cost or 1.0)
    leader = int(np.abs(steepest).argmax())
    mostly = f": mostly {fit.term(leader - 1) if leader else 'the intercept'}" * bool(steepest[leader] ** 2 > 0.8)
    names = f"steepest direction{mostly}", "all other directions"
    contours = [radius * _CIRCLE for radius in np.sqrt(levels)]
    remark = "distance² = cost above the lowest"
    return Landscape(names, contours, fit.lowest_cost + levels, np.zeros(2), place, remark, circular=True)


def _steepest(fit: PlotData, roots: Floats, standardized: bool) -> tuple[Floats, Floats]:
    """Unit vectors: the direction of largest curvature, by power iteration, and the predictions' change along it."""
    x = fit.rows.x
    intercept = fit.model.plan.intercept
    means = (roots**2 @ x) / (roots @ roots) if standardized and intercept else np.zeros_like(fit.spreads)
    units = np.where(fit.spreads > 0, fit.spreads, np.inf) if standardized else 1.0
    change = np.random.default_rng(0).normal(size=len(roots))
    for _ in range(_POWER_STEPS):
        pulls = roots * change
        direction = np.concatenate([[intercept * pulls.sum()], (pulls @ x - means * pulls.sum()) / units])
        direction /= np.linalg.norm(direction)
        slopes = direction[1:] / units
        change = roots * (x @ slopes + direction[0] - means @ slopes)
        change /= np.linalg.norm(change)
    return direction, change
