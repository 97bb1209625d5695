"""Which panels a fit can have, and plots and pages as files. Matplotlib is imported only to draw."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gradfit.analysis.effects import with_extents
from gradfit.errors import InputError
from gradfit.files import PathLike, check_outputs, replacing
from gradfit.fitting.workings import Workings
from gradfit.messages import option, quoted
from gradfit.model.model import Model
from gradfit.options import read_value, values
from gradfit.passes.summary import Summary
from gradfit.solvers.automatic import find_optimum
from gradfit.solvers.posing import descending

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gradfit.views.plots.data import PlotData

PANELS = ("data", "fit", "cost", "contours", "surface", "residuals", "qq", "effects", "path", "validation")
_OF_THE_SEARCH = ("path", "validation")
_ON_REQUEST = ("surface", "effects")
_WITHOUT_ROWS = ("cost", "effects")
_NO_ROWS = "rows, and a fit on Dask or an updated model keeps none"
_FORMATS = ("png", "svg", "pdf")


def _format(path: PathLike) -> str:
    return Path(path).suffix.lower().removeprefix(".")


def check_plot(path: PathLike | None, inputs: Iterable[PathLike] = ()) -> None:
    if path is None:
        return
    if _format(path) not in _FORMATS:
        raise InputError(f"Cannot write a plot to {quoted(path)}. Use a name that ends in .png, .svg or .pdf.")
    check_outputs([path], inputs)


def check_report(path: PathLike | None, inputs: Iterable[PathLike] = ()) -> None:
    if path is None:
        return
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write a report to {quoted(path)}. Use a name that ends in .html.")
    check_outputs([path], inputs)


def check_animation(path: PathLike | None, inputs: Iterable[PathLike] = (), has_rows: bool = True) -> None:
    if path is None:
        return
    if _format(path) != "gif":
        raise InputError(f"Cannot write an animation to {quoted(path)}. Use a name that ends in .gif.")
    if not has_rows:
        raise InputError(f"An animation needs {_NO_ROWS}.")
    check_outputs([path], inputs)


def picture(figure: "Figure", path: PathLike) -> bytes:
    """The figure in the format of the path's extension."""
    from gradfit.views.plots.canvas import rendered

    return rendered(figure, _format(path))


def write(content: bytes, path: PathLike) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def write_plot(figure: "Figure", path: PathLike | None) -> "Figure":
    if path is not None:
        write(picture(figure, path), path)
    return figure


def choose_panels(panels: Any, has_rows: bool, searched: bool) -> list[str]:
    """The panels that were asked for or, by default, the flat ones that the fit can have."""

    def obstacle(name: str) -> str | None:
        if name in _OF_THE_SEARCH:
            return None if searched else f"a fit with {option('l1', 'cv')} or {option('l2', 'cv')}"
        return None if has_rows or name in _WITHOUT_ROWS else _NO_ROWS

    if panels is None:
        return [name for name in PANELS if obstacle(name) is None and name not in _ON_REQUEST]
    names = [read_value("panels", name, values.one_of(*PANELS)) for name in read_value("panels", panels, values.items)]
    if not names:
        raise InputError(f"{option('panels')} is an empty list. Choose from {', '.join(PANELS)}.")
    for name in names:
        if (needed := obstacle(name)) is not None:
            raise InputError(f"The panel {quoted(name)} needs {needed}.")
    return list(dict.fromkeys(names))


def plot_data(model: Model, workings: Workings | None) -> "PlotData":
    from gradfit.views.plots.data import PlotData

    if workings is None:
        raise InputError(
            "A loaded model cannot be drawn, nor one group of many: it holds no rows and no steps. Fit it again, alone."
        )
    problem, optimum, lowest, summary = workings.problem, None, None, None
    factor = 1.0 if problem is None else problem.cost_factor(model.descent.cost_name)
    if model.descent.status == "converged":
        optimum, lowest = model.line.parameters, model.descent.cost
    elif problem is not None and (problem.rows is not None or model.objective.loss_function.quadratic):
        with descending(problem):
            found = find_optimum(problem)
        optimum, lowest = found.line(problem).parameters, found.point.cost * factor * problem.cost_unit
    if problem is not None and isinstance(problem.summary, Summary):
        summary = problem.summary
    rows = None if workings.sample is None else workings.sample.drawn
    return PlotData(
        with_extents(model, workings), workings.run.history, rows, summary, workings.path, optimum, factor, lowest
    )


def plot(model: Model, workings: Workings | None, panels: Any) -> "Figure":
    from gradfit.views.plots.panels import draw

    fit = plot_data(model, workings)
    return draw(fit, choose_panels(panels, fit.sample is not None, fit.path is not None))


def gif(model: Model, workings: Workings | None) -> bytes:
    from gradfit.views.plots.animation import animation

    return animation(plot_data(model, workings))
