"""The history of a run, as a file."""

from gradfit import tables
from gradfit.descent.history import History
from gradfit.files import PathLike
from gradfit.messages import unused_name
from gradfit.terms.plan import INTERCEPT


def write_history(history: History, slopes: list[str], path: PathLike) -> None:
    """A row for each step: its number, its cost, and the parameters in the table's own units."""
    import polars as pl

    terms = [INTERCEPT, *slopes]
    names = [unused_name(name, {"step", "cost", *terms}) if name in ("step", "cost") else name for name in terms]
    parameters = pl.from_numpy(history.parameters, schema=names, orient="row")
    tables.write_table([pl.DataFrame({"step": history.step, "cost": history.cost}).hstack(parameters)], path)
