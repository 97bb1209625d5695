"""What the user passed as data → a source of rows."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit import tables
from gradfit.errors import InputError
from gradfit.messages import counted, listed, option, quoted, suggestion, unused_name
from gradfit.options import Options, ReadingOptions
from gradfit.options.conflicts import refuse
from gradfit.passes.dask import connected
from gradfit.passes.threads import allowed_cpus, blas_threads
from gradfit.sources import numbers
from gradfit.sources.arrays import ArraySource
from gradfit.sources.source import Source
from gradfit.terms.expressions import Call, columns_in
from gradfit.terms.extend import Observed
from gradfit.terms.plan import Plan
from gradfit.terms.request import Request, read_request


def _is_dask_frame(data: Any) -> bool:
    return hasattr(type(data), "to_dask_array") and data.ndim == 2


def _has_columns(data: Any, y: Any) -> bool:
    words = y is not None and isinstance(data, list | tuple) and data and isinstance(data[0], str)
    return _is_dask_frame(data) or (tables.is_table(data) and not (words and not os.path.exists(data[0])))  # noqa: PTH110


@contextmanager
def open_source(
    data: Any, y: Any, options: Options, trained: Plan | None = None, observed: Observed | None = None
) -> Iterator[Source]:
    """With a `trained` plan, the data are further rows for that model."""
    with ExitStack() as stack:
        threads = options.machines.threads or allowed_cpus()
        stack.enter_context(blas_threads(threads))
        client = None
        if options.machines.dask is not None:
            client = stack.enter_context(connected(options.machines.dask, threads))
        if _has_columns(data, y):
            options = options if trained is None else replace(options, reading=reading_for(trained, options.reading))
            yield _table_source(stack, data, y, options, threads, client, trained, observed)
        else:
            yield ArraySource(data, y, options, threads, client, trained)


def _table_source(
    stack: ExitStack,
    data: Any,
    y: Any,
    options: Options,
    threads: int,
    client: Any,
    trained: Plan | None,
    observed: Observed | None,
) -> Source:
    from gradfit.sources.feeds import DaskFeed, LocalFeed
    from gradfit.sources.tables import TableSource

    if isinstance(y, str):
        raise InputError(f"To name the target column, write target={y!r}.")
    if y is not None:
        refuse(options, ("target", "formula"), "names the target, and so does y. Use one of them")
    given = {"y": y, "weights": options.model.weights, "cluster": options.evaluation.cluster}
    arrays = {role: value for role, value in given.items() if value is not None and not isinstance(value, str)}
    feed: LocalFeed | DaskFeed
    expected = [] if trained is None else [*trained.features, *columns_in(trained.target)]
    if _is_dask_frame(data):
        names = _names_beside(list(map(str, data.columns)), arrays, trained)
        if not all(hasattr(value, "dask") for value in arrays.values()):
            raise InputError("Beside a Dask data frame, y, weights and cluster are column names or Dask series.")
        frame = data.assign(**{names[role]: value for role, value in arrays.items()})
        headings = stack.enter_context(tables.open_table({name: [0] for name in frame.columns}, options.reading))
        feed = DaskFeed(headings, frame.to_delayed(), client, options.reading)
    else:
        table = stack.enter_context(tables.open_table(data, options.reading, expected))
        names = _names_beside(table.columns, arrays, trained)
        if client is None:
            feed = LocalFeed(table, threads, {names[role]: _beside(role, value) for role, value in arrays.items()})
        elif table.paths and not arrays:
            feed = DaskFeed(table, table.parts(4 * max(1, sum(client.nthreads().values()))), client, options.reading)
        else:
            raise InputError(f"{option('dask')} applies to files and Dask collections, not to data in memory.")
    named = {role: feed.table.resolve(value) for role, value in given.items() if isinstance(value, str)} | names
    weights, cluster = named.get("weights"), named.get("cluster")
    if trained is None:
        request = read_request(feed.table, options.model, options.reading.label_case, named.get("y"), weights, cluster)
        categorical = request.categorical | set(map(feed.table.resolve, options.reading.categorical))
        width = None if feed.table.has_header else len(feed.table.columns)
        request = replace(request, categorical=categorical, na=options.reading.na, unlabelled_width=width)
        return TableSource(feed, request, options)
    needed = [name for name in expected if name not in names.values()]
    feed.spellings = matching_columns(feed.table, trained, needed)
    right, none = Call("+", trained.features), frozenset[str]()
    fixed = trained.intercept, 1, trained.missing, trained.label_case, weights, None
    return TableSource(
        feed, Request(trained.target, right, (), frozenset(needed), none, none, *fixed), options, trained, observed
    )


def _names_beside(columns: Any, arrays: dict[str, Any], trained: Plan | None) -> dict[str, str]:
    """A column name, which the table does not use, for each array that was given beside it."""
    names: dict[str, str] = {}
    for role, value in arrays.items():
        own = getattr(value, "name", None) if role == "y" else None
        name = unused_name(own if isinstance(own, str) and own else role, {*columns, *names.values()})
        names[role] = columns_in(trained.target)[0] if trained is not None and role == "y" else name
    return names


def _beside(role: str, value: Any) -> Any:
    if role == "cluster":
        return numbers.cluster_codes(value, None)
    values = numbers.vector(value, role, None)
    if role == "weights":
        numbers.check_weights(values)
    else:  # a series belongs to a table, and may have gaps as any of its columns may
        numbers.check_finite(np.where(np.isnan(values), 0.0, values) if hasattr(value, "name") else values, role)
    return values


def reading_for(plan: Plan, reading: ReadingOptions) -> ReadingOptions:
    """What meant missing in training still does."""
    return replace(reading, na=tuple(dict.fromkeys(plan.na + reading.na)))


def matching_columns(table: "tables.Table", plan: Plan, needed: list[str]) -> dict[str, str]:
    """The table's own spelling of each column that a model needs."""
    width, trained = len(table.columns), plan.unlabelled_width
    if not table.has_header and trained not in (None, width):
        lacks_only_the_target = trained == width + 1 and columns_in(plan.target) == [f"column_{trained}"]
        if not lacks_only_the_target:
            raise InputError(
                f"Neither this table nor the model's had a header, and this one has {counted(width, 'column')} where "
                f"that had {trained}, so they cannot be matched. Add a header line that names "
                f"{listed(map(quoted, needed))}."
            )
    found = {name: table.find(name) for name in needed}
    if absent := [name for name, own in found.items() if own is None]:
        spare = [name for name in table.columns if name not in found.values()]
        hint = "" if table.has_header else f" If the first row holds the names, use {option('header', True)}."
        raise InputError(
            f"The model needs {'the column' if len(absent) == 1 else 'the columns'} {listed(map(quoted, absent))}, but "
            f"the table has only {listed(map(quoted, table.columns), 20)}.{suggestion(absent[0], spare)}{hint}"
        )
    return {name: str(own) for name, own in found.items()}
