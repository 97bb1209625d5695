"""How kernels are compiled. Importing this module loads Numba, so only large work does."""

from collections.abc import Callable
from contextlib import suppress
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, register_jitable

F = TypeVar("F", bound=Callable[..., Any])


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """Numba's own raises if its files are cut short or the disk is full. Then the kernel is just compiled again."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (OSError, EOFError, ValueError, UnpicklingError):
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError, EOFError, ValueError, UnpicklingError):
            super().save_overload(signature, compiled)


def kernel(*, reorder: bool) -> Callable[[F], F]:
    """Compile a function that releases the GIL. With `reorder`, sums may be regrouped to fill the vector units.

    Threads come from gradfit's own pool: Numba's `parallel` aborts under joblib's or Dask's threads.
    """
    settings = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"} if reorder else False}

    def compile_later(function: F) -> F:
        dispatcher = numba.njit(**settings)(function)
        with suppress(RuntimeError):  # no folder is writable
            dispatcher._cache = _ForgivingCache(function)
        return cast(F, dispatcher)

    return compile_later


def share(*functions: Callable[..., Any]) -> None:
    """Let kernels call these plain functions, with their arithmetic exactly as written."""
    for function in functions:
        register_jitable(fastmath=False, error_model="numpy")(function)


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(context: Any, array: Any, offset: Any) -> Any:
    """Ask the processor to fetch the memory `offset` bytes into `array`. An address out of range is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        word, pointer = ir.IntType(32), cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [builder.gep(builder.bitcast(data, pointer), [arguments[1]]), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return numba.void(array, numba.intp), generate


prefetch: Callable[[Any, Any], None] = (lambda array, offset: None) if numba.config.DISABLE_JIT else _prefetch


@intrinsic  # type: ignore[untyped-decorator]
def turn_square(context: Any, tile: Any, line: Any, place: Any, x: Any, row: Any, column: Any, center: Any) -> Any:
    """tile[line + j, place + i] = x[row + i, column + j] − center[column + j], for i and j below 4.

    Each row of x must lie together in memory. The compiler does not find these vector shuffles by itself.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        tile, line, place, x, row, column, center = zip(signature.args, arguments, strict=True)

        def four_at(array: Any, first: Any, step: int, *rest: Any) -> Any:
            indexes = [builder.add(first[1], first[1].type(step)), *(index[1] for index in rest)]
            view = context.make_array(array[0])(context, builder, array[1])
            pointer = cgutils.get_item_pointer(context, builder, array[0], view, indexes)
            kind = ir.VectorType(context.get_data_type(array[0].dtype), 4)
            return builder.bitcast(pointer, kind.as_pointer()), kind

        def load(*where: Any) -> Any:
            pointer, kind = four_at(*where)
            return builder.fpext(builder.load(pointer, align=1, typ=kind), ir.VectorType(ir.DoubleType(), 4))

        def mixed(a: Any, b: Any, *picks: int) -> Any:
            return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(ir.IntType(32), 4), picks))

        a, b, c, d = (builder.fsub(load(x, row, i, column), load(center, column, 0)) for i in range(4))
        for j in range(4):
            upper, lower = (mixed(*pair, j % 2, j % 2 + 4, j % 2 + 2, j % 2 + 6) for pair in ((a, b), (c, d)))
            half = j // 2 * 2
            builder.store(mixed(upper, lower, half, half + 1, half + 4, half + 5), four_at(tile, line, j, place)[0], 1)
        return context.get_dummy_value()

    return numba.void(tile, numba.intp, numba.intp, x, numba.intp, numba.intp, center), generate
