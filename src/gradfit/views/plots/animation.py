"""The descent as a GIF: the fit, the path over the contours and the cost, step by step."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from gradfit.arrays import Floats
from gradfit.views.numbers import number
from gradfit.views.plots import curves
from gradfit.views.plots.canvas import RED
from gradfit.views.plots.chart import chart_of
from gradfit.views.plots.data import PlotData, thinned
from gradfit.views.plots.paths import draw_ground, steps_in_view
from gradfit.views.plots.rows import draw_moving, draw_still

_FRAMES = 60
_INCHES = 6.6, 5.4  # nearly square, so that it can be read on a phone
_DOTS_PER_INCH = 140
_MILLISECONDS = 7000  # for all the steps, but see `_durations`


def _trail(axes: Axes, points: Floats) -> Any:
    """With a dot at its end."""
    return axes.plot(*points.T, "o-", color=RED, linewidth=1.8, markersize=7, markeredgecolor="white", markevery=[-1])[
        0
    ]


def _durations(frames: int) -> list[int]:
    """The first frame and the last stay for long enough to be read."""
    each = int(np.clip(_MILLISECONDS / frames, 100, 900))
    return [*[1200, *[each] * frames][: frames - 1], 2500]


@np.errstate(over="ignore", invalid="ignore")
def animation(fit: PlotData) -> bytes:
    history = steps_in_view(fit)
    chart = chart_of(fit)
    figure = Figure(figsize=_INCHES, dpi=_DOTS_PER_INCH)
    figure.set_layout_engine("constrained", h_pad=0.06, w_pad=0.08)
    canvas: Any = FigureCanvasAgg(figure)  # its methods have no annotations
    rows, ground, costs = figure.subplot_mosaic("fp;cc", height_ratios=[2, 1]).values()
    draw_still(rows, chart, chart.title)
    rows.set_ylim(*chart.window(history.parameters[0])[:, 1])
    path = draw_ground(ground, fit, history, "Path of descent")
    curves.cost(costs, fit)
    costs.lines[0].set(color="#c4c9d1")
    curve = np.column_stack([history.step, history.cost])
    heading = figure.suptitle(" ", fontsize=14, fontweight="bold", x=0.02, ha="left")
    canvas.draw()  # the axes take a hundred times as long as what moves, so they are drawn once
    background = canvas.copy_from_bbox(figure.bbox)
    for axes in figure.axes:
        axes.autoscale(False)
    frames = []
    for place in thinned(len(history.step), _FRAMES):
        position = f"{fit.step_word.capitalize()} {history.step[place]:,} of {fit.history.step[-1]:,}"
        heading.set_text(f"{position}: cost {number(history.cost[place])}")
        model = draw_moving(rows, chart, history.parameters[place])
        canvas.restore_region(background)
        for artist in (heading, model, _trail(ground, path[: place + 1]), _trail(costs, curve[: place + 1])):
            figure.draw_artist(artist)
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    return _gif(frames)


def _gif(frames: list[Image.Image]) -> bytes:
    """One palette serves every frame, so that no colour flickers."""
    palette = frames[-1].quantize(128, Image.Quantize.MAXCOVERAGE)
    file = io.BytesIO()
    first, *others = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(
        file, "GIF", save_all=True, append_images=others, duration=_durations(len(frames)), loop=0, optimize=True
    )
    return file.getvalue()
