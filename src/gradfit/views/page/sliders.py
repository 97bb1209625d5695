"""Recorded runs, as the three charts that the page's sliders move.

Every coordinate is a whole number from 0 to `_SIDE` across its chart. That keeps the page small, and leaves its script
nothing to compute.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from gradfit.arrays import Floats
from gradfit.descent.history import History
from gradfit.views.plots.evidence import Evidence, thinned
from gradfit.views.plots.landscape import box_around, landscape, plane
from gradfit.views.printout import number

_SIDE = 2000
_SHAPE = 1.3, 1.0  # of a chart on the page
_FRAMES = 101
_FRAMES_OF_MANY_POINTS = 50
_FEW_POINTS = 40
_POINTS = 400
_MOVING_POINTS = 100


@dataclass(frozen=True)
class Recording:
    history: History
    status: str
    rate: float | None  # None for the automatic descent


@dataclass(frozen=True)
class Ladder:
    """Runs from one start, from the slowest rate to the fastest."""

    runs: list[Recording]
    limit: float | None
    standardized: bool
    theta: Callable[[Floats], Floats] | None = None  # an intercept and slopes → the coordinates that were descended in


@dataclass(frozen=True)
class _Axis:
    name: str
    low: float
    high: float
    logarithmic: bool = False

    def place(self, values: Floats, beyond: float = 1e3) -> Any:
        shares = ((np.log10(values) if self.logarithmic else values) - self.low) / (self.high - self.low)
        return np.rint(_SIDE * np.nan_to_num(shares).clip(-beyond, 1 + beyond)).astype(int).tolist()

    def drawing(self, whole: bool = False) -> dict[str, Any]:
        ticks = MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole or self.logarithmic).tick_values(self.low, self.high)
        values = np.array([10.0**tick if self.logarithmic else tick for tick in ticks if self.low <= tick <= self.high])
        digits = next((n for n in range(4, 16) if len({number(value, n) for value in values}) == len(values)), 16)
        labels = (number(value, digits).replace("e+0", "e").replace("e-0", "e-").replace("e+", "e") for value in values)
        return {"name": self.name, "ticks": list(zip(self.place(values), labels, strict=True))}


def _around(name: str, values: Floats) -> _Axis:
    return _Axis(name, *box_around(values, 0.08))


def _steady(ladder: Ladder) -> list[History]:
    """The steps that the charts must have room for. A divergent run soon leaves any chart."""
    calm = [run.history for run in ladder.runs if run.status != "diverged"]
    return calm or [History(h.step[:4], h.cost[:4], h.parameters[:4]) for h in (run.history for run in ladder.runs)]


def _fit_chart(evidence: Evidence, ladder: Ladder) -> tuple[dict[str, Any], Callable[[Floats], Any]]:
    """The chart, and the heights of what moves in it for given parameters: the curve, or else each row's prediction."""
    curve, rows = evidence.curve, evidence.rows
    count = min(len(rows), _MOVING_POINTS if curve is None else _POINTS)
    shown = np.linspace(0, len(rows) - 1, count).astype(int)
    terms, y = rows.x[shown] if curve is None else curve.terms, rows.y[shown]
    start = ladder.runs[0].history.parameters[0]
    at_start = terms @ start[1:] + start[0]
    # The first line belongs in the picture, unless the rows would shrink to a streak beside it.
    near = at_start[np.abs(at_start - y.mean()) <= 4 * np.ptp(y)]
    up = _around(f"predicted {evidence.target}" if curve is None else evidence.target, np.concatenate([y, near]))
    across = _around(f"actual {evidence.target}", y) if curve is None else _around(curve.name, curve.x)
    used = evidence.model.quality.rows_used
    chart = {"x": across.drawing(), "y": up.drawing(), "remark": f"{count:,} of {used:,} rows" * (count < used)}
    if curve is None:
        ends = np.array([y.min(), y.max()])
        chart |= {"moves": "points", "at": across.place(y), "fixed": [across.place(ends), up.place(ends)]}
    else:
        chart |= {"moves": "line", "at": across.place(curve.grid), "fixed": [across.place(curve.x[shown]), up.place(y)]}
    beyond = 0.1 if curve is None else 1e3
    return chart, lambda parameters: up.place((terms @ parameters[:, 1:].T + parameters[:, 0]).T, beyond)


