"""numba's decorator with this project's options, a cheap way to hand it many arrays, and prefetching."""

import ast
import inspect
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Generic, TypeVar, cast

import numba
from llvmlite import ir
from numba.experimental import structref
from numba.extending import intrinsic, overload, register_jitable
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

Function = TypeVar("Function", bound=Callable[..., Any])
Value = TypeVar("Value")

# Sums may be reordered, so that loops vectorise; infinities keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy"}
_CACHE_LINE_BYTES = 64


def compiled(function: Function) -> Function:
    # numba's cache watches only a function's own file, yet its machine code holds the constants and the
    # functions of others. The cache file is named after the function, so the name carries their digest.
    function.__qualname__ += f"_{source_digest(Path(inspect.getfile(function)))}"
    try:
        return cast(Function, numba.njit(function, cache=True, nogil=True, **_OPTIONS))
    except RuntimeError:  # no folder can be written, so each process compiles for itself
        return cast(Function, numba.njit(function, nogil=True, **_OPTIONS))


def inlined(function: Function) -> Function:
    """For a step of a compiled loop. It can neither make an array nor call a `compiled` function, and so is
    spared counting references to its arguments, which would cost more than most steps do."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function))


@cache
def source_digest(path: Path) -> str:
    """Of a module, and of all that it imports from this project, directly or not."""
    found, waiting = set[Path](), [path]
    while waiting:
        if (module := waiting.pop()) not in found:
            found.add(module)
            waiting += _imported(module)
    return xxh3_64_hexdigest(b"".join(sorted(module.read_bytes() for module in found)))


@cache
def _imported(path: Path) -> list[Path]:
    names = []
    for node in ast.parse(path.read_bytes()).body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names)]
    roots = {Path(__file__).parents[1], *(up.parent for up in path.parents if up.name == "divrec_training")}
    files = [root / f"{name.replace('.', '/')}.py" for name in names for root in roots if "divrec" in name]
    return [file for file in files if file.exists()]


class Box(structref.StructRefProxy, Generic[Value]):  # type: ignore[misc]
    """A call from Python costs 0.2 microseconds for each array in its arguments. Those in a box cost nothing.

    Only compiled code can read the value.
    """

    value: Value
    # Every call reads it twice.
    _numba_type_ = cached_property(structref.StructRefProxy._numba_type_.fget)


@structref.register
class _BoxType(numba.types.StructRef):  # type: ignore[misc]
    pass


structref.define_proxy(Box, _BoxType, ["value"])


def boxed(value: Value) -> Box[Value]:
    if numba.config.DISABLE_JIT:  # as when debugging
        return cast(Box[Value], SimpleNamespace(value=value))
    return _boxing(cast(type, type(value)))(value)


@cache
def _boxing(kind: type) -> Callable[[Any], Box[Any]]:
    def box(value: Value) -> Box[Value]:
        return Box(value)

    # Its cached code depends on the class too.
    box.__qualname__ = f"box_{kind.__name__}_{source_digest(Path(inspect.getfile(kind)))}"
    return compiled(box)


def prefetch(array: NDArray[Any], at: int) -> None:
    """In compiled code, start loading `array.flat[at]` into the cache. `at` need not be in range."""


@inlined
def prefetch_row(table: NDArray[Any], row: int) -> None:
    for column in range(0, table.shape[1], _CACHE_LINE_BYTES // table.itemsize):
        prefetch(table, row * table.shape[1] + column)


def _prefetch_instruction(_: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        instruction = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(instruction, [address, flag(0), flag(3), flag(1)])  # to read, to keep, as data

    return numba.void(array, at), generate


_instruction = intrinsic(_prefetch_instruction)
overload(prefetch, strict=False)(lambda array, at: lambda array, at: _instruction(array, at))
