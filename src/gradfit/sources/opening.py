"""What the user passed as data → a source of rows."""

import math
import os
from collections.abc import Iterator, Sized
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import numpy as np

from gradfit import tables
from gradfit.errors import InputError
from gradfit.messages import counted, listed, option, quoted, suggestion, unused_name
from gradfit.options import Options, ReadingOptions, names_in
from gradfit.options.conflicts import refuse
from gradfit.passes.dask import connected
from gradfit.passes.threads import allowed_cpus, blas_threads
from gradfit.records import replace
from gradfit.routes import HELD_CELLS, REFINED_WIDTH
from gradfit.sources import clusters, pairing
from gradfit.sources.arrays import ArraySource, array_source
from gradfit.sources.dask import DaskScan, frame_partitions
from gradfit.sources.frames import NoSuchColumn, NumericFrame, is_finite
from gradfit.sources.scans import LocalScan
from gradfit.sources.source import Source
from gradfit.sources.tables import TableSource
from gradfit.sources.targets import Classes, outcomes
from gradfit.terms.conditions import Condition, column_or_arithmetic
from gradfit.terms.expressions import Call, columns_in
from gradfit.terms.extend import Observed
from gradfit.terms.plan import OFFSET, Plan
from gradfit.terms.planning import check_names, outline
from gradfit.terms.request import Request, read_request
from gradfit.terms.roles import doubts, named_like_id

READING = names_in("reading")
_FEW_CELLS = 150_000  # BLAS would hardly use a second thread, and limiting it takes a good share of the work


def _is_dask_frame(data: Any) -> bool:
    return hasattr(type(data), "to_dask_array") and data.ndim == 2


def _is_small(data: Any) -> bool:
    if isinstance(data, dict):
        return all(isinstance(column, list) and len(column) * len(data) <= _FEW_CELLS for column in data.values())
    if isinstance(data, list | tuple) and not tables.is_table(data):
        return len(data) * (len(data[0]) if data and isinstance(data[0], Sized) else 1) <= _FEW_CELLS
    return not hasattr(type(data), "dask") and math.prod(getattr(data, "shape", [math.inf])) <= _FEW_CELLS


def _has_columns(data: Any, y: Any) -> bool:
    words = y is not None and isinstance(data, list | tuple) and data and isinstance(data[0], str)
    return _is_dask_frame(data) or (tables.is_table(data) and not (words and not os.path.exists(data[0])))  # noqa: PTH110


@contextmanager
def open_source(
    data: Any, y: Any, options: Options, trained: Plan | None = None, observed: Observed | None = None
) -> Iterator[Source]:
    """With a `trained` plan, the data are further rows for that model."""
    given = {"y": y, "weights": options.model.weights, **clusters.by_role(options.evaluation.cluster)}
    given["offset"] = None if isinstance(options.model.offset, str) else options.model.offset
    given = {role: value for role, value in given.items() if value is not None}
    pairing.check_indexes(data, given)
    with ExitStack() as stack:
        threads, client = 1, None
        if options.machines.threads or not _is_small(data):
            threads = options.machines.threads or allowed_cpus()
            stack.enter_context(blas_threads(threads))
        if options.machines.dask is not None:
            client = stack.enter_context(connected(options.machines.dask, threads))
        if isinstance(data, np.ndarray) or not _has_columns(data, y):
            yield array_source(data, y, options, threads, client, trained)
            return
        if isinstance(y, str):
            raise InputError(f"To name the target column, write target={y!r}.")
        if y is not None:
            refuse(options, ("target", "formula"), "names the target, and so does y. Use one of them")
        if trained is None and options.model.features is None:
            given |= pairing.own_names(data, {role: values for role, values in given.items() if role != "offset"})
        source = None
        with suppress(NoSuchColumn):
            source = _numeric_frame(data, given, options, threads, trained)
        yield source or TableSource(*_scan(stack, data, given, options, threads, client, trained), options, observed)


def _request(
    table: Any, given: dict[str, Any], options: Options, trained: Plan | None
) -> tuple[Request, dict[str, Any]]:
    """The request, and the role and the values of each column that was given beside the table, by its name."""
    if isinstance(given.get("cluster"), str) and "second cluster" not in given:
        given = given | clusters.by_role(given["cluster"], table)
    names: dict[str, Any] = {}
    weights_of = None
    for role, text in given.items():
        if isinstance(text, str):
            names[role] = column_or_arithmetic(text, table, role) if role == "weights" else table.resolve(text)
    if isinstance(names.get("weights"), Call):  # their text will be the name of their column
        weights_of, names["weights"] = names["weights"], given["weights"]
    beside, classes = {}, Classes()
    for role in [role for role in given if role not in names]:
        own = pairing.name_of(given[role]) if role == "y" else None
        if role == "y" and trained is not None:
            names[role] = columns_in(trained.target)[0]
        elif role == "offset":
            names[role] = OFFSET
        elif isinstance(given[role], pairing.InPlaceOf):
            names[role], given = given[role].name, given | {role: given[role].values}
        else:
            names[role] = unused_name(own or role, {*table.columns, *names.values()})
        values = given[role]
        if role == "y":
            values, classes = outcomes(values, options, trained)
        beside[names[role]] = role, values
    if trained is not None:
        request = Request.for_plan(trained, names.get("weights"))
    else:
        ways = tuple(dict.fromkeys(names[role] for role in clusters.ROLES if role in names))
        request = read_request(table, options, names.get("y"), names.get("weights"), ways, weights_of)
    condition = None if (where := options.reading.where) is None else Condition.of(where, table)
    return replace(request, weights_of=weights_of, where=condition, classes=classes), beside


