"""numba's decorator with this project's options, and the one instruction that numba lacks."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that loops vectorise; infinities keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_CACHE_LINE_BYTES = 64


def compiled(function: Function) -> Function:
    jit = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast(Function, jit(function))


def prefetch(array: NDArray[Any], at: int) -> None:
    """In compiled code, start loading `array.flat[at]` into the cache. `at` need not be in range."""


@compiled
def prefetch_row(table: NDArray[Any], row: int) -> None:
    for column in range(0, table.shape[1], _CACHE_LINE_BYTES // table.itemsize):
        prefetch(table, row * table.shape[1] + column)


def _prefetch_instruction(_: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address, flag = builder.gep(data, [arguments[1]]), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        instruction = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(instruction, [address, flag(0), flag(3), flag(1)])  # to read, to keep, as data

    return numba.void(array, at), generate


_instruction = intrinsic(_prefetch_instruction)
overload(prefetch, strict=False)(lambda array, at: lambda array, at: _instruction(array, at))
