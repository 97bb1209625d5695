"""`check`: one student's long run, and a class."""

import time
from typing import Any

import numpy as np

import gradfit
from benchmarks.timing import target

_RATE, _STEPS = 0.01, 1500


def _run(x: np.ndarray, y: np.ndarray, loss: str, steps: int, slip: float = 1.0) -> np.ndarray:
    """`slip` multiplies the predictions."""
    design, theta, rows = np.column_stack([np.ones(len(x)), x]), np.zeros(2), []
    for _ in range(steps):
        z = slip * (design @ theta)
        theta = theta - _RATE * ((z if loss == "squared" else 1 / (1 + np.exp(-z))) - y) @ design / len(y)
        rows.append(theta)
    return np.array(rows)


def _seconds(*arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    gradfit.check(*arguments, learning_rate=_RATE, **options)
    return time.perf_counter() - start


def marking() -> None:
    random = np.random.default_rng(0)
    x = random.uniform(0, 4, 100)
    targets = {"squared": 3 + x + random.normal(size=100), "logistic": 1.0 * (x + random.normal(size=100) > 2)}
    print("\ncheck on 100 rows, 1,500 steps\n\n| Loss | Given | Right, s | Unexplained, s |\n| --- | --- | --- | --- |")
    times = []
    for loss, y in targets.items():
        runs = [_run(x, y, loss, _STEPS, slip) for slip in (1.0, 1.234)]
        for given, rows in {"the last parameters": -1, "every step": slice(None)}.items():
            right, wrong = (_seconds(x, y, run[rows].round(6), steps=_STEPS, loss=loss) for run in runs)
            print(f"| {loss} | {given} | {right:.2f} | {wrong:.2f} |")
            times += [right, wrong]
    target("check, 100 rows and 1,500 steps, the slowest", max(times), 1, " s", most=True)
    for loss, y in targets.items():
        # A third are right, and every other is wrong in a way of its own, so that each needs the whole search.
        runs = [_run(x, y, loss, _STEPS, 1 + (who % 3) * who / 1000) for who in range(300)]
        for given, steps in {"the last parameters": [_STEPS], "every tenth step": range(10, _STEPS + 1, 10)}.items():
            rows = np.array([[who, step, *run[step - 1].round(6)] for who, run in enumerate(runs) for step in steps])
            sheet = dict(zip(["who", "step", "b", "w"], rows.T, strict=True))
            seconds = _seconds(x, y, got_history=sheet, student="who", loss=loss)
            target(f"check, a class of 300, {loss}, {given}", seconds, 10, " s", most=True)
