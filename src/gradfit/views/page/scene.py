"""Recorded runs, as the numbers that a page's charts draw. The page's script computes no descent."""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.descent.history import History
from gradfit.solvers.solution import Run
from gradfit.views.plots.data import PlotData, cost_label, steps_at, thinned
from gradfit.views.plots.landscape import Landscape, box_around, free_parameters, landscape

_MOVING_POINTS = 100
_NAMED_SLOPES = 3
_PATH_POINTS = 101


class Recording(Struct, frozen=True):
    history: History
    status: str
    optimizer: str
    rate: float | None  # None for the automatic descent
    stable_limit: float | None
    converged_at: int | None
    own: bool = False  # the run of the fit that the page is about

    @classmethod
    def of(cls, run: Run, converged_at: int | None) -> "Recording":
        return cls(run.history, run.status, run.optimizer, run.learning_rate, run.stable_limit, converged_at)


class Scene(Struct, frozen=True):
    """Runs from one start, on one cost."""

    fit: PlotData
    runs: list[Recording]
    standardized: bool
    theta: Callable[[Floats], Floats] | None = None  # an intercept and slopes → the coordinates that were descended in

    def in_view(self) -> History:
        """The steps that the charts must have room for. A divergent run soon leaves any chart."""
        calm = [run.history for run in self.runs if run.status != "diverged"]
        parts = [steps_at(history, thinned(len(history.step), _PATH_POINTS)) for history in calm] or [
            steps_at(run.history, np.arange(min(4, len(run.history.step)))) for run in self.runs
        ]
        return History(*map(np.concatenate, zip(*((h.step, h.cost, h.parameters) for h in parts), strict=True)))


def _rounded(values: Floats, ends: Floats) -> Any:
    """To a hundred-thousandth of an axis, which keeps the page small."""
    decimals = 5 - int(np.log10(ends[1] - ends[0]))
    return np.nan_to_num(np.round(values, decimals)).tolist()


def _points(points: Floats, box: Floats) -> list[Any]:
    return [_rounded(points[..., axis], box[:, axis]) for axis in (0, 1)]


def _axis(name: str, ends: Floats) -> dict[str, Any]:
    return {"name": name, "range": ends.tolist()}


def _fit_chart(fit: PlotData, start: Floats, most_rows: int) -> tuple[dict[str, Any], Callable[[Floats], Any]]:
    """The chart, and the heights of what moves in it for given parameters: the curve, or else each row's prediction."""
    curve, rows = fit.curve, fit.rows
    count = min(len(rows), _MOVING_POINTS if curve is None else most_rows)
    shown = np.linspace(0, len(rows) - 1, count).astype(int)
    terms, y = rows.x[shown] if curve is None else curve.terms, rows.y[shown]
    up = box_around(fit.with_near(terms @ start[1:] + start[0]), 0.08)
    across, used = box_around(rows.y if curve is None else curve.x, 0.08), fit.model.quality.rows_used
    chart = {
        "x": _axis(f"actual {fit.target}" if curve is None else curve.name, across),
        "y": _axis(f"predicted {fit.target}" if curve is None else fit.target, up),
        "remark": f"{count:,} of {used:,} rows" * (count < used),
        "at": _rounded(y if curve is None else curve.grid, across),
        "rows": None if curve is None else [_rounded(curve.x[shown], across), _rounded(y, up)],
    }
    return chart, lambda parameters: _rounded((terms @ parameters[:, 1:].T + parameters[:, 0]).T, up)


def _ground(scene: Scene, in_view: History) -> tuple[Landscape, Floats | None]:
    """The landscape. An intercept and one slope are drawn in the coordinates of the descent, by the matrix returned."""
    ground, free = landscape(scene.fit, in_view, scene.standardized), free_parameters(scene.fit)
    if not scene.standardized or scene.theta is None or len(free) != 2 or free[0] != 0:
        return ground, None
    axes = np.zeros((2, in_view.parameters.shape[1]))
    axes[[0, 1], free] = 1.0
    matrix = np.array([scene.theta(axis)[free] for axis in axes])
    across, up = ground.names
    return ground.transformed(matrix, (f"{across}, standardized", f"{up}, standardized")), matrix


def _named_parameters(fit: PlotData) -> list[int]:
    """The intercept and all the slopes or, of many, the strongest."""
    strongest = np.argsort(-np.abs(fit.model.line.slopes * fit.spreads), kind="stable")[:_NAMED_SLOPES]
    return [0] * fit.model.plan.intercept + [int(index) + 1 for index in sorted(strongest)]


@np.errstate(all="ignore")
def charts(scene: Scene, in_view: History, most_frames: int, most_rows: int, contours: int = 2) -> dict[str, Any]:
    """The charts have room for the steps `in_view`, and for that many of the innermost `contours`."""
    fit, named = scene.fit, _named_parameters(scene.fit)
    fit_chart, heights = _fit_chart(fit, scene.runs[0].history.parameters[0], most_rows)
    ground, matrix = _ground(scene, in_view)
    box = ground.window(ground.place(in_view), contours)

    def frames(run: Recording) -> dict[str, Any]:
        history = steps_at(run.history, thinned(len(run.history.step), most_frames))
        return {
            "optimizer": run.optimizer,
            "rate": run.rate,
            "limit": run.stable_limit,
            "status": run.status,
            "convergedAt": run.converged_at,
            "own": run.own,
            "steps": history.step.tolist(),
            "cost": history.cost.tolist(),
            "parameters": np.nan_to_num(history.parameters[:, named]).tolist(),
            "heights": heights(history.parameters),
            "path": _points(ground.place(history), box),
        }

    return {
        "fit": fit_chart,
        "contours": {
            "x": _axis(ground.names[0], box[:, 0]),
            "y": _axis(ground.names[1], box[:, 1]),
            "remark": ground.remark,
            "rings": [_points(contour, box) for contour in ground.contours],
            "costs": ground.costs.tolist(),
            "optimum": None if fit.optimum is None else ground.center.tolist(),
            "round": ground.circular or matrix is not None,  # both axes are in the target's units
            "toParameters": (np.eye(2) if matrix is None else np.linalg.inv(matrix)).tolist(),
        },
        "costName": cost_label(fit.model),
        "lowest": None if fit.optimum is None else float(fit.lowest_cost),
        "stepWord": fit.step_word,
        "names": [fit.term(index - 1) if index else "intercept" for index in named],
        "standardized": scene.standardized,
        "runs": [frames(run) for run in scene.runs],
    }
