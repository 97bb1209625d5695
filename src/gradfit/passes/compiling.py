"""How kernels are compiled. Importing this module loads Numba, so only large work does."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

F = TypeVar("F", bound=Callable[..., Any])


def kernel(*, reorder: bool) -> Callable[[F], F]:
    """Compile a function that releases the GIL. With `reorder`, sums may be regrouped to fill the vector units.

    Threads come from gradfit's own pool: Numba's `parallel` aborts under joblib's or Dask's threads.
    """
    settings = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"} if reorder else False}

    def compile_later(function: F) -> F:
        try:
            return cast(F, numba.njit(cache=True, **settings)(function))
        except RuntimeError:  # no folder is writable
            return cast(F, numba.njit(**settings)(function))

    return compile_later


def share(*functions: Callable[..., Any]) -> None:
    """Let kernels call these plain functions, with their arithmetic exactly as written."""
    for function in functions:
        register_jitable(fastmath=False, error_model="numpy")(function)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(context: Any, array: Any, offset: Any) -> Any:
    """Ask the processor to fetch the memory `offset` bytes into `array`. An address out of range is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        word, pointer = ir.IntType(32), cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [builder.gep(builder.bitcast(data, pointer), [arguments[1]]), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return numba.void(array, numba.intp), generate
