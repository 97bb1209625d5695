"""Jobs drawn at random, to find the tables on which gradfit is slow. The seed comes from SEED, or from the clock."""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import jobs
from benchmarks.timing import target, time_peers, timed

_BRIEF_SECONDS = 0.02
_MOST_CELLS = 25_000_000
_PENALIZED = (jobs.ridge, jobs.lasso, jobs.elastic_net, jobs.lasso_search, jobs.ridge_search)
_ROBUST = (jobs.huber, jobs.median)
_OTHERS = (jobs.least_squares, jobs.nonnegative, jobs.robust_errors, jobs.predict, jobs.score, jobs.partial_fit)
_WORKS = (*_PENALIZED, *_ROBUST, *_OTHERS)
_NEWER = (jobs.logistic, jobs.poisson, jobs.instruments, jobs.splines, jobs.fixed_effects)


def draw(random: np.random.Generator, work: object, folder: Path) -> jobs.Data:
    """Draw until the job is one that has an answer, that a peer can do, and that it ends within a minute or so."""
    while True:
        rows, columns = (round(np.exp(random.uniform(*np.log(ends)))) for ends in ((10, 5e6), (1, 5000)))
        container = str(random.choice([*jobs.ARRAYS, *jobs.TABLES, "sparse"]))
        counts = random.integers(3, 30, random.integers(1, 3))
        levels = tuple(counts.tolist()) if container in jobs.TABLES and random.random() < 0.4 else ()
        terms = columns + sum(levels)
        slow_peer = work in (*_ROBUST, jobs.lasso_search, jobs.ridge_search, jobs.nonnegative)
        dense_peer = work in (jobs.nonnegative, jobs.median, jobs.robust_errors)
        if not (
            rows * terms > _MOST_CELLS / (10 if slow_peer else 1)
            or rows < 5 * max(levels, default=0)
            or (rows < 3 * terms and work not in _PENALIZED)
            or (container == "sparse" and (dense_peer or columns < 20 or rows < 100))
            or (work is jobs.partial_fit and container in jobs.TABLES)
        ):
            penalized = work in (*_PENALIZED, jobs.partial_fit, jobs.huber)
            return jobs.Data(
                rows, columns, container, levels, penalized, work in _ROBUST, folder, random.integers(2**32)
            )


def draw_newer(random: np.random.Generator, work: object, folder: Path) -> jobs.Data:
    """With rows enough for a finite optimum, and for an instrument that is not weak."""
    loss = work.__name__ if work in (jobs.logistic, jobs.poisson) else None
    while True:
        rows, columns = (round(np.exp(random.uniform(*np.log(ends)))) for ends in ((100, 2e6), (3, 200)))
        container = str(random.choice([*jobs.ARRAYS * bool(loss), *jobs.TABLES]))
        levels = tuple(random.integers(3, 30, random.integers(1, 3)).tolist())
        levels = levels if container in jobs.TABLES and random.random() < 0.4 else ()
        terms = columns + sum(levels)
        if work is jobs.fixed_effects:
            levels, terms = (rows // 10, int(random.integers(3, 30))), 5 * columns
        if rows * terms <= _MOST_CELLS / 5 and rows >= 30 * terms:
            return jobs.Data(rows, columns, container, levels, folder=folder, seed=random.integers(2**32), loss=loss)


def _run(title: str, works: tuple[Any, ...], count: int, draw: Any, seed: int) -> None:
    random, found = np.random.default_rng(seed), []
    for number in range(count):
        with tempfile.TemporaryDirectory() as folder:
            data = draw(random, work := works[number % len(works)], Path(folder))
            _ = data.table if data.tabular else data.arrays  # made before any clock starts
            ours, peers = work(data)
            seconds = timed(ours, 0.5)[0]
            best, peer = min((taken, name) for name, taken, _ in time_peers(peers, 0.5))
        text = f"{work.__name__.replace('_', ' ')} | {data} | {seconds:.3g} | {peer}: {best:.3g}"
        found.append((best / seconds, max(best, seconds) >= _BRIEF_SECONDS, text))
    print(f"\n{title}, seed {seed}\n\n| Lead | Job | Table | Seconds | Fastest peer |\n|" + " --- |" * 5)
    print(*(f"| {lead:.2f}× | {text} |" for lead, _, text in sorted(found)), sep="\n")
    for long, kind, wanted in ((True, "of 20 ms or more", 4), (False, "that are briefer", 1.3)):
        leads = np.array([lead for lead, is_long, _ in found if is_long == long])
        if len(leads):
            which = f"{title}, {len(leads)} jobs {kind}"
            target(f"{which}: the median lead (the worst is {leads.min():.2f}×)", float(np.median(leads)), wanted)
        if len(leads) and long:
            target(f"{which}: those at 1× or better", 100 * float(np.mean(leads >= 1)), 90, "%")


def _seed() -> int:
    return int(os.environ.get("SEED") or time.time())


def sweep() -> None:
    """Its draws stay the same from one release to the next, so that seeds can be compared."""
    _run("The sweep", _WORKS, 65, draw, _seed())


def newer_sweep() -> None:
    _run("The sweep of newer kinds", _NEWER, 25, draw_newer, _seed())
