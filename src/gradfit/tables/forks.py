"""A fork copies no threads, so Polars waits for ever in a child whose parent had set its threads going."""

import os
import sys
import threading
from functools import cache

import polars as pl

from gradfit.errors import InputError

_IMPORTED_IN = os.getpid()
_PATIENCE = 2.0  # seconds, for work that takes a millisecond


def check_polars_runs() -> None:
    processes = sys.modules.get("multiprocessing")
    worker = processes and processes.parent_process() and processes.get_start_method(allow_none=True) == "fork"
    if (worker or os.getpid() != _IMPORTED_IN) and not _answers(os.getpid()):
        raise InputError(
            "Cannot read a table in a process that was forked after its parent had used Polars, which would hang. "
            'Start the workers with "spawn", as in multiprocessing.get_context("spawn").Pool().'
        )


@cache
def _answers(process: int) -> bool:
    trial = threading.Thread(target=lambda: pl.read_csv(b"a,b\n1,2\n").select(pl.all().cast(pl.String)), daemon=True)
    trial.start()
    trial.join(_PATIENCE)
    return not trial.is_alive()
