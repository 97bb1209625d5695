"""The descent as a GIF: the fit, the path over the contours and the cost, step by step."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image

from gradfit.arrays import Floats
from gradfit.descent.history import History
from gradfit.views.numbers import number
from gradfit.views.plots import curves
from gradfit.views.plots.canvas import GREY, RED, finish
from gradfit.views.plots.data import PlotData, thinned
from gradfit.views.plots.landscape import box_around, landscape
from gradfit.views.plots.paths import draw_ground, steps_in_view
from gradfit.views.plots.rows import scatter

_FRAMES = 60
_INCHES, _DOTS_PER_INCH = (6.6, 5.4), 140  # nearly square, so that it can be read on a phone
_MILLISECONDS = 7000  # for all the steps, but see `_durations`

_Mover = Callable[[int], list[Artist]]  # moves its artists to a place in the history, and returns them


def _fit(axes: Axes, fit: PlotData, history: History) -> _Mover:
    y, curve = fit.rows.y, fit.curve
    terms = fit.rows.x if curve is None else curve.terms

    def heights(place: int) -> Floats:
        return np.asarray(terms @ history.parameters[place, 1:] + history.parameters[place, 0])

    if curve is None:
        axes.plot([y.min(), y.max()], [y.min(), y.max()], color=GREY, linestyle="--", linewidth=1)
        dots = scatter(axes, y, y)
        finish(axes, "Fit", f"actual {fit.target}", f"predicted {fit.target}", fit.sampling)
    else:
        scatter(axes, curve.x, y)
        (line,) = axes.plot(curve.grid, heights(0), color=RED, linewidth=2.5)
        finish(axes, "Fit", curve.name, fit.target, fit.sampling)
    axes.set_ylim(*box_around(fit.with_near(heights(0)), 0.08))

    def move(place: int) -> list[Artist]:
        if curve is None:
            dots.set_offsets(np.column_stack([y, heights(place)]))
            return [dots]
        line.set_ydata(heights(place))
        return [line]

    return move


def _trail(axes: Axes, points: Floats) -> _Mover:
    (trail,) = axes.plot([], [], color=RED, linewidth=1.8, scalex=False, scaley=False)
    (head,) = axes.plot([], [], "o", color=RED, markersize=7, markeredgecolor="white", scalex=False, scaley=False)

    def move(place: int) -> list[Artist]:
        trail.set_data(*points[: place + 1].T)
        head.set_data(*points[place : place + 1].T)
        return [trail, head]

    return move


def _durations(frames: int) -> list[int]:
    """The first frame and the last stay for long enough to be read."""
    each = int(np.clip(_MILLISECONDS / frames, 100, 900))
    return [*[1200, *[each] * frames][: frames - 1], 2500]


@np.errstate(over="ignore", invalid="ignore")
def animation(fit: PlotData) -> bytes:
    history = steps_in_view(fit)
    figure = Figure(figsize=_INCHES, dpi=_DOTS_PER_INCH, layout=ConstrainedLayoutEngine(h_pad=0.06, w_pad=0.08))
    canvas: Any = FigureCanvasAgg(figure)  # its methods have no annotations
    panels = figure.subplot_mosaic("fp;cc", height_ratios=[2, 1])
    ground = landscape(fit, history, fit.model.descent.standardized)
    draw_ground(panels["p"], fit, ground, history)
    finish(panels["p"], "Path of descent", *ground.names, ground.remark)
    curves.cost(panels["c"], fit)
    panels["c"].lines[0].set(color="#c4c9d1")
    movers = [
        _fit(panels["f"], fit, history),
        _trail(panels["p"], ground.place(history)),
        _trail(panels["c"], np.column_stack([history.step, history.cost])),
    ]
    heading = figure.suptitle("Step", fontsize=14, fontweight="bold", x=0.02, ha="left")
    canvas.draw()
    # The axes take a hundred times as long as what moves, so they are drawn once.
    figure.set_layout_engine("none")
    for artist in [heading, *(artist for move in movers for artist in move(0))]:
        artist.set_animated(True)
    canvas.draw()
    background, frames = canvas.copy_from_bbox(figure.bbox), []
    for place in thinned(len(history.step), _FRAMES).tolist():
        canvas.restore_region(background)
        position = f"{fit.step_word.capitalize()} {history.step[place]:,} of {fit.history.step[-1]:,}"
        heading.set_text(f"{position}: cost {number(history.cost[place])}")
        for artist in [heading, *(artist for move in movers for artist in move(place))]:
            figure.draw_artist(artist)
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    return _gif(frames)


def _gif(frames: list[Image.Image]) -> bytes:
    """One palette serves every frame, so that no colour flickers."""
    palette, file = frames[-1].quantize(128, Image.Quantize.MAXCOVERAGE), io.BytesIO()
    first, *others = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(
        file, "GIF", save_all=True, append_images=others, duration=_durations(len(frames)), loop=0, optimize=True
    )
    return file.getvalue()
