"""The passes' inner loops, compiled by Numba, and the rule for when they are worth waiting for.

Loading Numba takes over half a second, and compiling a kernel for a new kind of array takes a few. So NumPy does each
kind of work until the time that its kernel would have saved, with the job in hand, comes to about that much.
"""

import os
from collections.abc import Hashable

from gradfit import loading

LOADING_SECONDS = 1.5
LEAST_SECONDS = 2.5e-4  # a call that would gain less is small, and always takes NumPy


def repays(kind: Hashable, seconds: float, choice: bool | None = None) -> bool:
    """Whether to use the kernel for this kind of work, on which it would save `seconds`. The user may have chosen."""
    if seconds < LEAST_SECONDS or os.environ.get("NUMBA_DISABLE_JIT", "0") != "0":
        return False
    return loading.is_due(kind, seconds, LOADING_SECONDS) if choice is None else choice
