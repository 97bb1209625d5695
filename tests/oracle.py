"""Answers in exact rational arithmetic, and tables to test with."""

import math
from fractions import Fraction

import numpy as np

TEN_X = [0.8, 1.0, 1.2, 1.4, 1.6, 1.8, 2.0, 2.2, 2.4, 2.6]
TEN_Y = [0.7, 0.65, 0.9, 0.95, 1.1, 1.15, 1.2, 1.4, 1.55, 1.5]
LAST_DIGIT = Fraction(1, 2**52)


def codes(result):
    return [note.code for note in result.notes]


def note(result, code):
    return " ".join(note.message for note in result.notes if note.code == code)


def parameters(result):
    return np.append(result.intercept, result.coefficients)


def correlated(random, rows, columns, noise=1.0):
    """Columns of unequal scale that share a factor, and a target that depends on them."""
    z = random.normal(size=(rows, columns)) + 0.7 * random.normal(size=(rows, 1))
    y = 3 + z @ random.normal(size=columns) + noise * random.normal(size=rows)
    return (z + random.normal(size=columns)) * 10 ** random.uniform(-1, 2, columns), y


class Exact:
    """The least-squares optimum of the float64 design matrix, with an optional ridge on the raw slopes."""

    def __init__(self, x, y, weights=None, intercept=True, l2=0):
        x = np.asarray(x, dtype=float).reshape(len(y), -1)
        columns = [[Fraction(value) for value in column] for column in [*x.T.tolist(), np.asarray(y, float).tolist()]]
        w = [Fraction(1)] * len(y) if weights is None else [Fraction(float(value)) for value in weights]
        total = sum(w)
        self.means = [sum(map(Fraction.__mul__, w, column)) / total for column in columns]
        products = [[sum(k * a * b for k, a, b in zip(w, u, v, strict=True)) / total for v in columns] for u in columns]
        self.variances = [(products[j][j] - mean**2) or 1 for j, mean in enumerate(self.means)]
        size = x.shape[1]
        rows = [
            [
                products[i][j] - intercept * self.means[i] * self.means[j] + (i == j) * Fraction(l2)
                for j in range(size + 1)
            ]
            for i in range(size)
        ]
        for i in range(size):
            rows[i] = [value / rows[i][i] for value in rows[i]]
            for k in set(range(size)) - {i}:
                rows[k] = [a - rows[k][i] * b for a, b in zip(rows[k], rows[i], strict=True)]
        self.slopes = [row[-1] for row in rows]
        self.intercept = intercept * (self.means[-1] - sum(map(Fraction.__mul__, self.slopes, self.means)))

    @property
    def parameters(self):
        return np.array([float(value) for value in (self.intercept, *self.slopes)])

    def error(self, intercept, slopes):
        """The distance that `error_bound` bounds, forgiving only the rounding of the reported numbers themselves."""
        intercept, slopes = Fraction(float(intercept)), [Fraction(float(value)) for value in slopes]
        changes = [a - b for a, b in zip(slopes, self.slopes, strict=True)]
        at_means = abs(intercept - self.intercept + sum(map(Fraction.__mul__, changes, self.means)))
        at_means -= LAST_DIGIT / 2 * (abs(intercept) + sum(map(abs, map(Fraction.__mul__, slopes, self.means))))
        squares = max(at_means, 0) ** 2 + sum(c**2 * v for c, v in zip(changes, self.variances, strict=False))
        size = sum(slope**2 * v for slope, v in zip(self.slopes, self.variances, strict=False))
        return math.sqrt(squares / max(size, self.variances[-1]))

    def error_of(self, result):
        return self.error(result.intercept, result.coefficients)
