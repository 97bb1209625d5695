"""The playground's one question, and its answer: these optimizers, on these points, from this start."""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from gradfit.descent.history import History
from gradfit.errors import InputError
from gradfit.options import Options
from gradfit.sources.opening import open_source
from gradfit.teaching.runs import Runner, running
from gradfit.views.page.scene import Scene, charts

MOST_POINTS = 2000
MOST_STEPS = 5000
_FRAMES = 1001

_Column = Annotated[list[float], Meta(max_length=MOST_POINTS)]
_Optimizer = Literal["gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"]


class Race(msgspec.Struct, forbid_unknown_fields=True):
    """Numbers and fixed words only: nothing in a request can name a file."""

    x: _Column
    y: _Column
    start: tuple[float, float] = (0.0, 0.0)
    rate: Annotated[float, Meta(gt=0)] | None = None
    share: Annotated[float, Meta(ge=1e-9, le=10)] = 0.2  # of the stable limit, which sets the rate if there is none
    own_rates: bool = False  # each optimizer takes the rate that `fit` derives for it
    steps: Annotated[int, Meta(ge=1, le=MOST_STEPS)] = 100
    cost: Literal["half-mse", "mse", "ssr", "half-ssr"] = "half-mse"
    standardize: bool = False
    optimizers: Annotated[tuple[_Optimizer, ...], Meta(min_length=1, max_length=6)] = ("gd",)


def _rate_at(runner: Runner, share: float) -> float:
    """Near the stable limit, two digits could land on its other side."""
    return runner.rate_at(share) if abs(share - 1) > 0.1 else float(f"{share * runner.stable_limit:.6g}")


def run_race(race: Race) -> dict[str, Any]:
    """The scene of the runs, with the rate that they took and the best line."""
    if len(set(race.x)) < 2:
        raise InputError("A line needs two points at different places along the axis. Click the chart to add one.")
    settings = {"steps": race.steps, "cost": race.cost, "start": race.start, "standardize": race.standardize}
    options = Options.read({"optimizer": "gd", "threads": 1, **settings})
    with open_source(np.array(race.x), np.array(race.y), options) as source:
        prepared = source.prepare()
        with running(source, prepared, options) as runner:
            rate = race.rate or _rate_at(runner, race.share)
            trials = [runner.trial(name, None if race.own_rates else rate) for name in race.optimizers]
            fit = runner.assessed(trials[0].run, prepared.whole)
    scene = Scene(fit, trials, runner.cost.theta)
    # The view takes in zero and the start, and not the runs, so that it holds still while the rate moves.
    in_view = History(np.arange(2), np.zeros(2), np.array([[0.0, 0.0], race.start]))
    return charts(scene, in_view, _FRAMES, most_rows=0, contours=3) | {
        "rate": rate,
        "limit": runner.stable_limit,
        "best": np.asarray(fit.optimum).tolist(),
    }
