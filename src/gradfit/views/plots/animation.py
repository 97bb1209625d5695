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
from gradfit.views.numbers import number
from gradfit.views.plots import curves
from gradfit.views.plots.canvas import RED
from gradfit.views.plots.data import PlotData, thinned
from gradfit.views.plots.paths import draw_ground, steps_in_view
from gradfit.views.plots.rows import moving_fit

_FRAMES = 60
_INCHES = 6.6, 5.4  # nearly square, so that it can be read on a phone
_DOTS_PER_INCH = 140
_MILLISECONDS = 7000  # for all the steps, but see `_durations`


def _trail(axes: Axes, points: Floats) -> Callable[[int], list[Artist]]:
    """The function that is returned moves the trail to a place among the points."""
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
    path = draw_ground(panels["p"], fit, history, "Path of descent")
    curves.cost(panels["c"], fit)
    panels["c"].lines[0].set(color="#c4c9d1")
    move_fit = moving_fit(panels["f"], fit, history.parameters[0])
    move_path = _trail(panels["p"], path)
    move_cost = _trail(panels["c"], np.column_stack([history.step, history.cost]))
    heading = figure.suptitle("Step", fontsize=14, fontweight="bold", x=0.02, ha="left")

    def moved(place: int) -> list[Artist]:
        position = f"{fit.step_word.capitalize()} {history.step[place]:,} of {fit.history.step[-1]:,}"
        heading.set_text(f"{position}: cost {number(history.cost[place])}")
        return [heading, move_fit(history.parameters[place]), *move_path(place), *move_cost(place)]

    canvas.draw()
    # The axes take a hundred times as long as what moves, so they are drawn once.
    figure.set_layout_engine("none")
    for artist in moved(0):
        artist.set_animated(True)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    frames = []
    for place in thinned(len(history.step), _FRAMES).tolist():
        canvas.restore_region(background)
        for artist in moved(place):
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
