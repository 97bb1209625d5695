"""How many threads to use, the threads themselves, and keeping BLAS within their number."""

import math
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

# The cells to give NumPy in one call. They stay in the cache, and the call outlasts a thread's wait for the GIL.
CELLS_AT_ONCE = 2**19

_lock = threading.Lock()
_limits: list[int] = []
_original: dict[str, int] = {}  # the threads of each BLAS library before any limit
_idle: dict[tuple[int, int], ThreadPoolExecutor] = {}  # by process, since a fork copies no threads, and by size


def allowed_cpus() -> int:
    """The CPUs that this process may use: its affinity, within its container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(count, _quota() or count)


@cache
def _quota() -> int | None:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files).split())
            if quota > 0:
                return math.ceil(quota / period)
    return None


@contextmanager
def pool_of(threads: int) -> Iterator[ThreadPoolExecutor]:
    """For the caller alone, and kept for the next: starting threads takes as long as a short pass."""
    key = os.getpid(), threads
    pool = _idle.pop(key, None) or ThreadPoolExecutor(threads)
    try:
        yield pool
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    _idle[key] = pool


@cache
def _blas_libraries(with_scipy: bool) -> list[Any]:
    """SciPy brings a BLAS of its own, so they are looked for again once it is loaded."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@cache
def blas_multiplies_in_place() -> bool:
    """With AVX-512, OpenBLAS multiplies small matrices without first copying them into a layout of its own."""
    kernels = {getattr(library, "architecture", None) for library in _blas_libraries(with_scipy=False)}
    return bool(kernels & {"SkylakeX", "Cooperlake", "SapphireRapids"})


def _apply_limits() -> None:
    for library in _blas_libraries("scipy.linalg" in sys.modules):
        original = _original.setdefault(library.filepath, library.num_threads)
        library.set_num_threads(min(_limits, default=original))
    if not _limits:
        _original.clear()


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """Hold BLAS to `count` threads. Its setting is global, so fits that overlap share the lowest limit."""
    with _lock:
        _limits.append(count)
        _apply_limits()
    try:
        yield
    finally:
        with _lock:
            _limits.remove(count)
            _apply_limits()
