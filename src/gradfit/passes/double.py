"""Double-double arithmetic: a number is a pair (high, low) of floats, which carries about 32 digits.

Every function works on whole arrays, and all but the sums compile for one element.
 None may be compiled with `fastmath`, which would
simplify the rounding errors away.
"""

import numpy as np

from gradfit.arrays import Indexes, Number

Pair = tuple[Number, Number]


def two_sum(a: Number, b: Number) -> Pair:
    """a + b exactly, as its rounded value and the error (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def halves(a: Number) -> Pair:
    """a as two numbers of 26 bits each, whose products are exact (Veltkamp)."""
    scaled = 134217729.0 * a
    high = scaled - (scaled - a)
    return high, a - high


def two_product(a: Number, b: Number) -> Pair:
    """a × b exactly, as its rounded value and the error (Dekker)."""
    product = a * b
    a_high, a_low = halves(a)
    b_high, b_low = halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def add(high: Number, low: Number, other_high: Number, other_low: Number) -> Pair:
    total, error = two_sum(high, other_high)
    return two_sum(total, error + (low + other_low))


def times(high: Number, low: Number, factor: Number) -> Pair:
    product, error = two_product(high, factor)
    return product, error + low * factor


def total(high: Number, low: Number) -> Pair:
    """The sum along the first axis, taken pairwise."""
    while len(high) > 1:
        half = len(high) // 2
        pairs = add(high[:half], low[:half], high[half : 2 * half], low[half : 2 * half])
        if len(high) % 2:
            pairs[0][0], pairs[1][0] = add(pairs[0][0], pairs[1][0], high[-1], low[-1])
        high, low = pairs
    return high[0], low[0]


def totals_by(places: Indexes, count: int, high: Number, low: Number) -> Pair:
    """The sum in each of `count` places (Rump, Ogita and Oishi, 2008).

    Adding a large number and taking it off again leaves a value's leading bits, and those add up with no rounding.
    """
    sums: Pair = 0.0, 0.0
    for _ in range(2):
        large = 4 * np.bincount(places, np.abs(high), count)[places]
        leading = (high + large) - large
        high = high - leading
        sums = add(*sums, np.bincount(places, leading, count), 0.0)
    return add(*sums, np.bincount(places, high + low, count), 0.0)
