"""Which panels a fit can have, and plots and pages as files. Matplotlib is imported only to draw."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gradfit.errors import InputError
from gradfit.files import PathLike, check_outputs, replacing
from gradfit.fitting.workings import Workings
from gradfit.messages import listed, option, quoted
from gradfit.model.coefficients import refuse_if_absorbed, refuse_if_instrumented
from gradfit.model.model import Model
from gradfit.options import read_value, values
from gradfit.passes.summary import Summary
from gradfit.views.plots.data import PlotData

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PANELS = (
    "data",
    "fit",
    "cost",
    "contours",
    "surface",
    "residuals",
    "qq",
    "effects",
    "coefficients",
    "path",
    "validation",
)
_OF_THE_SEARCH = ("path", "validation")
_ON_REQUEST = ("surface", "effects", "coefficients")
_WITHOUT_ROWS = ("cost", "effects", "coefficients")
_NO_ROWS = "rows, and a fit on Dask or an updated model keeps none"
_FORMATS = {"a plot": (".png", ".svg", ".pdf"), "a report": (".html", ".htm"), "an animation": (".gif",)}


def _format(path: PathLike) -> str:
    return Path(path).suffix.lower()


def _check(kind: str, path: PathLike | None, inputs: Iterable[PathLike] = ()) -> None:
    if path is None:
        return
    if _format(path) not in _FORMATS[kind]:
        endings = listed(_FORMATS[kind]).replace(" and ", " or ")
        raise InputError(f"Cannot write {kind} to {quoted(path)}. Use a name that ends in {endings}.")
    check_outputs([path], inputs)


check_plot = partial(_check, "a plot")
check_report = partial(_check, "a report")
check_animation = partial(_check, "an animation")


def check_rows_to_animate(has_rows: bool) -> None:
    if not has_rows:
        raise InputError(f"An animation needs {_NO_ROWS}.")


def picture(figure: "Figure", path: PathLike) -> bytes:
    """The figure in the format of the path's extension."""
    from gradfit.views.plots.canvas import rendered

    return rendered(figure, _format(path)[1:])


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
        return [name for name in PANELS if not obstacle(name) and name not in _ON_REQUEST]
    names = [read_value("panels", name, values.one_of(*PANELS)) for name in read_value("panels", panels, values.items)]
    if not names:
        raise InputError(f"{option('panels')} is an empty list. Choose from {', '.join(PANELS)}.")
    for name in names:
        if needed := obstacle(name):
            raise InputError(f"The panel {quoted(name)} needs {needed}.")
    return list(dict.fromkeys(names))


def of_the_model_alone(panels: Any) -> bool:
    """Whether these panels need neither rows nor steps."""
    return choose_panels(panels, True, True) == ["coefficients"]


def no_rows_to_draw() -> str:
    return f"it keeps no rows to draw, and has only {option('panels', 'coefficients')}"


def plot_data(model: Model, workings: Workings | None, wanted: str = "this plot") -> PlotData:
    refuse_if_absorbed(model, wanted, no_rows_to_draw())
    refuse_if_instrumented(model, f"{wanted}, or any picture but the panel 'coefficients'")
    if workings is None:
        raise InputError(
            f"A loaded model, or one group of many, has only {option('panels', 'coefficients')}: it holds no rows "
            "and no steps. For the rest, fit it again, alone."
        )
    run = workings.run
    problem = workings.problem
    rows = workings.sample.drawn if workings.sample else None
    if rows and run.separation:
        rows = run.separation.kept(rows)
    summary = problem.summary if problem and isinstance(problem.summary, Summary) else None
    factor = problem.cost_factor(model.descent.cost_name) if problem else 1.0
    converged = run.status == "converged"
    if problem is None or (converged and run.optimizer == "auto"):
        optimum = model.line.parameters if converged else None
        lowest = float(run.history.cost[-1] if converged else run.history.cost.min())
    else:  # the optimum by which the run was judged
        optimum = None if run.optimum.separation else run.optimum.line(problem).parameters
        lowest = run.optimum.point.cost * factor * problem.cost_unit
    return PlotData(model, run.history, rows, summary, workings.path, optimum, lowest, factor)


def plot(model: Model, workings: Workings | None, panels: Any) -> "Figure":
    from gradfit.views.plots.panels import draw

    if of_the_model_alone(panels):
        return draw(model, None, ["coefficients"])
    fit = plot_data(model, workings)
    return draw(fit.model, fit, choose_panels(panels, fit.sample is not None, fit.path is not None))


def gif(model: Model, workings: Workings | None) -> bytes:
    from gradfit.views.plots.animation import animation

    fit = plot_data(model, workings, "an animation")
    check_rows_to_animate(fit.sample is not None)
    return animation(fit)