def _contour_chart(evidence: Evidence, ladder: Ladder) -> tuple[dict[str, Any], Callable[[History], Any]]:
    chosen, steady = plane(evidence), _steady(ladder)
    visited = np.vstack([history.parameters[thinned(len(history.cost), _FRAMES)] for history in steady])
    ground, turn = landscape(evidence, visited, ladder.standardized), np.eye(2)
    round_bowl = ladder.standardized and ladder.theta is not None and evidence.model.plan.intercept and len(chosen) == 2
    if round_bowl:
        assert ladder.theta is not None
        axes = np.zeros((2, visited.shape[1]))
        axes[[0, 1], chosen] = 1.0
        turn = np.array([ladder.theta(axis)[chosen] for axis in axes])
    names = [name + ", standardized" * round_bowl for name in ground.names]
    ground = replace(ground, contours=[contour @ turn for contour in ground.contours], center=ground.center @ turn)

    def points(history: History) -> Floats:
        return np.asarray(np.column_stack([history.parameters[:, chosen], history.cost])[:, :2] @ turn)

    center, seen = ground.center, np.vstack([points(history) for history in steady])
    box = ground.window(seen) if len(chosen) == 2 else box_around(np.vstack([seen, *ground.contours]), 0.08)
    if round_bowl:  # both axes are in the target's units, and get the same scale
        box = box.mean(axis=0) + np.outer([-0.5, 0.5], _SHAPE) * (np.ptp(box, axis=0) / _SHAPE).max()
    across, up = (_Axis(name, *ends) for name, ends in zip(names, box.T, strict=True))

    def placed(points: Floats) -> list[Any]:
        # Clipping each coordinate by itself would turn a far point's direction from the center.
        far = np.maximum(np.abs((points - center) / np.ptp(box, axis=0)).max(axis=-1, keepdims=True) / 500, 1.0)
        x, y = (center + (points - center) / far).T
        return [across.place(x), up.place(y)]

    chart = {
        "x": across.drawing(),
        "y": up.drawing(),
        "remark": ground.remark,
        "contours": [placed(contour) for contour in ground.contours],
        "optimum": None if evidence.optimum is None else placed(center),
    }
    return chart, lambda history: placed(points(history))


def _cost_chart(ladder: Ladder) -> tuple[dict[str, Any], Callable[[History], Any]]:
    costs = np.concatenate([history.cost for history in _steady(ladder)])
    highest = float(costs.max()) or 1.0
    low, high = np.log10([max(costs.min(), 1e-12 * highest), highest])
    up = _Axis("cost", low - 0.05 * (high - low) - 0.1, high + max(0.2 * (high - low), 1.0), logarithmic=True)
    across = _Axis("step", 0, max(1, *(int(run.history.step[-1]) for run in ladder.runs)))
    chart = {"x": across.drawing(whole=True), "y": up.drawing(), "remark": "logarithmic"}
    return chart, lambda history: [across.place(history.step * 1.0), up.place(np.maximum(history.cost, 10**up.low))]


@np.errstate(all="ignore")
def charts(evidence: Evidence, ladder: Ladder) -> dict[str, Any]:
    fit, heights = _fit_chart(evidence, ladder)
    contours, path = _contour_chart(evidence, ladder)
    cost, curve = _cost_chart(ladder)
    runs, model = [], evidence.model
    named = list(range(not model.plan.intercept, model.plan.width + 1)) if model.plan.width < 3 else plane(evidence)
    for run in ladder.runs:
        kept = thinned(len(run.history.step), _FRAMES if len(fit["at"]) <= _FEW_POINTS else _FRAMES_OF_MANY_POINTS)
        history = History(run.history.step[kept], run.history.cost[kept], run.history.parameters[kept])
        runs.append(
            {
                "rate": None if run.rate is None else number(run.rate, 4),
                "unstable": bool(run.rate and ladder.limit and run.rate > ladder.limit),
                "status": run.status,
                "steps": history.step.tolist(),
                "figures": [
                    list(map(number, row)) for row in np.column_stack([history.cost, history.parameters[:, named]])
                ],
                "fit": heights(history.parameters),
                "path": path(history),
                "cost": curve(history),
            }
        )
    names = ["cost", *(evidence.term(index - 1) if index else "intercept" for index in named)]
    limit = None if ladder.limit is None else number(ladder.limit, 4)
    return {"fit": fit, "contours": contours, "cost": cost, "limit": limit, "names": names, "runs": runs}
