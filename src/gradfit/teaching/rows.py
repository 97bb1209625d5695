"""The options and the rows of a run that is simple enough to follow by hand."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gradfit.errors import InputError
from gradfit.messages import option
from gradfit.options import DescentOptions, Options
from gradfit.options.conflicts import check_conflicts
from gradfit.passes.block import Block, joined
from gradfit.passes.stream import LocalStream
from gradfit.records import replace
from gradfit.solvers.inputs import checked_summary
from gradfit.sources.source import Prepared, Source
from gradfit.teaching.runs import textbook_options
from gradfit.terms.matrix import dense

LOSSES_BY_HAND = ("squared", "logistic", "poisson")
MOST_TERMS = 20
MOST_CELLS = 500_000  # where the rows themselves are needed, and not only their summary


def read_by_hand(keywords: Mapping[str, Any], allowed: tuple[str, ...]) -> Options:
    """Gradient descent, with momentum if that is given. It penalizes the parameters that it descends on."""
    options = Options.read(keywords, allowed)
    descent = options.descent
    objective = options.objective
    given = options.given
    optimizer = descent.optimizer if "optimizer" in given else "momentum" if "momentum" in given else "gd"
    if optimizer not in ("gd", "momentum"):
        raise InputError(f"This {option('optimizer')} does not apply to steps by hand. Use gd or momentum.")
    if objective.loss not in LOSSES_BY_HAND:
        raise InputError(f"This {option('loss')} does not apply to steps by hand. Use squared, logistic or poisson.")
    if objective.searched:
        raise InputError(f"For steps by hand, {option(objective.searched)} is a number. Let fit choose it first.")
    options = textbook_options(options, optimizer, bool(descent.standardize))
    # Unlike `fit`, a lesson may count mini-batches in steps.
    check_conflicts(replace(options, given=given - {"steps"}))
    return options


def prepared_by_hand(source: Source, done: str, repeatedly: bool = False) -> Prepared:
    """`done` completes the sentence "Steps are ..."."""
    if not source.local:
        raise InputError(f"Steps are {done} on rows in this process, not on a Dask collection. Pass a part of it.")
    prepared = source.prepare(repeatedly=repeatedly)
    if prepared.plan.width > MOST_TERMS:
        raise InputError(
            f"At most {MOST_TERMS} terms can be {done}, and this model has {prepared.plan.width:,}. "
            f"Choose a few columns with {option('features')}."
        )
    return prepared


def steps_of(options: DescentOptions, rows: int) -> int | None:
    """By hand, each mini-batch of an epoch is a step."""
    if options.epochs is None:
        return options.steps
    return options.epochs * math.ceil(rows / (options.batch_size or rows))


def all_rows(prepared: Prepared, done: str) -> Block:
    count = checked_summary(prepared).rows
    most = MOST_CELLS // (prepared.plan.width + 1)
    if count > most:
        raise InputError(
            f"At most {most:,} rows of this width can be {done}, and there are {count:,}. Pass a part of them."
        )
    assert isinstance(prepared.rows, LocalStream)
    rows = joined(list(prepared.rows))
    x = np.asarray(dense(rows.x), float)
    return replace(rows, x=x, y=np.asarray(rows.y, float), compiled=False)
