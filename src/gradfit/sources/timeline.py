"""The options `time` and `panel`: each row's period and unit, and the tables that cannot do without them."""

import operator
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
_SPARSEST_GRID = 4  # periods for each one that has rows. The code 202101 follows 202012 with no gap


def read_timeline(spans: Stream[Columns], request: Request, types: Types) -> Timeline | None:
    """None if there are no rows."""
    assert request.time is not None
    name = name_of(request.time)
    if name in types and types[name].kind == "label":
        raise InputError(f"{option('time')} needs numbers or dates, and {quoted(name)} holds labels.")
    parts = spans.map(partial(_times, time=typed(request.time, types), request=request)).fold(operator.add)
    if parts is None:
        return None
    times, *units = map(np.concatenate, zip(*parts, strict=True))
    periods = _periods(times, dates=name in types and types[name].kind == "date")
    return Timeline(name, request.panel, periods, units[0] if units else None)


def _times(columns: Columns, time: Expression, request: Request) -> list[tuple[Floats, ...]]:
    times, panel = evaluate(time, columns), [request.panel] if request.panel else []
    eligible = eligible_rows(columns, columns_in(request.target), request.weights)
    for name, gaps in (("time", ~np.isfinite(times)), ("panel", columns.incomplete(panel))):
        if (gaps & eligible).any():
            raise InputError(f"{option(name)} is missing in {columns.place(gaps & eligible)}. Every row needs one.")
    return [(times, *(keys_of([columns.stored_labels(name)]) for name in panel))]


def _periods(times: Floats, dates: bool) -> Indexes:
    """Times that lie on a grid are counted in its steps, so that gaps show. Any others are simply ranked."""
    distinct = np.unique(times[np.isfinite(times)])
    steps = np.diff(distinct)
    if dates and not (distinct % 1).any() and np.is_busday(days := distinct.astype("datetime64[D]")).all():
        steps = np.busday_count(days[:-1], days[1:]).astype(float)
    if len(steps):
        steps /= steps[steps < 1.5 * steps.min()].mean()
    whole = np.rint(steps)
    on_a_grid = (np.abs(steps - whole) < _OFF_THE_GRID).all() and whole.sum() <= _SPARSEST_GRID * len(steps)
    periods = np.append(0, np.where(on_a_grid, whole, 1).cumsum()).astype(np.int64)
    return periods.take(np.searchsorted(distinct, times), mode="clip")


def check_order(spans: Stream[Columns], names: Sequence[str], options: Options) -> None:
    """Without `time`, the order of the rows stands for it. Then one of these columns of dates must bear it out."""
    parts = spans.map(partial(_cells, names=names)).fold(operator.add)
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


def _cells(columns: Columns, names: Sequence[str]) -> list[Floats]:
    return [columns.side_by_side(names).copy()]
