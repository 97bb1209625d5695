"""Figures and their axes, made without pyplot and without touching Matplotlib's settings."""

import io
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
BLUE, RED, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#6b7280"
COLOURS = (BLUE, RED, GREEN, "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # a $ in a name is no formula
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


def canvas(count: int) -> tuple[Figure, list[Axes]]:
    """A figure with room for this many panels."""
    columns = count if count <= 3 else {4: 2, 7: 4, 8: 4}.get(count, 3)
    rows, (width, height) = -(-count // columns), _PANEL_INCHES
    figure = NotebookFigure(figsize=(width * columns, height * rows), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.1, h_pad=0.1)  # type: ignore[union-attr,call-arg]
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def finish(axes: Axes, title: str, x: str, y: str, remark: str = "") -> None:
    axes.set_title(title, loc="left", fontsize=11, fontweight="bold", pad=16, **_LITERAL)
    # The top left corner is where Matplotlib writes the y axis's power of ten.
    axes.text(1, 1.015, remark, transform=axes.transAxes, ha="right", va="bottom", fontsize=8, color=GREY, **_LITERAL)
    axes.set_xlabel(x, **_LITERAL)
    axes.set_ylabel(y, **_LITERAL)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)
    axes.grid(color="#e5e7eb", linewidth=0.6)
    axes.set_axisbelow(True)
    if axes.get_xscale() == "linear":
        axes.locator_params(axis="x", nbins=6)


def legend(axes: Axes, entries: list[tuple[Artist, str]], **placement: Any) -> None:
    # Names are set afterwards, since Matplotlib may leave out an entry whose name begins with an underscore.
    box = axes.legend(
        [artist for artist, _ in entries], ["-"] * len(entries), fontsize=8, edgecolor="none", **placement
    )
    for text, (_, name) in zip(box.get_texts(), entries, strict=True):
        text.set(text=name, **_LITERAL)
