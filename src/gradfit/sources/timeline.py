"""The options `time` and `panel`: each row's period and unit, and the tables that cannot do without them."""

import operator
import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from gradfit.arrays import Floats, Indexes
from gradfit.errors import InputError
from gradfit.messages import option, quoted
from gradfit.options import Options
from gradfit.passes.stream import Stream
from gradfit.passes.timeline import Timeline
from gradfit.sources.clusters import keys_of
from gradfit.terms.columns import Columns
from gradfit.terms.conditions import Types, typed
from gradfit.terms.expressions import Expression, columns_in, evaluate, name_of
from gradfit.terms.request import Request
from gradfit.terms.tally import eligible_rows

_OFF_THE_GRID = 0.25  # of a step. Months differ in length by less
_SPARSEST_GRID = 4  # periods for each one that has rows. Events that are timed to the second are on no grid


def read_timeline(spans: Stream[Columns], request: Request, types: Types) -> Timeline | None:
    """None if there are no rows."""
    assert request.time is not None
    name = name_of(request.time)
    kind = types[name].kind if name in types else "number"
    time = None if kind == "label" else typed(request.time, types)
    parts = spans.map(partial(_times, time=time, request=request)).fold(operator.add)
    if parts is None:
        return None
    times, *units = map(np.concatenate, zip(*parts, strict=True))
    periods = _periods(times, dates=kind == "date")
    return Timeline(name, request.panel, periods, units[0] if units else None)


def _times(columns: Columns, time: Expression | None, request: Request) -> list[tuple[Floats, ...]]:
    times = _quarters(columns, str(request.time)) if time is None else evaluate(time, columns)
    panel = [request.panel] if request.panel else []
    eligible = eligible_rows(columns, columns_in(request.target), request.weights)
    for name, gaps in (("time", ~np.isfinite(times)), ("panel", columns.incomplete(panel))):
        if (gaps & eligible).any():
            raise InputError(f"{option(name)} is missing in {columns.place(gaps & eligible)}. Every row needs one.")
    return [(times, *(keys_of([columns.stored_labels(name)]) for name in panel))]


def _quarters(columns: Columns, name: str) -> Floats:
    labels = columns.labels_of(name)
    found = [re.fullmatch(r"(\d{4})\W?[Qq]([1-4])", text) for text in labels.texts]
    if not all(found):
        raise InputError(
            f"{option('time')} needs numbers or dates, or quarters as in 2024Q1. {quoted(name)} holds other labels."
        )
    return np.asarray(labels.mapped(np.array([4.0 * int(each[1]) + int(each[2]) for each in found if each]), np.nan))


def _periods(times: Floats, dates: bool) -> Indexes:
    """Times that lie on a grid are counted in its steps, so that gaps show. Any others are simply ranked."""
    distinct = np.unique(times[np.isfinite(times)])
    steps = np.diff(distinct)
    if dates and not (distinct % 1).any() and np.is_busday(days := distinct.astype("datetime64[D]")).all():
        steps = np.busday_count(days[:-1], days[1:]).astype(float)
    elif ((distinct > 1e5) & (distinct < 3e5) & np.isin(distinct % 100, range(1, 13))).all():  # as 202401
        steps = np.diff(distinct // 100 * 12 + distinct % 100)
    if len(steps):
        steps /= steps[steps < 1.5 * steps.min()].mean()
    whole = np.rint(steps)
    on_a_grid = (np.abs(steps - whole) < _OFF_THE_GRID).all() and whole.sum() <= _SPARSEST_GRID * len(steps)
    periods = np.append(0, np.where(on_a_grid, whole, 1).cumsum()).astype(np.int64)
    return periods.take(np.searchsorted(distinct, times), mode="clip")


def check_order(spans: Stream[Columns], names: Sequence[str], options: Options) -> None:
    """Without `time`, the order of the rows stands for it. Then one of these columns of dates must bear it out."""
    parts = spans.map(lambda columns: [columns.side_by_side(names).copy()]).fold(operator.add)
    if parts is None:
        return
    hac = options.evaluation.std_errors == "hac"
    for dates in np.concatenate(parts).T:
        steps = np.diff(dates[~np.isnan(dates)])
        in_order = (steps > 0).all() if hac else (steps >= 0).all()
        if in_order or not steps.any() or ((steps < 0).all() and not options.evaluation.holds_out_the_last):
            return
    raise InputError(
        f"{option('std_errors', 'hac') if hac else 'A holdout of the last rows'} needs the order of time, and "
        f"{quoted(names[0])} does not rise from each row to the next. Name the column that orders the rows, as in "
        f"{option('time', names[0])}, and if the table follows several units, name theirs with {option('panel')}."
    )
