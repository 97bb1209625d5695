"""Timing, the test data, and the reference answer."""

import math
import os
import time
import tracemalloc
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np

Calls = dict[str, Callable[[], Any]]
TARGETS: list[str] = []
THOROUGH = bool(os.environ.get("THOROUGH"))  # also time the peers that are known to be far behind the fastest
_CALLS, _LEAST_SECONDS = 6, 0.1
_COMPILING = ("gradfit", "skglm", "pyfixest")  # a first call of these may be spent in Numba


def timed(call: Callable[[], Any], seconds: float = 2.0, once_past: float = 10.0) -> tuple[float, Any]:
    """The best of six calls, or of more if they are brief, or of two if they pass `seconds`. The first warms up.

    A call that takes longer than `once_past` is made once.
    """
    time.sleep(0.15)  # until the BLAS threads of the call before have stopped spinning
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < (seconds if len(times) < _CALLS else _LEAST_SECONDS):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        if times[0] > once_past:
            break
    return min(times), result


def time_peers(peers: Calls, seconds: float = 2.0) -> Iterator[tuple[str, float, Any]]:
    """A peer that takes over a second, and three times as long as an earlier one, is not given a second call."""
    fastest = math.inf
    for name, call in peers.items():
        once_past = 60.0 if name.startswith(_COMPILING) else min(10.0, max(1.0, 3 * fastest))
        taken, result = timed(call, seconds, once_past)
        fastest = min(fastest, taken)
        yield name, taken, result


def far_behind(peers: Calls) -> Calls:
    return peers if THOROUGH else {}


def target(work: str, measured: float, wanted: float, unit: str = "×", most: bool = False) -> None:
    met = measured <= wanted if most else measured >= wanted
    TARGETS.append(
        f"| {work} | {measured:.3g}{unit} | {'≤' if most else '≥'} {wanted:g}{unit} | {'yes' if met else 'NO'} |"
    )
    print(TARGETS[-1], flush=True)


def race(
    work: str,
    wanted: float,
    ours: Callable[[], Any],
    peers: Calls,
    error: Any = None,
    beside: Calls | None = None,
) -> dict[str, float]:
    """Time gradfit against the fastest of its peers. Name the quickest first. Those `beside` are only reported."""
    print(f"\n{work}\n\n| | Seconds | Error |\n| --- | --- | --- |")
    times = {}
    for name, seconds, result in chain(*map(time_peers, ({"gradfit": ours}, peers, beside or {}))):
        times[name] = seconds
        print(
            f"| {name} | {times[name]:.3g} | {'' if result is None or error is None else f'{error(result):.1e}'} |",
            flush=True,
        )
    target(work, min(times[name] for name in peers) / times["gradfit"], wanted)
    return times


def extra_bytes(call: Callable[[], Any]) -> int:
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def table(
    rows: int, columns: int, used: int | None = None, wild: bool = False, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Neighbouring columns correlate at 0.8, and their spreads run from 0.1 to 100. `used` of them matter."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(columns, rows))
    for j in range(1, columns):
        x[j] = 0.8 * x[j - 1] + 0.6 * x[j]
    slopes = random.normal(size=columns) * (random.permutation(columns) < (used or columns))
    y = 5 + slopes @ x + (random.standard_t(2, rows) if wild else random.normal(size=rows))
    x += random.normal(size=(columns, 1))
    x *= 10 ** random.uniform(-1, 2, (columns, 1))
    return np.ascontiguousarray(x.T), y


def least_squares(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The slopes, by the normal equations and one correction in extended precision."""
    centered = x - x.mean(axis=0)
    products = centered.T @ centered
    slopes = np.linalg.solve(products, centered.T @ (y - y.mean()))
    means, gradient = x.mean(axis=0, dtype=np.longdouble), 0
    for rows in np.array_split(np.arange(len(y)), 200):
        part = x[rows] - means
        gradient = gradient + (y[rows] - np.longdouble(y.mean()) - part @ slopes) @ part
    return slopes + np.linalg.solve(products, np.asarray(gradient, dtype=float))


def distance_from(truth: np.ndarray, spreads: np.ndarray) -> Callable[[Any], float]:
    """The relative error of standardized slopes."""
    return lambda slopes: float(np.linalg.norm((slopes - truth) * spreads) / np.linalg.norm(truth * spreads))
