"""When a library or a kernel is worth the wait for it to load."""

from collections import defaultdict
from collections.abc import Hashable

_forgone: defaultdict[Hashable, float] = defaultdict(float)


def is_due(kind: Hashable, seconds: float, wait: float) -> bool:
    """Once the time that it would have saved on this kind of work, with the `seconds` in hand, comes to the wait."""
    _forgone[kind] += seconds
    return _forgone[kind] >= wait
