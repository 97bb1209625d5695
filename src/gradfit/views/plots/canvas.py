"""Figures and their axes, made without pyplot and without touching Matplotlib's settings."""

import io
import math
from collections.abc import Container
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
BLUE, RED, GREEN, AMBER, GREY = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#6b7280"
COLOURS = (BLUE, RED, GREEN, "#cc79a7", AMBER, "#56b4e9", "#000000")
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # a $ in a name is no formula
_PANEL_INCHES = 4.6, 3.6
_DOTS_PER_INCH = 130


class NotebookFigure(Figure):
    """Jupyter shows a plain Figure only once pyplot has been set up."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png")


def rendered(figure: Figure, kind: str) -> bytes:
    picture = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    figure.savefig(picture, format=kind, dpi=_DOTS_PER_INCH, metadata=undated)
    return picture.getvalue()


def canvas(count: int, solid: Container[int] = ()) -> tuple[Figure, list[Axes]]:
    """A figure with room for this many panels. Those at the places `solid` have three dimensions."""
    columns = count if count <= 3 else {4: 2, 7: 4, 8: 4}.get(count, 3)
    rows = math.ceil(count / columns)
    width, height = _PANEL_INCHES
    figure = NotebookFigure(figsize=(width * columns, height * rows))
    figure.set_layout_engine("constrained", w_pad=0.1, h_pad=0.1)
    return figure, [
        figure.add_subplot(rows, columns, place + 1, projection="3d" if place in solid else None)
        for place in range(count)
    ]


def finish(axes: Axes, title: str, x: str, y: str, remark: str = "") -> None:
    axes.set_title(title, loc="left", fontsize=11, fontweight="bold", pad=16, **LITERAL)
    # The top left corner is where Matplotlib writes the y axis's power of ten.
    axes.text(1, 1.015, remark, transform=axes.transAxes, ha="right", va="bottom", fontsize=8, color=GREY, **LITERAL)
    axes.set_xlabel(x, **LITERAL)
    axes.set_ylabel(y, **LITERAL)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)
    axes.grid(color="#e5e7eb", linewidth=0.6)
    axes.set_axisbelow(True)
    if axes.get_xscale() == "linear":
        axes.locator_params(axis="x", nbins=6)


def scatter(axes: Axes, points: Any, colour: str = BLUE, among: int = 0, **style: Any) -> Any:
    """`points` is a pair: across and up. `among` is the number of dots in the panel, if these are only some."""
    count = among or len(points[0])
    size, alpha = (36, 0.9) if count <= 50 else (16, 0.6) if count <= 500 else (7, 0.4)
    return axes.scatter(points[0], points[1], s=size, alpha=alpha, color=colour, linewidths=0, zorder=2, **style)


def finish_solid(axes: Any, title: str, x: str, y: str, z: str) -> None:
    axes.set_title(title, loc="left", fontsize=11, fontweight="bold", **LITERAL)
    for axis, name in zip((axes.xaxis, axes.yaxis, axes.zaxis), (x, y, z), strict=True):
        axis.set_label_text(name, fontsize=8, **LITERAL)
        axis.set_major_locator(MaxNLocator(4))
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_pane_color("white")
        axis.labelpad = 2 if axis is axes.zaxis else -3
    axes.tick_params(labelsize=7, pad=-1, grid_color="#e5e7eb")
    axes.tick_params("z", pad=2)


def legend(axes: Axes, below: bool = False) -> None:
    """Of all that has a label. Matplotlib's own choice would leave out a name that begins with an underscore."""
    artists = [each for each in (*axes.lines, *axes.collections) if not str(each.get_label()).startswith("_child")]
    names = [str(artist.get_label()) for artist in artists]
    if not names:
        return
    columns = 1 if max(map(len, names)) > 26 else 3 if len(names) == 3 else 2
    place: dict[str, Any] = {
        "loc": "upper center",
        "bbox_to_anchor": (0.5, -0.24),
        "ncols": columns,
        "borderaxespad": 0,
        "borderpad": 0,
    }
    box = axes.legend(artists, ["-"] * len(names), fontsize=8, edgecolor="none", **place if below else {})
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, **LITERAL)
