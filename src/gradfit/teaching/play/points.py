"""The points that the playground opens with: a sample, or those of the user's table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.errors import InputError
from gradfit.messages import option, plain
from gradfit.options import Options, names_in
from gradfit.options.conflicts import check_conflicts, refuse
from gradfit.solvers.inputs import checked_summary
from gradfit.sources.opening import open_source
from gradfit.terms.expressions import name_of
from gradfit.views.plots.data import column_of

PLAY_OPTIONS = ("target", "features", "exclude", "missing", *names_in("reading"))
_MOST_FEATURES = 50


class OpeningPoints(Struct, frozen=True):
    features: list[tuple[str, list[float]]]  # the page plays with one at a time, and opens on the first
    target: str
    y: list[float]
    notes: list[str] = []


# Its valley is long enough to show a zigzag, and short enough to be crossed in a hundred steps.
_SAMPLE = OpeningPoints(
    [("x", [0.2, 0.5, 0.9, 1.2, 1.5, 1.9, 2.2, 2.5, 2.9, 3.2, 3.5, 3.8])],
    "y",
    [3.4, 2.9, 3.9, 3.6, 4.7, 4.2, 4.6, 5.5, 5.0, 6.0, 5.6, 6.5],
)


def opening_points(data: list[str], given: Mapping[str, Any]) -> OpeningPoints:
    """The table's terms, those that follow the target most closely first, and those of two values last."""
    options = Options.read(given, PLAY_OPTIONS)
    if not data:
        refuse(options, PLAY_OPTIONS, "applies only to a table. Name a file, or leave it out to play with the sample")
        return _SAMPLE
    check_conflicts(options)
    with open_source(data, None, options) as source:
        prepared = source.prepare()
        used = checked_summary(prepared).rows
    assert prepared.summaries is not None and prepared.summaries.sample is not None
    rows = prepared.summaries.sample.drawn
    plan = prepared.plan
    ranked = []
    for index in range(plan.width):
        if np.ptp(x := column_of(rows, index)):
            closeness = abs(np.corrcoef(x, rows.y)[0, 1]) if np.ptp(rows.y) else 0.0
            ranked.append((len(np.unique(x)) == 2, -closeness, index))
    if not ranked:
        raise InputError(f"No column varies, so there is no line to play with. Choose one with {option('features')}.")
    chosen = [index for *_, index in sorted(ranked)[:_MOST_FEATURES]]
    notes = [plain(note.message) for note in prepared.notes if note.warn]
    notes += [f"These are a random {len(rows):,} of the table's {used:,} rows."] * (len(rows) < used)
    features = [(plain(plan.names[index]), column_of(rows, index).tolist()) for index in chosen]
    return OpeningPoints(features, plain(name_of(plan.target)), rows.y.tolist(), notes)
