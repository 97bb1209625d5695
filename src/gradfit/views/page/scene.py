"""Recorded runs, as the numbers that a page's charts draw. The page's script computes no descent."""

from collections.abc import Callable, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.descent.history import History
from gradfit.solvers.solution import Run
from gradfit.views.plots.chart import Chart, chart_of
from gradfit.views.plots.data import PlotData, cost_label, steps_at, thinned_steps
from gradfit.views.plots.landscape import free_parameters, landscape

_MOVING_POINTS = 100
_NAMED_SLOPES = 3
_FRAMES = 101
_ROWS = 400


class Scene(Struct, frozen=True):
    """Runs from one start, on one cost."""

    fit: PlotData
    trials: Sequence[tuple[Run, int | None]]  # each with the step at which it converged, if that is known
    theta: Callable[[Floats], Floats] | None = None  # an intercept and slopes → the coordinates that were descended in
    own: Run | None = None  # the run of the fit that the page is about

    def in_view(self) -> History:
        """The steps that the charts must have room for. A run that swings about may leave them."""
        runs = [run for run, _ in self.trials]
        calm = [run for run in runs if not run.diverged and (run is self.own or run.history.cost.argmax() == 0)]
        parts = [thinned_steps(run.history, _FRAMES) for run in calm] or [
            steps_at(run.history, slice(4)) for run in runs
        ]
        return History(*map(np.concatenate, zip(*map(astuple, parts), strict=True)))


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


def _to_theta(scene: Scene) -> Floats | None:
    """An intercept and one slope are drawn in the coordinates of the descent. This matrix takes them there."""
    free = free_parameters(scene.fit)
    if scene.theta is None or len(free) != 2 or free[0] != 0:
        return None
    return np.array([scene.theta(np.eye(1, len(scene.fit.center), place)[0])[free] for place in free])


def _named_parameters(fit: PlotData) -> list[int]:
    """The intercept and all the slopes or, of many, the strongest."""
    strongest = np.argsort(-np.abs(fit.model.line.slopes * fit.spreads), kind="stable")[:_NAMED_SLOPES]
    return [0] * fit.model.plan.intercept + [int(index) + 1 for index in sorted(strongest)]


@np.errstate(all="ignore")
def charts(
    scene: Scene, in_view: History | None = None, most_frames: int = _FRAMES, most_rows: int = _ROWS, contours: int = 2
) -> dict[str, Any]:
    """The charts have room for the steps `in_view`, and for that many of the innermost `contours`."""
    fit = scene.fit
    first = scene.trials[0][0]
    named = _named_parameters(fit)
    chart = chart_of(fit)
    fit_chart, heights = _fit_chart(chart, chart.window(first.history.parameters[0]), most_rows)
    in_view = in_view or scene.in_view()
    ground = landscape(fit, in_view, first.standardized)
    matrix = _to_theta(scene) if first.standardized else None
    if matrix is not None:
        ground = ground.standardized(matrix)
    box = ground.window(ground.place(in_view), contours)

    def frames(run: Run, converged_at: int | None) -> dict[str, Any]:
        history = thinned_steps(run.history, most_frames)
        return {
            "optimizer": run.optimizer,
            "rate": run.learning_rate,
            "limit": run.stable_limit,
            "status": run.status,
            "convergedAt": converged_at,
            "own": run is scene.own,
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
        "lowest": None if fit.optimum is None else fit.lowest_cost,
        "stepWord": fit.step_word,
        "names": [fit.term(index - 1) if index else "intercept" for index in named],
        "standardized": first.standardized,
        "runs": [frames(*trial) for trial in scene.trials],
    }
