"""Figures and their axes, made without pyplot and without touching Matplotlib's settings."""

import io
from collections.abc import Container
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
BLUE, RED, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#6b7280"
COLOURS = (BLUE, RED, GREEN, "#cc79a7", "#e69f00", "#56b4e9", "#000000")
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
    rows, (width, height) = -(-count // columns), _PANEL_INCHES
    figure = NotebookFigure(figsize=(width * columns, height * rows), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.1, h_pad=0.1)  # type: ignore[union-attr,call-arg]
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


def name_ticks(axes: Axes, names: list[str]) -> None:
    """Up the y axis, from 0."""
    axes.set_yticks(range(len(names)), names, **LITERAL)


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


def legend(axes: Axes, entries: list[tuple[Artist, str]], **placement: Any) -> None:
    # Names are set afterwards, since Matplotlib may leave out an entry whose name begins with an underscore.
    box = axes.legend(
        [artist for artist, _ in entries], ["-"] * len(entries), fontsize=8, edgecolor="none", **placement
    )
    for text, (_, name) in zip(box.get_texts(), entries, strict=True):
        text.set(text=name, **LITERAL)
