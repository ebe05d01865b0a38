"""Flat int32 memory for the kernels.

A program, a matcher and a vocabulary are each one array whose first word is its size. Kernels take its address:
an integer is the cheapest thing to pass from Python, and a bare pointer the cheapest to pass between kernels.
Under NUMBA_BOUNDSCHECK=1 every access is checked against that first word.
"""

import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast
from zlib import crc32

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.registry import CPUDispatcher
from numba.core.types.misc import unliteral
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from maskwright_grammars import limits

Int32s = NDArray[np.int32]
_F = TypeVar("_F", bound=Callable[..., Any])

SIZE = 0
_CHECKED = bool(numba.config.BOUNDSCHECK)
_FILES = [*sorted(Path(__file__).parent.glob("*.py")), Path(limits.__file__)]
_SOURCES = crc32(b"".join(path.read_bytes() for path in _FILES), _CHECKED)
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


class Words(Protocol):
    def __getitem__(self, index: int, /) -> int: ...

    def __setitem__(self, index: int, value: int, /) -> None: ...


def entry(function: _F) -> _F:
    """A kernel that Python calls. It keeps the GIL, which is also what guards a vocabulary's shared scans."""
    function.__qualname__ += f"_{_SOURCES}"  # names the cache, which by itself notices changes only in this one file
    return cast(_F, numba.njit(cache=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


@entry
def address_of(array: Int32s) -> int:
    """Write the array's size into it and give its address, which is valid while the array lives."""
    array[SIZE] = len(array)
    return array.ctypes.data


class _Callee(CPUDispatcher):  # type: ignore[misc]
    """Compiled once, where Numba would compile it again for each constant argument."""

    def __init__(self, function: Callable[..., Any], forceinline: bool) -> None:
        options = {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": forceinline}
        super().__init__(function, targetoptions=options | _OPTIONS)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(tuple(map(unliteral, args)), kws)


def kernel(function: _F) -> _F:
    """A kernel that other kernels call."""
    return cast(_F, _Callee(function, forceinline=False))


def inline(function: _F) -> _F:
    return cast(_F, _Callee(function, forceinline=not _CHECKED))


class _WordsType(types.Type):
    def __init__(self) -> None:
        super().__init__("Words")


_WORDS = _WordsType()
_POINTER = ir.IntType(32).as_pointer()
register_model(_WordsType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _POINTER))


def _words(_context: Any, _address: Any) -> Any:
    return _WORDS(types.int64), lambda _context, builder, _signature, args: builder.inttoptr(args[0], _POINTER)


words: Callable[[int], Words] = intrinsic(_words)


def _locate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    index = context.cast(builder, args[1], signature.args[1], types.int64)
    if _CHECKED:
        with builder.if_then(builder.icmp_unsigned(">=", index, builder.sext(builder.load(args[0]), index.type))):
            context.call_conv.return_user_exc(builder, IndexError, ("kernel memory access out of bounds",))
    return builder.gep(args[0], [index], inbounds=True)


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    # Widening here leaves the kernels one integer type, and so one compiled version each.
    return builder.sext(builder.load(_locate(context, builder, signature, args)), ir.IntType(64))


def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    value = context.cast(builder, args[2], signature.args[2], types.int32)
    builder.store(value, _locate(context, builder, signature, args))
    return context.get_dummy_value()


type_callable(operator.getitem)(lambda _: lambda memory, index: types.int64 if memory == _WORDS else None)
type_callable(operator.setitem)(lambda _: lambda memory, index, value: types.none if memory == _WORDS else None)
lower_builtin(operator.getitem, _WordsType, types.Integer)(_load)
lower_builtin(operator.setitem, _WordsType, types.Integer, types.Any)(_store)
