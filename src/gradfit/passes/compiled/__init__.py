"""The passes' inner loops, compiled by Numba, and the rule for when they are worth waiting for.

Loading Numba takes over half a second, and compiling a kernel for a new kind of array takes a few. So NumPy does each
kind of work until the time that its kernel would have saved, with the job in hand, comes to about that much.
"""

import os
from collections import defaultdict
from collections.abc import Hashable

LOADING_SECONDS = 1.5

_forgone: defaultdict[Hashable, float] = defaultdict(float)


def repays(kind: Hashable, seconds: float) -> bool:
    """Whether to use the kernel for this kind of work, on which it would save `seconds`."""
    _forgone[kind] += seconds
    return _forgone[kind] >= LOADING_SECONDS and os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"
