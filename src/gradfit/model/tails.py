"""The tails of the t and F distributions. SciPy has them, but importing it would be a third of a small fit's time."""

import math
from functools import lru_cache

_TERMS = 100_000


def f_tail(f: float, first: float, second: float) -> float:
    """P(F > f) with these degrees of freedom. That is the incomplete beta function at second ÷ (second + first·f)."""
    odds = first * f / second
    if not 1e-300 < odds < math.inf:
        return math.nan if math.isnan(odds) else float(odds < 1)
    a, b = second / 2, first / 2
    x, y = 1 / (1 + odds), odds / (1 + odds)
    front = math.exp(-a * math.log1p(odds) - b * math.log1p(1 / odds) - _log_beta(min(a, b), max(a, b)))
    # The fraction converges quickly only on the near side of the mean.
    return front / _fraction(a, b, x, y) if a * y >= b * x else 1 - front / _fraction(b, a, y, x)


def t_tail(t: float, freedom: float) -> float:
    """P(|T| > |t|)."""
    return f_tail(t * t, 1, freedom)


@lru_cache(maxsize=256)
def t_critical(tail: float, freedom: float) -> float:
    """The t with P(|T| > t) = `tail`, by bisection of its logarithm."""
    low, high = 1e-30, 1e30
    for _ in range(60):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if t_tail(middle, freedom) > tail else (low, middle)
    return high


def _log_beta(small: float, large: float) -> float:
    if large < 1000:
        return math.lgamma(small) + math.lgamma(large) - math.lgamma(small + large)
    # Stirling's series for the difference of two huge log-gammas, which would otherwise cancel.
    both = small + large
    rise = (large - 0.5) * math.log1p(small / large) + small * (math.log(both) - 1) - small / (12 * large * both)
    return math.lgamma(small) - rise


def _fraction(a: float, b: float, x: float, y: float) -> float:
    """xᵃyᵇ ÷ (B(a, b) Iₓ(a, b)), for y = 1 − x: DiDonato and Morris's continued fraction, by Lentz's method."""
    lead = a * y - b * x + 1
    value = upper = a * lead / (a + 1)
    lower = 0.0
    for m in range(1, _TERMS):
        below = a + 2 * m - 1
        numerator = (a + m - 1) * (a + b + m - 1) * m * (b - m) * (x / below) ** 2
        denominator = m + m * (b - m) * x / below + (a + m) * (lead + m * (1 + y)) / (below + 2)
        upper, lower = denominator + numerator / upper, 1 / (denominator + numerator * lower)
        value *= upper * lower
        if abs(upper * lower - 1) < 1e-15:
            break
    return value
