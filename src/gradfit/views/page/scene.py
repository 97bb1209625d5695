"""Recorded runs, as the numbers that a page's charts draw. The page's script computes no descent."""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.descent.history import History
from gradfit.solvers.solution import Run
from gradfit.views.plots.chart import Chart, chart_of
from gradfit.views.plots.data import PlotData, cost_label, steps_at, thinned
from gradfit.views.plots.landscape import Landscape, free_parameters, landscape

_MOVING_POINTS = 100
_NAMED_SLOPES = 3
_PATH_POINTS = 101


class Recording(Struct, frozen=True):
    run: Run
    converged_at: int | None
    own: bool = False  # the run of the fit that the page is about

    @property
    def calm(self) -> bool:
        costs = self.run.history.cost
        return not self.run.diverged and (self.own or costs.max() <= costs[0])


class Scene(Struct, frozen=True):
    """Runs from one start, on one cost."""

    fit: PlotData
    recordings: list[Recording]
    standardized: bool
    theta: Callable[[Floats], Floats] | None = None  # an intercept and slopes → the coordinates that were descended in

    def in_view(self) -> History:
        """The steps that the charts must have room for. A run that swings about may leave them."""
        calm = [each.run.history for each in self.recordings if each.calm]
        parts = [steps_at(history, thinned(len(history.step), _PATH_POINTS)) for history in calm]
        parts = parts or [steps_at(each.run.history, slice(4)) for each in self.recordings]
        return History(*map(np.concatenate, zip(*((h.step, h.cost, h.parameters) for h in parts), strict=True)))


def _rounded(values: Floats, ends: Floats) -> Any:
    """To a hundred-thousandth of an axis, which keeps the page small."""
    decimals = 5 - int(np.log10(ends[1] - ends[0]))
    return np.nan_to_num(np.round(values, decimals)).tolist()


def _points(points: Floats, box: Floats) -> list[Any]:
    """A row across and a row up."""
    return list(map(_rounded, points, box.T))


def _axes(names: tuple[str, str], box: Floats) -> dict[str, Any]:
    return {axis: {"name": name, "range": ends.tolist()} for axis, name, ends in zip("xy", names, box.T, strict=True)}


def _fit_chart(chart: Chart, box: Floats, most_rows: int) -> tuple[dict[str, Any], Callable[[Floats], Any]]:
    """The chart, and what moves in it over a history of parameters: heights, or the pieces of a boundary."""
    fit = chart.fit
    count = min(len(fit.rows), _MOVING_POINTS if chart.kind == "predictions" else most_rows)
    shown = np.linspace(0, len(fit.rows) - 1, count).astype(int)
    moving = shown if chart.kind == "predictions" else np.arange(len(chart.at))
    used = fit.model.quality.rows_used
    described = _axes(chart.names, box) | {"kind": chart.kind, "remark": f"{count:,} of {used:,} rows" * (count < used)}

    def pieces(parameters: Floats) -> list[Any]:
        points = chart.moving(parameters)
        parts = np.hsplit(points, np.flatnonzero(np.isnan(points[0])))
        return [_points(part[:, np.isfinite(part[0])], box) for part in parts]

    described["rows"] = _points(chart.rows[:, shown], box)
    if chart.kind == "boundary":
        described |= {"names": fit.classes, "classes": fit.rows.y[shown].tolist()}
        return described, lambda history: list(map(pieces, history))
    described |= {"guide": chart.guide.tolist(), "at": _rounded(chart.at[moving], box[:, 0])}
    return described, lambda history: _rounded(chart.heights(history)[:, moving], box[:, 1])


def _ground(scene: Scene, in_view: History) -> tuple[Landscape, Floats | None]:
    """The landscape. An intercept and one slope are drawn in the coordinates of the descent, by the matrix returned."""
    ground = landscape(scene.fit, in_view, scene.standardized)
    free = free_parameters(scene.fit)
    if not scene.standardized or scene.theta is None or len(free) != 2 or free[0] != 0:
        return ground, None
    matrix = np.array([scene.theta(np.eye(1, scene.fit.model.plan.width + 1, place)[0])[free] for place in free])
    return ground.standardized(matrix), matrix


def _named_parameters(fit: PlotData) -> list[int]:
    """The intercept and all the slopes or, of many, the strongest."""
    strongest = np.argsort(-np.abs(fit.model.line.slopes * fit.spreads), kind="stable")[:_NAMED_SLOPES]
    return [0] * fit.model.plan.intercept + [int(index) + 1 for index in sorted(strongest)]


@np.errstate(all="ignore")
def charts(scene: Scene, in_view: History, most_frames: int, most_rows: int, contours: int = 2) -> dict[str, Any]:
    """The charts have room for the steps `in_view`, and for that many of the innermost `contours`."""
    fit = scene.fit
    named = _named_parameters(fit)
    chart = chart_of(fit)
    fit_chart, heights = _fit_chart(chart, chart.window(scene.recordings[0].run.history.parameters[0]), most_rows)
    ground, matrix = _ground(scene, in_view)
    box = ground.window(ground.place(in_view), contours)

    def frames(recording: Recording) -> dict[str, Any]:
        run = recording.run
        history = steps_at(run.history, thinned(len(run.history.step), most_frames))
        return {
            "optimizer": run.optimizer,
            "rate": run.learning_rate,
            "limit": run.stable_limit,
            "status": run.status,
            "convergedAt": recording.converged_at,
            "own": recording.own,
            "steps": history.step.tolist(),
            "cost": history.cost.tolist(),
            "parameters": np.nan_to_num(history.parameters[:, named]).tolist(),
            "heights": heights(history.parameters),
            "path": _points(ground.place(history).T, box),
        }

    return {
        "fit": fit_chart,
        "contours": {
            **_axes(ground.names, box),
            "remark": ground.remark,
            "rings": [_points(contour.T, box) for contour in ground.contours],
            "costs": ground.costs.tolist(),
            "optimum": None if fit.optimum is None else ground.center.tolist(),
            "circular": ground.circular,
            "round": ground.circular or matrix is not None,  # both axes are in the target's units
            "toParameters": (np.eye(2) if matrix is None else np.linalg.inv(matrix)).tolist(),
        },
        "costName": cost_label(fit.model),
        "lowest": None if fit.optimum is None else float(fit.lowest_cost),
        "stepWord": fit.step_word,
        "names": [fit.term(index - 1) if index else "intercept" for index in named],
        "standardized": scene.standardized,
        "runs": list(map(frames, scene.recordings)),
    }
