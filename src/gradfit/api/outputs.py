"""The history of a run, as a file."""

from gradfit import tables
from gradfit.api.result import Result
from gradfit.files import PathLike
from gradfit.messages import unused_name
from gradfit.terms.plan import INTERCEPT


def write_history(result: Result, path: PathLike) -> None:
    """A row for each step: its number, its cost, and the parameters in the table's own units."""
    import polars as pl

    assert result.history is not None
    result.check_output(path)
    history, terms = result.history, [INTERCEPT, *result.terms]
    names = [unused_name(name, {"step", "cost", *terms}) if name in ("step", "cost") else name for name in terms]
    parameters = pl.from_numpy(history.parameters, schema=names, orient="row")
    tables.write_table([pl.DataFrame({"step": history.step, "cost": history.cost}).hstack(parameters)], path)