def _numeric_frame(
    data: Any, given: dict[str, Any], options: Options, threads: int, trained: Plan | None
) -> Source | None:
    """The frame as arrays, if it has only numbers, none of them missing, and no column whose role is in doubt."""
    if options.given.intersection((*READING, "dask", "positive")) or (trained is not None and not trained.numeric):
        return None
    if options.evaluation.needs_time or options.evaluation.time or (frame := NumericFrame.of(data)) is None:
        return None
    request, beside = _request(frame, given, options, trained)
    if request.weights_of is not None or request.missing == "fill" or any(map(named_like_id, request.others)):
        return None
    if request.categorical or not request.is_arithmetic:
        return None
    plan = trained or outline(request, request.others, {}, request.missing)
    others, keys = ([n for n in names if n not in beside] for names in (request.essentials, request.ids))
    columns = frame.select(plan.features, others, keys)
    arrays = {name: pairing.as_column(*values) for name, values in beside.items()}
    columns = replace(columns, named={**columns.named, **arrays})
    if (
        not plan.width
        or any(len(values) != frame.rows for values in arrays.values())
        or not is_finite(columns, threads)
    ):
        return None
    if request.clusters:
        columns = clusters.with_clusters(columns, request.clusters)
    check_names(plan)
    notes = [] if trained else doubts(columns, plan)
    return ArraySource(plan, columns, frame.rows, request.weights, threads, notes, compiled=options.machines.compiled)


def _scan(
    stack: ExitStack,
    data: Any,
    given: dict[str, Any],
    options: Options,
    threads: int,
    client: Any,
    trained: Plan | None,
) -> tuple[LocalScan | DaskScan, Request]:
    reading = options.reading if trained is None else reading_for(trained, options.reading)
    expected = [] if trained is None else [*trained.inputs, *columns_in(trained.target)]
    source = {name: [0] for name in data.columns} if _is_dask_frame(data) else data
    table = stack.enter_context(tables.open_table(source, reading, expected))
    request, beside = _request(table, given, options, trained)
    if trained is not None:
        check_columns(table, trained, [n for n in expected if n not in beside])
    if _is_dask_frame(data):
        partitions = frame_partitions(data, {name: values for name, (_, values) in beside.items()})
        return DaskScan(table, partitions, client, reading), request
    if client is None:
        arrays = {name: pairing.as_column(*values) for name, values in beside.items()}
        reread = options.needs_rows or (trained is None and len(table.columns) > REFINED_WIDTH)
        # Past 20 bytes for each cell that there is room for, a file will hardly fit.
        kept = reread and table.paths and table.size < 20 * HELD_CELLS
        scan = LocalScan(table, threads, arrays, room=HELD_CELLS if kept else 0)
        return stack.enter_context(closing(scan)), request
    if beside or not table.paths:
        raise InputError(f"{option('dask')} applies to files and Dask collections, not to data in memory.")
    parts = table.parts(4 * max(1, sum(client.nthreads().values())))
    return DaskScan(table, parts, client, reading), request


def reading_for(plan: Plan, reading: ReadingOptions) -> ReadingOptions:
    """What meant missing in training still does, and so with labels and totals, unless the user now says otherwise."""
    na = [value for value in plan.na if value not in reading.not_na]
    not_na = [value for value in plan.not_na if value not in reading.na]
    return replace(
        reading,
        na=tuple(dict.fromkeys([*na, *reading.na])),
        not_na=tuple(dict.fromkeys([*not_na, *reading.not_na])),
        totals=reading.totals or plan.totals,
        label_case=plan.label_case,
    )


def check_columns(table: "tables.Table", plan: Plan, needed: list[str]) -> None:
    width, trained = len(table.columns), plan.unlabelled_width
    if not table.has_header and trained not in (None, width):
        lacks_only_the_target = trained == width + 1 and columns_in(plan.target) == [f"column_{trained}"]
        if not lacks_only_the_target:
            raise InputError(
                f"Neither this table nor the model's had a header, and this one has {counted(width, 'column')} where "
                f"that had {trained}, so they cannot be matched. Add a header line that names "
                f"{listed(map(quoted, needed))}."
            )
    present = set(table.columns)
    if absent := [name for name in dict.fromkeys(needed) if name not in present]:
        spare = [name for name in table.columns if name not in needed]
        hint = table.misplacement()
        raise InputError(
            f"The model needs {'the column' if len(absent) == 1 else 'the columns'} {listed(map(quoted, absent))}, but "
            f"the table has only {listed(map(quoted, table.as_written), 20)}.{suggestion(absent[0], spare)}{hint}"
        )
