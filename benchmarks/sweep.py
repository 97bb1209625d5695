"""Jobs drawn at random, to find the tables on which gradfit is slow. The seed comes from SEED, or from the clock."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import jobs
from benchmarks.timing import target, timed

_JOBS = 65
_MOST_CELLS = 25_000_000
_PENALIZED = (jobs.ridge, jobs.lasso, jobs.elastic_net, jobs.lasso_search, jobs.ridge_search)
_ROBUST = (jobs.huber, jobs.median)
_OTHERS = (jobs.least_squares, jobs.nonnegative, jobs.robust_errors, jobs.predict, jobs.score, jobs.partial_fit)
_WORKS = (*_PENALIZED, *_ROBUST, *_OTHERS)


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


def sweep() -> None:
    seed = int(os.environ.get("SEED") or time.time())
    random, leads = np.random.default_rng(seed), []
    for number in range(_JOBS):
        with tempfile.TemporaryDirectory() as folder:
            data = draw(random, work := _WORKS[number % len(_WORKS)], Path(folder))
            ours, peers = work(data)
            seconds = timed(ours, 1.0)[0]
            best, peer = min((timed(call, 1.0)[0], name) for name, call in peers.items())
        leads.append(
            (best / seconds, f"{work.__name__.replace('_', ' ')} | {data} | {seconds:.3g} | {peer}: {best:.3g}")
        )
    print(f"\nThe sweep, seed {seed}\n\n| Lead | Job | Table | Seconds | Fastest peer |\n|" + " --- |" * 5)
    print(*(f"| {lead:.2f}× | {text} |" for lead, text in sorted(leads)), sep="\n")
    ratios = np.array([lead for lead, _ in leads])
    target(f"The sweep's median lead (the worst is {ratios.min():.2f}×)", float(np.median(ratios)), 2)
    target("The sweep's jobs at 1× or better", 100 * float(np.mean(ratios >= 1)), 90, "%")
