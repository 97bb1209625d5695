"""Why a cell cannot be read, and what to do about it."""

import polars as pl

from gradfit.messages import option, quoted
from gradfit.tables.cells import units
from gradfit.tables.kinds import UnreadableColumn

# The rows that cannot be read, each with the end of a sentence that starts with its cell.
Faults = dict[int, str]
INFINITE = "is infinite"
NOT_A_NUMBER = "is not a number"
NOT_A_DATE = "is not a {}date"
NOT_A_TIME = "is not a time of day"
OTHER_MARK = "does not fit the decimal mark '{}'"
OTHER_UNIT = "is not in {}, as the rest of the column is"


def refusal(name: str, cell: object, fault: str, place: str, advice: str) -> UnreadableColumn:
    written = str(cell).strip()
    # The option takes a list, in which quotes protect a comma.
    listed = '"{}"'.format(written.replace('"', '""')) if "," in written or '"' in written else written
    missing = f"Use {option('na', listed)} if it means missing."
    labelled = f"Fit with {option('categorical', name)} if the column holds labels."
    if fault == INFINITE:
        remedy = f"Correct it. {missing}"
    elif fault == NOT_A_NUMBER and units.of(pl.Series([written])).item():
        remedy = f"Remove the unit, or give every cell the same one. {labelled}"
    elif fault == NOT_A_NUMBER:
        remedy = f"{missing} {labelled}"
    elif fault.endswith("date") or fault == NOT_A_TIME:
        remedy = f"Say how they are written with {option('date_format')}. {missing} {labelled}"
    elif "decimal" in fault:
        remedy = f"Write the whole column in one way, or name the mark with {option('decimal')}."
    else:
        remedy = f"Convert the column to one unit. {labelled}"
    message = f"Cannot read column {quoted(name)} in {place}: {quoted(cell)} {fault}. {remedy}{advice}"
    return UnreadableColumn(message, name)
