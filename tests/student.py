"""Gradient descent as a student writes it, in plain loops, with a switch for each mistake. It shares no code."""

import numpy as np


def columns_of(x, mistake):
    x = np.array(x, float).reshape(len(x), -1)
    scales = {"population": x.std(axis=0), "sample": x.std(axis=0, ddof=1), "range": x.max(axis=0) - x.min(axis=0)}
    if mistake == "min-max":
        return (x - x.min(axis=0)) / scales["range"]
    return (x - x.mean(axis=0)) / scales[mistake] if mistake in scales else x


def derivatives(x, y, b, w, mistake):
    """The sums, before they are divided by m."""
    if mistake == "broadcast-mean":
        errors = (x @ w + b) - y.reshape(-1, 1)
        return errors.mean() * len(y), [(errors * x[:, j]).mean() * len(y) for j in range(len(w))]
    if mistake == "broadcast-sum":
        errors = (x @ w + b) - y.reshape(-1, 1)
        return errors.sum(), (x.T @ errors).sum(axis=1)
    db, dw = 0.0, [0.0] * len(w)
    for row, target in zip(x.tolist(), y.tolist(), strict=True):
        error = sum(slope * value for slope, value in zip(w, row, strict=True)) + b - target
        db += error
        for j in range(len(w)):
            dw[j] += error if mistake == "no-x" else error * row[j]
    return db, dw


def history(x, y, rate, steps, mistake=None, start=None):
    """The parameters after each step."""
    x, y = columns_of(x, mistake), np.array(y, float)
    if mistake == "first-row-as-header":
        x, y = x[1:], y[1:]
    if mistake == "swapped-columns":
        x[:, 0], y = y, x[:, 0].copy()
    m, rows = len(y), []
    b, w = (start[0], np.array(start[1:], float)) if start else (0.0, np.zeros(x.shape[1]))
    divisor = {"mse": m / 2, "ssr": 0.5, "half-ssr": 1, "keeps-the-half": 2 * m, "uphill": -m}.get(mistake, m)
    divisor = {"m-less-one": m - 1, "m-is-the-columns": len(w) + 1, "never-assigned": np.inf}.get(mistake, divisor)
    x, y = {"from-one": (x[1:], y[1:]), "to-the-last-but-one": (x[:-1], y[:-1])}.get(mistake, (x, y))
    db, dw = 0.0, np.zeros(len(w))
    for _ in range(steps + {"one-more": 1, "one-fewer": -1}.get(mistake, 0)):
        if mistake == "row-by-row":
            for i in range(m):
                error = x[i] @ w + b - y[i]
                b, w = b - rate * error, w - rate * error * x[i]
        elif mistake == "intercept-first":
            b -= rate * derivatives(x, y, b, w, None)[0] / m
            w = w - rate * np.array(derivatives(x, y, b, w, None)[1]) / m
        elif mistake == "slopes-first":
            w = w - rate * np.array(derivatives(x, y, b, w, None)[1]) / m
            b -= rate * derivatives(x, y, b, w, None)[0] / m
        elif mistake == "divided-in-place":
            sum_b, sum_w = derivatives(x, y, b, w, None)
            db, dw = (db + sum_b) / m, (dw + sum_w) / m
            b, w = b - rate * db, w - rate * dw
        else:
            sum_b, sum_w = derivatives(x, y, b, w, mistake)
            db, dw = (db + sum_b, dw + sum_w) if mistake == "not-reset" else (sum_b, np.array(sum_w))
            b, w = b if mistake == "no-intercept" else b - rate * db / divisor, w - rate * dw / divisor
        rows.append([*w, b] if mistake == "slopes-reported-first" else [b, *w])
    return np.array(rows)


CODES = {
    **dict.fromkeys(["mse", "ssr", "half-ssr", "keeps-the-half"], "other-cost"),
    **dict.fromkeys(["one-more", "one-fewer"], "step-count"),
    **dict.fromkeys(["intercept-first", "slopes-first"], "sequential-update"),
    **dict.fromkeys(["not-reset", "divided-in-place"], "gradient-not-reset"),
    **dict.fromkeys(["broadcast-mean", "broadcast-sum"], "broadcast"),
    **dict.fromkeys(["population", "sample", "range", "min-max"], "standardized"),
    **dict.fromkeys(["m-less-one", "m-is-the-columns"], "wrong-factor"),
    **dict.fromkeys(["from-one", "to-the-last-but-one", "first-row-as-header"], "skipped-row"),
    "never-assigned": "not-updated",
    "uphill": "wrong-sign",
    "no-intercept": "intercept-not-updated",
    "no-x": "missing-feature-factor",
    "slopes-reported-first": "swapped-parameters",
    "swapped-columns": "swapped-columns",
    "row-by-row": "row-by-row",
}


def textbook(x, y, rate, steps, l2=0.0, momentum=0.0, batch_size=None, shuffle=False, loss="squared", rounded=float):
    """The parameters after each step of a right loop, with batches in row order. `rounded` is applied after each."""
    x, y = np.column_stack([np.ones(len(y)), x]), np.array(y, float)
    mean = {"squared": lambda z: z, "logistic": lambda z: 1 / (1 + np.exp(-z)), "poisson": np.exp}[loss]
    batches = [slice(first, first + (batch_size or len(y))) for first in range(0, len(y), batch_size or len(y))]
    theta, velocity, rows = np.zeros(x.shape[1]), 0.0, []
    for step in range(steps):
        batch = batches[step % len(batches)]
        gradient = (mean(x[batch] @ theta) - y[batch]) @ x[batch] / len(y[batch]) + l2 * np.append(0, theta[1:])
        velocity = momentum * velocity + gradient
        theta = np.array([rounded(value) for value in (theta - rate * velocity).tolist()])
        rows.append(theta)
    return np.array(rows)
